"""The locator's small trained network: from a window and a prompt to the target's box and mask.

The network works in a *frame*, which is a grid of SIDE x SIDE cells. A box's frame is the box with
a rim around it, so the box always covers the same cells, however slim it is. A point's frame is the
whole window. A prompt is x_min, y_min, x_max, y_max, and one without any size is a point.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIDE = 64  # cells along a frame
RIM = 8  # cells of a frame on each side of its box
GREY_SIDE = 112  # pixels along the window's grey, as the network is given it
POINT_RADIUS = 0.03  # of the frame: the standard deviation of the spot that stands for a point
POINT_REACH = 0.25  # of the frame: the distance over which the way to a point levels off
WIDTH, FINE_WIDTH = 64, 24  # channels on the grids of a quarter and of half the frame's side


class Answer(NamedTuple):
    """What the network says of B prompts, as logits.

    Attributes:
        presence: (B,), that the prompt is on a target.
        edges: (B, 4, SIDE), that a column or row of the frame is the target's first or last. The
            order is that of a box: first column, first row, last column, last row.
        mask: (B, SIDE, SIDE), that a cell of the frame is on the target.
    """

    presence: Tensor
    edges: Tensor
    mask: Tensor

    def boxes(self) -> Tensor:
        """Return the expected boxes (B, 4), as fractions of their frames."""
        cells = self.edges.softmax(dim=-1) @ torch.arange(SIDE).to(self.edges)
        return (cells + cells.new_tensor([0, 0, 1, 1])) / SIDE


def frames_of(prompts: Tensor) -> Tensor:
    """Return the frames (B, 4) of prompts (B, 4). Both are fractions of the window."""
    low, high = prompts[:, :2], prompts[:, 2:]
    rim = (high - low) * RIM / (SIDE - 2 * RIM)
    around_boxes = torch.cat([low - rim, high + rim], dim=1)
    return torch.where(_is_point(prompts)[:, None], prompts.new_tensor([0, 0, 1, 1]), around_boxes)


def in_frames(maps: Tensor, frames: Tensor, side: int = SIDE, padding: str = "zeros") -> Tensor:
    """Resample maps (B, C, h, w) of whole windows to (B, C, side, side) over frames (B, 4)."""
    low, high = frames[:, :2], frames[:, 2:]
    # `affine_grid` counts from -1 to 1, both over the frame and over the window.
    affine = torch.cat([torch.diag_embed(high - low), (low + high - 1)[:, :, None]], dim=2)
    cells = F.affine_grid(affine, [len(frames), 1, side, side], align_corners=False)
    return F.grid_sample(maps, cells, padding_mode=padding, align_corners=False)


def grey_maps(standardised: Tensor) -> Tensor:
    """Return the grey and the roughness (B, 2, GREY_SIDE, GREY_SIDE) of windows (B, H, W)."""
    powers = torch.stack([standardised, standardised**2], dim=1)
    mean, mean_square = F.adaptive_avg_pool2d(powers, GREY_SIDE).unbind(dim=1)
    return torch.stack([mean, 2 * (mean_square - mean**2).clamp(min=0).sqrt()], dim=1)


class LocatorHead(nn.Module):
    """A U-shaped network over frozen features of so many `channels`, the grey and the prompt."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Linear(channels, WIDTH)
        self.fine = nn.Sequential(
            _convolution(7, FINE_WIDTH, side=4, stride=2), _convolution(FINE_WIDTH, FINE_WIDTH)
        )
        self.down = _convolution(FINE_WIDTH, WIDTH, side=2, stride=2)
        self.compare = nn.Conv2d(WIDTH, WIDTH, 1)
        self.blocks = nn.ModuleList(
            _convolution(WIDTH, WIDTH, dilation=dilation) for dilation in (1, 2, 4, 1)
        )
        self.contexts = nn.ModuleList(nn.Linear(2 * WIDTH, WIDTH) for _ in self.blocks)
        self.up = nn.Sequential(nn.Conv2d(WIDTH, 4 * FINE_WIDTH, 1), nn.PixelShuffle(2))
        self.merge = _convolution(FINE_WIDTH, FINE_WIDTH)
        self.maps = nn.Sequential(nn.Conv2d(FINE_WIDTH, 4 * 5, 3, padding=1), nn.PixelShuffle(2))
        self.presence = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, features: Tensor, grey: Tensor, prompts: Tensor) -> Answer:
        """Answer one prompt on each of B windows.

        Args:
            features: (B, h, w, channels) of the whole windows.
            grey: (B, 2, GREY_SIDE, GREY_SIDE), from `grey_maps`.
            prompts: (B, 4), as fractions of the window.
        """
        frames = frames_of(prompts)
        drawn = _prompt_maps(prompts)
        prompted = F.avg_pool2d(drawn[:, :2].sum(dim=1, keepdim=True), 4)
        prompted = prompted / prompted.sum(dim=(2, 3), keepdim=True).clamp(min=1e-6)

        def summary(cells: Tensor) -> Tensor:  # of the prompted cells, and of the whole frame
            return torch.cat([(cells * prompted).sum(dim=(2, 3)), cells.mean(dim=(2, 3))], dim=1)

        is_seen = torch.ones_like(grey[:, :1])  # zero where a frame passes the window's edge
        layers = torch.cat([in_frames(torch.cat([grey, is_seen], dim=1), frames), drawn], dim=1)
        fine = self.fine(layers.contiguous(memory_format=torch.channels_last))
        cells = self.project(features.float()).permute(0, 3, 1, 2)
        cells = in_frames(cells, frames, SIDE // 4, padding="border")
        cells = cells.contiguous(memory_format=torch.channels_last)
        # How unlike the prompted cells each cell is, which holds for any kind of target.
        unlike = (cells - (cells * prompted).sum(dim=(2, 3), keepdim=True)).abs()
        cells = cells + self.compare(unlike) + self.down(fine)
        for block, context in zip(self.blocks, self.contexts):
            cells = cells + block(cells + context(summary(cells))[:, :, None, None])

        maps = self.maps(self.merge(self.up(cells) + fine))  # four for the sides, and the mask
        columns, rows = maps[:, 0:4:2].logsumexp(dim=2), maps[:, 1:4:2].logsumexp(dim=3)
        edges = torch.stack([columns, rows], dim=2).flatten(1, 2)
        return Answer(self.presence(summary(cells))[:, 0], edges, maps[:, 4])


def _is_point(prompts: Tensor) -> Tensor:
    return (prompts[:, :2] == prompts[:, 2:]).all(dim=1)


def _prompt_maps(prompts: Tensor) -> Tensor:
    """Prompts (B, 4) as maps (B, 4, SIDE, SIDE) of their frames.

    The first map shows a box. The others show a point: as a spot, and as the way to it along x and
    along y, by which a cell far from it can tell the prompted target from a neighbour.
    """
    is_point = _is_point(prompts)[:, None, None, None]
    box = F.pad(prompts.new_ones(SIDE - 2 * RIM, SIDE - 2 * RIM), [RIM] * 4)
    centres = (torch.arange(SIDE).to(prompts) + 0.5) / SIDE
    cells = torch.stack(torch.meshgrid(centres, centres, indexing="xy"))
    offsets = prompts[:, :2, None, None] - cells
    spot = torch.exp(-0.5 * (offsets**2).sum(dim=1, keepdim=True) / POINT_RADIUS**2)
    ways = torch.tanh(offsets / POINT_REACH)
    return torch.cat([box * ~is_point, spot * is_point, ways * is_point], dim=1)


def _convolution(
    inputs: int, outputs: int, side: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = dilation * (side - 1) // 2
    layer = nn.Conv2d(inputs, outputs, side, stride, padding, dilation, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())
