"""A promptable model of any family: from images and prompts to masks, at any input size."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rbsam.backbones.backbone import Backbone, Shape
from rbsam.backbones.encoder import Embedding, Encoder

PATCH = 16  # input pixels along a cell of the terminal map
LOGIT_STRIDE = 4  # input pixels along a cell of the decoder's logits
PADDING_GREY = 116  # what the padding, a zero after normalisation, stands for


@dataclass(frozen=True)
class PromptBatch:
    """N prompts on one image, each for a mask of its own. Coordinates are pixel indices.

    Attributes:
        boxes: (N, 4) as x_min, y_min, x_max, y_max.
        points: (N, P, 2) as x, y.
        labels: (N, P) integers: 1 includes a point, 0 excludes it, and -1 marks an unused place.
        logits: (N, 1, size / 4, size / 4), earlier masks that are to be refined.
    """

    boxes: Tensor | None = None
    points: Tensor | None = None
    labels: Tensor | None = None
    logits: Tensor | None = None

    def scaled(self, x_scale: float, y_scale: float, device: torch.device) -> PromptBatch:
        """Return the same prompts for the image after resizing, on `device`."""

        def moved(values: Tensor | None, scale: list[float] | None = None) -> Tensor | None:
            if values is None:
                return None
            if scale:
                values = values.float() * torch.tensor(scale, device=values.device)
            return values.to(device, non_blocking=device.type == "cuda")

        boxes = moved(self.boxes, [x_scale, y_scale, x_scale, y_scale])
        points = moved(self.points, [x_scale, y_scale])
        return PromptBatch(boxes, points, moved(self.labels), moved(self.logits))


class Decoded(NamedTuple):
    """M masks for each of N prompts.

    From `Model.decode`, M is 4: the mask for an unambiguous prompt, and then three alternatives.

    Attributes:
        logits: (N, M, size / 4, size / 4), over the encoder's input. A mask is where they pass 0.
        quality: (N, M), the model's own estimate of each mask's IoU.
    """

    logits: Tensor
    quality: Tensor

    def alternatives(self) -> Decoded:
        """Keep the three masks that SAM calls its multimask output."""
        return Decoded(self.logits[:, 1:], self.quality[:, 1:])

    def by_rule(self) -> Decoded:
        """Keep the mask of each of `tables.RULES`: the first alternative, and the best scored."""
        alternatives = self.alternatives()
        best = alternatives.quality.argmax(dim=1)
        return alternatives.pick(torch.stack([torch.zeros_like(best), best], dim=1))

    def pick(self, index: Tensor) -> Decoded:
        """Keep, for each prompt, the masks whose places its row of `index` (N, K) gives."""
        logits = self.logits.take_along_dim(index[..., None, None], dim=1)
        return Decoded(logits, self.quality.gather(1, index))


class Model(nn.Module, ABC):
    """A family gives an encoder and `predict_masks`. A model holds no input size and no repeat.

    Example:
        images = model.inputs([torch.from_numpy(model.backbone.resize(grey, 1024))], 1024)
        embedding = model.image_encoder(images, repeat)
        decoded = model.decode(embedding, PromptBatch(boxes=boxes), grey.shape)
        masks = model.restore(decoded.by_rule().logits, grey.shape) > 0
    """

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, backbone: Backbone, image_encoder: Encoder) -> None:
        super().__init__()
        self.backbone = backbone
        self.image_encoder = image_encoder
        # ImageNet's red, green and blue, on a scale to 255.
        mean = torch.tensor([123.675, 116.28, 103.53])
        std = torch.tensor([58.395, 57.12, 57.375])
        self.register_buffer("pixel_mean", mean.view(3, 1, 1), persistent=False)
        self.register_buffer("pixel_std", std.view(3, 1, 1), persistent=False)

    @abstractmethod
    def predict_masks(self, embedding: Embedding, prompts: PromptBatch) -> Decoded:
        """Decode four masks for each prompt, from one image and prompts in its input's pixels."""

    def single_mask(self, decoded: Decoded) -> Decoded:
        """Keep the one mask that the family returns when it is not asked for alternatives."""
        return Decoded(decoded.logits[:, :1], decoded.quality[:, :1])

    @property
    def device(self) -> torch.device:
        """Where the model's weights are."""
        return self.pixel_mean.device

    def inputs(self, resized: Iterable[Tensor], size: int) -> Tensor:
        """Normalise images and pad them to the encoder's input.

        Args:
            resized: Images from `Backbone.resize`, each (h, w) or (3, h, w), from 0 to 255.
            size: The input size that they were resized for.

        Returns:
            (B, 3, size, size), on the model's device.
        """
        self.backbone.check_image_size(size)
        images = []
        for image in resized:
            normalised = (image.to(self.device).float() - self.pixel_mean) / self.pixel_std
            images.append(pad_to_square(normalised, size, 0))
        return torch.stack(images)

    def decode(self, embedding: Embedding, prompts: PromptBatch, shape: Shape) -> Decoded:
        """Decode four masks for each prompt.

        Args:
            embedding: That of one image.
            prompts: N prompts, in the pixels of that image before it was resized.
            shape: The image's height and width before it was resized.
        """
        size = embedding.terminal.shape[-1] * PATCH
        height, width = self.backbone.resized_shape(shape, size)
        scaled = prompts.scaled(width / shape[1], height / shape[0], embedding.terminal.device)
        return self.predict_masks(embedding, scaled)

    def restore(self, logits: Tensor, shape: Shape) -> Tensor:
        """Bring logits (..., size / 4, size / 4) to the grid (..., H, W) of an image of `shape`."""
        size = logits.shape[-1] * LOGIT_STRIDE
        height, width = self.backbone.resized_shape(shape, size)
        on_input = resize_logits(logits, (size, size))
        return resize_logits(on_input[..., :height, :width], shape)


def resize_logits(logits: Tensor, shape: Shape) -> Tensor:
    """Resize logits (..., h, w) bilinearly to (..., *shape)."""
    planes = logits.reshape(1, -1, *logits.shape[-2:])
    return F.interpolate(planes, shape, mode="bilinear").view(*logits.shape[:-2], *shape)


def pad_to_square(image: Tensor, size: int, value: float = PADDING_GREY) -> Tensor:
    """Pad a resized image (..., h, w) at the bottom and right, to (..., size, size)."""
    height, width = image.shape[-2:]
    return F.pad(image, (0, size - width, 0, size - height), value=value)
