"""How much an image shows besides seabed, without a model or a label."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

VERSION = 1  # raised whenever a change to the code would change a stored value
CELLS, CELL = 32, 8  # the grid's side, and a cell's in pixels
STRUCTURED = 2.0  # the least structure that counts. Noise alone has about 1.5


def structure(grey: np.ndarray) -> float:
    """Return the structure of a uint8 image (H, W).

    It is the root mean square of the steps between neighbouring cells, over their median.
    Speckle, ripples and gain make steps of one size everywhere; an object makes a few large ones.
    """
    square = Image.fromarray(grey).resize((CELLS * CELL,) * 2, Image.Resampling.BILINEAR)
    cells = np.asarray(square).reshape(CELLS, CELL, CELLS, CELL)
    # Echoes are never uniform, so a uniform cell is no-data. Its neighbours hold the border.
    uniform = np.ptp(cells, axis=(1, 3)) == 0
    blank = sliding_window_view(np.pad(uniform, 1), (3, 3)).any(axis=(2, 3))
    level = np.ma.masked_array(cells.mean(axis=(1, 3)), blank)
    for axis in (0, 1):  # the nadir gap and range loss fill whole columns, bad pings whole rows
        level -= np.ma.median(level, axis=axis, keepdims=True)
    steps = np.abs(np.concatenate([np.ma.diff(level, axis=axis).compressed() for axis in (0, 1)]))
    return float(np.sqrt(np.mean(steps**2)) / (np.median(steps) + 0.1)) if steps.size else 0.0


def most_structured(structures: np.ndarray, most: int) -> np.ndarray:
    """Return the indices of up to `most` of the `structures` (image,), the highest first.

    If any image is STRUCTURED, only such images are taken.
    """
    top = np.argsort(-structures, kind="stable")[:most]
    return top[structures[top] >= STRUCTURED] if structures.max() >= STRUCTURED else top
