"""A predictor that can take the place of segment-anything's `SamPredictor`.

Importing segment-anything takes as long as importing torch, so the commands leave this file alone.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from segment_anything import SamPredictor
from segment_anything.utils.transforms import ResizeLongestSide
from torch import Tensor

from rbsam.backbones.backbone import Backbone, Shape
from rbsam.backbones.encoder import Embedding
from rbsam.backbones.model import PromptBatch
from rbsam.data.grey import to_grey
from rbsam.outline.predictor import Predictor


class Transform(ResizeLongestSide):
    """Resizes images, points and boxes to the encoder's input, in the backbone's own way."""

    def __init__(self, backbone: Backbone, size: int) -> None:
        super().__init__(size)
        self.backbone = backbone

    def get_preprocess_shape(self, height: int, width: int, size: int) -> Shape:
        """Return the height and width of an image after resizing."""
        return self.backbone.resized_shape((height, width), size)

    def apply_image(self, image: np.ndarray) -> np.ndarray:
        """Resize a uint8 image (H, W, 3)."""
        return self.backbone.resize(image, self.target_length)

    def apply_image_torch(self, image: Tensor) -> Tensor:
        """Resize images (B, 3, H, W), and return them as floats."""
        shape = self.get_preprocess_shape(image.shape[-2], image.shape[-1], self.target_length)
        return F.interpolate(image.float(), shape, mode="bilinear", antialias=True)


class StandIn(Predictor, SamPredictor):
    """A `Predictor`, with its arguments, that also offers `set_image` and `predict`.

    `encode` and `outline` leave the image of `set_image` alone.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # SamPredictor's own __init__ is not called, since it takes nothing but a Sam.
        Predictor.__init__(self, *arguments, **options)
        self.transform = Transform(self.model.backbone, self.image_size)
        self.reset_image()

    def set_image(self, image: np.ndarray, image_format: str = "RGB") -> None:
        """Encode an image for later calls of `predict`.

        Args:
            image: (H, W, 3) uint8 goes in as it is. Any other image is read as grey.
            image_format: The order of the colours, RGB or BGR.
        """
        if image_format not in ("RGB", "BGR"):
            raise ValueError(f"image_format must be RGB or BGR; got {image_format}.")
        if image.dtype != np.uint8 or image.shape[2:] != (3,):
            image = np.dstack([to_grey(image)] * 3)
        elif image_format == "BGR":
            image = image[..., ::-1]
        resized = torch.from_numpy(self.transform.apply_image(image))
        self.set_torch_image(resized.permute(2, 0, 1).contiguous()[None], image.shape[:2])

    @torch.no_grad()
    def set_torch_image(self, transformed_image: Tensor, original_image_size: Shape) -> None:
        """Encode an image (1, 3, h, w) that `transform` has resized from the size given."""
        shape = tuple(transformed_image.shape)
        if len(shape) != 4 or shape[:2] != (1, 3) or max(shape[2:]) != self.image_size:
            raise ValueError(
                f"The image must be (1, 3, h, w) with a longer side of {self.image_size}; "
                f"got {shape}."
            )
        self.embedding = self._encode(transformed_image[0])
        self.features = self.embedding.terminal
        self.original_size = original_image_size
        self.input_size = shape[2:]
        self.is_image_set = True

    @torch.no_grad()
    def predict_torch(
        self,
        point_coords: Tensor | None,
        point_labels: Tensor | None,
        boxes: Tensor | None = None,
        mask_input: Tensor | None = None,
        multimask_output: bool = True,
        return_logits: bool = False,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Decode N prompts that `transform` has resized. The first four are a `PromptBatch`'s.

        Returns:
            The masks (N, M, H, W), their quality (N, M) and their logits (N, M, size / 4,
            size / 4). M is 3 if `multimask_output`, or else 1.
        """
        if not self.is_image_set:
            raise RuntimeError("An image must be set with set_image before masks are predicted.")
        embedding = Embedding(self.features, self.embedding.finer)
        prompts = PromptBatch(boxes, point_coords, point_labels, mask_input)
        decoded = self.model.decode(embedding, prompts, (self.image_size, self.image_size))
        logits, quality = (
            decoded.alternatives() if multimask_output else self.model.single_mask(decoded)
        )
        restored = self.model.restore(logits, self.original_size)
        return restored if return_logits else restored > 0, quality, logits

    def reset_image(self) -> None:
        """Forget the image that was set."""
        super().reset_image()
        self.embedding = Embedding(torch.empty(0))
