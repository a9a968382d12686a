"""What every input offers, whatever its format: grey pixels by window, and a place on the map."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from rbsam.data.grey import Reading, echo_values, holds_data, to_grey

EXACT_PIXELS = 40_000_000  # a larger window is thinned as it is read, to bound memory
# Pixels on each side: data is looked for in a window's middle, and then in all of it, thinned.
GLIMPSE, PROBE = 8, 256
NEAR = 32  # pixels around a window that count as part of it in that search
SIMULATED = "is simulated, and shows no real seabed"  # the note of an input that says so of itself

type Shape = tuple[int, int]  # height, width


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

    def overlap(self, other: Window) -> Window | None:
        """The pixels that both windows hold, or None if there are none."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom = min(self.top + self.height, other.top + other.height)
        right = min(self.left + self.width, other.left + other.width)
        if bottom <= top or right <= left:
            return None
        return Window(top, left, bottom - top, right - left)

    def relative_to(self, other: Window) -> Window:
        """This window, counted from the top left corner of `other`."""
        return self._replace(top=self.top - other.top, left=self.left - other.left)


class Placement(Protocol):
    """Pixels to the ground and back. Points are (N, 2) x, y; (0, 0) is a pixel's outer corner."""

    @property
    def crs(self) -> Any:
        """The ground's pyproj CRS; or None, and then it is metres from an unknown origin."""

    def to_ground(self, pixels: np.ndarray) -> np.ndarray:
        """Where the pixel positions lie."""

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Where the points of one shape are seen: outside the input, or NaN, if they are not."""


class InputFile(NamedTuple):
    """One of the user's files, and its place in the source that shows it.

    A file on its own is its own `source`, and fills it. Adjoining mosaic tiles share one
    `source`. The pixel x, y of the file is the pixel x + window.left, y + window.top of `source`.
    """

    file: Source  # the file alone: its path, shape, placement and notes
    source: Source  # the file together with any tiles that adjoin it: outline boxes on this
    window: Window  # the file's rectangle in the pixels of `source`


class Source(AbstractContextManager):
    """One input: a picture, a sonar line, or adjoining mosaic tiles that act as one raster.

    It holds files and pixels only from a read to the end of its `with` block. Results belong to
    the user's files: name a target after `file_at` its box's centre, give its pixel coordinates
    relative to that file's window, and draw it in the mask of each file in `files_in` its bounds.
    """

    path: Path
    shape: Shape
    placement: Placement | None = None
    notes: tuple[str, ...] = ()  # what was lost or assumed, for the user

    @abstractmethod
    def read(self, window: Window, shape: Shape) -> np.ndarray:
        """The window as uint8 grey, at full size or thinned to about `shape`."""

    def has_data(self, window: Window, shape: Shape) -> np.ndarray:
        """Bool, of the shape that `read` gives: False where the input holds no data."""
        return self.read(window, shape) != 0

    def is_blank(self, window: Window) -> bool:
        """Whether nothing in or near the window holds data, as in the margin beside a swath."""
        top, left, height, width = window
        middle = Window(top + height // 2, left + width // 2, GLIMPSE, GLIMPSE)
        # A saturated wreck may fill its box, and only the seabed around tells it from a margin.
        around = Window(top - NEAR, left - NEAR, height + 2 * NEAR, width + 2 * NEAR)
        for looked_at in (middle, around):
            part = looked_at.overlap(Window(0, 0, *self.shape))
            if (
                part
                and self.has_data(part, (min(part.height, PROBE), min(part.width, PROBE))).any()
            ):
                return False
        return True

    def files_in(self, window: Window) -> list[InputFile]:
        """The files that hold a part of the window. Only a mosaic of tiles has more than one."""
        return [InputFile(self, self, Window(0, 0, *self.shape))]

    def file_at(self, x: float, y: float) -> InputFile:
        """The file that holds a pixel position, or else the nearest file."""
        return InputFile(self, self, Window(0, 0, *self.shape))

    def covers(self, window: Window) -> bool:
        """Whether any file holds a part of the window. A mosaic of tiles may have holes."""
        return window.overlap(Window(0, 0, *self.shape)) is not None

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


class LockedSource(Source):
    """The pixels of another source, for threads that take turns to read them by holding `lock`."""

    def __init__(self, source: Source, lock: AbstractContextManager[Any]) -> None:
        self.source, self.lock = source, lock
        self.shape, self.placement = source.shape, source.placement

    def read(self, window: Window, shape: Shape) -> np.ndarray:
        with self.lock:
            return self.source.read(window, shape)

    def stretch(self, row: float) -> float:
        return self.source.stretch(row)


class ValueSource(Source):
    """A source whose values become grey by the rule for pictures, one window at a time."""

    polarity: str

    @abstractmethod
    def values(self, window: Window, shape: Shape) -> np.ma.MaskedArray:
        """One value for each pixel that `read` gives, masked where no-data is declared."""

    def read(self, window: Window, shape: Shape) -> np.ndarray:
        return to_grey(self.values(window, shape), Reading(polarity=self.polarity))

    def has_data(self, window: Window, shape: Shape) -> np.ndarray:
        return holds_data(self.values(window, shape))


class ArraySource(ValueSource):
    """Pixels that are already in memory, in any form that `to_grey` takes."""

    def __init__(self, pixels: np.ndarray, reading: Reading | None = None) -> None:
        reading = reading or Reading()
        self.pixels, self.band, self.polarity = pixels, reading.band, reading.polarity
        self.shape = pixels.shape[:2]

    def values(self, window: Window, shape: Shape) -> np.ma.MaskedArray:
        return echo_values(self.pixels[window.slices], self.band)
