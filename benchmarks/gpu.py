"""rbsam beside stock segment-anything on one CUDA device, and whether they agree.

    python benchmarks/gpu.py [--weights FILE] [--images 100]

Stock runs as the paper ran it: TF32 at batch 1 for inference, and fp16 with batched branches for
selection. `--device cpu --images 1` only tries the script out.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from harness import in_turns, show, vit_b
from peers import papers_procedure

from rbsam.backbones.devices import autocast, choose_precision
from rbsam.backbones.loading import load_model
from rbsam.data.simulate import simulate_tile
from rbsam.gtee.energy import Graph, Graphs, components, intensity_graph
from rbsam.gtee.score import Score, select
from rbsam.measure.frozen import GPU_PIXELS
from rbsam.tables import Components

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    device, half = options.device, choose_precision("auto", options.device)
    model = load_model(vit_b(options.weights)).to(device)
    ours, vit = model.image_encoder, model.image_encoder.vit
    tiles = [simulate_tile(0, site, 0, 0, 256)[0] for site in range(options.images)]
    grey = torch.from_numpy(np.stack(tiles))
    small = model.inputs(grey, 256)
    graph = Graph(*(weights.to(device) for weights in intensity_graph(grey, 16)))
    large = torch.nn.functional.interpolate(small[: GPU_PIXELS // 1024**2], 1024, mode="bilinear")
    results = {}

    def job(name: str, precision: str, parts: Callable[[], list[torch.Tensor]]) -> Callable:
        def run() -> None:
            with autocast(device, "fp32" if precision == "tf32" else precision):
                torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
                torch.backends.cudnn.allow_tf32 = precision == "tf32"
                results[name] = torch.cat(parts()).cpu()  # waits for the device

        if device != "cpu":
            run()  # warms up
        return run

    def in_batches(n: int) -> list[tuple[torch.Tensor, Graph]]:
        return list(zip(small.split(n), map(Graph, graph.across.split(n), graph.down.split(n))))

    passes = {
        "stock": job("stock", "tf32", lambda: [vit(one) for one in large.split(1)]),
        "rbsam": job("rbsam", half, lambda: [ours(large).terminal]),
    }
    show(f"{len(large)} images at 1024 px; the goal is 8x", in_turns(passes, options.rounds))
    error = (results["rbsam"] - results["stock"]).norm() / results["stock"].norm()
    print(f"Relative difference of the embeddings: {error:.1e}")

    blocks, together = range(ours.depth), GPU_PIXELS // (ours.depth + 1) // 256**2
    batches = list(zip(small.split(together), map(Graphs, grey.split(together))))
    selections = {
        "stock": job(
            "stock", half, lambda: [papers_procedure(vit, *b)[None] for b in in_batches(1)]
        ),
        "rbsam": job("rbsam", half, lambda: [components(ours, *b, blocks) for b in batches]),
    }
    show(f"Selection on {len(small)} images; the goal is 4x", in_turns(selections, options.rounds))
    rankings = [
        select(Components(np.arange(len(small)), *table.permute(2, 0, 1).numpy()), Score()).ranking
        for table in results.values()
    ]
    print("Q's ranking, stock and rbsam:", *rankings, sep="\n  ")
    sys.exit(rankings[0] != rankings[1] or error.item() > 0.02)
