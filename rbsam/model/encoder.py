"""SAM's image encoder at any input size, with repeated blocks and shared prefixes."""

from collections.abc import Collection, Iterator

import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import Block, ImageEncoderViT
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from rbsam.model.attention import attention
from rbsam.model.repeats import SAM, Repeat, Route, route

PATCH = 16  # pixels along a token's side
# The MLP's hidden layer for this many tokens is recycled by the allocator; a larger one is
# mapped afresh on every call, which costs a CPU a sixth of its speed.
CPU_MLP_TOKENS = 1024


class Encoder(nn.Module):
    """Runs the pretrained modules of `vit` in place; it has no parameters of its own."""

    def __init__(self, vit: ImageEncoderViT, img_size: int = 1024, repeat: Repeat = SAM) -> None:
        super().__init__()
        self.vit = vit
        self.img_size = img_size  # segment-anything looks for this name
        self.repeat = repeat
        self.depth = len(vit.blocks)
        self.checkpointing = False  # in training, recompute each block rather than keep its insides

    def forward(self, images: Tensor) -> Tensor:
        """Normalised images (B, 3, size, size) to embeddings (B, 256, size / 16, size / 16)."""
        [(_, tokens)] = self.branches(images, [route(self.repeat, self.depth)])
        return self.neck(tokens)

    def branches(self, images: Tensor, routes: Collection[Route]) -> Iterator[tuple[Route, Tensor]]:
        """The tokens (B, S, S, C) at the end of each route, in ascending order of routes.

        The routes form a tree, walked depth first, so a prefix that they share runs once.
        """
        pending: list[tuple[Route, Tensor]] = [((), self.embed(images))]
        while pending:
            prefix, x = pending.pop()
            if prefix:
                x = self.run(prefix[-1], x)
            if prefix in routes:
                yield prefix, x
            n = len(prefix)
            children = {r[: n + 1] for r in routes if len(r) > n and r[:n] == prefix}
            pending += [(child, x) for child in sorted(children, reverse=True)]

    def embed(self, images: Tensor) -> Tensor:
        """Patch tokens (B, S, S, C), with the position embedding resized to their grid."""
        x = self.vit.patch_embed(images)
        position = self.vit.pos_embed
        if position.shape[1:3] != x.shape[1:3]:
            position = F.interpolate(position.permute(0, 3, 1, 2), x.shape[1:3], mode="bicubic")
            position = position.permute(0, 2, 3, 1)
        return (x + position).contiguous()

    def run(self, index: int, x: Tensor) -> Tensor:
        """One execution of block `index`."""
        if self.checkpointing and torch.is_grad_enabled():
            return checkpoint(_block, self.vit.blocks[index], x, use_reentrant=False)
        return _block(self.vit.blocks[index], x)

    def neck(self, tokens: Tensor) -> Tensor:
        """Tokens to the embedding (B, 256, S, S). Always fp32: half precision overflows here."""
        with torch.autocast(tokens.device.type, enabled=False):
            return self.vit.neck(tokens.float().permute(0, 3, 1, 2))


def _block(block: Block, x: Tensor) -> Tensor:
    x = x + attention(block.attn, block.norm1(x), block.window_size)
    tokens = x.flatten(0, 2)
    chunks = tokens.split(CPU_MLP_TOKENS) if x.is_cpu else [tokens]
    return torch.cat([chunk + block.mlp(block.norm2(chunk)) for chunk in chunks]).view_as(x)
