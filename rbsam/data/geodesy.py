"""Coordinate systems, and true metres on the ellipsoid. Points are (N, 2), always east first."""

from functools import lru_cache

import numpy as np
import pyproj

from rbsam.errors import UserError

WGS84 = pyproj.CRS("EPSG:4326")
ELLIPSOID = pyproj.Geod(ellps="WGS84")


def parse_crs(text: object, origin: str) -> pyproj.CRS:
    """The CRS that a setting or a file, named by `origin`, spells as a code, WKT or PROJ text."""
    try:
        crs = pyproj.CRS(str(text))
    except pyproj.exceptions.CRSError:
        crs = None
    if crs is None or not (crs.is_projected or crs.is_geographic):
        raise UserError(f"{origin}: {text!s:.60} is not a map CRS. Give one such as EPSG:32619.")
    return crs


def reproject(points: np.ndarray, source: pyproj.CRS, target: pyproj.CRS) -> np.ndarray:
    """(N, 2) points of the `source` CRS in the `target` CRS; infinite where that does not reach."""
    return np.column_stack(_transformer(source, target).transform(*points.T.tolist()))


@lru_cache(maxsize=1024)
def _transformer(source: pyproj.CRS, target: pyproj.CRS) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def to_metres(lonlat: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """(N, 2) metres east and north of a nearby (2,) origin, free of any projection's distortion."""
    azimuth, _, distance = ELLIPSOID.inv(*np.broadcast_to(origin, lonlat.shape).T, *lonlat.T)
    return distance[:, None] * direction(azimuth)


def from_metres(metres: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """(N, 2) longitudes and latitudes: the inverse of `to_metres`."""
    lon, lat = np.broadcast_to(origin, metres.shape).T.tolist()
    ends = ELLIPSOID.fwd(lon, lat, bearing(metres).tolist(), np.hypot(*metres.T).tolist())
    return np.column_stack(ends[:2])


def direction(degrees: np.ndarray) -> np.ndarray:
    """(..., 2) unit vectors, east and north, for bearings, which run clockwise from north."""
    return np.stack([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))], axis=-1)


def bearing(vectors: np.ndarray) -> np.ndarray:
    """The inverse of `direction`, from -180 to 180."""
    return np.degrees(np.arctan2(vectors[..., 0], vectors[..., 1]))
