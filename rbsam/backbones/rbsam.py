"""RB-SAM: segment-anything's model around our encoder, at any input size."""

import copy
from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from segment_anything.modeling import Sam
from segment_anything.utils.transforms import ResizeLongestSide
from torch import Tensor

from rbsam.backbones.encoder import PATCH, Encoder
from rbsam.backbones.repeats import SAM, Repeat
from rbsam.errors import UserError

PADDING_GREY = 116  # what SAM's padding, a zero after normalisation, stands for

Shape = tuple[int, int]


class RBSam(Sam):
    """A `Sam` that shares the parameters of `sam`, so `SamPredictor` takes it as it is."""

    image_encoder: Encoder

    def __init__(self, sam: Sam, image_size: int = 1024, repeat: Repeat = SAM) -> None:
        if image_size not in range(2 * PATCH, 1025, PATCH):
            raise UserError(
                f"image_size must be a multiple of 16 from 32 to 1024; got {image_size}."
            )
        prompt_encoder = copy.copy(sam.prompt_encoder)
        prompt_encoder.input_image_size = (image_size, image_size)
        prompt_encoder.image_embedding_size = (image_size // PATCH, image_size // PATCH)
        vit = sam.image_encoder.vit if isinstance(sam, RBSam) else sam.image_encoder
        super().__init__(Encoder(vit, image_size, repeat), prompt_encoder, sam.mask_decoder)
        self.image_size = image_size
        self.to(sam.device).eval()

    def inputs(self, resized: Iterable[Tensor]) -> Tensor:
        """Grey images from `fit`, normalised and padded: (B, 3, size, size)."""
        return torch.stack([self.preprocess(grey.float().expand(3, -1, -1)) for grey in resized])

    def decode(self, embedding: Tensor, boxes: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
        """Logits (N, 3, size / 4, size / 4) and quality (N, 3) for boxes (N, 4).

        `embedding` (256, S, S) belongs to one image of `shape`, in whose pixels the boxes are.
        """
        height, width = fitted_shape(shape, self.image_size)
        scale = boxes.new_tensor([width / shape[1], height / shape[0]] * 2)
        scaled = (boxes * scale).to(self.device, non_blocking=embedding.is_cuda)
        sparse, dense = self.prompt_encoder(points=None, boxes=scaled, masks=None)
        position = self.prompt_encoder.get_dense_pe()
        return self.mask_decoder(embedding[None], position, sparse, dense, multimask_output=True)

    def restore(self, logits: Tensor, shape: Shape) -> Tensor:
        """Logits (N, size / 4, size / 4) on the image's own grid, (N, *shape)."""
        fitted = fitted_shape(shape, self.image_size)
        return self.postprocess_masks(logits[None], fitted, shape)[0]


def by_rule(logits: Tensor, quality: Tensor) -> tuple[Tensor, Tensor]:
    """Of what `decode` returns, the two masks and scores that RULES take: (N, 2, ...)."""
    best = quality.argmax(dim=1)
    index = torch.stack([torch.zeros_like(best), best], dim=1)
    return logits.take_along_dim(index[..., None, None], dim=1), quality.gather(1, index)


def padded_grey(resized: Tensor, size: int) -> Tensor:
    """An image from `fit` over the same pixels as the encoder's input, (size, size)."""
    height, width = resized.shape
    return F.pad(resized, (0, size - width, 0, size - height), value=PADDING_GREY)


def fitted_shape(shape: Shape, size: int) -> Shape:
    """The shape with its longer side at `size`. A very thin strip keeps one row."""
    height, width = ResizeLongestSide.get_preprocess_shape(*shape, size)
    return max(height, 1), max(width, 1)


def fit(grey: np.ndarray, size: int) -> Tensor:
    """(H, W) uint8 resized as SAM does it, so that its longer side is `size`."""
    height, width = fitted_shape(grey.shape, size)
    resized = Image.fromarray(grey).resize((width, height), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.array(resized))
