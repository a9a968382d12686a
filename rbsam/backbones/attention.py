"""SAM's attention, with the same result as segment-anything's and much less work.

Two things cost the stock code most of its time. It pads the token grid to whole windows before
the linear layers, and it builds whole attention maps to add the relative-position bias.

That bias is a sum of two terms, one for the key's row and one for its column. So a query needs only
2 K numbers, here called its offsets, for a window of K x K keys.
"""

import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import Attention, get_rel_pos
from torch import Tensor

from rbsam.backbones import devices, kernels
from rbsam.backbones.chunked_attention import ChunkedAttention, key_places

FUSED_WIDTH_MULTIPLE = 8  # a GPU's fused kernels take heads whose width is a multiple of this


def attend_windows(attn: Attention, qkv: Tensor, window: int) -> Tensor:
    """Self-attention between its two linear layers.

    Args:
        attn: segment-anything's module, for its heads, position embeddings and bias.
        qkv: The queries, keys and values of a grid of tokens, (B, S, S, 3 C).
        window: The side K of a window, in tokens; 0 attends to the whole grid.

    Returns:
        The heads' outputs side by side, (B, S, S, C).
    """
    batch, side = qkv.shape[:2]
    window = window or side
    heads = attn.num_heads
    # A padded token is zero, so its key and value are the bias. SAM does not mask them.
    padding = attn.qkv.bias.view(3, heads, 1, 1, -1).to(qkv.dtype)
    # (K, K, c): the embedding of each query row and key row, and likewise of the columns.
    rows = get_rel_pos(window, window, attn.rel_pos_h)
    columns = get_rel_pos(window, window, attn.rel_pos_w)

    # The last windows down and across are not full, so the grid has up to four parts, each with
    # one shape of window.
    sizes = [size for size in (side // window * window, side % window) if size]
    out = qkv.new_empty(batch, side, side, qkv.shape[-1] // 3)
    for top, band in zip((0, sizes[0]), qkv.split(sizes, dim=1)):
        for left, part in zip((0, sizes[0]), band.split(sizes, dim=2)):
            q, k, v = (_as_windows(third, window, heads) for third in part.chunk(3, dim=-1))
            k, v = _padded(k, padding[1], window), _padded(v, padding[2], window)
            attended = _attend(q.contiguous(), k, v, rows, columns)
            target = out[:, top : top + part.shape[1], left : left + part.shape[2]]
            _as_windows(target, window, heads).copy_(attended)
    return out


def _as_windows(grid: Tensor, window: int, heads: int) -> Tensor:
    """A view (B, m, n, heads, h, w, c) of a grid (B, m h, n w, heads c) of m by n windows."""
    h, w = min(window, grid.shape[1]), min(window, grid.shape[2])
    split = grid.unflatten(3, (heads, -1)).unflatten(2, (-1, w)).unflatten(1, (-1, h))
    return split.permute(0, 1, 3, 5, 2, 4, 6)


def _padded(tokens: Tensor, padding: Tensor, window: int) -> Tensor:
    """Tokens (..., heads, h, w, c), filled up to (..., heads, K, K, c) with `padding`."""
    *groups, h, w, width = tokens.shape
    if h == w == window:
        return tokens.contiguous()
    padded = padding.expand(*groups, window, window, width).clone()
    padded[..., :h, :w, :] = tokens
    return padded


def _attend(q: Tensor, k: Tensor, v: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Attention of q (..., heads, h, w, c) on k and v (..., heads, K, K, c), in q's shape."""
    shape = q.shape
    heads, h, w = shape[-4:-1]
    q, k, v = (t.flatten(0, -4) for t in (q, k, v))  # G is the number of heads in all windows
    by_row = kernels.einsum("ghwc,hkc->ghwk", q, rows[:h])
    by_column = kernels.einsum("ghwc,wkc->ghwk", q, columns[:w])
    offsets = torch.cat([by_row, by_column], dim=-1)
    q, k, v, offsets = (t.flatten(1, 2) for t in (q, k, v, offsets))  # (G, tokens, width)
    if devices.is_gpu(q.device):
        return _folded_attention(q, k, v, offsets, heads).reshape(shape)
    return ChunkedAttention.apply(q, k, v, offsets).view(shape)


def _folded_attention(q: Tensor, k: Tensor, v: Tensor, offsets: Tensor, heads: int) -> Tensor:
    """The bias as part of q k', so that a GPU's fused kernel needs no map of it.

    Each query is extended by its offsets, and each key by its row and column, one-hot. That makes
    them at most 208 wide, for ViT-H at 1024 px; FlashAttention allows 256.
    """
    width = q.shape[-1]
    spare = -(width + offsets.shape[-1]) % FUSED_WIDTH_MULTIPLE
    places = F.pad(key_places(offsets), (0, spare)).expand(len(k), -1, -1)
    q = torch.cat([q * width**-0.5, F.pad(offsets, (0, spare))], dim=-1)
    k = torch.cat([k, places], dim=-1)
    if v.dtype in devices.HALF_TYPES.values():
        # FlashAttention runs only in half precision, and only if v is as wide as q and k.
        v = F.pad(v, (0, k.shape[-1] - width))
    q, k, v = (t.unflatten(0, (-1, heads)) for t in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, scale=1)[..., :width]
