"""The locator's small trained network: from a window and a prompt to the target's box.

Positions in this file are fractions of the window's sides, from 0 to 1.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

GREY_SIDE = 64  # cells along the maps of grey and of the prompt
EDGE_BINS = GREY_SIDE // 2 + 1  # the places that a side of the box can take, evenly from 0 to 1
POINT_RADIUS = 0.03  # the standard deviation of the spot that stands for a point
WIDTH, FINE_WIDTH = 64, 16  # channels on the features' grid, and on the grid of twice its side


class Answer(NamedTuple):
    """What the head says of B windows. All are logits.

    Attributes:
        presence: (B,), that the prompt is on a target.
        edges: (B, 4, EDGE_BINS), the place of the target's x_min, y_min, x_max and y_max.
        mask: (B, EDGE_BINS, EDGE_BINS), the target itself.
    """

    presence: Tensor
    edges: Tensor
    mask: Tensor

    def boxes(self) -> Tensor:
        """The expected boxes (B, 4)."""
        return self.edges.softmax(dim=-1) @ torch.linspace(0, 1, EDGE_BINS).to(self.edges)


def prompt_maps(prompts: Tensor) -> Tensor:
    """Draw prompts (B, 4) as maps (B, 2, GREY_SIDE, GREY_SIDE): one for a box, one for a point.

    A prompt is a box x_min, y_min, x_max, y_max. One without any size is a point.
    """
    starts = torch.arange(GREY_SIDE).to(prompts) / GREY_SIDE
    low, high = prompts[:, :2, None], prompts[:, 2:, None]
    cover = (high.minimum(starts + 1 / GREY_SIDE) - low.maximum(starts)).clamp(min=0) * GREY_SIDE
    distance = (starts + 0.5 / GREY_SIDE - low) / POINT_RADIUS
    spot = torch.exp(-0.5 * distance**2) * (low == high)
    profiles = torch.stack([cover, spot], dim=1)  # (B, kind, axis, GREY_SIDE)
    return profiles[:, :, 1, :, None] * profiles[:, :, 0, None, :]


def _convolution(inputs: int, outputs: int, side: int = 3, **options: int) -> nn.Sequential:
    options.setdefault("padding", options.get("dilation", 1))
    layer = nn.Conv2d(inputs, outputs, side, bias=False, **options)  # type: ignore[arg-type]
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


class LocatorHead(nn.Module):
    """A U-shaped network over frozen features of so many `channels`, the grey and the prompt."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Linear(channels, WIDTH)
        self.fine = nn.Sequential(
            _convolution(3, FINE_WIDTH, 4, stride=2), _convolution(FINE_WIDTH, FINE_WIDTH)
        )
        self.down = _convolution(FINE_WIDTH, WIDTH, 4, stride=2)
        self.compare = nn.Conv2d(WIDTH, WIDTH, 1)
        self.blocks = nn.ModuleList(_convolution(WIDTH, WIDTH, dilation=d) for d in (1, 2, 4, 1))
        self.contexts = nn.ModuleList(nn.Linear(2 * WIDTH, WIDTH) for _ in self.blocks)
        self.presence = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
        self.up = nn.Sequential(nn.Conv2d(WIDTH, 4 * FINE_WIDTH, 1), nn.PixelShuffle(2))
        self.merge = _convolution(2 * FINE_WIDTH, FINE_WIDTH)
        self.maps = nn.Conv2d(FINE_WIDTH, 5, 4, padding=2)  # onto the corners of the fine cells

    def forward(self, features: Tensor, grey: Tensor, prompts: Tensor) -> Answer:
        """Answer one prompt on each of B windows.

        Args:
            features: (B, GREY_SIDE / 4, GREY_SIDE / 4, channels).
            grey: (B, GREY_SIDE, GREY_SIDE), from `shrink`.
            prompts: (B, 4), as `prompt_maps` takes them.
        """
        drawn = prompt_maps(prompts)
        prompted = F.avg_pool2d(drawn.sum(dim=1, keepdim=True), 4)
        prompted = prompted / prompted.sum(dim=(2, 3), keepdim=True).clamp(min=1e-6)

        def summary(cells: Tensor) -> Tensor:  # of the prompted cells, and of the whole window
            return torch.cat([(cells * prompted).sum(dim=(2, 3)), cells.mean(dim=(2, 3))], dim=1)

        layers = torch.cat([grey[:, None], drawn], dim=1)
        fine = self.fine(layers.contiguous(memory_format=torch.channels_last))
        cells = self.project(features.float()).permute(0, 3, 1, 2)
        # How unlike the prompted cells each cell is, which holds for any kind of target.
        unlike = (cells - (cells * prompted).sum(dim=(2, 3), keepdim=True)).abs()
        cells = cells + self.compare(unlike) + self.down(fine)
        for block, context in zip(self.blocks, self.contexts):
            cells = cells + block(cells + context(summary(cells))[:, :, None, None])

        maps = self.maps(self.merge(torch.cat([self.up(cells), fine], dim=1)))
        xs, ys = maps[:, 0:4:2].logsumexp(dim=2), maps[:, 1:4:2].logsumexp(dim=3)
        edges = torch.stack([xs, ys], dim=2).flatten(1, 2)
        return Answer(self.presence(summary(cells))[:, 0], edges, maps[:, 4])


def shrink(standardised: Tensor) -> Tensor:
    """Windows (B, SIDE, SIDE) of even contrast, reduced to (B, GREY_SIDE, GREY_SIDE)."""
    size = GREY_SIDE, GREY_SIDE
    return F.interpolate(standardised[:, None], size, mode="bilinear", antialias=True)[:, 0]
