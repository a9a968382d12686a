"""A snippet: the picture around one sighting, with square pixels and, if known, north up."""

import base64
import io
import math
from dataclasses import dataclass

import numpy as np
import shapely
from PIL import Image
from scipy import ndimage

from rbsam.data.geodesy import WGS84, reproject, to_metres
from rbsam.data.source import Source
from rbsam.outline.window import window_of
from rbsam.sonar.track import Track
from rbsam.survey.contact_report.drawing import round_length, svg_path
from rbsam.survey.targets import Target

SIDE = 300  # a snippet's side, in the units of its drawing
ROOM = 1.7  # that side, in lengths of the outline
SHADOW_ROOM = 1.15  # the same, for the outline with its shadow
FEWEST_PIXELS = 48  # of the input across a snippet, so that a speck is shown with some seabed
BEYOND = 255  # the grey where the input ends
JPEG_QUALITY = 72


@dataclass(frozen=True)
class Snippet:
    """What the page draws of one sighting, on a square of `SIDE` units."""

    jpeg: str  # in base64
    outline: str  # SVG path data, as are the next two
    shadow: str
    box: str  # drawn only where nothing was outlined
    bar: float  # the scale bar's length
    bar_label: str
    north: str  # the arrow's label; empty if north is not known


@dataclass(frozen=True)
class Frame:
    """An input near one target, as a plane. Rows are straight and evenly spaced in it.

    Attributes:
        columns: (K,) ascending pixel columns.
        across: (K,) how far along a row each lies, from 0. A line is corrected for slant range.
        axes: (2, 2) the plane's x and y, with y upward, for one unit across and for one row.
        unit: That of the plane: "m", or "px" for a picture without a scale.
        north: "N" if y points to true north, "grid N" for that of an unknown grid, or empty.
    """

    columns: np.ndarray
    across: np.ndarray
    axes: np.ndarray
    unit: str = "m"
    north: str = ""

    def to_plane(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) pixel positions on the plane."""
        across = np.interp(pixels[:, 0], self.columns, self.across)
        return np.column_stack([across, pixels[:, 1]]) @ self.axes

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """(..., 2) points of the plane as pixel positions, which may lie outside the input."""
        across, rows = np.moveaxis(points @ np.linalg.inv(self.axes), -1, 0)
        beyond = self.columns[0] - 1, self.columns[-1] + 1
        return np.stack([np.interp(across, self.across, self.columns, *beyond), rows], axis=-1)


def make_snippet(source: Source, target: Target, pixels: int) -> Snippet:
    """The snippet of a target, whose positions are in `source`, with so many pixels a side."""
    frame = _frame(source, target)
    box = shapely.box(*np.asarray(target.box))
    shadow = target.shadow_in_pixels
    outline, shadow, box = shapely.transform([target.in_pixels, shadow, box], frame.to_plane)
    low, high = shapely.total_bounds([outline or box, shadow]).reshape(2, 2)
    pixel_size = math.sqrt(abs(np.linalg.det(frame.axes)) * frame.across[-1] / source.shape[1])
    length = np.ptp(np.reshape((outline or box).bounds, (2, 2)), axis=0).max()
    side = max(ROOM * length, SHADOW_ROOM * (high - low).max(), FEWEST_PIXELS * pixel_size)
    top_left = (low + high) / 2 + np.array([-side, side]) / 2

    def path(shape: shapely.Geometry) -> str:
        return svg_path(
            shapely.transform(shape, lambda xy: (xy - top_left) * (1, -1) * SIDE / side)
        )

    steps = (np.arange(pixels) + 0.5) * side / pixels
    grid = top_left + np.stack(np.meshgrid(steps, -steps), axis=-1)  # (pixels, pixels, 2)
    content = io.BytesIO()
    grey = _resample(source, frame.to_pixels(grid))
    Image.fromarray(grey).save(content, "JPEG", quality=JPEG_QUALITY, optimize=True)
    bar = round_length(0.35 * side)
    return Snippet(
        jpeg=base64.b64encode(content.getvalue()).decode(),
        outline=path(outline),
        shadow=path(shadow),
        box="" if outline else path(box),
        bar=round(bar * SIDE / side, 1),
        bar_label=f"{bar:g} {frame.unit}",
        north=frame.north,
    )


def _frame(source: Source, target: Target) -> Frame:
    placement, width = source.placement, source.shape[1]
    edges = np.array([0.0, width])
    in_pixels = Frame(edges, edges, np.diag([1.0, -1.0]), "px")
    if placement is None:
        return in_pixels
    left, top, right, bottom = np.asarray(target.box)
    x, y = (left + right) / 2, (top + bottom) / 2
    columns = across = edges
    if isinstance(placement, Track):
        columns = np.arange(width + 1.0)
        across = _across_track(placement, columns, y, "water_column" in target.flags)
        if "navigation" in target.flags:  # pings may cross out there, but never on the track
            x = placement.side_width
        ends = [(0, y), (width, y), (x, top - 1), (x, bottom + 1)]
        ground = placement.to_seabed(np.array(ends))
        spans = np.hypot(*(ground[1] - ground[0])), bottom - top + 2
    else:
        ground = placement.to_ground(np.array([(x, y), (x + 1, y), (x, y), (x, y + 1)]))
        spans = 1, 1
    if placement.crs is not None:
        lonlat = reproject(ground, placement.crs, WGS84)
        ground = to_metres(lonlat, lonlat[2])
    axes = (ground[1::2] - ground[::2]) / np.reshape(spans, (2, 1))
    if not np.isfinite(axes).all() or abs(np.linalg.det(axes)) < 1e-12:
        return in_pixels
    north = "N" if placement.crs is not None else ""
    if not north and isinstance(placement, Track) and not placement.navigation.is_doubtful.all():
        north = "grid N"
    return Frame(columns, across, axes, north=north)


def _across_track(track: Track, columns: np.ndarray, row: float, is_in_water: bool) -> np.ndarray:
    """Metres to starboard of some columns: over the ground, or along the slant in the water."""
    pixels = np.column_stack([columns, np.full(len(columns), row)])
    if is_in_water:
        ranges = track.range_of(pixels)
        return ranges - ranges[0]
    ground = track.to_seabed(pixels)
    return np.hypot(*(ground - ground[0]).T)


def _resample(source: Source, positions: np.ndarray) -> np.ndarray:
    """The uint8 grey at (P, P, 2) pixel positions. Finer detail is averaged, not skipped."""
    low, high = positions.min(axis=(0, 1)), positions.max(axis=(0, 1))
    window = window_of(np.concatenate([low - 1, high + 1]), source.shape)
    size = np.array([window.width, window.height])
    reduced = size / np.maximum((high - low) / (1.5 * len(positions)), 1)
    view = source.view(
        window, math.ceil(reduced.max()), reduced[1] / reduced[0] * size[0] / size[1]
    )
    in_view = (positions - (window.left, window.top)) * view.shape[::-1] / size - 0.5
    grey = ndimage.map_coordinates(view, in_view.T[::-1], order=1, mode="nearest").T
    is_inside = ((positions >= 0) & (positions <= source.shape[::-1])).all(axis=-1)
    return np.where(is_inside, grey, BEYOND).astype(np.uint8)
