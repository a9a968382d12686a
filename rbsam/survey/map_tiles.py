"""Pictures that lie on the map, as the Web Mercator tiles that browser maps use."""

from collections.abc import Iterable

import numpy as np
import pyproj
from scipy import ndimage

from rbsam.data.geodesy import WGS84, reproject
from rbsam.survey.pyramid import TILE, Pyramid

WEB_MERCATOR = pyproj.CRS("EPSG:3857")
HALF_WORLD = np.pi * 6_378_137  # metres of that projection, from its middle to its edge
LATTICE = 5  # points on each side of a tile are projected, and those between are interpolated


def tile_bounds(zoom: int, column: int, row: int) -> np.ndarray:
    """The (4,) degrees west, south, east and north of a tile."""
    corners = _in_mercator(zoom, np.array([[column, row + 1], [column + 1, row]]))
    return reproject(corners, WEB_MERCATOR, WGS84).ravel()


def map_tile(pictures: Iterable[Pyramid], zoom: int, column: int, row: int) -> np.ndarray:
    """(TILE, TILE, 2) uint8 grey and opacity. Each picture has a CRS, and covers those before."""
    shares = np.linspace(0.5, TILE - 0.5, LATTICE) / TILE
    lattice = np.stack(np.meshgrid(column + shares, row + shares), axis=-1).reshape(-1, 2)
    points = _in_mercator(zoom, lattice)
    tile = np.zeros((TILE, TILE, 2), np.uint8)
    for picture in pictures:
        placement = picture.source.placement
        assert placement is not None
        on_ground = reproject(points, WEB_MERCATOR, placement.crs)
        if not np.isfinite(on_ground).all():  # the tile reaches beyond the picture's projection
            continue
        coarse = placement.to_pixels(on_ground).T.reshape(2, LATTICE, LATTICE)
        x, y = (ndimage.zoom(axis, TILE / LATTICE, order=1, mode="nearest") for axis in coarse)
        layer = picture.sample(x, y)
        is_shown = layer[..., 1] >= np.maximum(tile[..., 1], 1)
        tile[is_shown] = layer[is_shown]
    return tile


def _in_mercator(zoom: int, tiles: np.ndarray) -> np.ndarray:
    """(N, 2) metres, for (N, 2) positions that are counted in tiles from the north-west."""
    return (tiles / 2 ** (zoom - 1) - 1) * (HALF_WORLD, -HALF_WORLD)
