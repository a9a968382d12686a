"""ViT-B on the CPU beside its peers: one pass, and all twelve candidates.

    python benchmarks/cpu.py [--rounds 3] [--all-peers] [--no-candidates] [--resume]

On a CPU with bf16 in hardware, everything is timed in that precision too.
"""

from collections.abc import Callable
from functools import partial

import torch
from floor import products_alone
from harness import Results, resumable_parser, show
from peers import Pass, openvino_passes, slower_passes, vit_graph
from torch import Tensor

import rbsam
from rbsam.backbones.cpu import best_kernels
from rbsam.backbones.devices import autocast
from rbsam.backbones.repeats import SAM, route

DEPTH = 12
TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
OPENVINO = {"fp32": "OpenVINO, fp32", "bf16": "OpenVINO, default"}
ROUTES = [route(SAM, DEPTH), *(route((block,), DEPTH) for block in range(DEPTH))]


def one_pass(encoder: torch.nn.Module, precision: str, image: Tensor) -> Tensor:
    """rbsam's embedding of an image."""
    with autocast("cpu", precision):
        return encoder(image).terminal


def all_candidates(encoder: torch.nn.Module, precision: str, image: Tensor) -> None:
    """The embeddings of SAM and of each candidate, from shared prefixes."""
    with autocast("cpu", precision):
        for _, stages in encoder.branches(image, ROUTES):
            encoder.neck(stages)


def main() -> None:
    """Print the tables of docs/speed.md."""
    parser = resumable_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--all-peers", action="store_true", help="ONNX Runtime and transformers")
    parser.add_argument("--no-candidates", action="store_true")
    options = parser.parse_args()
    results = Results("cpu", options.resume)
    torch.set_grad_enabled(False)
    print(f"{torch.get_num_threads()} threads, PyTorch {torch.__version__}, {best_kernels()}")

    precisions = ["fp32", "bf16"] if best_kernels().native_bf16 else ["fp32"]
    # A model holds packed weights of one precision at a time, so each precision has its own.
    encoders = {
        precision: rbsam.load_predictor("vit_b", device="cpu").model.image_encoder
        for precision in precisions
    }
    stock = encoders["fp32"].vit
    image = torch.randn(1, 3, 1024, 1024, generator=torch.Generator().manual_seed(0))
    embeddings = {}

    def timed(passes: dict[str, Pass]) -> dict[str, Callable[[], None]]:
        def encode(name: str) -> None:
            embeddings[name] = passes[name](image)

        return {name: partial(encode, name) for name in passes}

    # The slow peers are far behind, so one round tells enough. It also warms the machine up.
    slow = {"stock": stock} | (slower_passes(stock) if options.all_peers else {})
    seconds = results.in_turns("slow peers", timed(slow), rounds=1)
    jobs = timed(openvino_passes(vit_graph(stock)))
    for precision, encoder in encoders.items():
        jobs |= timed({f"rbsam, {precision}": partial(one_pass, encoder, precision)})
        jobs[f"products alone, {precision}"] = products_alone(TYPES[precision])
    integers = rbsam.load_predictor("vit_b", device="cpu", precision="int8").model.image_encoder
    jobs |= timed({"rbsam, int8": partial(one_pass, integers, "int8")})
    seconds |= results.in_turns("pass", jobs, options.rounds)
    show("One pass at 1024 px", seconds, yardstick=OPENVINO["fp32"])
    for precision in precisions:
        over = seconds[f"rbsam, {precision}"] / seconds[f"products alone, {precision}"] - 1
        print(f"In {precision}, rbsam takes {over:.0%} longer than the products alone.")
    if "stock" in embeddings:  # a resumed run may not have computed it
        expected = embeddings.pop("stock")
        for name, embedding in embeddings.items():
            print(f"{name} differs from stock by at most {(embedding - expected).abs().max():.1e}.")

    if options.no_candidates:
        return
    for precision, encoder in encoders.items():
        # OpenVINO's graph is fixed, so its loop is priced by its pass just before and just after.
        peer = jobs.get(OPENVINO[precision], jobs[OPENVINO["fp32"]])
        ours = partial(all_candidates, encoder, precision, image)
        turns = {"before": peer, "rbsam": ours, "after": peer}
        seconds = results.in_turns(f"candidates in {precision}", turns, rounds=1)
        passes = sum(map(len, ROUTES)) / DEPTH
        loop = passes * (seconds["before"] + seconds["after"]) / 2
        title = f"SAM and all candidates at 1024 px, in {precision}"
        show(title, {"a loop over OpenVINO": loop, "rbsam": seconds["rbsam"]})


if __name__ == "__main__":
    main()
