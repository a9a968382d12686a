"""Linear layers and matrix products, each through the fastest kernel that the CPU has.

On any other device these functions call PyTorch's own.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rbsam.backbones import cpu, onednn

# A call to oneDNN takes some tens of microseconds to set up, which smaller work does not repay.
SMALLEST_WEIGHT = 2**13  # elements
SMALLEST_PRODUCT = 2**23  # multiplications


class FastLinear(nn.Linear):
    """An `nn.Linear` that computes through `linear`."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def accelerate[Model: nn.Module](model: Model) -> Model:
    """Make every `nn.Linear` of `model` a `FastLinear`, in place, and return the model.

    Its parameters and their names stay as they are. Only frozen layers become faster.
    """
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = FastLinear
    return model


def run_layer(
    layer: nn.Module, x: Tensor, gelu: bool = False, residual: Tensor | None = None
) -> Tensor:
    """`layer(x)`, followed by `gelu` and `residual` as in `linear`.

    A layer that has hooks, or is more than an `nn.Linear`, is called as the module that it is.
    """
    has_hooks = bool(layer._forward_hooks or layer._forward_pre_hooks)
    if (type(layer) is nn.Linear or type(layer) is FastLinear) and not has_hooks:
        return linear(x, layer.weight, layer.bias, gelu, residual)
    y = F.gelu(layer(x)) if gelu else layer(x)
    return y if residual is None else residual + y


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    gelu: bool = False,
    residual: Tensor | None = None,
) -> Tensor:
    """`F.linear`, which like it follows autocast and passes gradients.

    Args:
        x: The input, (..., in).
        weight: (out, in).
        bias: (out,), or None.
        gelu: Whether the exact GELU follows.
        residual: (..., out), added last. The sum keeps the residual's precision.

    Returns:
        The output, (..., out).
    """
    dtype = _product_type(x)
    if _is_emulated(x, dtype):
        operands = [None if t is None else t.to(dtype).float() for t in (x, weight, bias)]
        with torch.autocast("cpu", enabled=False):
            y = _with_gelu(F.linear(*operands), gelu).to(dtype)  # type: ignore[arg-type]
    elif _suits_onednn(x, weight, bias, dtype):
        x = x.to(dtype)
        bias = None if bias is None else bias.to(dtype)
        if _needs_gradient(x) or _needs_gradient(residual):
            y = _with_gelu(onednn.FrozenLinear.apply(x, weight, bias), gelu)
        elif residual is not None and residual.dtype == dtype and not gelu:
            return onednn.linear_plus(residual, x, onednn.packed(weight, dtype), bias)
        else:
            y = onednn.linear(x, onednn.packed(weight, dtype), bias, gelu)
    else:
        y = _with_gelu(F.linear(x, weight, bias), gelu)
    if residual is None:
        return y
    return residual + y if y.requires_grad else y.to(residual.dtype).add_(residual)


def einsum(equation: str, a: Tensor, b: Tensor) -> Tensor:
    """`torch.einsum` of two tensors, which like it follows autocast and passes gradients."""
    dtype = _product_type(a)
    if not _is_emulated(a, dtype):
        return torch.einsum(equation, a, b)
    with torch.autocast("cpu", enabled=False):
        return torch.einsum(equation, a.to(dtype).float(), b.to(dtype).float()).to(dtype)


def product(a: Tensor, b: Tensor, addend: Tensor | None = None) -> Tensor:
    """The products a b of two batches of matrices, without gradients and outside autocast.

    Args:
        a: (G, M, K).
        b: (G, K, N), of the same precision.
        addend: (G, M, N), added to the products. It may be overwritten.

    Returns:
        (G, M, N).
    """
    if _is_emulated(a, a.dtype):
        widened = None if addend is None else addend.float()
        return product(a.float(), b.float(), widened).to(a.dtype)
    if len(a) == 1 and has_onednn_product(a, a.shape[1] * b.shape[1] * b.shape[2]):
        # oneDNN takes one matrix at a time, which must be contiguous by rows or by columns.
        weight = b[0].T if b[0].T.is_contiguous() else b[0].contiguous().T
        return onednn.linear(a, weight) if addend is None else onednn.linear_plus(addend, a, weight)
    return torch.bmm(a, b) if addend is None else addend.baddbmm_(a, b)


def has_onednn_product(a: Tensor, multiplications: int) -> bool:
    """Whether `product` hands oneDNN one matrix like `a`, in a product of that size."""
    is_large = multiplications >= SMALLEST_PRODUCT
    return (
        is_large and a.is_cpu and a.dtype == torch.float32 and cpu.best_kernels().onednn_attention
    )


def _product_type(x: Tensor) -> torch.dtype:
    """The type in which a CPU is asked to multiply x."""
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype


def _is_emulated(x: Tensor, dtype: torch.dtype) -> bool:
    """Whether `dtype` is a half precision that x's CPU cannot multiply.

    PyTorch's own stand-in is 10 to 100 times slower than fp32. Rounding the operands and the result
    of an fp32 product computes the same, because the hardware also sums in fp32.
    """
    if dtype == torch.bfloat16:
        return x.is_cpu and not cpu.best_kernels().native_bf16
    return x.is_cpu and dtype == torch.float16


def _suits_onednn(x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> bool:
    is_frozen = not (weight.requires_grad or _needs_gradient(bias))
    return (
        x.is_cpu
        and cpu.best_kernels().onednn_linear
        and is_frozen
        and dtype in (torch.float32, torch.bfloat16)
        and weight.numel() >= SMALLEST_WEIGHT
        and x.numel() * len(weight) >= SMALLEST_PRODUCT
    )


def _needs_gradient(x: Tensor | None) -> bool:
    return x is not None and x.requires_grad and torch.is_grad_enabled()


def _with_gelu(y: Tensor, gelu: bool) -> Tensor:
    """The GELU of a fresh result if asked, in its own memory unless a gradient needs that."""
    if not gelu:
        return y
    return F.gelu(y) if y.requires_grad else torch.ops.aten.gelu_(y)
