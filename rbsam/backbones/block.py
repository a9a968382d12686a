"""The transformer block that DINOv2 is made of, and that SAM 2's Hiera builds on."""

import torch.nn.functional as F
from torch import Tensor, nn

from rbsam.backbones import devices
from rbsam.backbones.chunked_attention import attend_in_chunks
from rbsam.backbones.kernels import run_layer

NORM_EPS = 1e-6


class Block(nn.Module):
    """Self-attention and then a perceptron, each of which adds its result to the tokens.

    Args:
        input_width: The channels of the tokens that go in.
        width: The channels C of those that come out. Only a subclass can make the two differ.
        heads: The number of attention heads.
    """

    def __init__(self, input_width: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1 = nn.LayerNorm(input_width, NORM_EPS)
        self.qkv = nn.Linear(input_width, 3 * width)
        self.mix_heads = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width, NORM_EPS)
        self.expand = nn.Linear(width, 4 * width)
        self.contract = nn.Linear(4 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """Run the block once on tokens (B, ..., input_width). The result has their precision."""
        tokens = self.add_attention(tokens)
        hidden = run_layer(self.expand, self.norm2(tokens), gelu=True)
        return run_layer(self.contract, hidden, residual=tokens)

    def add_attention(self, tokens: Tensor) -> Tensor:
        """Let each of the tokens (B, T, C) attend to them all, and add what it gathers."""
        qkv = run_layer(self.qkv, self.norm1(tokens))
        q, k, v = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        gathered = attend(q, k, v).transpose(1, 2).flatten(2)
        return run_layer(self.mix_heads, gathered, residual=tokens)


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Attention of queries (B, heads, Q, c) on keys and values (B, heads, K, c), in q's shape."""
    if devices.is_gpu(q.device) or q.requires_grad:
        return F.scaled_dot_product_attention(q, k, v)
    return attend_in_chunks(q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1)).reshape(q.shape)
