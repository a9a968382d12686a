"""rbsam beside its peers on the CPU, in fp32, all in one run.

python benchmarks/cpu.py [--rounds 3] [FOLDER ...]   # folders of reference images
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import torch
from harness import in_turns, show, vit_b
from peers import cpu_peers, papers_procedure, products

import rbsam
from rbsam.backbones.repeats import SAM, candidates, route
from rbsam.backbones.vit_model import VitEncoder
from rbsam.backbones.weights import load_sam
from rbsam.data.folder import folder_samples
from rbsam.data.prompts import tight_box
from rbsam.data.reference import reference_pool
from rbsam.data.samples import Dataset
from rbsam.data.simulate import simulate_tile
from rbsam.gtee.energy import intensity_graph

STOCK_IMAGES = 4  # the paper's procedure costs the same for every image, so a few are timed

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    vit = load_sam(vit_b().path).image_encoder
    ours, peers, image = VitEncoder(vit), cpu_peers(vit), torch.randn(1, 3, 1024, 1024)
    grey, mask = simulate_tile(0, 0, 0, 0, size=1024)

    embeddings = {}

    def encode(name: str) -> None:
        embeddings[name] = peers.get(name, ours)(image)

    jobs = {name: partial(encode, name) for name in [*peers, "rbsam"]}
    jobs["products alone"] = products(vit, range(12))
    for name, fast in (("box to outline", False), ("box to outline, fast", True)):
        predictor = rbsam.load_predictor(device="cpu", fast=fast)
        jobs[name] = partial(rbsam.segment, grey, tight_box(mask), predictor)
    seconds = in_turns(jobs, options.rounds)
    fastest = min(peers, key=seconds.__getitem__)
    show("One pass at 1024 px", {fastest: seconds[fastest]} | seconds)
    error = max((embedding - embeddings["stock"]).abs().max() for embedding in embeddings.values())
    print(f"The embeddings differ from stock's by at most {error:.1e}.")

    # A peer's graph is fixed, so its loop is priced at its pass's mean time for a block.
    routes = [route(repeat, 12) for repeat in (SAM, *candidates(12))]
    loop = {f"a loop over {fastest}": seconds[fastest] * sum(map(len, routes)) / 12}
    shared = {"rbsam": lambda: [ours.neck(x) for _, x in ours.branches(image, routes)]}
    show("SAM and 12 candidates at 1024 px", loop | in_turns(shared, 1))

    def choose(paths: list[Path]) -> None:
        with tempfile.TemporaryDirectory() as empty:
            chosen = rbsam.select_block(paths, fast=True, device="cpu", cache_dir=empty)
        print(f"B{chosen.block}, after {len(chosen.q)} images")

    graph = intensity_graph(torch.randint(256, (1, 256, 256)), 16)
    stock = {"stock": partial(papers_procedure, vit, torch.randn(1, 3, 256, 256), graph)}
    for folder in options.folders:
        paths = [s.path for s in reference_pool(Dataset("", folder_samples(folder)), 100)]
        whole = {"the paper's procedure": in_turns(stock, STOCK_IMAGES)["stock"] * len(paths)}
        raced = in_turns({"+experiment=fast": partial(choose, paths)}, 1)
        show(f"Choosing a block from {len(paths)} images of {folder.name}", whole | raced)
