"""The floor of a ViT-B pass at 1024 px: the matrix products that no exact method can skip."""

from collections.abc import Callable
from functools import partial

import torch
from harness import in_turns

from rbsam.backbones import cpu, onednn

ROWS, TOKENS = 1024, 4096  # the tokens go through a product a quarter at a time, to fit the cache
# The inputs and outputs of each product, and how often a token goes through it.
PRODUCTS = [
    (768, 768, 1),  # the patch embedding
    *[(768, 2304, 12), (768, 768, 12), (768, 3072, 12), (3072, 768, 12)],  # the linear layers
    *[(64, 196, 8 * 12), (196, 64, 8 * 12)],  # attention in windows, for each block and head
    *[(64, 4096, 4 * 12), (4096, 64, 4 * 12)],  # global attention
    *[(768, 256, 1), (2304, 256, 1)],  # the neck
]


def products_alone(dtype: torch.dtype) -> Callable[[], None]:
    """A function that computes all PRODUCTS, each with the kernel that was fastest in a trial."""
    calls = []
    for inputs, outputs, count in PRODUCTS:
        calls += [fastest_kernel(inputs, outputs, dtype)] * (count * TOKENS // ROWS)

    def run() -> None:
        for call in calls:
            call()

    return run


def fastest_kernel(inputs: int, outputs: int, dtype: torch.dtype) -> Callable[[], object]:
    """One product through PyTorch's default kernel, or through oneDNN on a packed weight."""
    x, weight = torch.randn(ROWS, inputs).to(dtype), torch.randn(outputs, inputs).to(dtype)
    kernels = {"default": partial(torch.mm, x, weight.T, out=x.new_empty(ROWS, outputs))}
    if cpu.has_onednn():
        kernels["oneDNN"] = partial(onednn.linear, x, onednn.packed(weight, dtype))
    seconds = in_turns(kernels, rounds=5)
    return kernels[min(seconds, key=seconds.__getitem__)]
