"""An input as square tiles at any zoom, in true proportions and without seams between tiles."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from rbsam.data.grey import Reading, holds_data, to_grey
from rbsam.data.source import Shape, Source, ValueSource, Window
from rbsam.sonar.line import MAX_STRETCH, SonarLine
from rbsam.survey.scan import pixel_metres

TILE = 256  # pixels on each side
OVERSAMPLING = 2  # a reduced tile averages so many rows and columns, which calms the speckle
OVERVIEW = 768  # pixels on each side of the thinned picture that sets the scale of greys
SCALE_POINTS = 1024
MOST_KNOTS = 256
SPEED_CHANGE = 4  # times the usual step: pings stay in sight where the sonar stands still


class GreyScale(NamedTuple):
    """How the values of one picture become greys: (K,) ascending values, and the grey of each."""

    values: np.ndarray
    greys: np.ndarray
    fills: np.ndarray  # the values that stand for no data


class Pyramid:
    """The tiles of one input.

    They lie on a *sheet*, whose x is the input's column. Its y is the row, stretched so that a unit
    down is as long on the seabed as a unit across. On a line, the stretch follows the sonar's
    speed. At zoom 0 a tile's pixel is one unit of the sheet, and each step down doubles that.

    Attributes:
        rows: (K,) ascending rows, from 0 to the input's height.
        sheet_y: (K,) where these rows lie on the sheet. Between them, the stretch is even.
        metres_per_unit: The sheet's scale, or None if the input has none.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.metres_per_unit, self.rows, self.sheet_y = _lay_out(source)

    @property
    def finest_zoom(self) -> int:
        """The zoom at which every row and column has a pixel of its own."""
        stretch = self.sheet_y[-1] / self.rows[-1]
        return max(0, math.ceil(-math.log2(stretch) - 0.1))

    def tile(self, zoom: int, column: int, row: int) -> np.ndarray:
        """(TILE, TILE, 2) uint8 grey and opacity. The tile 0, 0 starts at the top left corner."""
        centres = np.arange(TILE) + 0.5
        x = (column * TILE + centres) / 2.0**zoom
        on_sheet = (row * TILE + centres) / 2.0**zoom
        y = np.interp(on_sheet, self.sheet_y, self.rows, left=-1, right=-1)
        return self.sample(*np.meshgrid(x, y))

    def sample(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """(h, w, 2) uint8 grey and opacity at a grid of (h, w) pixel positions on the input."""
        height, width = self.source.shape
        sampled = np.zeros((*x.shape, 2), np.uint8)
        is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        if not is_inside.any():
            return sampled
        x, y = x[is_inside], y[is_inside]
        top, left = max(int(y.min()) - 1, 0), max(int(x.min()) - 1, 0)
        bottom, right = min(int(y.max()) + 2, height), min(int(x.max()) + 2, width)
        window = Window(top, left, bottom - top, right - left)
        # The window is reduced to about as many pixels as the grid has on it.
        shown_rows = min(window.height, int(is_inside.any(axis=1).sum()) + 3)
        shown_columns = min(window.width, int(is_inside.any(axis=0).sum()) + 3)
        read_rows = min(window.height, OVERSAMPLING * shown_rows)
        read_columns = min(window.width, OVERSAMPLING * shown_columns)
        grey, has_data = self._read(window, (read_rows, read_columns))

        at_rows = (y - top) * shown_rows / window.height - 0.5
        at_columns = (x - left) * shown_columns / window.width - 0.5
        for channel, pixels in enumerate([grey, has_data * np.uint8(255)]):
            image = Image.fromarray(pixels).resize(
                (shown_columns, shown_rows), Image.Resampling.BOX
            )
            sampled[is_inside, channel] = ndimage.map_coordinates(
                np.asarray(image), [at_rows, at_columns], order=1, mode="nearest"
            )
        return sampled

    def _read(self, window: Window, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """Grey, and where there is data. Unlike in `Source.read`, a value has one grey always."""
        if not isinstance(self.source, ValueSource):
            return self.source.read(window, shape), np.ones(shape, bool)
        values = self.source.values(window, shape)
        has_data = ~np.ma.getmaskarray(values)
        if values.dtype == np.uint8:
            return to_grey(values, Reading(polarity=self.source.polarity)), has_data
        scale = self._grey_scale
        has_data &= np.isfinite(values.data) & ~np.isin(values.data, scale.fills)
        grey = np.interp(np.where(has_data, values.data, 0), scale.values, scale.greys)
        return (grey * has_data).round().astype(np.uint8), has_data

    @cached_property
    def _grey_scale(self) -> GreyScale:
        """What the rule for pictures makes of the whole input, thinned."""
        assert isinstance(self.source, ValueSource)
        height, width = self.source.shape
        shape = min(height, OVERVIEW), min(width, OVERVIEW)
        values = self.source.values(Window(0, 0, height, width), shape)
        has_data = holds_data(values)
        if not has_data.any():
            return GreyScale(np.zeros(1), np.full(1, 128), np.zeros(0))
        measured = np.ma.MaskedArray(values.data, ~has_data)
        grey = to_grey(measured, Reading(polarity=self.source.polarity))
        levels, first_seen = np.unique(values.data[has_data], return_index=True)
        kept = np.unique(np.linspace(0, len(levels) - 1, SCALE_POINTS).astype(int))
        fills = np.setdiff1d(values.data[~has_data & ~np.ma.getmaskarray(values)], levels)
        return GreyScale(levels[kept].astype(float), grey[has_data][first_seen[kept]], fills)


def _lay_out(source: Source) -> tuple[float | None, np.ndarray, np.ndarray]:
    """The `metres_per_unit`, `rows` and `sheet_y` of an input's pyramid."""
    height = source.shape[0]
    if isinstance(source, SonarLine) and source.placement is not None:
        stretches = source.placement.navigation.step / source.placement.spacing
        usual = np.clip(np.median(stretches), 1 / MAX_STRETCH, MAX_STRETCH)
        stretches = stretches.clip(usual / SPEED_CHANGE, usual * SPEED_CHANGE)
        rows = np.unique(np.linspace(0, height, MOST_KNOTS).astype(int))
        return source.placement.spacing, rows, np.concatenate([[0], stretches.cumsum()])[rows]
    rows = np.array([0, height])
    metres = pixel_metres(source)
    if metres is None:
        return None, rows, rows.astype(float)
    across, down = metres
    return across, rows, rows * down / across
