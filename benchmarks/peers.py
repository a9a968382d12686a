"""The other ways to run SAM's encoder. They need `pip install -e ".[peers]"`."""

import os
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from rbsam.backbones.backbone import as_backbone
from rbsam.backbones.checkpoints import find_checkpoint
from rbsam.backbones.vit_model import VitEncoder
from rbsam.gtee.energy import Graph, drift, energy, gain
from rbsam.locations import cache_folder
from rbsam.store import Store
from rbsam.writing import atomic_write

Pass = Callable[[Tensor], Tensor]  # from an image (1, 3, 1024, 1024) to its embedding


def onnx_file(vit: torch.nn.Module) -> Path:
    """segment-anything's encoder as an ONNX graph, which is exported once."""
    path = cache_folder() / "benchmarks/vit_b.onnx"
    if not path.exists():
        example = torch.zeros(1, 3, 1024, 1024)
        with atomic_write(path) as scratch:
            torch.onnx.export(vit, (example,), scratch, input_names=["image"], dynamo=False)
    return path


def openvino_passes(vit: torch.nn.Module) -> dict[str, Pass]:
    """OpenVINO in fp32 and, where that is another precision, at its default."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # or importing it reports to its makers
    import openvino

    core = openvino.Core()

    def compiled(precision: openvino.Type) -> Pass:
        settings = {
            "INFERENCE_PRECISION_HINT": precision,
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        }
        model = core.compile_model(onnx_file(vit), "CPU", settings)
        return lambda image: torch.from_numpy(model(image.numpy())[0])

    passes = {"OpenVINO, fp32": compiled(openvino.Type.f32)}
    default = core.get_property("CPU", "INFERENCE_PRECISION_HINT")
    if default != openvino.Type.f32:
        passes["OpenVINO, default"] = compiled(default)
    return passes


def slower_passes(vit: torch.nn.Module) -> dict[str, Pass]:
    """ONNX Runtime, and transformers with PyTorch's fused attention, both in fp32."""
    import onnxruntime
    from transformers import SamModel

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(onnx_file(vit), options, ["CPUExecutionProvider"])
    folder = find_checkpoint(Store(cache_folder()), as_backbone("vit_b")).path.parent
    model = SamModel.from_pretrained(folder, attn_implementation="sdpa")
    return {
        "transformers": model.get_image_embeddings,
        "ONNX Runtime": lambda x: torch.from_numpy(session.run(None, {"image": x.numpy()})[0]),
    }


def papers_procedure(encoder: VitEncoder, image: Tensor, graph: Graph) -> Tensor:
    """One image's (block, [g_local, D, M]) on stock blocks: one prefix, the branches as a batch."""
    x, local = encoder.embed_patches(image), []
    for block in encoder.vit.blocks:
        x = block(x)
        U, R = x[:1], block(x[:1])
        local.append(torch.cat([gain(energy(U, graph), energy(R, graph)), drift(U, R)]))
        x = torch.cat([x, R])
    E = energy(encoder.neck((x,)).terminal.permute(0, 2, 3, 1), graph)
    g_local, M = torch.stack(local).T
    return torch.stack([g_local, gain(E[0], E[1:]), M], dim=1)
