"""Draws training windows that look like survey data from pictures that mostly show a wreck large.

Wrecks are pasted on other seabed, and seabed is cut from the pictures of wrecks and pasted in the
same way, so that neither a seam nor the look of a sonar tells where a wreck is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from rbsam.data.source import Window
from rbsam.detection.boxes import BoxedSource, area, shared_area
from rbsam.detection.windows import (
    SIDE,
    into_window,
    out_of_window,
    read_square,
    window_around,
    window_at,
)
from rbsam.training.detector_effects import Drawn, Effects, blend, resize

RECIPE_VERSION = 2  # raise it when windows or their effects change, to discard stored features
# The kinds of window, and their shares.
KINDS = {
    "close": 0.30,
    "crowded": 0.16,
    "anywhere": 0.04,
    "pasted": 0.25,
    "decoy": 0.15,
    "seabed": 0.10,
}
LEAST_VISIBLE = 0.15  # of a wreck's box: a window that shows less of it counts as not showing it
PASTED_LENGTHS = (20, 120)  # pixels of the window
NO_BOXES = np.empty((0, 4))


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
        self.effects = Effects(self.random)
        kind = self.random.choice(list(KINDS), p=list(KINDS.values()))
        grey, boxes = getattr(self, f"_{kind}")()
        grey = grey.astype(np.float32)
        if self.random.random() < (0.3 if kind in ("pasted", "seabed") else 0.08):
            grey = self.effects.add_nadir(grey, boxes)
        if self.random.random() < 0.08:
            grey = self.effects.add_edge(grey, boxes)
        grey, boxes = self.effects.turn(self.effects.degrade(grey), boxes)
        return grey.round().clip(0, 255).astype(np.uint8), boxes

    def _close(self) -> Drawn:
        """One wreck among its own seabed, much as the detector's second look shows it."""
        picture = self._choose(self.with_wrecks)
        box = self._choose(picture.boxes)
        shift = np.tile(self.random.normal(0, 0.15, 2) * (box[2:] - box[:2]), 2)
        zoom, stretch = self.effects.between(1.3, 4), self.effects.between(0.6, 1.67)
        return _cut(picture, window_around(box + shift, zoom, picture.source.shape, stretch))

    def _crowded(self) -> Drawn:
        """A close look at a pasted wreck and its neighbours, which its box must not take in."""
        # The canvas has room for patches that reach past the window, which is its middle.
        canvas = np.pad(self._any_seabed(), SIDE, "edge").astype(np.float32)
        length, boxes = self.effects.between(65, 155), NO_BOXES
        patch, inner = self._wreck_patch()
        for _ in range(self.random.integers(2, 4)):
            sides = inner[0, 2:] - inner[0, :2]
            size = np.array([1, self.effects.between(0.7, 1.4)])
            size *= length * self.effects.between(0.7, 1.2) / (sides * size).max()
            if len(boxes):
                centre = self._beside(boxes[0], sides * size)
            else:
                centre = self.random.normal(1.5 * SIDE, 18, 2)
            offset = (0.5 - (inner[0, :2] + inner[0, 2:]) / 2) * size
            place = window_at(centre + offset, size, canvas.shape)
            added = out_of_window(inner, place)
            if (shared_area(added[0], boxes) > 0.1 * area(added[0])).any():
                continue
            before = canvas.copy()
            blend(canvas[place.slices], patch, fade=float(self.random.choice([0.15, 0.25, 0.3])))
            kept = gaussian_filter(_inside(boxes, canvas.shape).astype(np.float32), 2)
            canvas = kept * before + (1 - kept) * canvas
            boxes = np.vstack([boxes, added])
            if self.random.random() < 0.6:  # or else the same again, as in a fleet of like ships
                patch, inner = self._wreck_patch()
        middle = Window(SIDE, SIDE, SIDE, SIDE)
        return canvas[middle.slices], _shown(boxes, middle)

    def _beside(self, box: np.ndarray, size: np.ndarray) -> np.ndarray:
        """The centre (x, y) for a box of `size` that lies at one side of `box`, or near it."""
        touching = (box[2:] - box[:2] + size) / 2
        steps = self.random.uniform(-0.8, 0.8, 2)
        steps[self.random.integers(2)] = self.random.choice([-1, 1]) * self.effects.between(
            0.97, 1.6
        )
        return (box[:2] + box[2:]) / 2 + steps * touching

    def _anywhere(self) -> Drawn:
        """A window near a wreck, whose edge often cuts it."""
        picture = self._choose(self.with_wrecks)
        box = self._choose(picture.boxes)
        length = (box[2:] - box[:2]).max()
        centre = (box[:2] + box[2:]) / 2 + self.random.uniform(-0.7, 0.7, 2) * length
        size = (
            length * self.effects.between(0.6, 1.6) * np.array([1, self.effects.between(0.6, 1.67)])
        )
        return _cut(picture, window_at(centre, size, picture.source.shape))

    def _decoy(self) -> Drawn:
        """A close look at what stands out but is no wreck, such as a boulder, debris or shadow."""
        if self.empty and self.random.random() < 0.35:
            picture = self._choose(self.empty, self.empty_shares)
        else:
            picture = self._choose(self.with_wrecks)
        shape = picture.source.shape
        side = min(*shape, 8 * SIDE) * self.effects.between(0.6, 1.2)
        wide = window_at(self.random.uniform(0, shape[::-1]), np.full(2, side), shape)
        grey, wrecks = _cut(picture, wide)
        radius = self.effects.between(2.5, 12)  # pixels of the wide window
        chances = _blobs(grey, radius) ** 2 * ~_inside(wrecks * SIDE, grey.shape)
        chances = chances.ravel() + 1e-12
        row, column = divmod(self.random.choice(SIDE**2, p=chances / chances.sum()), SIDE)
        spot = np.array([column, row, column, row]) + 2 * radius * np.array([-1, -1, 1, 1])
        box = out_of_window(spot / SIDE, wide)
        zoom, stretch = self.effects.between(1.9, 5), self.effects.between(0.7, 1.4)
        return _cut(picture, window_around(box, zoom, shape, stretch))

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
            patch, inner = self.effects.turn(patch, inner)
            sides = inner[0, 2:] - inner[0, :2] if is_wreck else np.full(2, 0.6)
            wanted = np.array([1, self.effects.between(0.6, 1.67)])
            wanted *= self.effects.between(*PASTED_LENGTHS) / (sides * wanted).max()
            place = window_at(self.random.uniform(0, SIDE, 2), wanted, (SIDE, SIDE))
            corner, size = np.array([place.left, place.top]), np.array([place.width, place.height])
            outer = np.concatenate([corner, corner + size])
            if shared_area(outer, taken).any():
                continue
            blend(grey[place.slices], patch, fade=float(self.random.choice([0.01, 0.2, 0.25, 0.3])))
            boxes += list((inner * np.tile(size, 2) + np.tile(corner, 2)) / SIDE)
            taken = np.vstack([taken, outer])
        return grey, np.reshape(boxes, (-1, 4))

    def _wreck_patch(self) -> Drawn:
        """A wreck with its shadow and some seabed. Its own box comes first."""
        picture = self._choose(self.with_wrecks)
        boxes = self.random.permutation(picture.boxes)
        window = window_around(boxes[0], self.effects.between(1.4, 2.4), picture.source.shape)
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
            side = max(min(*shape, 8 * SIDE) * self.effects.between(least_share, 1.2), SIDE / 2.5)
            size = side * np.array([1, self.effects.between(0.6, 1.67)])
            window = window_at(self.random.uniform(0, shape[::-1]), size, shape)
            if not area(into_window(picture.boxes, window).clip(0, 1)).any():
                return _cut(picture, window)[0]
        return self.random.rayleigh(60, (SIDE, SIDE)).clip(0, 255).astype(np.uint8)

    def _choose(self, items: Any, shares: np.ndarray | None = None) -> Any:
        return items[self.random.choice(len(items), p=shares)]


def _cut(picture: BoxedSource, window: Window) -> Drawn:
    with picture.source:
        return read_square(picture.source, window), _shown(picture.boxes, window)


def _shown(boxes: np.ndarray, window: Window) -> np.ndarray:
    """The parts of (N, 4) boxes that a window shows, as fractions of its sides."""
    whole = into_window(boxes, window)
    visible = whole.clip(0, 1)
    return visible[area(visible) >= LEAST_VISIBLE * np.minimum(area(whole), 1)]


def _inside(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A mask of the pixels in (N, 4) boxes."""
    mask = np.zeros(shape, bool)
    for left, top, right, bottom in boxes.round().astype(int):
        mask[top:bottom, left:right] = True
    return mask


def _blobs(grey: np.ndarray, radius: float) -> np.ndarray:
    """How much each pixel is the centre of a light or dark spot. Straight edges give 0."""
    smooth = gaussian_filter(grey.astype(float), radius)
    slope_down, slope_across = np.gradient(smooth)
    bend_down, twist = np.gradient(slope_down)
    bend_across = np.gradient(slope_across, axis=1)
    return (bend_down * bend_across - twist**2).clip(0) * radius**4


def _clutter(grey: np.ndarray) -> float:
    """How much a window varies over a few cells, down and across at once."""
    coarse = resize(grey.astype(np.float32), (12, 12))
    return float(np.diff(np.diff(coarse, axis=0), axis=1).std())
