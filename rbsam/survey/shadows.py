"""A target's shadow on its input: away from the track on a line, and inferred on a picture."""

import math
from typing import NamedTuple

import numpy as np
import shapely
import shapely.affinity
from affine import Affine
from PIL import Image
from rasterio import features
from scipy import ndimage

from rbsam.data.rasters import apply_affine
from rbsam.data.source import Shape, Source, Window
from rbsam.outline.shadow import NO_SPANS, Spans, find_spans
from rbsam.outline.window import window_around
from rbsam.sonar.line import SonarLine

MOST_PIXELS = 2048  # a line is thinned to so many rays, and so many pixels on each
SEABED_BESIDE = 0.4  # of the outline's breadth, on each side: it shows how bright the seabed is
WEAK_PING = 0.55  # of the usual grey: a darker ping could be mistaken for a shadow
PICTURE_REACH = 1.5  # outline lengths: how far a shadow is followed on a picture
OUTLINE_PIXELS = 160  # a picture is reduced until the outline is no longer than this
MAP_DIRECTIONS, WATERFALL_DIRECTIONS = 12, 4  # that the sound may take across a picture


class Shadow(NamedTuple):
    """A shadow on a grid of rays. `to_pixels` maps the grid's x, y to the input's."""

    spans: Spans
    to_pixels: Affine

    def points(self, along_rays: np.ndarray) -> np.ndarray:
        """The (K, 2) positions in the input of one place on each ray, such as `spans.ends`."""
        return apply_affine(self.to_pixels, np.column_stack([along_rays, self.spans.rays + 0.5]))

    @property
    def shape(self) -> shapely.MultiPolygon:
        """Its outline in the input's pixels."""
        spans = self.spans
        strips = shapely.box(spans.starts, spans.rays, spans.ends, spans.rays + 1)
        joined = shapely.affinity.affine_transform(
            shapely.union_all(strips).simplify(0), self.to_pixels.to_shapely()
        )
        return shapely.MultiPolygon(list(shapely.get_parts(joined)))


def find_shadow(source: Source, outline: shapely.Geometry) -> Shadow:
    """The shadow behind an outline, which is in the pixels of `source` and not empty."""
    if isinstance(source, SonarLine):
        return _on_line(source, outline)
    return _on_picture(source, outline)


def _on_line(line: SonarLine, outline: shapely.Geometry) -> Shadow:
    x_min, y_min, x_max, y_max = outline.bounds
    height, width = line.shape
    nadir = line.grid.side_width
    beside = 12 + SEABED_BESIDE * (y_max - y_min)
    top, bottom = max(0, math.floor(y_min - beside)), min(height, math.ceil(y_max + beside))
    is_port = outline.centroid.x < nadir
    left = 0 if is_port else min(max(nadir, math.floor(x_min)), width - 1)
    right = max(min(nadir, math.ceil(x_max)), 1) if is_port else width
    window = Window(top, left, bottom - top, right - left)
    shape = min(window.height, MOST_PIXELS), min(window.width, MOST_PIXELS)
    grey, is_seen = line.read(window, shape), line.shows_seabed(window, shape)
    is_seen &= ~_weak_pings(line, window, shape[0])[:, None]
    across, down = window.width / shape[1], window.height / shape[0]
    to_pixels = Affine(across, 0, left, 0, down, top)
    if is_port:
        grey, is_seen = grey[:, ::-1], is_seen[:, ::-1]
        to_pixels = Affine(-across, 0, right, 0, down, top)
    mask = features.geometry_mask([outline], shape, to_pixels, invert=True)
    return Shadow(find_spans(grey, is_seen, mask), to_pixels)


def _weak_pings(line: SonarLine, window: Window, rows: int) -> np.ndarray:
    """(rows,) bool: the pings that are dark outside the window too, as in a ship's wake."""
    left = window.width if window.left == 0 else 0
    rest = window._replace(left=left, width=line.shape[1] - window.width)
    shape = rows, min(rest.width, 512)
    is_seen = line.shows_seabed(rest, shape)
    levels = (line.read(rest, shape) * is_seen).sum(axis=1) / is_seen.sum(axis=1).clip(1)
    return levels < WEAK_PING * np.median(levels)


def _on_picture(source: Source, outline: shapely.Geometry) -> Shadow:
    """A picture does not say where the sonar was, so the direction with most shadow is taken."""
    box = np.array(outline.bounds)
    length = max(box[2:] - box[:2])
    window = window_around(box, source.shape, PICTURE_REACH)
    step = max(1, length / OUTLINE_PIXELS)  # the input's pixels in one of the grid
    view = source.view(window, math.ceil(max(window.height, window.width) / step))
    is_map = source.placement is not None and source.placement.crs is not None
    has_data = _within_swath(view).astype(np.uint8) if is_map else np.ones_like(view)
    to_view = Affine.scale(view.shape[1] / window.width, view.shape[0] / window.height)
    to_view @= Affine.translation(-window.left, -window.top)
    corners = shapely.get_coordinates(outline.convex_hull)
    polygons = shapely.geometry.mapping(outline)  # or GDAL's wrapper would make this each time

    best, most = None, -1.0
    for angle in range(0, 360, 360 // (MAP_DIRECTIONS if is_map else WATERFALL_DIRECTIONS)):
        turned = Affine.rotation(angle) @ Affine.scale(step)
        along, across = ~turned @ corners.T
        beside = 6 + SEABED_BESIDE * np.ptp(across)
        to_pixels = turned @ Affine.translation(along.min() // 1, (across.min() - beside) // 1)
        reach = np.ptp(along) + PICTURE_REACH * length / step
        shape = math.ceil(np.ptp(across) + 2 * beside), math.ceil(reach)
        grey = _on_grid(view, to_view @ to_pixels, shape)
        is_seen = _on_grid(has_data, to_view @ to_pixels, shape) > 0
        mask = features.geometry_mask([polygons], shape, to_pixels, invert=True)
        spans = find_spans(grey, is_seen, mask)
        # Darkness that never ends is more likely the water column, or the picture's margin.
        darkness = spans.darkness[~spans.is_cut].sum()
        if spans.is_cut.sum() > len(spans.rays) / 2:
            spans, darkness = NO_SPANS, 0
        if darkness > most:
            best, most = Shadow(spans, to_pixels), darkness
    assert best is not None
    return best


def _on_grid(pixels: np.ndarray, to_pixels: Affine, shape: Shape) -> np.ndarray:
    """The nearest of some uint8 `pixels` to each cell of a grid of `shape`, and 0 beyond them."""
    grid = Image.fromarray(pixels).transform(shape[::-1], Image.Transform.AFFINE, to_pixels[:6])
    return np.asarray(grid)


def _within_swath(view: np.ndarray) -> np.ndarray:
    """Bool, as `view`: False in the black beyond a map's swath, which is no shadow."""
    pieces, _ = ndimage.label(view == 0)
    on_border = np.concatenate([pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]])
    return ~np.isin(pieces, on_border[on_border > 0])
