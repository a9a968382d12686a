"""Self-attention within square windows of a token grid, as SAM and SAM 2 have it.

Their own code pads the grid to whole windows before the linear layers, which at some input sizes
triples their work. Here only the keys and values are padded.
"""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

# From queries (..., heads, h, w, c), and keys and values (..., heads, K, K, c), to the queries'
# outputs. h and w are less than the window's side K in the last windows down and across.
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


def attend_in_windows(
    qkv: Tensor, bias: Tensor, heads: int, window: int, attend: Attend, stride: int = 1
) -> Tensor:
    """Self-attention between its two linear layers.

    Args:
        qkv: The queries, keys and values of a grid of tokens, (B, S, S, 3 C).
        bias: That of the layer that made them, (3 C,). A padded token is zero, so its key and
            value are this bias. SAM does not mask them.
        heads: The number of heads.
        window: The side K of a window, in tokens.
        attend: The attention within windows of one shape.
        stride: The queries are max-pooled by this factor, which must divide S and K.

    Returns:
        The heads' outputs side by side, (B, S / stride, S / stride, C).
    """
    batch, side = qkv.shape[:2]
    _, k_padding, v_padding = bias.view(3, heads, 1, 1, -1).to(qkv.dtype)
    out = qkv.new_empty(batch, side // stride, side // stride, qkv.shape[-1] // 3)
    # The last windows down and across are not full, so the grid has up to four parts, each with
    # one shape of window.
    sizes = [size for size in (side // window * window, side % window) if size]
    starts = (0, sizes[0] // stride)
    for top, band in zip(starts, qkv.split(sizes, dim=1)):
        for left, part in zip(starts, band.split(sizes, dim=2)):
            q, k, v = part.chunk(3, dim=-1)
            q = max_pool(q, stride)
            target = out[:, top : top + q.shape[1], left : left + q.shape[2]]
            q = _as_windows(q, window // stride, heads).contiguous()
            k = _padded(_as_windows(k, window, heads), k_padding, window)
            v = _padded(_as_windows(v, window, heads), v_padding, window)
            _as_windows(target, window // stride, heads).copy_(attend(q, k, v))
    return out


def max_pool(grid: Tensor, stride: int) -> Tensor:
    """The maximum of each square of `stride` by `stride` tokens in a grid (B, H, W, C)."""
    if stride == 1:
        return grid
    return F.max_pool2d(grid.contiguous().permute(0, 3, 1, 2), stride).permute(0, 2, 3, 1)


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
