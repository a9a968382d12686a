"""SAM's attention, with the same result as segment-anything's and much less work.

The stock code builds whole attention maps to add the relative-position bias. But that bias is a sum
of two terms, one for the key's row and one for its column. So in a window of K x K keys, a query
needs only 2 K numbers, here called its offsets.
"""

from functools import partial

import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import Attention, get_rel_pos
from torch import Tensor

from rbsam.backbones import devices, kernels
from rbsam.backbones.chunked_attention import ChunkedAttention, key_places
from rbsam.backbones.windows import attend_in_windows

FUSED_WIDTH_MULTIPLE = 8  # a GPU's fused kernels take heads whose width is a multiple of this


def attention(attn: Attention, qkv: Tensor, window: int) -> Tensor:
    """Self-attention between its two linear layers.

    Args:
        attn: segment-anything's module, for its heads, position embeddings and bias.
        qkv: The queries, keys and values of a grid of tokens, (B, S, S, 3 C).
        window: The side K of a window, in tokens; 0 attends to the whole grid.

    Returns:
        The heads' outputs side by side, (B, S, S, C).
    """
    window = window or qkv.shape[1]
    # (K, K, c): the embedding of each query row and key row, and likewise of the columns.
    rows = get_rel_pos(window, window, attn.rel_pos_h)
    columns = get_rel_pos(window, window, attn.rel_pos_w)
    attend = partial(_attend, rows=rows, columns=columns)
    return attend_in_windows(qkv, attn.qkv.bias, attn.num_heads, window, attend)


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
