"""The other ways to run SAM and SAM 2. They need `pip install -e ".[peers]"`."""

import importlib.util
import os
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rbsam.backbones.backbone import as_backbone
from rbsam.backbones.checkpoints import find_checkpoint
from rbsam.backbones.cpu import best_kernels
from rbsam.backbones.vit_model import VitEncoder
from rbsam.gtee.energy import Graph, drift, energy, gain
from rbsam.locations import cache_folder
from rbsam.store import Store
from rbsam.writing import atomic_write

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # each colour's mean and deviation

type Pass = Callable[..., Tensor]  # a model's forward pass, from its inputs to its one output


def onnx_file(name: str, model: torch.nn.Module, examples: tuple[Tensor, ...]) -> Path:
    """A model as an ONNX graph for inputs like `examples`. It is exported once for each name."""
    path = cache_folder() / "benchmarks" / f"{name}.onnx"
    if not path.exists():
        with atomic_write(path) as scratch, warnings.catch_warnings(action="ignore"):
            torch.onnx.export(model, examples, scratch, dynamo=False)
    return path


def openvino_passes(graph: Path) -> dict[str, Pass]:
    """OpenVINO in fp32 and, where that is another precision, at its default."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # or importing it reports to its makers
    import openvino

    core = openvino.Core()
    core.set_property({"CACHE_DIR": str(graph.with_name("openvino"))})  # compiling takes minutes

    def compiled(precision: openvino.Type) -> Pass:
        settings = {
            "INFERENCE_PRECISION_HINT": precision,
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        }
        model = core.compile_model(graph, "CPU", settings)
        return lambda *inputs: torch.from_numpy(model([each.numpy() for each in inputs])[0])

    passes = {"OpenVINO, fp32": compiled(openvino.Type.f32)}
    default = core.get_property("CPU", "INFERENCE_PRECISION_HINT")
    if default != openvino.Type.f32:
        passes["OpenVINO, default"] = compiled(default)
    return passes


def onnxruntime_passes(graph: Path) -> dict[str, Pass]:
    """ONNX Runtime in fp32, or nothing where it is not installed."""
    if importlib.util.find_spec("onnxruntime") is None:
        print(f"ONNX Runtime is not installed, so it is left out for {graph.stem}.")
        return {}
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its idle threads would otherwise take the cores from whatever is timed next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]

    def run(*inputs: Tensor) -> Tensor:
        by_name = {name: each.numpy() for name, each in zip(names, inputs)}
        return torch.from_numpy(session.run(None, by_name)[0])

    return {"ONNX Runtime": run}


def vit_graph(vit: torch.nn.Module) -> Path:
    """segment-anything's ViT-B encoder as an ONNX graph."""
    return onnx_file("vit_b", vit, (torch.zeros(1, 3, 1024, 1024),))


def slower_passes(vit: torch.nn.Module) -> dict[str, Pass]:
    """ViT-B in ONNX Runtime, and in transformers with PyTorch's fused attention, both in fp32."""
    from transformers import SamModel

    folder = find_checkpoint(Store(cache_folder()), as_backbone("vit_b")).path.parent
    model = SamModel.from_pretrained(folder, attn_implementation="sdpa")
    return {"transformers": model.get_image_embeddings, **onnxruntime_passes(vit_graph(vit))}


class PlainSam2(torch.nn.Module):
    """transformers' SAM 2.1-tiny for an input of `size` pixels a side."""

    def __init__(self, size: int) -> None:
        from transformers import Sam2Config, Sam2Model, logging

        super().__init__()
        logging.set_verbosity_error()  # it would list the unused weights for video
        logging.disable_progress_bar()
        backbone = as_backbone("sam2_tiny")
        config = Sam2Config.from_pretrained(backbone.repo, revision=backbone.revision)
        config.prompt_encoder_config.image_size = size
        config.vision_config.backbone_feature_sizes = [[size // step] * 2 for step in (4, 8, 16)]
        self.sam2 = Sam2Model.from_pretrained(
            backbone.repo, revision=backbone.revision, config=config
        )

    def forward(self, grey: Tensor, box: Tensor) -> Tensor:
        """The logits (1, 1, size / 4, size / 4) for grey (1, 1, size, size) and a box (4,)."""
        mean, deviation = torch.tensor(IMAGENET).view(2, 3, 1, 1)
        image = (grey / 255 - mean) / deviation
        return self.sam2(image, input_boxes=box.view(1, 1, 4), multimask_output=False).pred_masks[0]


def sam2_passes(size: int) -> dict[str, Pass]:
    """`PlainSam2` in each runtime, and in bf16 too where the CPU has that in hardware."""
    model = PlainSam2(size).eval()
    examples = torch.zeros(1, 1, size, size), torch.tensor([10.0, 10, 90, 90])
    graph = onnx_file(f"sam2_tiny_{size}", model, examples)
    passes = {"PyTorch": model, **onnxruntime_passes(graph), **openvino_passes(graph)}
    if best_kernels().native_bf16:
        passes["PyTorch, bf16"] = torch.autocast("cpu", torch.bfloat16)(model)
    return passes


def sam2_outline(run: Pass, size: int, grey: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The (H, W) mask that one of `sam2_passes(size)` gives for a (4,) box on (H, W) uint8 grey."""
    resized = F.interpolate(
        torch.from_numpy(grey)[None, None], size, mode="bilinear", antialias=True
    )
    on_input = torch.tensor(box * size / np.tile(grey.shape[::-1], 2), dtype=torch.float32)
    logits = run(resized.float(), on_input).float()
    return (F.interpolate(logits, grey.shape, mode="bilinear")[0, 0] > 0).numpy()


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
