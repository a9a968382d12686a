"""Coordinate systems, and true metres on the ellipsoid. Points are (N, 2), always east first."""

from functools import lru_cache

import numpy as np
import pyproj

from rbsam.errors import UserError

WGS84 = pyproj.CRS("EPSG:4326")
ELLIPSOID = pyproj.Geod(ellps="WGS84")
POLAR_ZONE = 61  # EPSG numbers the polar grids after the 60 UTM zones


def parse_crs(text: object, origin: str) -> pyproj.CRS:
    """The CRS that a setting or a file, named by `origin`, spells as a code, WKT or PROJ text."""
    try:
        crs = pyproj.CRS(str(text))
    except pyproj.exceptions.CRSError:
        crs = None
    if crs is None or not (crs.is_projected or crs.is_geographic):
        raise UserError(f"{origin}: {text!s:.60} is not a map CRS. Give one such as EPSG:32619.")
    return crs


def utm_crs(lonlat: np.ndarray) -> pyproj.CRS:
    """The UTM zone, on WGS 84, of the middle of (N, 2) points; near a pole, the polar grid."""
    longitude, latitude = np.quantile(lonlat, 0.5, axis=0, method="lower")
    zone = int((longitude + 180) % 360 // 6) + 1 if -80 <= latitude <= 84 else POLAR_ZONE
    return pyproj.CRS.from_epsg((32600 if latitude >= 0 else 32700) + zone)


def reproject(points: np.ndarray, source: pyproj.CRS, target: pyproj.CRS) -> np.ndarray:
    """(N, 2) points of the `source` CRS in the `target` CRS; infinite where that does not reach."""
    return np.column_stack(_transformer(source, target).transform(*points.T.tolist()))


@lru_cache(maxsize=1024)
def _transformer(source: pyproj.CRS, target: pyproj.CRS) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def unwrap(lonlat: np.ndarray, longitude: float | np.ndarray) -> np.ndarray:
    """(N, 2) points within 180 degrees of a longitude, so that the antimeridian cuts no shape."""
    turns = np.round((lonlat[:, :1] - longitude) / 360)
    return lonlat - turns * (360, 0)


def to_metres(lonlat: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """(N, 2) metres east and north of a nearby (2,) origin, free of any projection's distortion."""
    azimuth, _, distance = ELLIPSOID.inv(*np.broadcast_to(origin, lonlat.shape).T, *lonlat.T)
    return distance[:, None] * direction(azimuth)


def from_metres(metres: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """(N, 2) longitudes and latitudes: the inverse of `to_metres`."""
    lon, lat = np.broadcast_to(origin, metres.shape).T.tolist()
    ends = ELLIPSOID.fwd(lon, lat, bearing(metres).tolist(), np.hypot(*metres.T).tolist())
    return np.column_stack(ends[:2])


def on_globe(lonlat: np.ndarray) -> np.ndarray:
    """(N, 3) metres from the Earth's centre, in which nearness knows no zone, seam or pole."""
    longitude, latitude = np.radians(lonlat).T
    radius = ELLIPSOID.a / np.sqrt(1 - ELLIPSOID.es * np.sin(latitude) ** 2)
    from_axis = radius * np.cos(latitude)
    north = radius * (1 - ELLIPSOID.es) * np.sin(latitude)
    return np.column_stack([from_axis * np.cos(longitude), from_axis * np.sin(longitude), north])


def direction(degrees: np.ndarray) -> np.ndarray:
    """(..., 2) unit vectors, east and north, for bearings, which run clockwise from north."""
    return np.stack([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))], axis=-1)


def bearing(vectors: np.ndarray) -> np.ndarray:
    """The inverse of `direction`, from -180 to 180."""
    return np.degrees(np.arctan2(vectors[..., 0], vectors[..., 1]))
