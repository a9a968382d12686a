"""SAM's image encoder at any input size, with repeated blocks and shared prefixes."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import ImageEncoderViT
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from rbsam.backbones import devices
from rbsam.backbones.repeats import SAM, Repeat, Route, route
from rbsam.backbones.vit_block import run_block

PATCH = 16  # pixels along a token's side
CPU_TOKENS, GPU_TOKENS = 2**12, 2**16  # of the branches that pass through a block together


class Encoder(nn.Module):
    """Runs the pretrained modules of `vit` in place; it has no parameters of its own."""

    def __init__(self, vit: ImageEncoderViT, img_size: int = 1024, repeat: Repeat = SAM) -> None:
        super().__init__()
        self.vit = vit
        self.img_size = img_size  # segment-anything looks for this name
        self.repeat = repeat
        self.depth = len(vit.blocks)
        self.checkpointing = False  # in training, recompute each block rather than keep its insides
        devices.recycle_memory()

    def forward(self, images: Tensor) -> Tensor:
        """Normalised images (B, 3, size, size) to embeddings (B, 256, size / 16, size / 16)."""
        [(_, tokens)] = self.branches(images, [route(self.repeat, self.depth)])
        return self.neck(tokens)

    def branches(self, images: Tensor, routes: Collection[Route]) -> Iterator[tuple[Route, Tensor]]:
        """The tokens (B, S, S, C) at the end of each route.

        The routes form a tree, so a prefix that they share runs once. The branch that is furthest
        behind goes next, and branches that meet at a block pass through it as one batch.
        """
        waiting: dict[int, dict[Route, Tensor]] = defaultdict(dict)  # by the block that comes next
        reached: dict[Route, Tensor] = {(): self.embed(images)}
        tokens = GPU_TOKENS if devices.is_gpu(images.device) else CPU_TOKENS
        together = max(1, tokens // reached[()][..., 0].numel())
        while True:
            for prefix, x in reached.items():
                if prefix in routes:
                    yield prefix, x
                n = len(prefix)
                for block in {r[n] for r in routes if len(r) > n and r[:n] == prefix}:
                    waiting[block][(*prefix, block)] = x
            if not waiting:
                return
            queue = waiting[block := min(waiting)]
            batch = {prefix: queue.pop(prefix) for prefix in sorted(queue)[:together]}
            if not queue:
                del waiting[block]
            x = torch.cat(list(batch.values())) if len(batch) > 1 else next(iter(batch.values()))
            reached = dict(zip(batch, self.run(block, x).split(len(images))))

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
            return checkpoint(run_block, self.vit.blocks[index], x, use_reentrant=False)
        return run_block(self.vit.blocks[index], x)

    def neck(self, tokens: Tensor) -> Tensor:
        """Tokens to the embedding (B, 256, S, S). Always fp32: half precision overflows here."""
        with torch.autocast(tokens.device.type, enabled=False):
            return self.vit.neck(tokens.float().permute(0, 3, 1, 2))
