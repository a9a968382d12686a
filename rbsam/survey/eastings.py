"""Eastings and northings: in the CRS that the user asks for, or else in the survey's UTM zone."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyproj

from rbsam.data.geodesy import WGS84, parse_crs, utm_crs
from rbsam.errors import UserError
from rbsam.survey.targets import Target

ZONE_MARGIN = 1.0  # degrees: a survey that just crosses its zone's edge keeps one grid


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

    Without a `crs`, targets take the UTM zone of their middle, and those far from it their own.
    """
    positions = [target.position for target in targets if target.position]
    if not positions:
        return list(targets)
    main_grid = crs or utm_crs(np.array(positions))
    zone = main_grid.area_of_use
    placed = []
    for target in targets:
        if target.position:
            is_far = crs is None and not _is_near(zone, *target.position)
            grid = utm_crs(np.array([target.position])) if is_far else main_grid
            easting, northing = on_grid(target.position, grid.srs)
            target = replace(target, easting=easting, northing=northing, crs=grid.srs)
        placed.append(target)
    return placed


def on_grid(position: tuple[float, float], crs: str) -> tuple[float, float] | tuple[None, None]:
    """A longitude and latitude as an easting and a northing, unless the CRS does not reach it."""
    easting, northing = _transformer_to(crs).transform(*position)
    return (easting, northing) if np.isfinite([easting, northing]).all() else (None, None)


@cache
def _transformer_to(crs: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(WGS84, crs, always_xy=True)


def _is_near(zone: Any, longitude: float, latitude: float) -> bool:
    from_west = (longitude - zone.west + ZONE_MARGIN) % 360
    is_between_meridians = from_west <= zone.east - zone.west + 2 * ZONE_MARGIN
    return is_between_meridians and zone.south - ZONE_MARGIN <= latitude <= zone.north + ZONE_MARGIN
