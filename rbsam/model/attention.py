"""SAM's attention, with the same result as segment-anything's and much less work.

Two things cost the stock code most of its time. It pads the token grid to whole windows before
the linear layers, and it builds whole attention maps to add the relative-position bias.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import Attention, get_rel_pos
from torch import Tensor

# Elements of an attention map handled at once: enough to stay in a CPU's cache, or to fill a GPU.
CPU_MAP_ELEMENTS = 2**20
GPU_MAP_ELEMENTS = 2**28


def attention(attn: Attention, x: Tensor, window: int) -> Tensor:
    """Self-attention over x (B, S, S, C), within windows, or globally if `window` is 0."""
    side, width = x.shape[2:]
    window = window or side
    # A padded token is zero, so its key and value are the bias. SAM does not mask them.
    padding = attn.qkv.bias[width:]
    # (window, window, head width): the embedding of each query row and key row; likewise columns.
    tables = [get_rel_pos(window, window, t) for t in (attn.rel_pos_h, attn.rel_pos_w)]

    # One band of windows at a time keeps every temporary small enough to be reused from cache.
    bands = []
    for band in x.split(window, dim=1):
        qkv = attn.qkv(band)  # (B, h <= window, S, 3C)
        whole = side // window * window
        parts = [part for part in qkv.split([whole, side - whole], dim=2) if part.numel()]
        heads = [_attend_windows(part, padding, window, attn.num_heads, tables) for part in parts]
        bands.append(attn.proj(torch.cat(heads, dim=2)))
    return torch.cat(bands, dim=1)


def _attend_windows(
    qkv: Tensor, padding: Tensor, window: int, heads: int, tables: list[Tensor]
) -> Tensor:
    """qkv (B, h, n * w, 3C) of n windows side by side, each with h x w real tokens."""
    batch, h, span, _ = qkv.shape
    w = min(window, span)
    qkv = qkv.unflatten(2, (-1, w)).transpose(1, 2).flatten(0, 1)  # (B n, h, w, 3C)
    q, kv = qkv.tensor_split([qkv.shape[-1] // 3], dim=-1)
    if (h, w) != (window, window):
        padded = padding.to(kv.dtype).repeat(len(kv), window, window, 1)
        padded[:, :h, :w] = kv
        kv = padded
    q = q.unflatten(-1, (heads, -1)).permute(0, 3, 1, 2, 4)  # (B n, heads, h, w, c)
    k, v = kv.flatten(1, 2).unflatten(-1, (2, heads, -1)).permute(2, 0, 3, 1, 4)
    out = _attend(q, k, v, tables[0][:h], tables[1][:w])  # (B n, heads, h w, c)
    out = out.unflatten(0, (batch, -1)).unflatten(3, (h, w))  # (B, n, heads, h, w, c)
    return out.permute(0, 3, 1, 4, 2, 5).reshape(batch, h, span, -1)


def _attend(q: Tensor, k: Tensor, v: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Attention of q (N, heads, h, w, c) on k and v (N, heads, K K, c), with the position bias."""
    by_row = torch.einsum("nehwc,hkc->nehwk", q, rows)  # (N, heads, h, w, K)
    by_column = torch.einsum("nehwc,wkc->nehwk", q, columns)
    inputs = (t.flatten(2, -2).flatten(0, 1).contiguous() for t in (q, k, v, by_row, by_column))
    return BiasedAttention.apply(*inputs).unflatten(0, q.shape[:2])


class BiasedAttention(torch.autograd.Function):
    """softmax(q k' / sqrt(c) + bias) v, a chunk at a time, so that no whole map ever exists.

    q is (G, Q, c), and k and v are (G, K K, c). The bias for the key at (y, x) is
    by_row[..., y] + by_column[..., x]. The backward pass recomputes each chunk of the map, which
    is faster than keeping it; PyTorch's fused CPU kernel would give the bias no gradient.
    """

    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, by_row: Tensor, by_column: Tensor
    ) -> Tensor:
        out = torch.empty_like(q)
        for heads, queries in _chunks(q, k):
            at = heads, queries
            chunk = q[at], k[heads], v[heads], _bias(by_row[at], by_column[at])
            query, key, value, bias = (t.detach()[None] for t in chunk)
            out[at] = F.scaled_dot_product_attention(query, key, value, bias)[0]
        ctx.save_for_backward(q, k, v, by_row, by_column, out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        q, k, v, by_row, by_column, out = (t.float() for t in ctx.saved_tensors)
        d_q, d_k, d_v, d_row, d_column = map(torch.zeros_like, (q, k, v, by_row, by_column))
        d_out, scale = d_out.float().contiguous(), q.shape[-1] ** -0.5
        mean = (d_out * out).sum(dim=-1, keepdim=True)  # of the map's gradient, under the map
        with torch.autocast(q.device.type, enabled=False):
            for heads, queries in _chunks(q, k):
                at = heads, queries
                scores = _bias(by_row[at], by_column[at]).baddbmm_(q[at], k[heads].mT, alpha=scale)
                weights = scores.softmax(dim=-1)
                d_scores = (d_out[at] @ v[heads].mT).sub_(mean[at]).mul_(weights)
                d_v[heads].baddbmm_(weights.mT, d_out[at])
                d_k[heads].baddbmm_(d_scores.mT, q[at], alpha=scale)
                d_q[at] = d_scores @ k[heads] * scale
                grid = d_scores.unflatten(-1, (by_row.shape[-1], -1))
                d_row[at], d_column[at] = grid.sum(dim=-1), grid.sum(dim=-2)
        return d_q, d_k, d_v, d_row, d_column


def _chunks(q: Tensor, k: Tensor) -> Iterator[tuple[slice, slice]]:
    """Ranges of heads and queries whose part of the map fits the budget."""
    budget = CPU_MAP_ELEMENTS if q.is_cpu else GPU_MAP_ELEMENTS
    queries = max(1, budget // k.shape[1])
    heads = max(1, queries // q.shape[1])
    for head, query in product(range(0, len(q), heads), range(0, q.shape[1], queries)):
        yield slice(head, head + heads), slice(query, query + queries)


def _bias(by_row: Tensor, by_column: Tensor) -> Tensor:
    return (by_row[..., :, None] + by_column[..., None, :]).flatten(-2)
