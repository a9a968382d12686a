"""The comparator's augmentation of an image, its masks and their boxes."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageEnhance

from rbsam.data.prompts import tight_box

ROTATION = 30  # degrees, either way
SMALLEST_CROP = 0.6  # of the area
COLOUR = 0.2  # brightness and contrast, either way
BOX_SHIFT = 9  # pixels of a 1024 px input, in or out
ATTEMPTS = 5  # at a view that still shows a target


def augment(
    grey: np.ndarray, masks: Sequence[np.ndarray], shape: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A random view: uint8 `shape`, masks (N, *shape) from 0 to 1, and their boxes (N, 4).

    Targets that leave the view are dropped, but one always stays.
    """
    for attempt in range(ATTEMPTS + 1):
        warp = Warp(rng if attempt < ATTEMPTS else None)
        warped = [warp(mask.astype(np.float32), shape) for mask in masks]
        if kept := [np.asarray(mask) for mask in warped if mask.getbbox()]:
            break
    image = warp(grey, shape)
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast):
        image = enhancer(image).enhance(rng.uniform(1 - COLOUR, 1 + COLOUR))
    boxes = np.array([tight_box(mask >= mask.max() / 2) for mask in kept])
    shifts = rng.integers(-BOX_SHIFT, BOX_SHIFT + 1, size=boxes.shape) * max(shape) / 1024
    corners = np.sort((boxes + shifts).reshape(-1, 2, 2), axis=1)
    return np.array(image), np.stack(kept), corners.reshape(-1, 4)


class Warp:
    """One draw of flip, rotation and crop; without a generator, the whole image as it is."""

    def __init__(self, rng: np.random.Generator | None) -> None:
        self.flipped = rng is not None and rng.random() < 0.5
        self.angle = rng.uniform(-ROTATION, ROTATION) if rng else 0
        self.side = rng.uniform(SMALLEST_CROP, 1) ** 0.5 if rng else 1
        self.corner = rng.uniform(0, 1 - self.side, 2) if rng else np.zeros(2)

    def __call__(self, pixels: np.ndarray, shape: tuple[int, int]) -> Image.Image:
        bilinear = Image.Resampling.BILINEAR
        image = Image.fromarray(pixels[:, ::-1] if self.flipped else pixels).rotate(
            self.angle, bilinear
        )
        left, top = self.corner * image.size
        right, bottom = np.minimum(self.corner + self.side, 1) * image.size
        return image.resize(shape[::-1], bilinear, box=(left, top, right, bottom))
