"""One block of SAM's ViT, run from segment-anything's own modules."""

from segment_anything.modeling.image_encoder import Block
from torch import Tensor

from rbsam.backbones.attention import attention


def run_block(block: Block, x: Tensor) -> Tensor:
    """The tokens (B, S, S, C) after one execution of `block` on the tokens x."""
    x = x + attention(block.attn, block.norm1(x), block.window_size)
    return x + block.mlp(block.norm2(x))
