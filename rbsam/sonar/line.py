"""A raw side-scan line as an input: a waterfall that is read by windows.

The store remembers the tiles that are cut from a line. Whoever changes a line's pixels raises
`rbsam.data.images.READER_VERSION`.
"""

from functools import cached_property
from pathlib import Path

import numpy as np
import pyproj

from rbsam.data.source import Shape, Source, Window
from rbsam.sonar.bottom import find_altitude
from rbsam.sonar.echoes import EchoGrid
from rbsam.sonar.gain import Gain, fit_gains
from rbsam.sonar.navigation import navigate
from rbsam.sonar.options import SonarOptions
from rbsam.sonar.pings import PORT, STARBOARD
from rbsam.sonar.readers import read_pings
from rbsam.sonar.series import running_mean, spread
from rbsam.sonar.track import FLAGGED_IN_WATER, Track

MAX_STRETCH = 32
BATCH_PIXELS = 1_000_000  # so many are held as floats at a time
KEPT_PIXELS = 8_000_000  # the last window is kept up to this size, as it is often read again
BOTTOM_SMOOTHING = 10  # pings each way: a ragged bottom track would stripe the picture


class SonarLine(Source):
    """A waterfall: ping 0 on top, port left of starboard, with even gain across the range.

    Opening a line reads its headers and a few of its pings.

    Args:
        path: the file, in a format that `rbsam.sonar.readers` reads.
        crs: that of its navigation, if the file does not say.
        options: the user's corrections.
        polarity: "inverted" if strong echoes were recorded as low values.

    Attributes:
        pings: what was recorded with each row, such as its time, depth and speed.
        placement: the rows on the ground; None if the file gives no scale.
    """

    placement: Track | None = None
    _kept: tuple[Window, np.ndarray] | None = None

    def __init__(
        self,
        path: Path,
        crs: pyproj.CRS | None = None,
        options: SonarOptions | None = None,
        polarity: str = "normal",
    ) -> None:
        self.path = path
        self.options = options or SonarOptions()
        self.pings = read_pings(path, self.options.frequency)
        self.grid = EchoGrid(self.pings, self.options.port_order, polarity == "inverted")
        self.shape = self.grid.shape
        self.notes = (*self.pings.notes, *self.grid.notes, *self._place(crs))

    def read(self, window: Window, shape: Shape) -> np.ndarray:
        """The window as uint8 grey, thinned to `shape`. A pixel has one grey in all windows."""
        rows, columns = spread(shape[0], window.height), spread(shape[1], window.width)
        kept = self._kept
        if kept and kept[0] == window:
            return kept[1][rows][:, columns]
        grey = self._draw(window.top + rows, window.left + columns + 0.5 - self.grid.side_width)
        if tuple(shape) == (window.height, window.width) and grey.size <= KEPT_PIXELS:
            self._kept = window, grey.copy()
        return grey

    def __exit__(self, *error: object) -> None:
        self._kept = None

    def _draw(self, rows: np.ndarray, from_nadir: np.ndarray) -> np.ndarray:
        """(R, C) uint8 grey of (R,) pings, at (C,) columns to starboard of the nadir."""
        shape = len(rows), len(from_nadir)
        grey = np.zeros(shape, np.uint8)
        batch = max(1, BATCH_PIXELS // shape[1])
        for side, columns in ((PORT, from_nadir < 0), (STARBOARD, from_nadir > 0)):
            if not columns.any():
                continue
            distances = np.abs(from_nadir[None, columns])
            for start in range(0, len(rows), batch):
                pings = rows[start : start + batch]
                grey[start : start + batch, columns] = self.read_side(pings, side, distances)
        return grey

    def read_side(self, pings: np.ndarray, side: int, distances: np.ndarray) -> np.ndarray:
        """(R, D) uint8 grey of one side, each from the mean of K echoes.

        Args:
            pings: (R,) ping indices.
            side: PORT or STARBOARD.
            distances: (K, D) the echoes' distances from the nadir, in columns.
        """
        echoes = self.grid.read(pings, side, distances.ravel()).reshape(-1, *distances.shape)
        means = echoes.mean(axis=1) if len(distances) > 1 else echoes[:, 0]
        return self._gains[side].to_grey(means, distances.mean(axis=0), self._bottom[pings])

    def shows_seabed(self, window: Window, shape: Shape) -> np.ndarray:
        """Bool, as `read` gives: False in the water column, and past the end of a short ping."""
        rows = window.top + spread(shape[0], window.height)
        from_nadir = window.left + spread(shape[1], window.width) + 0.5 - self.grid.side_width
        lengths = self.grid.lengths[rows][:, np.where(from_nadir < 0, PORT, STARBOARD)]
        return (np.abs(from_nadir) > self._bottom[rows, None]) & (np.abs(from_nadir) < lengths)

    def is_blank(self, window: Window) -> bool:
        """Whether the window lies beyond its pings' range, or on a side that was not recorded."""
        port, starboard = self.grid.lengths[window.slices[0]].max(axis=0)
        left = window.left - self.grid.side_width
        return bool(left >= starboard or left + window.width <= -port)

    def stretch(self, row: float) -> float:
        """The factor for the rows around this one that brings pixels within `max_aspect`."""
        if self.placement is None:
            return 1.0
        step = self.placement.navigation.step[min(int(row), self.shape[0] - 1)]
        recorded = step / self.grid.spacing
        allowed = np.clip(recorded, 1 / self.options.max_aspect, self.options.max_aspect)
        return float(np.clip(recorded / allowed, 1 / MAX_STRETCH, MAX_STRETCH))

    def doubts(self, pixels: np.ndarray) -> set[str]:
        """Any of "water_column" and "navigation", for a shape with these (N, 2) vertices."""
        if self.placement is None:
            return {"navigation"}
        doubts = set()
        if len(pixels) and self.placement.share_in_water(pixels) > FLAGGED_IN_WATER:
            doubts.add("water_column")
        if len(pixels) and self.placement.has_doubtful_navigation(pixels):
            doubts.add("navigation")
        return doubts

    def _place(self, crs: pyproj.CRS | None) -> list[str]:
        """Set the placement, and return notes on what had to be assumed for it."""
        if not self.grid.spacing:
            return ["records no range: sizes are in pixels only"]
        navigation, notes = navigate(self.pings, crs, self.options)
        if navigation is None:
            return notes
        if self.options.altitude is None:
            altitude, altitude_notes = self._found_altitude
            notes += altitude_notes
        else:
            altitude = np.full(len(self.pings), float(self.options.altitude))
        self.placement = Track(
            navigation,
            altitude,
            self.pings.first_range,
            self.pings.is_ground_range,
            self.grid.side_width,
            self.grid.spacing,
        )
        return notes

    @cached_property
    def _found_altitude(self) -> tuple[np.ndarray, list[str]]:
        return find_altitude(self.pings, self.grid)

    @cached_property
    def _bottom(self) -> np.ndarray:
        """(N,) columns from the nadir to the seabed. `xtf.altitude` is not to change any pixel."""
        if self.pings.is_ground_range or not self.grid.spacing:
            return np.zeros(len(self.pings))
        altitude, _ = self._found_altitude
        columns = np.nan_to_num(altitude - self.pings.first_range) / self.grid.spacing
        return running_mean(columns.astype(float), BOTTOM_SMOOTHING).clip(0)

    @cached_property
    def _gains(self) -> list[Gain]:
        return fit_gains(self.grid, self._bottom)
