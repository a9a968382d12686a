"""An outline as a polygon, with its position, size and heading."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from rasterio import features

from rbsam.data.geodesy import WGS84, bearing, from_metres, reproject, to_metres
from rbsam.data.source import Placement
from rbsam.outline.window import Outline

LONGEST_EDGE = 8  # pixels: a straight edge on a waterfall is a curve on the seabed
SPECK = 0.05  # of the largest piece's area: a smaller piece sets no length, width or heading
# The fields of a target, with the decimals of the measured ones.
LABELS = ("image", "target", "name")
DECIMALS = {
    **dict.fromkeys(("longitude", "latitude"), 7),
    **dict.fromkeys(("length_m", "width_m", "area_m2"), 2),
    "heading_deg": 1,
    "quality": 3,
    **dict.fromkeys(("x_px", "y_px", "length_px", "width_px", "area_px", "angle_deg"), 1),
    **dict.fromkeys(("x_min", "y_min", "x_max", "y_max"), 2),
}


@dataclass(frozen=True)
class Target:
    """One box's result."""

    fields: dict[str, Any]  # LABELS, then DECIMALS; None for what is not known
    in_pixels: shapely.MultiPolygon
    on_map: shapely.MultiPolygon | None  # WGS 84


class Extent(NamedTuple):
    """A shape's area, and the sides of the smallest rectangle around it."""

    length: float
    width: float
    area: float
    axis: float  # of the length, in degrees clockwise from +y, from 0 to under 180


def measure(
    outline: Outline, placement: Placement | None, image: str, number: int, name: str
) -> Target:
    """The target: in pixels always, in metres given a scale, and on the map given a CRS."""
    values = dict(zip(("x_min", "y_min", "x_max", "y_max"), outline.box), quality=outline.quality)
    in_pixels, on_map = trace(outline), None
    if not in_pixels.is_empty:
        values.update(x_px=in_pixels.centroid.x, y_px=in_pixels.centroid.y)
        upright = shapely.transform(in_pixels, lambda xy: xy * (1, -1))
        values.update(zip(("length_px", "width_px", "area_px", "angle_deg"), _extent(upright)))
        if placement is not None:
            on_map = _measure_on_ground(in_pixels, placement, values)
    fields: dict[str, Any] = dict(zip(LABELS, (image, number, name)))
    for key, decimals in DECIMALS.items():
        fields[key] = round(float(values[key]), decimals) if key in values else None
    return Target(fields, in_pixels, on_map)


def trace(outline: Outline) -> shapely.MultiPolygon:
    """The mask's edge, in the input's pixels."""
    mask, window = outline.view_mask, outline.window
    shapes = features.shapes(mask.astype(np.uint8), mask)
    polygons = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes])
    scale = np.array([window.width / mask.shape[1], window.height / mask.shape[0]])
    return shapely.transform(polygons, lambda xy: xy * scale + (window.left, window.top))


def _measure_on_ground(
    in_pixels: shapely.MultiPolygon, placement: Placement, values: dict[str, float]
) -> shapely.MultiPolygon | None:
    """Add what the placement tells to `values`, and return the outline in WGS 84 if it has one."""
    shape = shapely.transform(in_pixels.segmentize(LONGEST_EDGE), placement.to_ground)
    if placement.crs is not None:
        shape = shapely.transform(shape, lambda xy: reproject(xy, placement.crs, WGS84))
        origin = shapely.get_coordinates(shape)[0]
        shape = shapely.transform(shape, lambda lonlat: to_metres(lonlat, origin))
    if not np.isfinite(shapely.get_coordinates(shape)).all():
        return None
    shape = _repair(shape)
    if shape.is_empty:  # wholly within the water column
        return None
    extent = _extent(shape)
    values.update(length_m=extent.length, width_m=extent.width, area_m2=extent.area)
    if placement.crs is None:
        return None
    longitude, latitude = from_metres(shapely.get_coordinates(shape.centroid), origin)[0]
    values.update(longitude=longitude, latitude=latitude, heading_deg=extent.axis)
    shape = shapely.transform(shape.simplify(0.001), lambda xy: from_metres(xy, origin))
    # An outline on the antimeridian stays in one piece, on the side of its centre.
    shape = shapely.transform(shape, lambda xy: xy - np.round((xy - longitude) / 360) * (360, 0))
    return _repair(shapely.set_precision(_repair(shape), 1e-9))


def _repair(shape: Any) -> shapely.MultiPolygon:
    """A valid shape, wound as GeoJSON asks. Pings cross on the inside of a turn, and fold it."""
    valid = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    return shapely.MultiPolygon(list(shapely.get_parts(shapely.orient_polygons(valid))))


def _extent(shape: shapely.MultiPolygon) -> Extent:
    pieces = shapely.get_parts(shape)
    areas = shapely.area(pieces)
    body = shapely.multipolygons(pieces[areas >= SPECK * areas.max()])
    corners = shapely.get_coordinates(shapely.oriented_envelope(body))
    short, long = sorted(np.diff(corners[:3], axis=0), key=lambda side: np.hypot(*side))
    return Extent(np.hypot(*long), np.hypot(*short), shape.area, bearing(long).round(1) % 180)
