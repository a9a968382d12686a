"""Mosaic tiles that adjoin, read as one raster.

Files are tiles of one mosaic if they have one CRS, pixel size and type of value, and share an
edge. They may overlap a little, if they hold the same pixels there. Files that overlap in any other
way are *rivals*, such as two days' mosaics of one place, and never end up in one mosaic.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
import pyproj
import shapely
from affine import Affine

from rbsam.data.rasters import Grid, Raster
from rbsam.data.source import InputFile, Shape, ValueSource, Window
from rbsam.errors import UserError

OPEN_TILES = 9  # kept open or decoded at one time: a tile and all its neighbours
SEAM = 2  # pixels: an overlap this narrow comes from rounding, and needs no check
MOST_OVERLAP = 0.55  # of the smaller tile; tiles are often cut with an overlap of a half
MOST_ALIKE = 32  # more files than this with one footprint are a stack of pictures, not tiles
PROBE = 64  # pixels on each side of the sample in which two overlapping files are compared
TRUSTED_AFTER = 16  # matching overlaps of one shape in one folder, after which none is compared


class Mosaic(ValueSource):
    """Tiles on one pixel grid, which spans them all. Its `path` is that of the first tile.

    Args:
        tiles: The files.
        windows: Where each lies, in pixels from any one origin.
    """

    def __init__(self, tiles: Sequence[Raster], windows: Sequence[Window]) -> None:
        top = min(window.top for window in windows)
        left = min(window.left for window in windows)
        windows = [window.relative_to(Window(top, left, 0, 0)) for window in windows]
        self.files = [InputFile(tile, self, window) for tile, window in zip(tiles, windows)]
        self._tiles = tiles
        self._index = shapely.STRtree([_rectangle(window) for window in windows])
        self._open: dict[Raster, None] = {}  # from the least recently read

        first = tiles[0]
        assert first.transform is not None
        self.path, self.polarity, self.placement = first.path, first.polarity, first.placement
        self.shape = (
            max(window.top + window.height for window in windows),
            max(window.left + window.width for window in windows),
        )
        self.notes = tuple(dict.fromkeys(note for tile in tiles for note in tile.notes))
        if first.crs is not None:
            to_first = Affine.translation(-windows[0].left, -windows[0].top)
            self.placement = Grid(first.transform @ to_first, first.crs)

    def files_in(self, window: Window) -> list[InputFile]:
        return [self.files[number] for number in self._numbers_in(window)]

    def file_at(self, x: float, y: float) -> InputFile:
        # The pixel's centre, so that a position on a seam has one tile.
        pixel = shapely.Point(math.floor(x) + 0.5, math.floor(y) + 0.5)
        return self.files[self._index.query_nearest(pixel).min()]

    def covers(self, window: Window) -> bool:
        return bool(self._numbers_in(window))

    def values(self, window: Window, shape: Shape) -> np.ma.MaskedArray:
        scale = np.array(shape) / (window.height, window.width)
        joined = np.zeros(shape, np.uint8)  # until the first tile tells the type
        is_missing = np.ones(shape, bool)
        for number in self._numbers_in(window):
            tile_window = self.files[number].window
            part = tile_window.overlap(window)
            assert part is not None
            start = np.array(part.relative_to(window)[:2])
            top, left = (start * scale).round().astype(int).tolist()
            bottom, right = ((start + part[2:]) * scale).round().astype(int).tolist()
            if bottom == top or right == left:
                continue
            tile = self._keep_open(self._tiles[number])
            values = tile.values(part.relative_to(tile_window), (bottom - top, right - left))
            joined = joined.astype(np.promote_types(joined.dtype, values.dtype), copy=False)
            has_values = ~np.ma.getmaskarray(values)
            joined[top:bottom, left:right][has_values] = values.data[has_values]
            is_missing[top:bottom, left:right] &= ~has_values
        return np.ma.MaskedArray(joined, is_missing)

    def _numbers_in(self, window: Window) -> list[int]:
        near = sorted(self._index.query(_rectangle(window)).tolist())
        return [number for number in near if self.files[number].window.overlap(window)]

    def _keep_open(self, tile: Raster) -> Raster:
        self._open.pop(tile, None)
        self._open[tile] = None
        if len(self._open) > OPEN_TILES:
            oldest = next(iter(self._open))
            del self._open[oldest]
            oldest.picture.close()
        return tile

    def __exit__(self, *error: object) -> None:
        for tile in self._open:
            tile.picture.close()
        self._open.clear()


def find_mosaics(rasters: Sequence[Raster]) -> list[Mosaic]:
    """The mosaics of two or more tiles among `rasters`. Pixels are read only where they overlap."""
    by_grid = defaultdict(list)
    for raster in rasters:
        if raster.transform is not None:
            by_grid[_grid_kind(raster, raster.transform)].append(raster)
    mosaics = []
    for alike in by_grid.values():
        windows = _windows_on_one_grid(alike)
        copies = Counter(windows.values())
        windows = {tile: window for tile, window in windows.items() if copies[window] <= MOST_ALIKE}
        if len(windows) > 1:
            for tiles in _adjoining_groups(windows):
                mosaics.append(Mosaic(tiles, [windows[tile] for tile in tiles]))
    return mosaics


def _grid_kind(raster: Raster, transform: Affine) -> Hashable:
    """What the tiles of one mosaic have in common. Their pixel sizes may differ by rounding."""
    steps = transform.a, transform.b, transform.d, transform.e
    decimals = 7 - math.floor(math.log10(max(map(abs, steps))) + 0.01)
    crs = _crs_name(raster.crs.srs) if raster.crs else None
    return crs, raster.stored_type, tuple(round(step, decimals) for step in steps)


@lru_cache(maxsize=64)
def _crs_name(text: str) -> Hashable:
    """One name for the spellings of a CRS, if an authority such as EPSG lists it."""
    return pyproj.CRS(text).to_authority() or text


def _windows_on_one_grid(rasters: Sequence[Raster]) -> dict[Raster, Window]:
    """Each raster's place in the pixels of the first, to the nearest pixel."""
    transforms = [raster.transform for raster in rasters if raster.transform is not None]
    to_first = ~transforms[0]
    windows = {}
    for raster, transform in zip(rasters, transforms):
        x, y = to_first @ (transform.c, transform.f)
        # 0.49, so that noise cannot round grids that are half a pixel off both ways.
        windows[raster] = Window(math.floor(y + 0.49), math.floor(x + 0.49), *raster.shape)
    return windows


def _adjoining_groups(windows: dict[Raster, Window]) -> list[list[Raster]]:
    """Join neighbours, those with the most similar paths first, but never two rivals."""
    neighbours, rivals = _neighbours_and_rivals(windows)
    group_of = {tile: {tile} for tile in windows}
    for first, second in sorted(neighbours, key=_path_likeness, reverse=True):
        small, large = sorted((group_of[first], group_of[second]), key=len)
        if small is not large and all(rivals[tile].isdisjoint(large) for tile in small):
            large |= small
            group_of |= dict.fromkeys(small, large)
    groups = defaultdict(list)
    for tile, group in group_of.items():
        groups[id(group)].append(tile)
    return [tiles for tiles in groups.values() if len(tiles) > 1]


def _neighbours_and_rivals(
    windows: dict[Raster, Window],
) -> tuple[list[tuple[Raster, Raster]], dict[Raster, set[Raster]]]:
    """The pairs of files that could be tiles of one mosaic, and the rivals of each file."""
    tiles = list(windows)
    rectangles = [_rectangle(window) for window in windows.values()]
    neighbours, rivals = [], defaultdict(set)
    matches: Counter[Hashable] = Counter()
    mismatched = set()
    for i, j in sorted(shapely.STRtree(rectangles).query(rectangles).T.tolist()):
        if i >= j:
            continue
        first, second = tiles[i], tiles[j]
        overlap = windows[first].overlap(windows[second])
        if overlap is None or min(overlap.height, overlap.width) <= SEAM:
            neighbours.append((first, second))
            continue
        kind = overlap[2:], first.path.parent, second.path.parent
        smaller_area = min(math.prod(first.shape), math.prod(second.shape))
        is_slight = overlap.height * overlap.width <= MOST_OVERLAP * smaller_area
        if is_slight and matches[kind] >= TRUSTED_AFTER and kind not in mismatched:
            neighbours.append((first, second))
        elif is_slight and _hold_same_pixels(first, second, overlap, windows):
            neighbours.append((first, second))
            matches[kind] += 1
        else:
            rivals[first].add(second)
            rivals[second].add(first)
            if is_slight:
                mismatched.add(kind)
    return neighbours, rivals


def _hold_same_pixels(
    first: Raster, second: Raster, overlap: Window, windows: dict[Raster, Window]
) -> bool:
    """Whether two files agree in their overlap, as closely as JPEG compression lets them."""
    shape = min(overlap.height, PROBE), min(overlap.width, PROBE)
    try:
        with first, second:
            one = first.read(overlap.relative_to(windows[first]), shape).astype(float)
            other = second.read(overlap.relative_to(windows[second]), shape).astype(float)
    except UserError:  # the damaged file is named if a box needs it
        return False
    return bool(np.abs(one - other).mean() <= 0.25 * np.abs(np.diff(one)).mean())


def _path_likeness(pair: tuple[Raster, Raster]) -> tuple[bool, int]:
    """Whether two files share a folder, and how many words and numbers their paths share."""
    first, second = (raster.path for raster in pair)
    words = [re.findall(r"\d+|[^\W\d_]+", str(path)) for path in (first, second)]
    return first.parent == second.parent, sum(one == other for one, other in zip(*words))


def _rectangle(window: Window) -> shapely.Polygon:
    top, left, height, width = window
    return shapely.box(left, top, left + width, top + height)
