"""SAM's attention, with the same result as segment-anything's and much less work.

Two things cost the stock code most of its time. It pads the token grid to whole windows before
the linear layers, and it builds whole attention maps to add the relative-position bias.
"""

from functools import partial

import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import Attention, get_rel_pos
from torch import Tensor
from torch.utils.checkpoint import checkpoint

# Elements of position bias built at once: enough to stay in a CPU's cache, or to fill a GPU.
CPU_BIAS_ELEMENTS = 2**20
GPU_BIAS_ELEMENTS = 2**28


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
    """Fused attention of q (N, heads, h, w, c) on k and v (N, heads, K K, c), with the bias."""
    by_row = torch.einsum("nehwc,hkc->nehwk", q, rows).flatten(2, 3)  # (N, heads, h w, K)
    by_column = torch.einsum("nehwc,wkc->nehwk", q, columns).flatten(2, 3)
    q = q.flatten(2, 3)

    budget = GPU_BIAS_ELEMENTS if q.is_cuda else CPU_BIAS_ELEMENTS
    queries_at_once = max(1, budget // (len(q) * k.shape[2]))
    heads_at_once = max(1, queries_at_once // q.shape[2])
    attend_chunk = _attend_chunk
    if q.requires_grad:  # recomputing a map in the backward pass is cheaper than keeping it
        attend_chunk = partial(checkpoint, _attend_chunk, use_reentrant=False)
    out = []
    for group in zip(*(t.split(heads_at_once, dim=1) for t in (q, by_row, by_column, k, v))):
        keys, values = (t.contiguous() for t in group[3:])
        chunks = zip(*(t.split(queries_at_once, dim=2) for t in group[:3]))
        out.append(torch.cat([attend_chunk(*chunk, keys, values) for chunk in chunks], dim=2))
    return torch.cat(out, dim=1)


def _attend_chunk(q: Tensor, by_row: Tensor, by_column: Tensor, k: Tensor, v: Tensor) -> Tensor:
    bias = (by_row.contiguous()[..., :, None] + by_column.contiguous()[..., None, :]).flatten(-2)
    if bias.requires_grad and not q.is_cuda:  # the CPU's fused kernel gives a bias no gradient
        return (bias + (q * q.shape[-1] ** -0.5) @ k.mT).softmax(dim=-1) @ v
    return F.scaled_dot_product_attention(q, k, v, bias)
