"""One block of SAM 2's Hiera, computed from the parameters of transformers' modules."""

import torch.nn.functional as F
from torch import Tensor
from transformers.models.sam2.modeling_sam2 import Sam2MultiScaleBlock

from rbsam.backbones import devices
from rbsam.backbones.chunked_attention import attend_in_chunks
from rbsam.backbones.kernels import run_layer
from rbsam.backbones.windows import attend_in_windows, max_pool


def run_block(block: Sam2MultiScaleBlock, x: Tensor) -> Tensor:
    """The tokens after one execution of `block` on the tokens x (B, S, S, C), in x's precision.

    The first block of a later stage halves S and doubles C.
    """
    attn, normed = block.attn, block.layer_norm1(x)
    stride = block.query_stride[0] if block.query_stride else 1  # type: ignore[index]
    if block.dim != block.dim_out:
        x = max_pool(run_layer(block.proj, normed), stride).to(x.dtype)
    window = block.window_size or normed.shape[1]
    qkv = run_layer(attn.qkv, normed)
    heads = attend_in_windows(qkv, attn.qkv.bias, attn.num_attention_heads, window, _attend, stride)
    x = run_layer(attn.proj, heads, residual=x)
    hidden = run_layer(block.mlp.proj_in, block.layer_norm2(x), gelu=True)
    return run_layer(block.mlp.proj_out, hidden, residual=x)


def _attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Attention of q (..., heads, h, w, c) on k and v (..., heads, K, K, c), in q's shape."""
    shape = q.shape
    q, k, v = (t.flatten(0, -5).flatten(2, 3) for t in (q, k, v))  # (windows, heads, tokens, c)
    if devices.is_gpu(q.device) or q.requires_grad:
        return F.scaled_dot_product_attention(q, k, v).reshape(shape)
    return attend_in_chunks(q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1)).view(shape)
