"""Finds a plain target without a model: an even, bright shape on an even seabed.

A container or a concrete block can look like that. The locator learned from wrecks, and does not
take such a shape for a target.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from rbsam.data.source import Source
from rbsam.outline.locator_constants import CONSTANTS
from rbsam.outline.window import grown, window_of, within

LONGEST = 256  # pixels: a larger box is reduced to this


def plain_target_in(source: Source, box: np.ndarray) -> np.ndarray | None:
    """Return the (4,) box of the plain target that lies clear of the sides of `box`, or None."""
    grey, to_source = _read(source, box)
    seabed = np.median(np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]))
    is_bright = grey > (seabed + grey.max()) / 2
    pieces, count = ndimage.label(is_bright)
    if count != 1 or is_bright.sum() < CONSTANTS.least_side**2 / 2:
        return None
    [(rows, columns)] = ndimage.find_objects(pieces)
    if min(rows.start, columns.start, len(grey) - rows.stop, grey.shape[1] - columns.stop) < 1:
        return None
    # A wreck has parts, a shadow or a blurred edge, whose greys stray from both levels.
    target = np.median(grey[is_bright])
    deviation = np.abs(grey - np.where(is_bright, target, seabed))
    is_stray = deviation > CONSTANTS.plain_deviation * (target - seabed)
    if is_stray.sum() > CONSTANTS.plain_strays * is_bright.sum():
        return None
    return to_source(rows, columns)


def plain_target_at(source: Source, point: np.ndarray) -> np.ndarray | None:
    """Return the (4,) box of the plain target that a (2,) point x, y lies on, or None."""
    whole = np.array([0, 0, *source.shape[::-1]])
    for side in sorted(CONSTANTS.search_sides):
        box = within(np.concatenate([point - side / 2, point + side / 2]), whole)
        grey, to_source = _read(source, box)
        place = (point - box[:2]) / (box[2:] - box[:2]) * grey.shape[::-1]
        column, row = np.clip(place.astype(int), 0, np.array(grey.shape[::-1]) - 1)
        pieces, _ = ndimage.label(grey > (np.median(grey) + grey[row, column]) / 2)
        if pieces[row, column]:
            around = grown(to_source(*ndimage.find_objects(pieces)[pieces[row, column] - 1]), 0.3)
            found = plain_target_in(source, within(around, whole))
            if found is not None:
                return found
    return None


def _read(
    source: Source, box: np.ndarray
) -> tuple[np.ndarray, Callable[[slice, slice], np.ndarray]]:
    """The box's pixels without speckle, and a function from their rows and columns to a box."""
    window = window_of(box, source.shape)
    grey = ndimage.median_filter(source.view(window, LONGEST), size=3).astype(float)
    scale = window.width / grey.shape[1], window.height / grey.shape[0]

    def to_source(rows: slice, columns: slice) -> np.ndarray:
        corners = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
        return (corners * scale + (window.left, window.top)).ravel()

    return grey, to_source
