"""SAM 2's prompt encoder: points and boxes become tokens, and an earlier mask becomes a map."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rbsam.backbones.model import PromptBatch

# A user's point has the label 0 or 1. These are the other kinds of point.
UNUSED, TOP_LEFT, BOTTOM_RIGHT = -1, 2, 3


def encode_positions(fractions: Tensor, frequencies: Tensor) -> Tensor:
    """Describe positions by waves of fixed, random frequencies.

    Args:
        fractions: (..., 2) x and y, from 0 to 1 across the encoder's input.
        frequencies: (2, C / 2).

    Returns:
        (..., C): the sines, and then the cosines.
    """
    phases = 2 * math.pi * ((2 * fractions - 1) @ frequencies)
    return torch.cat([phases.sin(), phases.cos()], dim=-1)


class ChannelNorm(nn.LayerNorm):
    """A layer norm over the channels of a map (B, C, H, W)."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class PromptEncoder(nn.Module):
    """Encodes N prompts with `width` channels C."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(torch.empty(2, width // 2))
        self.point_embed = nn.Parameter(torch.empty(4, width))  # one for each label from 0
        self.not_a_point_embed = nn.Parameter(torch.empty(1, width))
        self.no_mask_embed = nn.Parameter(torch.empty(1, width))
        self.mask_embed = nn.ModuleDict(
            {
                "conv1": nn.Conv2d(1, 4, kernel_size=2, stride=2),
                "layer_norm1": ChannelNorm(4),
                "conv2": nn.Conv2d(4, 16, kernel_size=2, stride=2),
                "layer_norm2": ChannelNorm(16),
                "conv3": nn.Conv2d(16, width, kernel_size=1),
            }
        )

    def tokens(self, prompts: PromptBatch, size: int) -> Tensor:
        """Return tokens (N, T, C) for the points and boxes on an input of `size` pixels a side.

        A box gives a token for each of two corners. An unused token always comes last.
        """
        parts = []
        if prompts.points is not None and prompts.labels is not None:
            parts.append(self._point_tokens(prompts.points, prompts.labels, size))
        if prompts.boxes is not None:
            labels = torch.tensor([TOP_LEFT, BOTTOM_RIGHT], device=prompts.boxes.device)
            parts.append(self._point_tokens(prompts.boxes.reshape(-1, 2, 2), labels, size))
        if not parts:  # SAM 2 puts one unused point in the place of none
            count = 1 if prompts.logits is None else len(prompts.logits)
            parts.append(self.not_a_point_embed.expand(count, 1, -1))
        last = self.not_a_point_embed.expand(len(parts[0]), 1, -1)
        return torch.cat([*parts, last], dim=1)

    def earlier_masks(self, logits: Tensor | None) -> Tensor:
        """Return what earlier masks (N, 1, 4 S, 4 S) add to the terminal map, as (N, C, S, S).

        Without any, it is one vector (1, C, 1, 1).
        """
        if logits is None:
            return self.no_mask_embed.view(1, -1, 1, 1)
        layers = self.mask_embed
        halved = F.gelu(layers["layer_norm1"](layers["conv1"](logits)))
        quartered = F.gelu(layers["layer_norm2"](layers["conv2"](halved)))
        return layers["conv3"](quartered)

    def _point_tokens(self, points: Tensor, labels: Tensor, size: int) -> Tensor:
        """The tokens (N, P, C) of pixel indices (N, P, 2) with labels (N, P) or (P,)."""
        positions = encode_positions((points + 0.5) / size, self.frequencies)
        tokens = positions + self.point_embed[labels.clamp(min=0)]
        return torch.where(labels[..., None] == UNUSED, self.not_a_point_embed, tokens)
