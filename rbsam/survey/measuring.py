"""From an outline to a target: its polygon, and its position, size, heading and height."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import shapely
import shapely.affinity
from numpy.typing import ArrayLike
from rasterio import features

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.geodesy import WGS84, bearing, from_metres, reproject, to_metres
from rbsam.data.source import InputFile, Placement, Shape, Source
from rbsam.outline.window import Outline, whole_pixels
from rbsam.survey.flags import END_ON, HEIGHT_LOWER_BOUND, find_flags
from rbsam.survey.heights import measure_height
from rbsam.survey.sonar_facts import sonar_facts
from rbsam.survey.targets import Target, plain_columns

LONGEST_EDGE = 8  # pixels: a straight edge on a waterfall is a curve on the seabed
SPECK = 0.05  # of the largest piece's area: a smaller piece sets no length, width or heading


class Extent(NamedTuple):
    """A shape's area, and the sides of the smallest rectangle around it."""

    length: float
    width: float
    area: float
    axis: float  # of the length, in degrees clockwise from +y, from 0 to under 180


def measure_target(
    outline: Outline,
    annotation: Annotation,
    home: InputFile,
    image: str,
    number: int,
    drawn: shapely.MultiPolygon | None = None,
) -> Target:
    """The target: in pixels always, in metres given a scale, and on the map given a CRS.

    Args:
        outline: What the model made of the box.
        annotation: The user's name, score and columns for the box.
        home: The file that holds the box's centre. The outline lies on its `source`, which may
            join several files; the target's pixel positions are those of this file.
        image: That file's name.
        number: The box's number on that source.
        drawn: A person's exact outline on that source, to measure in place of the mask's edge.
    """
    source = home.source
    in_pixels = _trace(outline, source.shape) if drawn is None else drawn
    measured: dict[str, Any] = {}
    if not in_pixels.is_empty:
        measured |= _measure_in_pixels(in_pixels)
        if source.placement is not None:
            measured |= _measure_on_ground(in_pixels, source.placement)
    centre = (in_pixels or shapely.box(*outline.box)).centroid
    measured |= sonar_facts(source, centre.x, centre.y)
    target = Target(
        image=image,
        number=number,
        name=annotation.name,
        box=outline.box,
        quality=outline.quality,
        score=annotation.score,
        flags=find_flags(outline, in_pixels, source),
        columns=plain_columns(annotation.columns),
        given_at=annotation.lonlat(),
        in_pixels=in_pixels,
        image_shape=home.file.shape,
        **measured,
    )
    return with_height(target, source).shifted(-home.window.left, -home.window.top)


def with_height(target: Target, source: Source, shadow_end: ArrayLike | None = None) -> Target:
    """The target, whose positions are in `source`, with all that `measure_height` finds."""
    height = measure_height(source, target.in_pixels, shadow_end)
    flags = set(target.flags) - {END_ON, HEIGHT_LOWER_BOUND}
    if height.is_end_on:
        flags.add(END_ON)
    if height.is_lower_bound:
        flags.add(HEIGHT_LOWER_BOUND)
    on_map = None
    if source.placement is not None and not height.shadow.is_empty:
        on_map = _measure_on_ground(height.shadow, source.placement).get("on_map")
    return replace(
        target,
        height_m=height.height_m,
        height_error_m=height.error_m,
        flags=tuple(sorted(flags)),
        shadow_in_pixels=height.shadow,
        shadow_on_map=on_map,
        profile=height.profile,
    )


def _trace(outline: Outline, image_shape: Shape) -> shapely.MultiPolygon:
    """The mask's edge, in the input's pixels."""
    left, top, right, bottom = outline.view_box
    mask = np.ascontiguousarray(outline.view_mask[top:bottom, left:right])
    shapes = features.shapes(mask.astype(np.uint8), mask)
    polygons = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes])
    # The box's corners are mapped onto each other, so a resized view cannot push an outline out.
    low, high = whole_pixels(outline.box, image_shape).reshape(2, 2)
    return shapely.transform(polygons, lambda xy: low + xy * (high - low) / mask.shape[::-1])


def _measure_in_pixels(in_pixels: shapely.MultiPolygon) -> dict[str, float]:
    extent = _extent(shapely.transform(in_pixels, lambda xy: xy * (1, -1)))  # with y upward
    centre = in_pixels.centroid
    return {
        "x_px": centre.x,
        "y_px": centre.y,
        "length_px": extent.length,
        "width_px": extent.width,
        "area_px": extent.area,
        "angle_deg": extent.axis,
    }


def _measure_on_ground(in_pixels: shapely.MultiPolygon, placement: Placement) -> dict[str, Any]:
    """Those attributes of a `Target` that the placement can tell."""
    shape = shapely.transform(in_pixels.segmentize(LONGEST_EDGE), placement.to_ground)
    if placement.crs is not None:
        shape = shapely.transform(shape, lambda xy: reproject(xy, placement.crs, WGS84))
        origin = shapely.get_coordinates(shape)[0]
        shape = shapely.transform(shape, lambda lonlat: to_metres(lonlat, origin))
    if not np.isfinite(shapely.get_coordinates(shape)).all():
        return {}
    shape = repair(shape)
    if shape.is_empty:  # wholly within the water column
        return {}
    extent = _extent(shape)
    sizes = {"length_m": extent.length, "width_m": extent.width, "area_m2": extent.area}
    if placement.crs is None:
        return sizes

    longitude, latitude = from_metres(shapely.get_coordinates(shape.centroid), origin)[0].tolist()
    shape = shapely.transform(shape.simplify(0.001), lambda xy: from_metres(xy, origin))
    # An outline on the antimeridian stays in one piece, on the side of its centre.
    shape = shapely.transform(shape, lambda xy: xy - np.round((xy - longitude) / 360) * (360, 0))
    on_map = repair(shapely.set_precision(repair(shape), 1e-9))
    position = {"longitude": longitude, "latitude": latitude, "heading_deg": extent.axis}
    return {**sizes, **position, "on_map": on_map}


def repair(shape: Any) -> shapely.MultiPolygon:
    """A valid shape, wound as GeoJSON asks. Pings cross on the inside of a turn, and fold it."""
    if not shape.is_valid:
        shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    parts = shapely.get_parts(shapely.get_parts(shapely.orient_polygons(shape)))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def _extent(shape: shapely.MultiPolygon) -> Extent:
    pieces = shapely.get_parts(shape)
    areas = shapely.area(pieces)
    body = shapely.multipolygons(pieces[areas >= SPECK * areas.max()])
    corners = shapely.get_coordinates(shapely.oriented_envelope(body))
    short, long = sorted(np.diff(corners[:3], axis=0), key=np.linalg.norm)
    axis = bearing(long).round(1) % 180  # rounded first, so that no table shows 180.0
    return Extent(float(np.hypot(*long)), float(np.hypot(*short)), shape.area, float(axis))
