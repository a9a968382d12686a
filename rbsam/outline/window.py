"""One box to one outline, in a window sized to the box and to nothing else.

Here and in everything above, a box is pixel edges: (10, 10, 30, 18) holds 20 x 8 pixels. The
model takes SAM's inclusive pixel indices, (10, 10, 29, 17). Only this file and sketch.py
convert.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from rbsam.data.source import Shape, Source, Window
from rbsam.errors import UserError
from rbsam.outline.views import Views

# (picture (h, w) uint8, box (4,) of inclusive pixel indices) -> (mask (h, w) bool, quality)
type Outliner = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, float]]

MARGIN = 1.0  # of the box's longer side, on each side of it, for the paper's single pass
MIN_WINDOW = 64  # pixels: even a speck is shown with some seabed
EDGES_TO_INDICES = np.array([0.0, 0.0, 1.0, 1.0])  # to be subtracted from a box
MAX_VIEW = 2048  # pixels: twice SAM's input, so a larger view would show it nothing more


class NotFiniteError(UserError):
    """The model answered one box with NaN or infinity. Other boxes may still succeed."""


@dataclass(frozen=True, eq=False)
class Outline:
    """What the model made of one box. Only the window is held, so it is small on any image."""

    box: np.ndarray  # (4,) x_min, y_min, x_max, y_max, in order and within the image
    quality: float  # SAM's own estimate of the mask's IoU
    window: Window
    view: np.ndarray  # (h, w) uint8: the window as the model was given it
    view_box: np.ndarray  # (4,) int: the box as edges of the view's pixels
    view_mask: np.ndarray  # (h, w) bool, false outside `view_box`
    is_on_target: bool = True  # false if the locator saw nothing at the prompt
    cut_chance: float | None = None  # that the target goes on past the box, if the locator can tell

    def mask_on(self, shape: Shape) -> np.ndarray:
        """The (H, W) bool mask on the whole grid of an input of `shape`."""
        mask, size = np.zeros(shape, bool), (self.window.width, self.window.height)
        mask[self.window.slices] = np.asarray(Image.fromarray(self.view_mask).resize(size))
        return mask


def margin_for(views: Views) -> float:
    """The margin of a window that holds all the views, or else of the single pass."""
    return max([MARGIN, *(view.margin for view in views)])


def clip_box(points: np.ndarray, shape: Shape) -> np.ndarray | None:
    """The (4,) box around some x, y points, cut to an image; None if it lies outside."""
    points = np.reshape(points, (-1, 2))
    low, high, size = points.min(axis=0), points.max(axis=0), np.array(shape[::-1])
    if not np.isfinite(points).all() or (high < 0).any() or (low >= size).any():
        return None
    return np.concatenate([np.maximum(low, 0), np.minimum(high, size)]).astype(float)


def box_around(*shapes: np.ndarray) -> np.ndarray:
    """The (4,) box around some boxes (4,) and points (N, 2)."""
    points = np.concatenate([np.reshape(shape, (-1, 2)) for shape in shapes])
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def grown(box: np.ndarray, share: float) -> np.ndarray:
    """A (4,) box with each side moved out by a share of its width or height."""
    margin = share * (box[2:] - box[:2])
    return np.concatenate([box[:2] - margin, box[2:] + margin])


def within(box: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """The part of a (4,) box that lies in the box `outer`."""
    return box.reshape(2, 2).clip(outer[:2], outer[2:]).ravel()


def whole_pixels(box: np.ndarray, shape: Shape) -> np.ndarray:
    """The (4,) int edges of the pixels whose centres lie in a box: at least one of the image."""
    size = np.array(shape[::-1])
    edges = np.floor(box.round(3) + 0.5).astype(int)  # map boxes arrive with rounding noise
    low = np.clip(edges[:2], 0, size - 1)
    high = np.clip(edges[2:], low + 1, size)
    return np.concatenate([low, high])


def window_of(box: np.ndarray, shape: Shape) -> Window:
    """The `whole_pixels` of a box as a window."""
    left, top, right, bottom = whole_pixels(box, shape).tolist()
    return Window(top, left, bottom - top, right - left)


def outline_box(
    source: Source, box: np.ndarray, outliner: Outliner, margin: float = MARGIN
) -> Outline:
    """Show the model the window around one box, and keep what it finds inside the box.

    Args:
        source: The input that the box lies on.
        box: (4,) pixel edges, as `clip_box` returns them.
        outliner: The model.
        margin: The seabed on each side of the box, in lengths of its longer side.

    Raises:
        NotFiniteError: The model's score or mask is not a finite number.
    """
    window, view = view_around(source, box, margin)
    return outline_in_view(box, source.shape, window, view, outliner)


def outline_in_view(
    box: np.ndarray, shape: Shape, window: Window, view: np.ndarray, outliner: Outliner
) -> Outline:
    """`outline_box` on an input of `shape`, given the `window` and `view` of `view_around`."""
    view_box = box_in_view(box, shape, window, view)
    view_mask = np.zeros(view.shape, bool)
    if not view.any():  # all no-data, in which SAM would still draw something
        return Outline(box, 0.0, window, view, view_box, view_mask)
    mask, quality = outliner(view, view_box - EDGES_TO_INDICES)
    if not (math.isfinite(quality) and np.isfinite(mask).all()):
        raise NotFiniteError(
            "the model's score or mask is not a finite number. Check the weights, and try "
            "precision=fp32."
        )
    left, top, right, bottom = view_box
    view_mask[top:bottom, left:right] = mask[top:bottom, left:right]
    return Outline(box, float(quality), window, view, view_box, view_mask)


def points_in_view(points: np.ndarray, window: Window, view: np.ndarray) -> np.ndarray:
    """(N, 2) positions on an input, as positions on the (h, w) `view` of one of its windows."""
    scale = np.array([view.shape[1] / window.width, view.shape[0] / window.height])
    return (points - (window.left, window.top)) * scale


def box_in_view(box: np.ndarray, shape: Shape, window: Window, view: np.ndarray) -> np.ndarray:
    """A (4,) box on an input of `shape`, as (4,) int edges of the pixels of a window's `view`."""
    corners = points_in_view(whole_pixels(box, shape).reshape(2, 2), window, view)
    return whole_pixels(corners.ravel(), view.shape)


def view_around(source: Source, box: np.ndarray, margin: float) -> tuple[Window, np.ndarray]:
    """The window around a (4,) box, and its (h, w) uint8 pixels as the model is given them."""
    stretch = source.stretch((box[1] + box[3]) / 2)
    window = window_around(box, source.shape, margin, stretch)
    return window, source.view(window, MAX_VIEW, stretch)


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
