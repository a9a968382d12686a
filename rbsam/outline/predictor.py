"""segment-anything's predictor, with RB-SAM inside."""

from pathlib import Path
from typing import Self

import numpy as np
import torch
from segment_anything import SamPredictor
from torch import Tensor

from rbsam.backbones.adapter import Adapter
from rbsam.backbones.devices import autocast, choose_device, choose_precision
from rbsam.backbones.lora import load_rbsam
from rbsam.backbones.rbsam import RBSam, by_rule, fit
from rbsam.backbones.repeats import Repeat
from rbsam.data.images import to_grey
from rbsam.outline.fusion import fused_mask
from rbsam.outline.views import Views
from rbsam.tables import RULES


class Predictor(SamPredictor):
    """`set_image` and `predict` as in segment-anything, and `outline` for one box at a time."""

    model: RBSam

    def __init__(self, model: RBSam, precision: str = "fp32") -> None:
        super().__init__(model)
        self.precision = precision
        self.views: Views = ()  # that `outline` fuses; without any, it makes the paper's one pass
        self.rule = "best"  # the mask that it takes from that pass

    @classmethod
    def load(
        cls,
        weights: Path,
        repeat: Repeat,
        image_size: int | None = None,
        adapter: Adapter | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> Self:
        """The input size is 1024 unless given; an adapter must be used as it was trained."""
        if adapter:
            adapter.check_repeat(repeat)
            image_size = adapter.input_size(image_size)
        kind = choose_device(device)
        model = load_rbsam(weights, image_size or 1024, repeat, adapter)
        loaded = cls(model.to(device if ":" in device else kind), choose_precision(precision, kind))
        if adapter:
            loaded.rule = "token0"  # the only mask that it is trained on
        return loaded

    def set_image(self, image: np.ndarray, image_format: str = "RGB") -> None:
        """Colour uint8 images go in as they are; anything else as grey."""
        if image.dtype != np.uint8 or image.shape[2:] != (3,):
            image = np.dstack([to_grey(image)] * 3)
        super().set_image(image, image_format)

    def set_torch_image(
        self, transformed_image: Tensor, original_image_size: tuple[int, ...]
    ) -> None:
        with autocast(self.device.type, self.precision):
            super().set_torch_image(transformed_image, original_image_size)

    @torch.inference_mode()
    def outline(self, grey: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, float]:
        """The mask (H, W) for a box on a uint8 image, and SAM's score for it."""
        if self.views:
            return fused_mask(self.model, self.views, grey, box, self.precision)
        image = self.model.inputs([fit(grey, self.model.image_size).to(self.device)])
        with autocast(self.device.type, self.precision):
            [embedding] = self.model.image_encoder(image)
        boxes = torch.tensor(np.reshape(box, (1, 4)), dtype=torch.float32)
        [logits], [quality] = by_rule(*self.model.decode(embedding, boxes, grey.shape))
        index = RULES.index(self.rule)
        [mask] = self.model.restore(logits[[index]], grey.shape) > 0
        return mask.cpu().numpy(), float(quality[index])
