"""DINOv2 (Oquab et al., 2023), a plain vision transformer, whose features the small heads read."""

from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from rbsam.backbones.block import Block
from rbsam.backbones.kernels import linear
from rbsam.backbones.tensors import fill, renamed, without_values

PATCH = 14  # pixels along a token's side
PRETRAINED_CELLS = 37  # tokens along each side of the learned table of positions

# The names in the files of transformers, to ours. It has two sets of names for the attention.
RENAMES = [
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed"),
    (r"^embeddings\.", ""),
    (r"^encoder\.layer", "blocks"),
    (r"attention\.attention\.([qkv])\w+|attention\.([qkv])_proj", r"\1\2"),
    (r"attention\.(output\.dense|o_proj)", "mix_heads"),
    (r"mlp\.fc1", "expand"),
    (r"mlp\.fc2", "contract"),
    (r"layer_scale1\.lambda1", "mix_heads.scale"),
    (r"layer_scale2\.lambda1", "contract.scale"),
]


class Dinov2(nn.Module):
    """The first `depth` blocks of a DINOv2 whose tokens have `width` channels C."""

    def __init__(self, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.patch_embed = nn.Conv2d(3, width, PATCH, stride=PATCH)
        # The class token stands for the whole picture. Its position is the first in the table.
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.position_embeddings = nn.Parameter(torch.empty(1, 1 + PRETRAINED_CELLS**2, width))
        self.blocks = nn.ModuleList(Block(width, width, heads) for _ in range(depth))

    def forward(self, grey: Tensor) -> Iterator[Tensor]:
        """Run the blocks in turn.

        Args:
            grey: Normalised pictures (B, H, W), whose sides are multiples of PATCH.

        Yields:
            The tokens (B, H / PATCH, W / PATCH, C) after each block, without the class token.
        """
        patches = grey.unfold(1, PATCH, PATCH).unfold(2, PATCH, PATCH).flatten(3)
        grid = patches.shape[1:3]
        # Red, green and blue are equal, so their three filters act as one.
        grey_filters = self.patch_embed.weight.sum(dim=1).flatten(1)
        cells = linear(patches, grey_filters, self.patch_embed.bias) + self._positions(grid)
        class_token = self.cls_token + self.position_embeddings[:, :1]
        tokens = torch.cat([class_token.expand(len(grey), -1, -1), cells.flatten(1, 2)], dim=1)
        for block in self.blocks:
            tokens = block(tokens)
            yield tokens[:, 1:].unflatten(1, grid)

    def _positions(self, grid: torch.Size) -> Tensor:
        """The learned positions, resized to (1, *grid, C)."""
        table = self.position_embeddings[:, 1:].unflatten(1, (PRETRAINED_CELLS, PRETRAINED_CELLS))
        return F.interpolate(table.permute(0, 3, 1, 2), grid, mode="bicubic").permute(0, 2, 3, 1)


def load_dinov2(path: Path, width: int, heads: int, depth: int) -> Dinov2:
    """Return the first `depth` blocks of the model in a model.safetensors of transformers.

    Raises:
        KeyError, RuntimeError, SafetensorError: The file holds no such model.
    """
    tensors = renamed(load_file(path), RENAMES)
    for index in range(depth):
        block = f"blocks.{index}"
        for kind in ("weight", "bias"):
            parts = [tensors[f"{block}.{part}.{kind}"] for part in "qkv"]
            tensors[f"{block}.qkv.{kind}"] = torch.cat(parts)
        # DINOv2 scales each output channel of these two layers, which their weights can do.
        for layer in (f"{block}.mix_heads", f"{block}.contract"):
            scale = tensors[f"{layer}.scale"].float()
            tensors[f"{layer}.weight"] = tensors[f"{layer}.weight"] * scale[:, None]
            tensors[f"{layer}.bias"] = tensors[f"{layer}.bias"] * scale
    with without_values():
        model = Dinov2(width, heads, depth)
    fill(model, tensors)
    return model
