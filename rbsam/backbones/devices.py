"""Which device to run on, and in what precision."""

import ctypes
import platform
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch

from rbsam.errors import UserError

HALF_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def choose_device(asked: str = "auto") -> str:
    """cuda, mps or cpu: what auto, gpu or one of those three means on this machine."""
    asked = asked.partition(":")[0]  # cuda:1 is of the kind cuda
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    for name in filter(present.get, present):
        if asked in (name, "gpu", "auto"):
            return name
    if asked not in ("auto", "cpu"):
        raise UserError(
            f"PyTorch finds no {asked} device here. Use cpu or auto, as in trainer=cpu."
        )
    return "cpu"


def is_gpu(device: torch.device) -> bool:
    """Whether work should come in few large pieces, for fused kernels. MPS lacks some of those."""
    return device.type == "cuda"


@cache
def recycle_memory() -> None:
    """Have glibc reuse a block's temporaries. Mapping them afresh slows a CPU by a sixth."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(M_MMAP_THRESHOLD, 2**27):  # an older glibc refuses so large a threshold
            mallopt(M_TRIM_THRESHOLD, 2**28)


def choose_precision(asked: str, device: str) -> str:
    """What `precision=auto` means: half on CUDA, full elsewhere."""
    if asked != "auto":
        return asked
    return "fp16" if device == "cuda" else "fp32"


def autocast(device: str, precision: str) -> AbstractContextManager[Any]:
    """Matrix products in `precision`. Sums, norms and the neck stay in fp32."""
    torch.backends.cudnn.allow_tf32 = False  # or the neck's convolutions would not be true fp32
    half = HALF_TYPES.get(precision)
    return torch.autocast(device, half, enabled=half is not None)
