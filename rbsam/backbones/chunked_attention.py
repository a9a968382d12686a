"""Attention for CPUs and MPS, a chunk of the map at a time, so that it stays in the cache."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from rbsam.backbones.kernels import has_onednn_product, product

# Elements of an attention map that two cores handle at once. PyTorch's fused kernel is at its best
# from about a thousand queries; separate products, when their several maps fit in the cache.
FUSED_ELEMENTS, SEPARATE_ELEMENTS = 2**22, 2**20
MOST_CORES = 16  # chunks grow with the number of threads up to this
WIDE_WINDOW = 32  # keys in a row, from which a sum along the row fills the CPU's vectors


def attend_in_chunks(q: Tensor, k: Tensor, v: Tensor, offsets: Tensor | None = None) -> Tensor:
    """softmax(q k' / sqrt(c) + bias) v, without gradients.

    Args:
        q: The queries of G heads, (G, Q, c).
        k: The keys of a window of side K, (G, K K, c).
        v: The values, likewise.
        offsets: (G, Q, 2 K). The bias for the key at (y, x) is the sum of offsets y and K + x.
            None is no bias.

    Returns:
        (G, Q, c).
    """
    out = torch.empty_like(q)
    # PyTorch's fused CPU kernel multiplies with MKL, and is slow in half precision.
    is_half_on_cpu = q.is_cpu and q.dtype != torch.float32
    is_fused = not (is_half_on_cpu or _suits_onednn(q, k))
    with torch.autocast(q.device.type, enabled=False):
        for heads, queries in _chunks(q, k, FUSED_ELEMENTS if is_fused else SEPARATE_ELEMENTS):
            at = heads, queries
            bias = None if offsets is None else _bias(offsets[at])
            if is_fused:
                mask = None if bias is None else bias[None]
                chunk = q[at][None], k[heads][None], v[heads][None]
                out[at] = F.scaled_dot_product_attention(*chunk, mask)[0]
            else:
                out[at] = product(_weights(q[at], k[heads], bias), v[heads])
    return out


class ChunkedAttention(torch.autograd.Function):
    """`attend_in_chunks` with offsets, and with gradients.

    The backward pass recomputes each chunk of the map, which is faster than keeping it; PyTorch's
    fused CPU kernel would give the bias no gradient.
    """

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, offsets: Tensor) -> Tensor:
        ctx.save_for_backward(q, k, v, offsets)
        return attend_in_chunks(q.detach(), k.detach(), v.detach(), offsets.detach())

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        q, k, v, offsets = (t.float() for t in ctx.saved_tensors)
        d_out = d_out.float().contiguous()
        d_q, d_offsets = torch.empty_like(q), torch.empty_like(offsets)
        # These two are summed as their transposes (G, c, K K): a transposed map is slow to read.
        d_k, d_v = k.new_zeros(k.mT.shape), v.new_zeros(v.mT.shape)
        with torch.autocast(q.device.type, enabled=False):
            for heads, queries in _chunks(q, k, SEPARATE_ELEMENTS):
                at = heads, queries
                weights = _weights(q[at], k[heads], _bias(offsets[at]))
                d_weights = product(d_out[at], v[heads].mT)
                d_scores = torch.ops.aten._softmax_backward_data(d_weights, weights, -1, q.dtype)
                d_q[at] = product(d_scores, k[heads])
                d_k[heads] += product(q[at].mT, d_scores)
                d_v[heads] += product(d_out[at].mT, weights)
                d_offsets[at] = _offsets_gradient(d_scores, offsets)
        scale = q.shape[-1] ** -0.5
        return d_q.mul_(scale), d_k.mul_(scale).mT, d_v.mT, d_offsets


def key_places(offsets: Tensor) -> Tensor:
    """Each key's row and column, one-hot: (K K, 2 K), for offsets (..., 2 K)."""
    window = offsets.shape[-1] // 2
    eye = torch.eye(window, dtype=offsets.dtype, device=offsets.device)
    return torch.cat([eye.repeat_interleave(window, dim=0), eye.repeat(window, 1)], dim=1)


def _weights(q: Tensor, k: Tensor, bias: Tensor | None) -> Tensor:
    """The attention map (G, Q, K K). It uses up `bias`."""
    return product(q * q.shape[-1] ** -0.5, k.mT, addend=bias).softmax(dim=-1)


def _bias(offsets: Tensor) -> Tensor:
    """The bias (G, Q, K K) that the offsets (G, Q, 2 K) stand for."""
    by_row, by_column = offsets.chunk(2, dim=-1)
    if by_row.shape[-1] >= WIDE_WINDOW:
        return (by_row[..., :, None] + by_column[..., None, :]).flatten(-2)
    bias = product(offsets.flatten(0, 1)[None], key_places(offsets).T[None])
    return bias.view(*offsets.shape[:2], -1)


def _offsets_gradient(d_bias: Tensor, offsets: Tensor) -> Tensor:
    """The gradient (G, Q, 2 K) of the offsets, from that of the bias (G, Q, K K)."""
    window = offsets.shape[-1] // 2
    if window >= WIDE_WINDOW:
        grid = d_bias.unflatten(-1, (window, window))
        return torch.cat([grid.sum(dim=-1), grid.sum(dim=-2)], dim=-1)
    d_offsets = product(d_bias.flatten(0, 1)[None], key_places(offsets)[None])
    return d_offsets.view(*d_bias.shape[:2], -1)


def _suits_onednn(q: Tensor, k: Tensor) -> bool:
    """Whether each head is large enough to go through oneDNN by itself."""
    return has_onednn_product(q, q.shape[1] * k.shape[1] * k.shape[2])


def _chunks(q: Tensor, k: Tensor, elements: int) -> Iterator[tuple[slice, slice]]:
    """Ranges of heads and queries whose part of the map has `elements` for each two cores."""
    cores = min(max(torch.get_num_threads(), 2), MOST_CORES)
    queries = max(1, elements * (cores // 2) // k.shape[1])
    heads = 1 if _suits_onednn(q, k) else max(1, queries // q.shape[1])
    for head in range(0, len(q), heads):
        for query in range(0, q.shape[1], queries):
            yield slice(head, head + heads), slice(query, query + queries)
