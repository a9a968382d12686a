"""An image encoder of any family, run with repeated blocks and shared prefixes."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from rbsam.backbones import devices
from rbsam.backbones.repeats import SAM, Repeat, Route, route

CPU_TOKENS, GPU_TOKENS = 2**12, 2**16  # of the branches that pass through a block together

# The tokens (B, S, S, C) at the end of each stage so far. The last are those of the latest block.
# A stage is a run of blocks on one grid; a ViT has only one.
Stages = tuple[Tensor, ...]


@dataclass(frozen=True)
class Embedding:
    """What the encoder hands to the decoder, for a batch of images.

    Attributes:
        terminal: The main feature map (B, C, S, S), on which GTEE measures the terminal energy.
        finer: Any further maps that the decoder takes, each (B, channels, side, side).
    """

    terminal: Tensor
    finer: tuple[Tensor, ...] = ()

    def per_image(self) -> list[Embedding]:
        """Split the batch into embeddings of one image each."""
        maps = [feature_map.split(1) for feature_map in (self.terminal, *self.finer)]
        return [Embedding(terminal, tuple(finer)) for terminal, *finer in zip(*maps)]


class Encoder(nn.Module, ABC):
    """A family gives `embed_patches`, `run_block` and `run_neck`; this class runs routes on them.

    Args:
        depth: The number of blocks.
        stage_starts: The blocks that begin a later stage, and whose input the neck therefore gets.
    """

    def __init__(self, depth: int, stage_starts: Collection[int] = ()) -> None:
        super().__init__()
        self.depth = depth
        self.stage_starts = stage_starts
        self.checkpointing = False  # in training, recompute each block rather than keep its insides
        devices.recycle_memory()

    @abstractmethod
    def embed_patches(self, images: Tensor) -> Tensor:
        """Turn normalised images (B, 3, size, size) into the first block's tokens (B, S, S, C)."""

    @abstractmethod
    def run_block(self, index: int, tokens: Tensor) -> Tensor:
        """Run block `index` once on tokens (B, S, S, C), without changing them in place."""

    @abstractmethod
    def run_neck(self, stages: Stages) -> Embedding:
        """Turn the tokens at the end of each stage into the embedding."""

    def forward(self, images: Tensor, repeat: Repeat = SAM) -> Embedding:
        """Encode normalised images (B, 3, size, size), with the extra executions of `repeat`."""
        [(_, stages)] = self.branches(images, [route(repeat, self.depth)])
        return self.neck(stages)

    def branches(self, images: Tensor, routes: Collection[Route]) -> Iterator[tuple[Route, Stages]]:
        """Run several routes, and yield each with the tokens at its end.

        The routes form a tree, so a prefix that they share runs once. The branch that is furthest
        behind goes next, and branches that meet at a block pass through it as one batch.

        Args:
            images: Normalised images (B, 3, size, size).
            routes: The block executions of each route. A route may end at any block.
        """
        waiting: dict[int, dict[Route, Stages]] = defaultdict(dict)  # by the block that comes next
        reached: dict[Route, Stages] = {(): (self.embed_patches(images),)}
        while True:
            for prefix, stages in reached.items():
                if prefix in routes:
                    yield prefix, stages
                for block in _next_blocks(prefix, routes):
                    waiting[block][(*prefix, block)] = stages
            if not waiting:
                return
            block = min(waiting)
            reached = self._advance(block, waiting[block])
            if not waiting[block]:
                del waiting[block]

    def _advance(self, block: int, queue: dict[Route, Stages]) -> dict[Route, Stages]:
        """Take as many branches from `queue` as fit in a batch, and run `block` on them."""
        prefixes = sorted(queue)
        first = queue[prefixes[0]][-1]
        budget = GPU_TOKENS if devices.is_gpu(first.device) else CPU_TOKENS
        together = max(1, budget // first[..., 0].numel())
        taken = {prefix: queue.pop(prefix) for prefix in prefixes[:together]}
        inputs = [stages[-1] for stages in taken.values()]
        outputs = self.run(block, torch.cat(inputs) if len(inputs) > 1 else first)
        reached = {}
        for (prefix, stages), tokens in zip(taken.items(), outputs.split(len(first))):
            finished = stages if block in self.stage_starts else stages[:-1]
            reached[prefix] = (*finished, tokens)
        return reached

    def run(self, index: int, tokens: Tensor) -> Tensor:
        """Call `run_block`, with gradient checkpointing if that is on."""
        if self.checkpointing and torch.is_grad_enabled():
            return checkpoint(self.run_block, index, tokens, use_reentrant=False)
        return self.run_block(index, tokens)

    def neck(self, stages: Stages) -> Embedding:
        """Call `run_neck` in fp32, because half precision overflows there."""
        with torch.autocast(stages[-1].device.type, enabled=False):
            return self.run_neck(tuple(tokens.float() for tokens in stages))


def _next_blocks(prefix: Route, routes: Collection[Route]) -> set[int]:
    """The blocks with which some route goes on after `prefix`."""
    done = len(prefix)
    return {blocks[done] for blocks in routes if len(blocks) > done and blocks[:done] == prefix}
