"""What every input offers, whatever its format: grey pixels by window, and a place on the map."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from rbsam.data.images import to_grey

XTF_SUFFIX = ".xtf"
EXACT_PIXELS = 40_000_000  # a larger window is thinned as it is read, to bound memory

Shape = tuple[int, int]  # height, width


class Window(NamedTuple):
    """A rectangle of whole pixels."""

    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """Its rows and columns, for indexing."""
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


class Placement(Protocol):
    """Pixels to the ground and back. Points are (N, 2) x, y; (0, 0) is a pixel's outer corner."""

    @property
    def crs(self) -> Any:
        """The ground's pyproj CRS; or None, and then it is metres from an unknown origin."""

    def to_ground(self, pixels: np.ndarray) -> np.ndarray:
        """Where the pixel positions lie."""

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Where the points of one shape are seen: outside the input, or NaN, if they are not."""


class Source(AbstractContextManager):
    """One input. It holds files and pixels only from a read to the end of its `with` block."""

    path: Path
    shape: Shape
    placement: Placement | None = None
    notes: tuple[str, ...] = ()  # what was lost or assumed, for the user

    @abstractmethod
    def read(self, window: Window, shape: Shape) -> np.ndarray:
        """The window as uint8 grey, at full size or thinned to about `shape`."""

    def stretch(self, row: float) -> float:
        """The factor by which the rows around this one are stretched for the model."""
        return 1.0

    def doubts(self, pixels: np.ndarray) -> set[str]:
        """Why the position and size of a shape may be wrong.

        Args:
            pixels: (N, 2) x, y of the vertices of a box or an outline.

        Returns:
            Any of "water_column" and "navigation". Only sonar lines have such doubts.
        """
        return set()

    def view(self, window: Window, longest: int, stretch: float = 1.0) -> np.ndarray:
        """The window with its rows scaled by `stretch`, and reduced to fit `longest` pixels."""
        scale = min(1, longest / max(window.height * stretch, window.width))
        height = max(1, round(window.height * stretch * scale))
        width = max(1, round(window.width * scale))
        is_small = window.height * window.width <= EXACT_PIXELS
        grey = self.read(window, (window.height, window.width) if is_small else (height, width))
        return np.array(Image.fromarray(grey).resize((width, height), Image.Resampling.BILINEAR))

    def __exit__(self, *error: object) -> None:
        return None


class ArraySource(Source):
    """Pixels that are already in memory."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self.shape = pixels.shape[:2]

    def read(self, window: Window, shape: Shape) -> np.ndarray:
        return to_grey(self.pixels[window.slices])
