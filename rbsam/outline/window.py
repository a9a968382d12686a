"""One box to one outline, in a window sized to the box and to nothing else."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from rbsam.data.source import Shape, Source, Window
from rbsam.errors import UserError
from rbsam.outline.views import Views

# (window (h, w) uint8, box (4,) in window pixels) -> (mask (h, w) bool, quality)
Outliner = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, float]]

MARGIN = 1.0  # of the box's longer side, on each side of it, for the paper's single pass
MIN_WINDOW = 64  # pixels: even a speck is shown with some seabed
MAX_VIEW = 2048  # pixels: twice SAM's input, so a larger view would show it nothing more


@dataclass(frozen=True, eq=False)
class Outline:
    """What the model made of one box. Only the window is held, so it is small on any image."""

    box: np.ndarray  # (4,) x_min, y_min, x_max, y_max, in order and within the image
    quality: float  # SAM's own estimate of the mask's IoU
    image_shape: Shape
    window: Window
    view: np.ndarray  # (h, w) uint8: the window as the model was given it
    view_box: np.ndarray  # (4,) the box in the view's pixels
    view_mask: np.ndarray  # (h, w) bool

    @property
    def mask(self) -> np.ndarray:
        """(H, W) bool, on the image's grid."""
        rows, columns = (
            ((np.arange(size) + 0.5) * view_size / size).astype(int)
            for size, view_size in zip(self.window[2:], self.view.shape)
        )
        mask = np.zeros(self.image_shape, bool)
        mask[self.window.slices] = self.view_mask[np.ix_(rows, columns)]
        return mask


def margin_for(views: Views) -> float:
    """The margin of a window that holds all the views, or else of the single pass."""
    return max([MARGIN, *(view.margin for view in views)])


def outline_boxes(
    source: Source, boxes: np.ndarray, outliner: Outliner, margin: float = MARGIN
) -> list[Outline]:
    """An outline for each of the (N, 4) boxes, which are all checked first."""
    inside = []
    for number, box in enumerate(np.asarray(boxes, float).reshape(-1, 4), 1):
        if (clipped := clip_box(box, source.shape)) is None:
            height, width = source.shape
            raise UserError(
                f"Box {number}, {box.tolist()}, is outside the {width} x {height} image."
            )
        inside.append(clipped)
    return [outline_box(source, box, outliner, margin) for box in inside]


def clip_box(points: np.ndarray, shape: Shape) -> np.ndarray | None:
    """The (4,) box around some x, y points, cut to an image; None if it lies outside."""
    points = np.reshape(points, (-1, 2))
    low, high, size = points.min(axis=0), points.max(axis=0), np.array(shape[::-1])
    if not np.isfinite(points).all() or (high < 0).any() or (low >= size).any():
        return None
    return np.concatenate([np.maximum(low, 0), np.minimum(high, size)]).astype(float)


def outline_box(
    source: Source, box: np.ndarray, outliner: Outliner, margin: float = MARGIN
) -> Outline:
    """The outline for a box that `clip_box` has passed."""
    stretch = source.stretch((box[1] + box[3]) / 2)
    window = window_around(box, source.shape, margin, stretch)
    view = source.view(window, MAX_VIEW, stretch)
    scale = np.array([view.shape[1] / window.width, view.shape[0] / window.height])
    view_box = ((box.reshape(2, 2) - (window.left, window.top)) * scale).ravel()
    if view.any():
        mask, quality = outliner(view, view_box)
    else:  # all no-data, in which SAM would still draw something
        mask, quality = np.zeros(view.shape, bool), 0.0
    mask = _pieces_touching(mask, view_box)
    return Outline(box, float(quality), source.shape, window, view, view_box, mask)


def window_around(box: np.ndarray, shape: Shape, margin: float, stretch: float = 1.0) -> Window:
    """A window that is square once rows are scaled by `stretch`, slid to stay in the image."""
    x_min, y_min, x_max, y_max = box.round(3)  # map boxes arrive with rounding noise
    side = max(MIN_WINDOW, (1 + 2 * margin) * max(x_max - x_min, (y_max - y_min) * stretch))
    top, height = _span((y_min + y_max) / 2, side / stretch, shape[0])
    left, width = _span((x_min + x_max) / 2, side, shape[1])
    return Window(top, left, height, width)


def _span(centre: float, length: float, limit: int) -> tuple[int, int]:
    size = min(math.ceil(round(length, 3)), limit)
    return min(max(math.floor(round(centre - size / 2, 3)), 0), limit - size), size


def _pieces_touching(mask: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The mask without the specks that SAM leaves away from the box: one would stretch a length."""
    pieces, _ = ndimage.label(mask, np.ones((3, 3)))
    left, top, right, bottom = box.round(3).astype(int)
    return np.isin(pieces, pieces[top : bottom + 1, left : right + 1]) & (pieces > 0)
