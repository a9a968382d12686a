"""A model with its repeat, its input size and its views: all that outlines a box."""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rbsam.backbones.adapter import Adapter
from rbsam.backbones.backbone import MAX_IMAGE_SIZE
from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.devices import autocast, choose_device, choose_precision
from rbsam.backbones.encoder import Embedding
from rbsam.backbones.loading import load_model
from rbsam.backbones.model import Model
from rbsam.backbones.repeats import SAM, Repeat
from rbsam.data.prompts import Prompt
from rbsam.outline.encoding import Encoding, SinglePass
from rbsam.outline.fusion import FusedViews
from rbsam.outline.views import Views
lazy from rbsam.outline.locator import Locator


class Predictor:
    """Offers `encode` and `outline` for one box. `StandIn` adds segment-anything's interface.

    Attributes:
        model: The frozen model, of any family.
        repeat: The blocks that its encoder runs again.
        image_size: The encoder's input in pixels, for the single pass.
        precision: fp32, fp16 or bf16, for the encoder's blocks.
        views: What `outline` fuses. Without any, it makes the paper's single pass.
        rule: The mask that the single pass takes, one of `tables.RULES`.
        tighten: Whether a survey has the `locator` tighten each box before it is outlined.
    """

    def __init__(
        self,
        model: Model,
        repeat: Repeat = SAM,
        image_size: int = MAX_IMAGE_SIZE,
        precision: str = "fp32",
    ) -> None:
        model.backbone.check_image_size(image_size)
        self.model = model
        self.repeat = repeat
        self.image_size = image_size
        self.precision = precision
        self.views: Views = ()
        self.rule = "best"
        self.tighten = False

    @classmethod
    def load(
        cls,
        checkpoint: Checkpoint,
        repeat: Repeat,
        image_size: int | None = None,
        adapter: Adapter | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> Self:
        """Load a model, and return its predictor.

        Args:
            checkpoint: The backbone and its weights.
            repeat: The blocks to run again, from `Backbone.as_repeat`.
            image_size: The encoder's input. None is 1024, or what the adapter was trained at.
            adapter: Trained parameters, which must be used with their own repeat and input size.
            device: auto, cpu, gpu, mps, cuda, or one card such as cuda:1.
            precision: fp32, fp16, bf16 or int8. auto is the fastest that the device has.
        """
        if adapter:
            adapter.check_repeat(repeat)
            image_size = adapter.input_size(image_size)
        kind = choose_device(device)
        precision = choose_precision("fastest" if precision == "auto" else precision, kind)
        model = load_model(checkpoint, adapter, precision).to(device if ":" in device else kind)
        size = MAX_IMAGE_SIZE if image_size is None else image_size
        predictor = cls(model, repeat, size, precision)
        if adapter:
            predictor.rule = "token0"  # the only mask that it is trained on
        return predictor

    @property
    def device(self) -> torch.device:
        """Where the model's weights are."""
        return self.model.device

    @cached_property
    def locator(self) -> Locator:
        """What tightens boxes and finds the target at a point. It is loaded at its first use."""
        return Locator(self.device, self.precision)

    @torch.inference_mode()
    def encode(self, grey: np.ndarray, box: np.ndarray) -> Encoding:
        """Encode a picture for prompts at or near one box.

        Args:
            grey: (H, W) uint8.
            box: x_min, y_min, x_max, y_max, as the indices of the first and last pixels inside.

        Returns:
            The kept embeddings. Each `outline(Prompt(box, include, exclude))` on them runs only
            the decoder.
        """
        if self.views:
            return FusedViews(self.model, self.repeat, self.views, grey, box, self.precision)
        resized = self.model.backbone.resize(grey, self.image_size)
        embedding = self._encode(torch.from_numpy(resized))
        return SinglePass(self.model, embedding, grey.shape, self.rule)

    def outline(self, grey: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, float]:
        """`encode` a picture, and return the mask (H, W) and the score for the box as it is."""
        return self.encode(grey, box).outline(Prompt(tuple(np.ravel(box))))

    def _encode(self, resized: Tensor) -> Embedding:
        images = self.model.inputs([resized], self.image_size)
        with autocast(self.device.type, self.precision):
            return self.model.image_encoder(images, self.repeat)
