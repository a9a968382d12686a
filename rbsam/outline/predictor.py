"""A model with its repeat and input size, behind the interface of segment-anything's predictor."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
import torch.nn.functional as F
from segment_anything import SamPredictor
from segment_anything.utils.transforms import ResizeLongestSide
from torch import Tensor

from rbsam.backbones.adapter import Adapter
from rbsam.backbones.backbone import MAX_IMAGE_SIZE, Backbone, Shape
from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.devices import autocast, choose_device, choose_precision
from rbsam.backbones.encoder import Embedding
from rbsam.backbones.loading import load_model
from rbsam.backbones.model import Model, PromptBatch
from rbsam.backbones.repeats import SAM, Repeat
from rbsam.data.grey import to_grey
from rbsam.data.prompts import Prompt
from rbsam.outline.encoding import Encoding, SinglePass
from rbsam.outline.fusion import FusedViews
from rbsam.outline.views import Views

if TYPE_CHECKING:
    from rbsam.outline.locator import Locator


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


class Predictor(SamPredictor):
    """Offers `set_image` and `predict` as segment-anything does, and `outline` for one box.

    Attributes:
        model: The frozen model, of any family.
        repeat: The blocks that its encoder runs again.
        image_size: The encoder's input in pixels, for `set_image` and the single pass.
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
        # SamPredictor's own __init__ is not called, since it takes nothing but a Sam.
        model.backbone.check_image_size(image_size)
        self.model = model
        self.repeat = repeat
        self.image_size = image_size
        self.precision = precision
        self.views: Views = ()
        self.rule = "best"
        self.tighten = False
        self.transform = Transform(model.backbone, image_size)
        self.reset_image()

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

    @cached_property
    def locator(self) -> "Locator":
        """What tightens boxes and finds the target at a point. It is loaded at its first use."""
        from rbsam.outline.locator import Locator

        return Locator(self.device)

    @torch.inference_mode()
    def encode(self, grey: np.ndarray, box: np.ndarray) -> Encoding:
        """Encode a picture for prompts at or near one box. `set_image`'s image is left alone.

        Args:
            grey: (H, W) uint8.
            box: x_min, y_min, x_max, y_max, as the indices of the first and last pixels inside.

        Returns:
            The kept embeddings. Each `outline(Prompt(box, include, exclude))` on them runs only
            the decoder.
        """
        if self.views:
            return FusedViews(self.model, self.repeat, self.views, grey, box, self.precision)
        embedding = self._encode(torch.from_numpy(self.transform.apply_image(grey)))
        return SinglePass(self.model, embedding, grey.shape, self.rule)

    def outline(self, grey: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, float]:
        """`encode` a picture, and return the mask (H, W) and the score for the box as it is."""
        return self.encode(grey, box).outline(Prompt(tuple(np.ravel(box))))

    def _encode(self, resized: Tensor) -> Embedding:
        images = self.model.inputs([resized], self.image_size)
        with autocast(self.device.type, self.precision):
            return self.model.image_encoder(images, self.repeat)
