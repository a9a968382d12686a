"""SAM 2.1, whose Hiera encoder has four stages on ever coarser grids."""

from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
lazy import torch
lazy import torch.nn.functional as F

from rbsam.backbones.backbone import Backbone, Shape
from rbsam.errors import UserError
from rbsam.store import Store
lazy from rbsam.backbones.model import Model
lazy from rbsam.backbones.sam2_model import load_sam2


@dataclass(frozen=True, kw_only=True)
class Sam2(Backbone):
    """SAM 2.1's model for single pictures.

    Attributes:
        stages: The number of blocks in each stage. They add up to `depth`.
        width: The channels of a token in the first stage. Each later stage doubles them.
        heads: The attention heads in the first stage. Each later stage doubles them.
        windows: The side of an attention window in each stage, in tokens.
        global_blocks: The blocks that attend to the whole grid.
        position_side: The side of the learned position embedding.
        decoder_width: The channels of the neck and the decoder.
    """

    stages: tuple[int, ...]
    width: int
    heads: int
    windows: tuple[int, ...]
    global_blocks: tuple[int, ...]
    position_side: int
    decoder_width: int = 256

    size_step = 32  # input pixels along a token of the last stage

    def __post_init__(self) -> None:
        for name in ("stages", "windows", "global_blocks"):  # a config gives them as lists
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @property
    def stage_starts(self) -> tuple[int, ...]:
        """The blocks that halve the grid and double the channels."""
        return tuple(accumulate(self.stages[:-1]))

    @property
    def candidates(self) -> tuple[int, ...]:
        """Every block but the `stage_starts`, whose output would not fit their input."""
        return tuple(block for block in range(self.depth) if block not in self.stage_starts)

    def build(self, path: Path) -> Model:
        """Return the model with the weights in a .safetensors file."""
        return load_sam2(self, path)

    def resized_shape(self, shape: Shape, size: int) -> Shape:
        """Return the whole input, since SAM 2 stretches every image to a square."""
        return size, size

    def resize(self, image: np.ndarray, size: int) -> np.ndarray:
        """Stretch a uint8 image, (H, W) or (H, W, 3), with the rounding of SAM 2's processor."""
        channels_first = torch.from_numpy(np.atleast_3d(image).copy()).permute(2, 0, 1)
        [resized] = F.interpolate(channels_first[None], size, mode="bilinear", antialias=True)
        return resized.permute(1, 2, 0).numpy().reshape(size, size, *image.shape[2:])

    def identify(self, store: Store, path: Path) -> str:
        """Check from the file's header that it holds this backbone, and return its digest."""
        try:
            with safe_open(path, "numpy") as file:
                width = file.get_slice("vision_encoder.backbone.pos_embed").get_shape()[1]
                names = list(file.keys())
        except SafetensorError as error:
            raise UserError(
                f"backbone.weights: {path} is damaged, or does not hold SAM 2. "
                f"backbone={self.name} reads the model.safetensors of transformers."
            ) from error
        depth = sum(name.endswith(".attn.qkv.weight") for name in names)
        if (depth, width) != (self.depth, self.width):
            raise UserError(
                f"backbone.weights: {path} has {depth} blocks and a width of {width}, but "
                f"backbone={self.name} has {self.depth} and {self.width}. "
                "Choose sam2_tiny, sam2_small, sam2_base_plus or sam2_large."
            )
        return super().identify(store, path)
