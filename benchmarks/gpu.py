"""rbsam beside stock segment-anything on one CUDA device, and whether they agree.

    python benchmarks/gpu.py [--weights FILE] [--images 100]

Stock runs as the paper ran it: TF32 at batch 1 for inference, and fp16 with batched branches for
selection. The exit status is 1 if the two rank the blocks differently, or if their embeddings
differ by more than 2%. `--device cpu --images 1 --rounds 1` only tries the script out.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from harness import in_turns, show
from peers import papers_procedure
from torch import Tensor

import rbsam
from rbsam.backbones.devices import autocast
from rbsam.data.simulate import simulate_tile
from rbsam.gtee.energy import Graph, Graphs, components, intensity_graph
from rbsam.gtee.score import Score
from rbsam.gtee.selection import select
from rbsam.tables import Components

PASS_BATCH, SELECTION_BATCH = 16, 19  # images, as `evaluate` and `select` batch them on a GPU
TOLERANCE = 0.02


def compare(
    title: str, jobs: dict[str, tuple[str, Callable[[], list[Tensor]]]], device: str, rounds: int
) -> list[Tensor]:
    """Time jobs, each a precision and a function, and return what each one computed."""
    outputs = {}

    def run(name: str) -> None:
        precision, compute = jobs[name]
        with autocast(device, "fp32" if precision == "tf32" else precision):
            torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
            torch.backends.cudnn.allow_tf32 = precision == "tf32"
            outputs[name] = torch.cat(compute()).cpu()  # waits for the device

    contenders = {name: partial(run, name) for name in jobs}
    if device != "cpu":
        in_turns(contenders, rounds=1)  # warms up
    show(title, in_turns(contenders, rounds))
    return list(outputs.values())


def ranking(values: Tensor) -> list[int]:
    """The blocks from best to worst, from values (image, block, [g_local, D, M])."""
    table = Components(np.arange(len(values)), *values.permute(2, 0, 1).numpy())
    return select(table, Score()).ranking


def main() -> None:
    """Time a pass at 1024 px and selection, on simulated tiles."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    device = options.device
    predictor = rbsam.load_predictor("vit_b", weights=options.weights, device=device)
    encoder, half = predictor.model.image_encoder, predictor.precision
    tiles = [simulate_tile(0, site, 0, 0, 256)[0] for site in range(options.images)]
    grey = torch.from_numpy(np.stack(tiles))
    small = predictor.model.inputs(grey, 256)
    large = F.interpolate(small[:PASS_BATCH], 1024, mode="bilinear")

    passes = {
        "stock": ("tf32", lambda: [encoder.vit(image) for image in large.split(1)]),
        "rbsam": (half, lambda: [encoder(large).terminal]),
    }
    stock, ours = compare(f"{len(large)} images at 1024 px", passes, device, options.rounds)
    error = (ours - stock).norm() / stock.norm()
    print(f"Relative difference of the embeddings: {error:.1e}")

    across, down = (weights.to(device) for weights in intensity_graph(grey, 16))
    singles = list(zip(small.split(1), map(Graph, across.split(1), down.split(1))))
    batches = list(zip(small.split(SELECTION_BATCH), map(Graphs, grey.split(SELECTION_BATCH))))
    blocks = range(encoder.depth)
    selections = {
        "stock": (half, lambda: [papers_procedure(encoder, *one)[None] for one in singles]),
        "rbsam": (half, lambda: [components(encoder, *batch, blocks) for batch in batches]),
    }
    stock, ours = compare(f"Selection on {len(small)} images", selections, device, options.rounds)
    print("Q's ranking, stock and rbsam:", ranking(stock), ranking(ours), sep="\n  ")
    sys.exit(ranking(stock) != ranking(ours) or error.item() > TOLERANCE)


if __name__ == "__main__":
    main()
