"""Chooses a mosaic's CRS, resolution and extent, and refuses one that could not be made."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyproj
import shapely
from affine import Affine

from rbsam.data.geodesy import WGS84, from_metres, reproject, to_metres, unwrap, utm_crs
from rbsam.data.images import MAX_SIDE
from rbsam.data.rasters import Grid
from rbsam.data.source import Shape
from rbsam.errors import UserError
from rbsam.survey.footprints import TOLERANCE
from rbsam.survey.mosaic.tracks import LineSummary

ROUND_SIZES = np.outer(10.0 ** np.arange(-3, 6), (1, 2, 2.5, 5)).ravel().round(4)  # metres
MOST_PIXELS_PER_SAMPLE = 4
SCALE_ERROR = 0.01  # a projection's units are taken at face value if they are as true as this


class Layout(NamedTuple):
    """A mosaic's pixels on the map."""

    crs: pyproj.CRS
    transform: Affine
    shape: Shape
    resolution: float  # metres of seabed along a pixel's side
    covered_pixels: float  # about so many will hold data

    @property
    def grid(self) -> Grid:
        """The placement of the pixels."""
        return Grid(self.transform, self.crs)


def choose_layout(
    lines: Sequence[LineSummary],
    crs: pyproj.CRS | None,
    resolution: float | None,
    longest: int | None,
) -> Layout:
    """The smallest grid, with the CRS's north up, that holds the lines.

    Args:
        lines: One or more lines.
        crs: That of the grid; None for the lines' UTM zone.
        resolution: Metres; None for the lines' own.
        longest: The resolution is made coarser if a side would have more pixels than this.
    """
    coverages = [line.footprint.coverage for line in lines]
    centres = shapely.get_coordinates(shapely.centroid(coverages))
    middle = _most_central(centres)
    crs = crs or utm_crs(centres[[middle]])
    units = _units_per_metre(crs, centres[middle])

    def on_grid(lonlat: np.ndarray) -> np.ndarray:
        """(N, 2) positions in the CRS, scaled to metres."""
        points = reproject(lonlat, WGS84, crs)
        if crs.is_geographic:
            points = unwrap(points, centres[middle, 0])
        return points / units

    with np.errstate(invalid="ignore"):  # points beyond a projection's reach are infinite
        points = on_grid(shapely.get_coordinates(coverages))
        low, high = points.min(axis=0) - TOLERANCE, points.max(axis=0) + TOLERANCE
        extent = float((high - low).max())
    if not math.isfinite(extent):
        advice = "Set another output_crs=, or make a mosaic of each site."
        raise UserError(f"{crs.name} does not reach {_spread(lines, centres, middle)}. {advice}")

    resolution = resolution or _own_resolution(lines)
    if longest:
        resolution = max(resolution, extent / (longest - 2))  # each edge moves to a whole pixel
    finest = _rounded(min(line.sample_spacing for line in lines) / MOST_PIXELS_PER_SAMPLE)
    if resolution < finest:
        raise UserError(
            f"resolution={resolution:g} is far finer than the lines' samples. Give at least "
            f"{finest:g} metres, or leave it out to get {_own_resolution(lines):g}."
        )
    if extent / resolution + 2 > MAX_SIDE:
        raise UserError(
            f"At {resolution:g} m, a mosaic of over {MAX_SIDE:,} pixels a side would be needed for "
            f"{_spread(lines, centres, middle)}. "
            f"Make one of each site, or set resolution={_round_up(extent / (MAX_SIDE - 2)):g}."
        )

    # Edges lie on whole multiples of the pixel, so that mosaics of different days line up.
    (west, south), (east, north) = np.floor(low / resolution), np.ceil(high / resolution)
    across, up = resolution * units
    transform = Affine(across, 0, west * across, 0, -up, north * up)
    covered = shapely.union_all(shapely.buffer(shapely.transform(coverages, on_grid), 0))
    shape = int(north - south), int(east - west)
    return Layout(crs, transform, shape, resolution, covered.area / resolution**2)


def _own_resolution(lines: Sequence[LineSummary]) -> float:
    """The longer side of the usual waterfall pixel, as a round number."""
    sides = [max(line.sample_spacing, line.ping_spacing) for line in lines]
    pings = [line.pings for line in lines]
    usual = np.quantile(sides, 0.5, weights=pings, method="inverted_cdf")
    return _rounded(usual)


def _rounded(metres: float) -> float:
    return float(ROUND_SIZES[np.abs(np.log(ROUND_SIZES / metres)).argmin()])


def _round_up(metres: float) -> float:
    return float(ROUND_SIZES[np.searchsorted(ROUND_SIZES, metres)])


def _most_central(centres: np.ndarray) -> int:
    """Which of (N, 2) longitudes and latitudes is nearest to their median."""
    return int(np.abs(centres - np.median(centres, axis=0)).sum(axis=1).argmin())


def _units_per_metre(crs: pyproj.CRS, lonlat: np.ndarray) -> np.ndarray:
    """The (2,) units along the CRS's x and y in a metre of seabed, at a (2,) position."""
    steps = from_metres(np.array([(0.0, 0), (1, 0), (0, 1)]), lonlat)
    origin, *ends = reproject(steps, WGS84, crs)
    with np.errstate(invalid="ignore"):
        units = np.hypot(*(np.array(ends) - origin))
    nominal = 1 / crs.axis_info[0].unit_conversion_factor
    if crs.is_geographic:
        return units
    is_true = abs(units.mean() / nominal - 1) < SCALE_ERROR  # not so in Web Mercator
    return np.full(2, nominal if is_true else units.mean())


def _spread(lines: Sequence[LineSummary], centres: np.ndarray, middle: int) -> str:
    """Words that name the line that lies furthest from the middle one."""
    distances = np.hypot(*to_metres(centres, centres[middle]).T)
    furthest = int(distances.argmax())
    if furthest == middle:
        return lines[middle].name
    kilometres = distances[furthest] / 1000
    return f"{lines[furthest].name}, which lies {kilometres:,.1f} km from {lines[middle].name}"
