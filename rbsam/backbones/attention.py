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

from rbsam.backbones import devices

# Elements of an attention map that a CPU handles at once. The fused kernel is at its best from
# about a thousand queries; the backward pass, when its several maps stay in the cache.
FORWARD_ELEMENTS, BACKWARD_ELEMENTS = 2**22, 2**20


def attention(attn: Attention, x: Tensor, window: int) -> Tensor:
    """Self-attention over x (B, S, S, C), within windows, or globally if `window` is 0."""
    side, width = x.shape[2:]
    window = window or side
    # A padded token is zero, so its key and value are the bias. SAM does not mask them.
    padding = attn.qkv.bias[width:]
    # (window, window, head width): the embedding of each query row and key row; likewise columns.
    tables = [get_rel_pos(window, window, t) for t in (attn.rel_pos_h, attn.rel_pos_w)]

    # The last windows down and across are not full, so there are up to four shapes of window.
    full_and_rest = [size for size in (side // window * window, side % window) if size]
    bands = []
    for band in x.split(full_and_rest, dim=1):
        parts = attn.qkv(band).split(full_and_rest, dim=2)
        heads = [_attend_windows(part, padding, window, attn.num_heads, tables) for part in parts]
        bands.append(attn.proj(_joined(heads, dim=2)))
    return _joined(bands, dim=1)


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return torch.cat(parts, dim) if len(parts) > 1 else parts[0]


def _attend_windows(
    qkv: Tensor, padding: Tensor, window: int, heads: int, tables: list[Tensor]
) -> Tensor:
    """qkv (B, m h, n w, 3C) of m by n windows, each with h x w real tokens."""
    batch, height, width, _ = qkv.shape
    h, w = min(window, height), min(window, width)
    qkv = qkv.unflatten(2, (-1, w)).unflatten(1, (-1, h)).transpose(2, 3).flatten(0, 2)
    q, kv = qkv.tensor_split([qkv.shape[-1] // 3], dim=-1)  # (N, h, w, C), for N = B m n windows
    if (h, w) != (window, window):
        padded = padding.to(kv.dtype).repeat(len(kv), window, window, 1)
        padded[:, :h, :w] = kv
        kv = padded
    q = q.unflatten(-1, (heads, -1)).permute(0, 3, 1, 2, 4)  # (N, heads, h, w, c)
    k, v = kv.flatten(1, 2).unflatten(-1, (2, heads, -1)).permute(2, 0, 3, 1, 4)
    out = _attend(q, k, v, tables[0][:h], tables[1][:w])  # (N, heads, h w, c)
    out = out.unflatten(2, (h, w)).unflatten(0, (batch, height // h, -1))  # (B, m, n, heads, ...)
    return out.permute(0, 1, 4, 2, 5, 3, 6).reshape(batch, height, width, -1)


def _attend(q: Tensor, k: Tensor, v: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Attention of q (N, heads, h, w, c) on k and v (N, heads, K K, c), with the position bias."""
    by_row = torch.einsum("nehwc,hkc->nehwk", q, rows)  # (N, heads, h, w, K)
    by_column = torch.einsum("nehwc,wkc->nehwk", q, columns)
    q, by_row, by_column = (t.flatten(2, 3) for t in (q, by_row, by_column))
    if devices.is_gpu(q.device):
        return _folded_attention(q, k, v, by_row, by_column)
    inputs = (t.flatten(0, 1).contiguous() for t in (q, k, v, by_row, by_column))
    return BiasedAttention.apply(*inputs).unflatten(0, q.shape[:2])


def _folded_attention(q: Tensor, k: Tensor, v: Tensor, by_row: Tensor, by_column: Tensor) -> Tensor:
    """The bias as part of q k', so that a GPU's fused kernel needs no map of it.

    Each key gains its row and column, one-hot; each query gains its bias for every row and column.
    """
    side = by_row.shape[-1]
    eye = torch.eye(side, dtype=k.dtype, device=k.device)
    place = torch.cat([eye.repeat_interleave(side, dim=0), eye.repeat(side, 1)], dim=1)
    spare = (0, -(q.shape[-1] + 2 * side) % 8)  # the kernels want a multiple of eight
    wide_q = torch.cat([q * q.shape[-1] ** -0.5, by_row, F.pad(by_column, spare)], dim=-1)
    wide_k = torch.cat([k, F.pad(place, spare).expand(*k.shape[:2], -1, -1)], dim=-1)
    return F.scaled_dot_product_attention(wide_q, wide_k, v, scale=1)


class BiasedAttention(torch.autograd.Function):
    """softmax(q k' / sqrt(c) + bias) v, a chunk at a time, so that a CPU holds no whole map.

    q is (G, Q, c), and k and v are (G, K K, c). The bias for the key at (y, x) is
    by_row[..., y] + by_column[..., x]. The backward pass recomputes each chunk of the map, which
    is faster than keeping it; PyTorch's fused CPU kernel would give the bias no gradient.
    """

    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, by_row: Tensor, by_column: Tensor
    ) -> Tensor:
        out = torch.empty_like(q)
        for heads, queries in _chunks(q, k, FORWARD_ELEMENTS):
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
            for heads, queries in _chunks(q, k, BACKWARD_ELEMENTS):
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


def _chunks(q: Tensor, k: Tensor, budget: int) -> Iterator[tuple[slice, slice]]:
    """Ranges of heads and queries whose part of the map fits the budget."""
    queries = max(1, budget // k.shape[1])
    heads = max(1, queries // q.shape[1])
    for head, query in product(range(0, len(q), heads), range(0, q.shape[1], queries)):
        yield slice(head, head + heads), slice(query, query + queries)


def _bias(by_row: Tensor, by_column: Tensor) -> Tensor:
    return (by_row[..., :, None] + by_column[..., None, :]).flatten(-2)
