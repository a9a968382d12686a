"""Which kernels suit this CPU. The choice follows from its instructions, never from a timing."""

from dataclasses import dataclass
from functools import cache

import torch

ONEDNN_OPERATORS = ("_linear_pointwise", "_reorder_linear_weight", "_is_mkldnn_bf16_supported")


@dataclass(frozen=True)
class CpuKernels:
    """Where rbsam leaves PyTorch's default kernels. With no field set, it never does.

    PyTorch multiplies fp32 matrices with Intel's MKL, and also ships the oneDNN library. The two
    are level with AVX2. With AVX-512 on an AMD CPU, MKL has less than half of oneDNN's speed.

    Attributes:
        onednn_linear: Frozen linear layers go through oneDNN, on weights packed in its layout.
        onednn_attention: So do the fp32 products of large attention maps.
        native_bf16: The CPU multiplies bf16 in hardware, at twice its fp32 speed or more.
    """

    onednn_linear: bool = False
    onednn_attention: bool = False
    native_bf16: bool = False


def has_onednn() -> bool:
    """Whether this build of PyTorch has the private operators that `onednn` calls."""
    return all(hasattr(torch.ops.mkldnn, name) for name in ONEDNN_OPERATORS)


@cache
def best_kernels() -> CpuKernels:
    """The fastest kernels that this CPU and this build of PyTorch have."""
    can_tell = hasattr(torch.cpu, "get_capabilities")  # older releases of PyTorch lack it
    if not (has_onednn() and can_tell) or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return CpuKernels()
    features = torch.cpu.get_capabilities()
    has_bf16 = features["avx512_bf16"] or features["amx_bf16"]
    return CpuKernels(
        onednn_linear=True,
        onednn_attention=features["sse4a"],  # AMD's CPUs have these instructions, Intel's do not
        native_bf16=has_bf16 and torch.ops.mkldnn._is_mkldnn_bf16_supported(),
    )
