"""Matrix products through oneDNN. These private operators are the ones that torch.compile uses."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

TYPICAL_ROWS = 1024  # oneDNN lays a weight out for this many rows of input; any number then works
SAMPLED_VALUES = 61  # of a weight, to notice a change that PyTorch does not count


class _PackedWeight(NamedTuple):
    """A weight in oneDNN's layout, and what it was made from."""

    tensor: Tensor
    origin: tuple[Any, ...]
    sample: Tensor


# The copies are kept beside the models, not in them, so saving, copying or moving a model never
# meets one. Each is freed with its weight.
_PACKED = WeakIdKeyDictionary()
_PACKED_TRANSPOSES = WeakIdKeyDictionary()


def packed(weight: Tensor, dtype: torch.dtype, transposed: bool = False) -> Tensor:
    """`weight` (out, in), or its transpose, as `dtype` in oneDNN's layout.

    The copy is made at the first call, and again whenever the weight has changed.
    """
    # PyTorch counts the writes to a tensor, except those through .data or in inference mode.
    writes = None if weight.is_inference() else weight._version
    origin = (weight.data_ptr(), weight.shape, writes, dtype)
    sample = weight.flatten()[:: weight.numel() // SAMPLED_VALUES + 1]
    copies = _PACKED_TRANSPOSES if transposed else _PACKED
    known = copies.get(weight)
    if known and known.origin == origin and known.sample.equal(sample):
        return known.tensor
    matrix = (weight.T if transposed else weight).to(dtype).contiguous()
    tensor = torch.ops.mkldnn._reorder_linear_weight(matrix, TYPICAL_ROWS)
    copies[weight] = _PackedWeight(tensor, origin, sample.clone())
    return tensor


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    """x weight' + bias, then the exact GELU if asked. The weight may be packed. No gradients."""
    if gelu:
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "gelu", [], "none")
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def linear_plus(addend: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """addend + x weight' + bias, in one pass. The weight may be packed. No gradients."""
    return torch.ops.mkldnn._linear_pointwise.binary(x, addend, weight, bias, "add")


class FrozenLinear(torch.autograd.Function):
    """A linear layer that is not trained itself, but passes a gradient back to its input."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight  # this very object, by which its packed copies are found
        # The operator returns a view, which autograd would not let the caller change in place.
        return linear(x, packed(weight, x.dtype), bias).detach()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, None]:
        return linear(d_out, packed(ctx.weight, d_out.dtype, transposed=True)), None, None
