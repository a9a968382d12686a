"""The comparator's augmentation of an image, its masks and their boxes."""

import torch
from torch import Tensor
from torchvision.ops import masks_to_boxes
from torchvision.transforms import InterpolationMode, v2

ROTATION = 30  # degrees, either way
SMALLEST_CROP = 0.6  # of the area
COLOUR = 0.2  # brightness and contrast, either way
BOX_SHIFT = 9  # pixels of a 1024 px input, in or out
ATTEMPTS = 5  # at a crop that still shows a target


def augment(grey: Tensor, masks: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
    """Flip, rotate, crop and recolour an image at random, from torch's global generator.

    Args:
        grey: (H, W) uint8.
        masks: (N, H, W) bool.
        shape: The height and width of the result.

    Returns:
        The image as uint8; the masks (K, *shape), from 0 to 1; and their boxes (K, 4), with each
        side moved a little. Targets that left the crop are dropped, but one always stays.
    """
    aspect = grey.shape[1] / grey.shape[0]
    move = v2.Compose(
        [
            v2.RandomHorizontalFlip(),
            v2.RandomRotation(ROTATION, InterpolationMode.BILINEAR),
            v2.RandomResizedCrop(shape, scale=(SMALLEST_CROP, 1), ratio=(aspect, aspect)),
        ]
    )
    layers = torch.cat([grey[None], masks]).float()  # one tensor, so that all move together
    for transform in [move] * ATTEMPTS + [v2.Resize(shape)]:
        moved = transform(layers)
        peaks = moved[1:].amax(dim=(1, 2))
        if peaks.any():
            break
    soft_masks, peaks = moved[1:][peaks > 0], peaks[peaks > 0]
    [image] = v2.ColorJitter(COLOUR, COLOUR)(moved[:1].round().clamp(0, 255).byte())

    boxes = masks_to_boxes(soft_masks >= peaks[:, None, None] / 2)
    shifts = torch.randint(-BOX_SHIFT, BOX_SHIFT + 1, boxes.shape) * max(shape) / 1024
    corners = (boxes + shifts).view(-1, 2, 2).sort(dim=1).values
    return image, soft_masks, corners.view(-1, 4)
