"""A snippet: the picture around one sighting, with square pixels and, if known, north up."""

import base64
import io
import math
from dataclasses import dataclass

import numpy as np
import shapely
from PIL import Image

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
OVERSAMPLING = 1.5  # samples of the input for each pixel of a snippet, so that it can be turned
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

    def to_rows(self, points: np.ndarray) -> np.ndarray:
        """(N, 2) points of the plane, each as how far across it lies and its pixel row."""
        return points @ np.linalg.inv(self.axes)

    def columns_at(self, across: np.ndarray) -> np.ndarray:
        """The pixel columns that lie so far across. They may be just outside the input."""
        beyond = self.columns[0] - 1, self.columns[-1] + 1
        return np.interp(across, self.across, self.columns, *beyond)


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

    corners = top_left + side * np.array([[0, 0], [1, 0], [0, -1], [1, -1]])
    content = io.BytesIO()
    picture = _resample(source, frame, frame.to_rows(corners), pixels)
    picture.save(content, "JPEG", quality=JPEG_QUALITY, optimize=True)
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


def _resample(source: Source, frame: Frame, corners: np.ndarray, pixels: int) -> Image.Image:
    """A grey square of so many `pixels` a side. Finer detail is averaged, not skipped.

    The (4, 2) `corners`, from `Frame.to_rows`, are its top left, top right, bottom left and
    bottom right.
    """
    (first, top), (last, bottom) = corners.min(axis=0), corners.max(axis=0)
    samples = round(OVERSAMPLING * pixels)
    columns = frame.columns_at(first + (np.arange(samples) + 0.5) * (last - first) / samples)
    low, high = np.array([columns[0], top]), np.array([columns[-1], bottom])
    window = window_of(np.concatenate([low - 1, high + 1]), source.shape)
    size = np.array([window.width, window.height])
    reduced = size / np.maximum((high - low) / samples, 1)
    stretch = reduced[1] / reduced[0] * size[0] / size[1]
    view = source.view(window, math.ceil(reduced.max()), stretch)

    # First the columns are spaced evenly. What is left is an affine map, which Pillow draws fast.
    even = _columns_of(view, (columns - window.left) * view.shape[1] / window.width - 0.5)
    even[:, (columns < 0) | (columns > source.shape[1])] = BEYOND
    to_even = np.array([samples / (last - first), view.shape[0] / window.height])
    origin, top_right, bottom_left, _ = (corners - (first, window.top)) * to_even
    affine = np.column_stack(
        [(top_right - origin) / pixels, (bottom_left - origin) / pixels, origin]
    )
    return Image.fromarray(even).transform(
        (pixels, pixels),
        Image.Transform.AFFINE,
        affine.ravel().tolist(),
        Image.Resampling.BILINEAR,
        fillcolor=BEYOND,
    )


def _columns_of(view: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """The uint8 columns (h, K) of `view` at (K,) fractional indices, by linear interpolation."""
    indices = indices.clip(0, view.shape[1] - 1)
    left, right = view[:, np.floor(indices).astype(int)], view[:, np.ceil(indices).astype(int)]
    share = (indices % 1).astype(np.float32)
    return (left * (1 - share) + right * share).round().astype(np.uint8)
