"""The windows that the detector looks through. A box is x_min, y_min, x_max, y_max in edges."""

import math

import numpy as np
from PIL import Image

from rbsam.data.source import Shape, Source, Window

SIDE = 224  # pixels: every window is resized to this square
MAX_ASPECT = 2.0  # so a window is at most this many times as long as it is wide


def to_square(grey: np.ndarray) -> np.ndarray:
    """An (H, W) uint8 picture, resized to (SIDE, SIDE)."""
    return np.array(Image.fromarray(grey).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def read_square(source: Source, window: Window) -> np.ndarray:
    """A window of an input as (SIDE, SIDE) uint8 grey."""
    return to_square(source.view(window, SIDE, window.width / window.height))


def window_at(centre: np.ndarray, size: np.ndarray, shape: Shape) -> Window:
    """The window of `size` (width, height) around `centre` (x, y), moved and cut to fit `shape`."""
    limit = np.array(shape[::-1])
    width, height = size = np.clip(np.round(size), 1, limit).astype(int)
    left, top = np.clip(np.round(centre - size / 2), 0, limit - size).astype(int)
    return Window(int(top), int(left), int(height), int(width))


def window_around(box: np.ndarray, zoom: float, shape: Shape, stretch: float = 1.0) -> Window:
    """A window `zoom` times as large as a (4,) box, but less oblong, within a picture.

    `stretch` is the factor for the picture's rows that makes its pixels about square.
    """
    size = (box[2:] - box[:2]) * (1, stretch) * zoom
    size = np.maximum(size, size.max() / math.sqrt(MAX_ASPECT))
    return window_at((box[:2] + box[2:]) / 2, size / (1, stretch), shape)


def into_window(boxes: np.ndarray, window: Window) -> np.ndarray:
    """(N, 4) boxes on an input, as fractions of a window's sides."""
    return (boxes - (window.left, window.top) * 2) / ((window.width, window.height) * 2)


def out_of_window(fractions: np.ndarray, window: Window) -> np.ndarray:
    """The reverse of `into_window`."""
    return fractions * ((window.width, window.height) * 2) + (window.left, window.top) * 2
