"""Eastings and northings: in the CRS that the user asks for, or else in the survey's UTM zone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyproj

from rbsam.data.geodesy import WGS84, parse_crs, reproject
from rbsam.errors import UserError
from rbsam.survey.targets import Target

ZONE_REACH = 4.0  # degrees from a zone's middle: a survey that just crosses its edge keeps one grid
UTM_NORTH, UTM_SOUTH, POLAR_NORTH, POLAR_SOUTH = 32600, 32700, 32661, 32761  # EPSG codes


def parse_output_crs(text: object) -> pyproj.CRS | None:
    """The setting `output_crs`: None, or a CRS that has eastings and northings."""
    crs = None if text is None else parse_crs(text, "output_crs")
    if crs is not None and not crs.is_projected:
        raise UserError(
            f"output_crs: {crs.name} is in degrees, which the tables give already. "
            "Name a projected CRS, such as EPSG:32619."
        )
    return crs


def with_eastings(targets: Sequence[Target], crs: pyproj.CRS | None) -> list[Target]:
    """The targets with `easting`, `northing` and `crs`, wherever they have a position.

    Without a `crs`, targets take the UTM zone that holds most of them, and those far from it their
    own.
    """
    positions = [target.position for target in targets]
    zones = Counter(_utm_zone(*position) for position in positions if position)
    main_zone = max(sorted(zones), key=zones.__getitem__, default=0)
    placed = []
    for target, position in zip(targets, positions):
        if position:
            zone = main_zone if _reaches(main_zone, *position) else _utm_zone(*position)
            target = _on_grid(target, crs.srs if crs else f"EPSG:{zone}")
        placed.append(target)
    return placed


def on_grid(position: tuple[float, float], crs: str) -> tuple[float, float] | tuple[None, None]:
    """A longitude and latitude as an easting and a northing, unless the CRS does not reach it."""
    easting, northing = reproject(np.array([position]), WGS84, _parsed(crs))[0].tolist()
    return (easting, northing) if np.isfinite([easting, northing]).all() else (None, None)


def _on_grid(target: Target, crs: str) -> Target:
    assert target.position is not None
    easting, northing = on_grid(target.position, crs)
    return replace(target, easting=easting, northing=northing, crs=crs)


@cache
def _parsed(crs: str) -> pyproj.CRS:
    return pyproj.CRS(crs)


def _utm_zone(longitude: float, latitude: float) -> int:
    """The EPSG code of the UTM zone at a position, or of the polar grid beyond the zones."""
    if not -80 <= latitude <= 84:
        return POLAR_NORTH if latitude > 0 else POLAR_SOUTH
    return (UTM_NORTH if latitude >= 0 else UTM_SOUTH) + int((longitude + 180) % 360 // 6) + 1


def _reaches(zone: int, longitude: float, latitude: float) -> bool:
    if zone in (POLAR_NORTH, POLAR_SOUTH):
        return False
    middle = zone % 100 * 6 - 183
    from_equator = latitude if zone < UTM_SOUTH else -latitude
    return abs((longitude - middle + 180) % 360 - 180) <= ZONE_REACH and from_equator > -1
