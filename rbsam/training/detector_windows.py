"""Draws training windows that look like survey data from pictures that mostly show a wreck large.

Wrecks are pasted on other seabed, and seabed is cut from the pictures of wrecks and pasted in the
same way, so that neither a seam nor the look of a sonar tells where a wreck is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from rbsam.data.source import Window
from rbsam.detection.boxes import BoxedSource, area, shared_area
from rbsam.detection.windows import SIDE, into_window, read_square, window_around, window_at

RECIPE_VERSION = 1  # raise it with any change here, so that stored features are not reused
KINDS = {"close": 0.40, "anywhere": 0.10, "pasted": 0.30, "seabed": 0.20}  # shares of the windows
LEAST_VISIBLE = 0.15  # of a wreck's box: a window that shows less of it counts as not showing it
PASTED_LENGTHS = (20, 120)  # pixels of the window
NO_BOXES = np.empty((0, 4))

Drawn = tuple[np.ndarray, np.ndarray]  # (SIDE, SIDE) grey, and (N, 4) fractions of its side


class WindowDrawer:
    """An endless, repeatable series of training windows.

    Args:
        pictures: At least one has a box.
        seed: With a window's number, it fixes that window.
    """

    def __init__(self, pictures: Sequence[BoxedSource], seed: int) -> None:
        self.with_wrecks = [picture for picture in pictures if len(picture.boxes)]
        self.empty = [picture for picture in pictures if not len(picture.boxes)]
        sides = np.array([min(*picture.source.shape, 4 * SIDE) for picture in self.empty])
        self.empty_shares = sides / sides.sum()  # a large picture has more to show
        self.seed = seed

    def draw(self, number: int) -> Drawn:
        """The window of this number, as uint8, and the boxes of its wrecks."""
        self.random = np.random.default_rng([self.seed, number])
        kind = self.random.choice(list(KINDS), p=list(KINDS.values()))
        grey, boxes = getattr(self, f"_{kind}")()
        grey = grey.astype(np.float32)
        if self.random.random() < (0.3 if kind in ("pasted", "seabed") else 0.08):
            grey = self._add_nadir(grey, boxes)
        if self.random.random() < 0.08:
            grey = self._add_edge(grey, boxes)
        grey, boxes = self._turn(self._degrade(grey), boxes)
        return grey.round().clip(0, 255).astype(np.uint8), boxes

    def _close(self) -> Drawn:
        """One wreck among its own seabed, much as the detector's second look shows it."""
        picture = self._choose(self.with_wrecks)
        box = self._choose(picture.boxes)
        shift = np.tile(self.random.normal(0, 0.15, 2) * (box[2:] - box[:2]), 2)
        zoom, stretch = self._between(1.3, 4), self._between(0.6, 1.67)
        return _cut(picture, window_around(box + shift, zoom, picture.source.shape, stretch))

    def _anywhere(self) -> Drawn:
        """A window near a wreck, whose edge often cuts it."""
        picture = self._choose(self.with_wrecks)
        box = self._choose(picture.boxes)
        length = (box[2:] - box[:2]).max()
        centre = (box[:2] + box[2:]) / 2 + self.random.uniform(-0.7, 0.7, 2) * length
        size = length * self._between(0.6, 1.6) * np.array([1, self._between(0.6, 1.67)])
        return _cut(picture, window_at(centre, size, picture.source.shape))

    def _seabed(self) -> Drawn:
        """No wreck: the most cluttered of a few tries, since flat seabed teaches little."""
        tries = [self._any_seabed() for _ in range(self.random.integers(1, 4))]
        return max(tries, key=_clutter), NO_BOXES

    def _pasted(self) -> Drawn:
        """Small wrecks, and patches of foreign seabed, on a piece of seabed."""
        grey, boxes, taken = self._any_seabed(least_share=0.5).astype(np.float32), [], NO_BOXES
        for _ in range(7):
            is_wreck = self.random.random() < 0.65
            patch, inner = self._wreck_patch() if is_wreck else (self._any_seabed(), NO_BOXES)
            patch, inner = self._turn(patch, inner)
            sides = inner[0, 2:] - inner[0, :2] if is_wreck else np.full(2, 0.6)
            size = np.array([1, self._between(0.6, 1.67)])
            size *= self._between(*PASTED_LENGTHS) / (sides * size).max()
            place = window_at(self.random.uniform(0, SIDE, 2), size, (SIDE, SIDE))
            corner, size = np.array([place.left, place.top]), np.array([place.width, place.height])
            outer = np.concatenate([corner, corner + size])
            if shared_area(outer, taken).any():
                continue
            blend(grey[place.slices], patch, fade=self.random.choice([0.01, 0.2, 0.25, 0.3]))
            boxes += list((inner * np.tile(size, 2) + np.tile(corner, 2)) / SIDE)
            taken = np.vstack([taken, outer])
        return grey, np.reshape(boxes, (-1, 4))

    def _wreck_patch(self) -> Drawn:
        """A wreck with its shadow and some seabed. Its own box comes first."""
        picture = self._choose(self.with_wrecks)
        boxes = self.random.permutation(picture.boxes)
        window = window_around(boxes[0], self._between(1.4, 2.4), picture.source.shape)
        return _cut(picture._replace(boxes=boxes), window)

    def _any_seabed(self, least_share: float = 0.12) -> np.ndarray:
        """A window without a wreck, from a picture of one or from an empty picture."""
        is_empty = self.empty and self.random.random() < 0.55
        for _ in range(200):
            if is_empty:
                picture = self._choose(self.empty, self.empty_shares)
            else:
                picture = self._choose(self.with_wrecks)
            shape = picture.source.shape
            side = max(min(*shape, 8 * SIDE) * self._between(least_share, 1.2), SIDE / 2.5)
            size = side * np.array([1, self._between(0.6, 1.67)])
            window = window_at(self.random.uniform(0, shape[::-1]), size, shape)
            if not area(into_window(picture.boxes, window).clip(0, 1)).any():
                return _cut(picture, window)[0]
        return self.random.rayleigh(60, (SIDE, SIDE)).clip(0, 255).astype(np.uint8)

    def _add_nadir(self, grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Lay a dark water column down the window, with echoes in it, unless it hides a wreck."""
        centre, half_width = self.random.uniform(0, SIDE), self._between(5, 70)
        wander = self._noise((SIDE, 1), self._between(4, 40)) * self._between(0.02, 0.25)
        depth = half_width * (1 + wander) - np.abs(np.arange(SIDE) - centre)  # (SIDE, SIDE)
        if _hides_a_wreck(depth > 0, boxes):
            return grey
        grain = self._between(0.5, 10), self._between(0.5, 6)
        clouds = self._noise(grey.shape, grain) + self._noise(grey.shape, 25)
        echoes = (clouds - self.random.uniform(0.5, 3)).clip(0) * self._between(30, 200)
        if self.random.random() < 0.5:  # both sides hear what is under the sonar
            mirrored = np.abs(np.arange(SIDE) - centre).astype(int)
            echoes = echoes[:, mirrored]
        lines = (self._noise((1, SIDE), 1) - 1.2).clip(0) * self._between(5, 150)
        speckle = self.random.rayleigh(0.8, grey.shape)
        water = (self._between(2, 40) + echoes) * speckle + lines
        first_return = 1 + self.random.uniform(0, 1.2) * np.exp(-np.abs(depth) / 4)
        share = (depth / 2 + 0.5).clip(0, 1)
        return (share * water + (1 - share) * grey * first_return).clip(0, 255)

    def _add_edge(self, grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Blacken the window beyond two slanted lines, as where a mosaic has no data."""
        rows, columns = np.mgrid[:SIDE, :SIDE] / SIDE - 0.5
        for angle in self.random.uniform(0, 2 * np.pi, 2):
            beyond = rows * np.sin(angle) + columns * np.cos(angle) > self.random.uniform(-0.1, 0.4)
            if not _hides_a_wreck(beyond, boxes):
                grey = np.where(beyond, 0, grey)
        return grey

    def _degrade(self, grey: np.ndarray) -> np.ndarray:
        """Other gain, resolution and speckle. Windows that end up light are seen inverted."""
        if self.random.random() < 0.3:
            coarse = [round(SIDE * self._between(0.25, 1)) for _ in range(2)]
            grey = _resize(_resize(grey, coarse), (SIDE, SIDE))
        if self.random.random() < 0.3:
            grey = grey * (1 + self._between(0.04, 0.25) * self._noise(grey.shape, 0.5))
        if self.random.random() < 0.15:  # pings of uneven strength
            grey = grey * (1 + self._between(0.03, 0.15) * self._noise((SIDE, 1), 0.7))
        grey = 255 * (grey.clip(0, 255) / 255) ** self._between(0.6, 1.4)
        if self.random.random() < 0.1:  # a dark window whose shadows are its lightest parts
            grey = (grey.max() - grey) * min(1, 120 / (grey.max() - grey.mean() + 1))
        return grey

    def _turn(self, grey: np.ndarray, boxes: np.ndarray) -> Drawn:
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

    def _between(self, low: float, high: float) -> float:
        """A random number whose logarithm is uniform."""
        return float(low * (high / low) ** self.random.random())

    def _choose(self, items: Any, shares: np.ndarray | None = None) -> Any:
        return items[self.random.choice(len(items), p=shares)]


def _cut(picture: BoxedSource, window: Window) -> Drawn:
    whole = into_window(picture.boxes, window)
    visible = whole.clip(0, 1)
    is_shown = area(visible) >= LEAST_VISIBLE * np.minimum(area(whole), 1)
    with picture.source:
        return read_square(picture.source, window), visible[is_shown]


def _hides_a_wreck(mask: np.ndarray, boxes: np.ndarray) -> bool:
    edges = (boxes * SIDE).astype(int)
    return any(mask[top:bottom, left:right].any() for left, top, right, bottom in edges)


def blend(place: np.ndarray, patch: np.ndarray, fade: float) -> None:
    """Lay `patch` on `place` at a like brightness. It fades out over this share of its radius."""
    patch = _resize(patch.astype(np.float32), place.shape[::-1])
    gain = np.clip((np.median(place) + 10) / (np.median(patch) + 10), 0.5, 2)
    ramps = [(1 - np.abs(np.linspace(-1, 1, side + 2)[1:-1])) / fade for side in place.shape]
    share = np.outer(ramps[0].clip(0, 1), ramps[1].clip(0, 1))
    place[:] = share * (patch * gain).clip(0, 255) + (1 - share) * place


def _clutter(grey: np.ndarray) -> float:
    """How much a window varies over a few cells, down and across at once."""
    coarse = _resize(grey.astype(np.float32), (12, 12))
    return float(np.diff(np.diff(coarse, axis=0), axis=1).std())


def _resize(grey: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """A float32 picture at another `size`, which is its width and height."""
    image = Image.fromarray(np.ascontiguousarray(grey, np.float32))
    return np.array(image.resize((size[0], size[1]), Image.Resampling.BILINEAR))
