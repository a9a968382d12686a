"""SAM 2's image encoder: Hiera (Ryali et al., 2023), and the feature pyramid that is its neck."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rbsam.backbones.block import Block, attend
from rbsam.backbones.encoder import Embedding, Encoder, Stages
from rbsam.backbones.kernels import linear, run_layer
from rbsam.backbones.windows import attend_in_windows, max_pool
lazy from rbsam.backbones.sam2 import Sam2


class HieraBlock(Block):
    """A block whose tokens (B, S, S, input_width) attend within windows.

    The first block of a later stage doubles the channels, and halves S by pooling its queries.

    Args:
        window: The side of a window, in tokens; 0 attends to the whole grid.
    """

    def __init__(self, input_width: int, width: int, heads: int, window: int) -> None:
        super().__init__(input_width, width, heads)
        self.window = window
        self.widen = nn.Linear(input_width, width) if width != input_width else None

    def add_attention(self, tokens: Tensor) -> Tensor:
        """Let each token attend to those in its window, and add what it gathers."""
        normed = self.norm1(tokens)
        window = self.window or tokens.shape[1]
        stride = 1
        if self.widen is not None:
            stride = 2
            tokens = max_pool(run_layer(self.widen, normed), stride).to(tokens.dtype)
        qkv = run_layer(self.qkv, normed)
        gathered = attend_in_windows(qkv, self.qkv.bias, self.heads, window, _attend, stride)
        return run_layer(self.mix_heads, gathered, residual=tokens)


def _attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Attention of q (..., heads, h, w, c) on k and v (..., heads, K, K, c), in q's shape."""
    by_window = [part.flatten(0, -5).flatten(2, 3) for part in (q, k, v)]
    return attend(*by_window).reshape(q.shape)


class HieraEncoder(Encoder):
    """The encoder of the sizes that `backbone` gives."""

    def __init__(self, backbone: Sam2) -> None:
        super().__init__(backbone.depth, backbone.stage_starts)
        width, neck_width = backbone.width, backbone.decoder_width
        side, window = backbone.position_side, backbone.windows[0]
        self.patch_embed = nn.Conv2d(3, width, kernel_size=7, stride=4, padding=3)
        # A token's position is the sum of its place in the picture and its place in its window.
        self.picture_positions = nn.Parameter(torch.empty(1, width, side, side))
        self.window_positions = nn.Parameter(torch.empty(1, width, window, window))
        self.blocks = nn.ModuleList(_block(backbone, index) for index in range(backbone.depth))

        # These bring each stage to the neck's width, beginning with the last stage.
        stage_widths = [width * 2**stage for stage in range(len(backbone.stages))]
        self.laterals = nn.ModuleList(nn.Conv2d(each, neck_width, 1) for each in stage_widths[::-1])
        # SAM 2 has these two in its decoder. Here, further prompts need not run them again.
        self.narrow_first = nn.Conv2d(neck_width, neck_width // 8, 1)
        self.narrow_second = nn.Conv2d(neck_width, neck_width // 4, 1)
        # This marks a picture that is not a frame of a video.
        self.no_memory = nn.Parameter(torch.empty(1, 1, neck_width))

    def embed_patches(self, images: Tensor) -> Tensor:
        """Return the tokens (B, size / 4, size / 4, C), with their position embedding."""
        tokens = self.patch_embed(images.contiguous(memory_format=torch.channels_last))
        side = tokens.shape[-1]
        windows_across = side // self.window_positions.shape[-1]
        in_window = self.window_positions.permute(0, 2, 3, 1).tile(
            windows_across, windows_across, 1
        )
        positions = _enlarge(self.picture_positions[0], side) + in_window
        return (tokens.permute(0, 2, 3, 1) + positions).contiguous()

    def run_block(self, index: int, tokens: Tensor) -> Tensor:
        """Run block `index` once on tokens (B, S, S, C)."""
        return self.blocks[index](tokens)

    def run_neck(self, stages: Stages) -> Embedding:
        """Return the terminal map, from the last two stages, and a finer map from each other."""
        laterals = list(self.laterals)[::-1]
        first = _project(stages[0], laterals[0], self.narrow_first)
        second = _project(stages[1], laterals[1], self.narrow_second)
        third = _project(stages[2], laterals[2])
        fourth = _project(stages[3], laterals[3])
        terminal = third + F.interpolate(fourth, scale_factor=2.0, mode="nearest")
        return Embedding(terminal + self.no_memory.view(1, -1, 1, 1), (first, second))


def _block(backbone: Sam2, index: int) -> HieraBlock:
    """Build block `index`. One that starts a stage has the windows of the stage before it."""
    input_stage = sum(start < index for start in backbone.stage_starts)
    stage = sum(start <= index for start in backbone.stage_starts)
    return HieraBlock(
        input_width=backbone.width * 2**input_stage,
        width=backbone.width * 2**stage,
        heads=backbone.heads * 2**stage,
        window=0 if index in backbone.global_blocks else backbone.windows[input_stage],
    )


def _enlarge(table: Tensor, side: int) -> Tensor:
    """Resize a table (C, n, n) bicubically to (side, side, C), as two quick matrix products."""
    cells = table.shape[-1]
    with torch.autocast(table.device.type, enabled=False):
        identity = torch.eye(cells, device=table.device)[None, None]
        weights = F.interpolate(identity, (side, cells), mode="bicubic")[0, 0]  # (side, n)
        wider = weights @ table.permute(1, 2, 0)  # (n, side, C)
        return (weights @ wider.flatten(1)).view(side, side, -1)


def _project(tokens: Tensor, first: Any, second: Any = None) -> Tensor:
    """Pass tokens (B, S, S, C) through one or two 1 x 1 convolutions, to a map (B, C', S, S).

    Two are multiplied into one beforehand, so the wide map between them is never made.
    """
    weight, bias = first.weight.flatten(1), first.bias
    if second is not None:
        second_weight = second.weight.flatten(1)
        weight, bias = second_weight @ weight, F.linear(bias, second_weight, second.bias)
    return linear(tokens, weight, bias).permute(0, 3, 1, 2)
