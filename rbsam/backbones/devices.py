"""Which device to run on, and in what precision."""

import ctypes
import os
import platform
import re
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch

from rbsam.backbones import cpu
from rbsam.errors import UserError

HALF_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def choose_device(asked: str = "auto") -> str:
    """The kind of device that `asked` means on this machine.

    Args:
        asked: auto, gpu, cpu, mps, cuda, or one card such as cuda:1. auto takes a GPU if PyTorch
            can run on one, and otherwise the CPU.

    Returns:
        cuda, mps or cpu.
    """
    parsed = re.fullmatch(r"(auto|gpu|cpu|mps|cuda)(?::(\d+))?", asked)
    if not parsed:
        raise UserError(f"The device must be auto, cpu, gpu, cuda, cuda:N or mps; got {asked}.")
    kind, index = parsed.groups(default="0")
    if kind == "cpu":
        return "cpu"
    obstacle = "PyTorch finds no mps device here." if kind == "mps" else _cuda_obstacle(int(index))
    if obstacle is None:
        return "cuda"
    if kind != "cuda" and torch.backends.mps.is_available():
        return "mps"
    if kind == "auto":
        return "cpu"
    raise UserError(f"{obstacle} Use cpu or auto, as in trainer=cpu.")


def _cuda_obstacle(index: int) -> str | None:
    """Why PyTorch cannot run on the CUDA card `index`, or None if it can."""
    if not torch.cuda.is_available():
        reason = "" if torch.backends.cuda.is_built() else ": it was built without CUDA"
        return f"PyTorch finds no gpu device here{reason}."
    if index > 0 and index >= torch.cuda.device_count():
        return f"There is no cuda:{index}; the last card is cuda:{torch.cuda.device_count() - 1}."
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not builds:  # ROCm names its architectures in another way
        return None
    card = torch.cuda.get_device_capability(index)
    for form, major, minor in builds:
        # Machine code (sm) serves later cards of its own generation, PTX (compute) all later cards.
        if card >= (int(major), int(minor)) and (form == "compute" or card[0] == int(major)):
            return None
    return (
        f"This build of PyTorch does not support a GPU of compute capability {card[0]}.{card[1]}."
    )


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
    """The precision that `asked` means on a kind of device.

    Args:
        asked: fp32, fp16, bf16 or int8, which stand for themselves; auto, the paper's choice of
            fp16 on CUDA and fp32 elsewhere; or fastest, which is auto but for taking bf16 on a
            CPU that has it in hardware, unless the environment has RBSAM_AUTO_BF16=0.
        device: cuda, mps or cpu.

    Returns:
        fp32, fp16, bf16 or int8.
    """
    if asked == "int8" and device != "cpu":
        raise UserError("precision=int8 runs only on a CPU. Choose that device, as in trainer=cpu.")
    if asked in ("fp32", "int8", *HALF_TYPES):
        return asked
    if asked not in ("auto", "fastest"):
        raise UserError(f"precision must be auto, fastest, fp32, fp16, bf16 or int8; got {asked}.")
    if device == "cuda":
        return "fp16"
    wants_bf16 = asked == "fastest" and device == "cpu" and os.getenv("RBSAM_AUTO_BF16") != "0"
    return "bf16" if wants_bf16 and cpu.best_kernels().native_bf16 else "fp32"


def autocast(device: str, precision: str) -> AbstractContextManager[Any]:
    """A context in which matrix products run in `precision`, which is fp32, fp16 or bf16.

    The sums between an encoder's blocks, its norms and its neck stay in fp32.
    """
    torch.backends.cudnn.allow_tf32 = False  # or the neck's convolutions would not be true fp32
    half = HALF_TYPES.get(precision)
    return torch.autocast(device, half, enabled=half is not None)
