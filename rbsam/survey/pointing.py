"""What a person points at on an input: positions, distances, and the handles of a target."""

from typing import Any

import numpy as np
import shapely

from rbsam.data.geodesy import WGS84, reproject, to_metres
from rbsam.data.source import Placement, Source
from rbsam.sonar.track import Track
from rbsam.survey.sonar_facts import sonar_facts
from rbsam.survey.targets import Target

CORNER_TOLERANCE = 0.008  # of an outline's diagonal: how far its few corners may stray from it
GUESSED_SHADOW = 0.5  # of an outline's breadth: where the handle waits if no shadow was found


def point_facts(source: Source, x: float, y: float) -> dict[str, Any]:
    """The `longitude` and `latitude` of a pixel position, if known, and its `sonar_facts`."""
    facts = sonar_facts(source, x, y)
    placement = source.placement
    if placement is not None and placement.crs is not None:
        [lonlat] = reproject(_on_seabed(placement, np.array([[x, y]])), placement.crs, WGS84)
        if np.isfinite(lonlat).all():
            facts["longitude"], facts["latitude"] = lonlat.tolist()
    return facts


def ground_distance(source: Source, ends: np.ndarray) -> float | None:
    """The metres over the seabed between (2, 2) pixel positions; None without a scale."""
    if source.placement is None:
        return None
    points = _on_seabed(source.placement, ends)
    if source.placement.crs is not None:
        lonlat = reproject(points, source.placement.crs, WGS84)
        points = to_metres(lonlat, lonlat[0])
    distance = float(np.hypot(*(points[1] - points[0])))
    return distance if np.isfinite(distance) else None


def few_corners(outline: shapely.MultiPolygon) -> shapely.Geometry:
    """A mask's stepped edge with so few corners that a person can move them."""
    if outline.is_empty:
        return outline
    left, top, right, bottom = outline.bounds
    return outline.simplify(max(1.0, CORNER_TOLERANCE * np.hypot(right - left, bottom - top)))


def shadow_handle(target: Target) -> tuple[float, float] | None:
    """The x, y of the shadow's end that sets the height, or a first guess if none was found.

    The result is None where a shadow gives no height, as on a picture.
    """
    if target.profile:
        highest = max(target.profile, key=lambda point: point.height_m)
        return highest.shadow_end_px, highest.y_px
    if target.in_pixels.is_empty or not target.altitude_m or target.length_m is None:
        return None
    left, top, right, bottom = target.in_pixels.bounds
    reach = GUESSED_SHADOW * (right - left)
    x = left - reach if target.side == "port" else right + reach
    return float(np.clip(x, 0, target.image_shape[1])), (top + bottom) / 2


def _on_seabed(placement: Placement, pixels: np.ndarray) -> np.ndarray:
    if isinstance(placement, Track):  # its `to_ground` takes the points for one shape
        return placement.to_seabed(pixels)
    return placement.to_ground(pixels)
