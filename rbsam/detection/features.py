"""The frozen model whose features the detector reads: DINOv2."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor, nn

from rbsam.backbones.checkpoints import WEIGHTS_FILE, download_weights
from rbsam.backbones.dinov2 import PATCH, load_dinov2
from rbsam.data.files import user_path
from rbsam.detection.windows import SIDE
from rbsam.errors import UserError

CELLS = SIDE // PATCH  # along a window's side
CONTRAST_FLOOR = 20.0  # grey levels: it keeps the speckle of flat seabed from being blown up


@dataclass(frozen=True)
class Features:
    """Which features a head reads.

    Attributes:
        repo: The model on Hugging Face.
        revision: Its commit.
        width: The channels of one block.
        heads: Its attention heads.
        blocks: The blocks whose outputs are the features, from 1. Later blocks are not run.
    """

    repo: str
    revision: str
    width: int
    heads: int
    blocks: tuple[int, ...]

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Features:
        """The features that a config or a head's file describes."""
        return cls(**{**settings, "blocks": tuple(settings["blocks"])})

    @property
    def channels(self) -> int:
        """The length of one cell's features."""
        return self.width * len(self.blocks)

    def find_weights(self, given: str | os.PathLike[str] | None = None) -> Path:
        """The `given` file or folder, or else the file in `repo`, downloaded once."""
        if not given:
            return download_weights(self.repo, self.revision)
        path = user_path(given)
        path = path / WEIGHTS_FILE if path.is_dir() else path
        if not path.is_file():
            raise UserError(f"features.weights: {path} does not exist.")
        return path


class Extractor(nn.Module):
    """Turns windows into features, with the weights in the file `weights`."""

    def __init__(self, features: Features, weights: Path) -> None:
        super().__init__()
        try:
            self.model = load_dinov2(weights, features.width, features.heads, max(features.blocks))
        except (KeyError, RuntimeError, SafetensorError) as error:
            raise UserError(f"{weights} does not hold the weights of {features.repo}.") from error
        self.blocks = features.blocks
        self.eval().requires_grad_(False)

    def forward(self, windows: Tensor) -> Tensor:
        """The features (B, CELLS, CELLS, channels) of uint8 windows (B, SIDE, SIDE), in fp16."""
        outputs = []
        for number, cells in enumerate(self.model(standardise(windows)), 1):
            if number in self.blocks:
                outputs.append(F.layer_norm(cells, cells.shape[-1:]))
        return torch.cat(outputs, dim=-1).half()


def standardise(windows: Tensor) -> Tensor:
    """Windows (B, H, W) with even brightness and contrast.

    A light window is inverted first, so a picture and its negative give the same features.
    """
    deviation, mean = torch.std_mean(windows.float(), dim=(1, 2), keepdim=True)
    sign = torch.where(mean > 127.5, -1, 1)
    return sign * (windows - mean) / (deviation**2 + CONTRAST_FLOOR**2).sqrt()
