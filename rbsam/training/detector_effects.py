"""Random changes that make a training window look as if another sonar had recorded it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from rbsam.detection.windows import SIDE

type Drawn = tuple[np.ndarray, np.ndarray]  # (SIDE, SIDE) grey, and (N, 4) fractions of its side


class Effects:
    """Changes (SIDE, SIDE) grey windows by chance. Boxes are (N, 4) fractions of their side."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random

    def add_nadir(self, grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Lay a dark water column down the window, with echoes in it, unless it hides a wreck."""
        centre, half_width = self.random.uniform(0, SIDE), self.between(5, 70)
        wander = self._noise((SIDE, 1), self.between(4, 40)) * self.between(0.02, 0.25)
        depth = half_width * (1 + wander) - np.abs(np.arange(SIDE) - centre)  # (SIDE, SIDE)
        if _hides_a_wreck(depth > 0, boxes):
            return grey
        grain = self.between(0.5, 10), self.between(0.5, 6)
        clouds = self._noise(grey.shape, grain) + self._noise(grey.shape, 25)
        echoes = (clouds - self.random.uniform(0.5, 3)).clip(0) * self.between(30, 200)
        if self.random.random() < 0.5:  # both sides hear what is under the sonar
            mirrored = np.abs(np.arange(SIDE) - centre).astype(int)
            echoes = echoes[:, mirrored]
        lines = (self._noise((1, SIDE), 1) - 1.2).clip(0) * self.between(5, 150)
        speckle = self.random.rayleigh(0.8, grey.shape)
        water = (self.between(2, 40) + echoes) * speckle + lines
        first_return = 1 + self.random.uniform(0, 1.2) * np.exp(-np.abs(depth) / 4)
        share = (depth / 2 + 0.5).clip(0, 1)
        return (share * water + (1 - share) * grey * first_return).clip(0, 255)

    def add_edge(self, grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Blacken the window beyond two slanted lines, as where a mosaic has no data."""
        rows, columns = np.mgrid[:SIDE, :SIDE] / SIDE - 0.5
        for angle in self.random.uniform(0, 2 * np.pi, 2):
            beyond = rows * np.sin(angle) + columns * np.cos(angle) > self.random.uniform(-0.1, 0.4)
            if not _hides_a_wreck(beyond, boxes):
                grey = np.where(beyond, 0, grey)
        return grey

    def degrade(self, grey: np.ndarray) -> np.ndarray:
        """Other gain, resolution and speckle. Windows that end up light are seen inverted."""
        if self.random.random() < 0.3:
            coarse = [round(SIDE * self.between(0.25, 1)) for _ in range(2)]
            grey = resize(resize(grey, coarse), (SIDE, SIDE))
        if self.random.random() < 0.3:
            grey = grey * (1 + self.between(0.04, 0.25) * self._noise(grey.shape, 0.5))
        if self.random.random() < 0.15:  # pings of uneven strength
            grey = grey * (1 + self.between(0.03, 0.15) * self._noise((SIDE, 1), 0.7))
        grey = 255 * (grey.clip(0, 255) / 255) ** self.between(0.6, 1.4)
        if self.random.random() < 0.1:  # a dark window whose shadows are its lightest parts
            grey = (grey.max() - grey) * min(1, 120 / (grey.max() - grey.mean() + 1))
        return grey

    def turn(self, grey: np.ndarray, boxes: np.ndarray) -> Drawn:
        """One of a square's eight turns and mirror images."""
        if self.random.random() < 0.5:
            grey, boxes = grey[:, ::-1], boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (1, 0, 1, 0)
        if self.random.random() < 0.5:
            grey, boxes = grey[::-1], boxes[:, [0, 3, 2, 1]] * (1, -1, 1, -1) + (0, 1, 0, 1)
        if self.random.random() < 0.35:
            grey, boxes = grey.T, boxes[:, [1, 0, 3, 2]]
        return grey, boxes

    def _noise(self, shape: tuple[int, ...], grain: float | tuple[float, float]) -> np.ndarray:
        """Smooth noise with a mean of 0 and a deviation of 1."""
        noise = gaussian_filter(self.random.standard_normal(shape, np.float32), grain, truncate=2.5)
        return (noise - noise.mean()) / noise.std()

    def between(self, low: float, high: float) -> float:
        """A random number whose logarithm is uniform."""
        return float(low * (high / low) ** self.random.random())


def _hides_a_wreck(mask: np.ndarray, boxes: np.ndarray) -> bool:
    edges = (boxes * SIDE).astype(int)
    return any(mask[top:bottom, left:right].any() for left, top, right, bottom in edges)


def blend(place: np.ndarray, patch: np.ndarray, fade: float) -> None:
    """Lay `patch` on `place` at a like brightness. It fades out over this share of its radius."""
    patch = resize(patch.astype(np.float32), place.shape[::-1])
    gain = np.clip((np.median(place) + 10) / (np.median(patch) + 10), 0.5, 2)
    ramps = [(1 - np.abs(np.linspace(-1, 1, side + 2)[1:-1])) / fade for side in place.shape]
    share = np.outer(ramps[0].clip(0, 1), ramps[1].clip(0, 1))
    place[:] = share * (patch * gain).clip(0, 255) + (1 - share) * place


def resize(grey: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """A float32 picture at another `size`, which is its width and height."""
    image = Image.fromarray(np.ascontiguousarray(grey, np.float32))
    return np.array(image.resize((size[0], size[1]), Image.Resampling.BILINEAR))
