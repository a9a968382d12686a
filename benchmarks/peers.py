"""The other ways to run SAM's encoder. They need `pip install -e ".[peers]"`."""

import os
from collections.abc import Callable, Sequence

import torch
from harness import vit_b
from segment_anything.modeling import ImageEncoderViT
from torch import Tensor

from rbsam.backbones.vit_model import VitEncoder
from rbsam.gtee.energy import Graph, drift, energy, gain
from rbsam.locations import default_cache_dir

Pass = Callable[[Tensor], Tensor]  # (1, 3, 1024, 1024) to the embedding


def cpu_peers(vit: ImageEncoderViT) -> dict[str, Pass]:
    """Each runtime's fp32 pass, on as many threads as PyTorch has."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # or importing it reports to its makers
    import onnxruntime
    import openvino
    from transformers import SamModel

    graph, threads = default_cache_dir() / "benchmarks/vit_b.onnx", torch.get_num_threads()
    if not graph.exists():
        graph.parent.mkdir(parents=True, exist_ok=True)
        example = torch.zeros(1, 3, 1024, 1024)
        torch.onnx.export(vit, (example,), graph, input_names=["image"], dynamo=False)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    exact = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    compiled = openvino.Core().compile_model(graph, "CPU", exact)
    sdpa = SamModel.from_pretrained(vit_b().path.parent, attn_implementation="sdpa")
    return {
        "stock": vit,
        "transformers, SDPA": sdpa.get_image_embeddings,
        "ONNX Runtime": lambda x: torch.from_numpy(session.run(None, {"image": x.numpy()})[0]),
        "OpenVINO": lambda x: torch.from_numpy(compiled(x.numpy())[0]),
    }


def papers_procedure(vit: ImageEncoderViT, image: Tensor, graph: Graph) -> Tensor:
    """One image's (block, [g_local, D, M]) on stock blocks: one prefix, the branches as a batch."""
    x, local = VitEncoder(vit).embed_patches(image), []
    for block in vit.blocks:
        x = block(x)
        U, R = x[:1], block(x[:1])
        local.append(torch.cat([gain(energy(U, graph), energy(R, graph)), drift(U, R)]))
        x = torch.cat([x, R])
    E = energy(VitEncoder(vit).neck((x,)).terminal.permute(0, 2, 3, 1), graph)
    g_local, M = torch.stack(local).T
    return torch.stack([g_local, gain(E[0], E[1:]), M], dim=1)


def products(vit: ImageEncoderViT, blocks: Sequence[int]) -> Callable[[], None]:
    """The floor at 1024 px: the matrix products that no exact method can skip, and nothing else."""
    x, out = torch.ones(1024, 3072), torch.zeros(1024 * 4096)

    def run() -> None:
        for block in (vit.blocks[i] for i in blocks):
            for layer in (block.attn.qkv, block.attn.proj, block.mlp.lin1, block.mlp.lin2):
                n, k = layer.weight.shape
                for _ in range(4):
                    torch.mm(x[:, :k], layer.weight.T, out=out[: 1024 * n].view(1024, n))
            keys = (block.window_size or 64) ** 2
            kv, scores = torch.ones(keys, 64), out[: 1024 * keys].view(1024, keys)
            for _ in range(4 * block.attn.num_heads):
                torch.mm(x[:, :64], kv.T, out=scores) @ kv

    return run
