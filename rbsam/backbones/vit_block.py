"""One block of SAM's ViT, computed from the parameters of segment-anything's modules."""

from segment_anything.modeling.image_encoder import Block
from torch import Tensor

from rbsam.backbones.attention import attention
from rbsam.backbones.kernels import run_layer


def run_block(block: Block, x: Tensor) -> Tensor:
    """The tokens (B, S, S, C) after one execution of `block` on the tokens x, in x's precision."""
    qkv = run_layer(block.attn.qkv, block.norm1(x))
    x = run_layer(block.attn.proj, attention(block.attn, qkv, block.window_size), residual=x)
    del qkv  # so that the hidden layer can take its memory
    hidden = run_layer(block.mlp.lin1, block.norm2(x), gelu=True)
    return run_layer(block.mlp.lin2, hidden, residual=x)
