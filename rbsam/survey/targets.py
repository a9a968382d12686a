"""A target: one box's outline as a polygon, with its position, size and heading."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import shapely
import shapely.affinity
from affine import Affine
from numpy.typing import ArrayLike
from rasterio import features

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.geodesy import WGS84, bearing, from_metres, reproject, to_metres
from rbsam.data.source import InputFile, Placement, Shape, Source
from rbsam.outline.window import Outline, whole_pixels
from rbsam.survey.flags import END_ON, HEIGHT_LOWER_BOUND, NOT_COVERED, find_flags
from rbsam.survey.heights import ProfilePoint, measure_height
from rbsam.survey.sonar_facts import sonar_facts

LONGEST_EDGE = 8  # pixels: a straight edge on a waterfall is a curve on the seabed
SPECK = 0.05  # of the largest piece's area: a smaller piece sets no length, width or heading
# The measured columns, with their decimals.
DECIMALS = {
    **dict.fromkeys(("longitude", "latitude"), 7),
    **dict.fromkeys(("length_m", "width_m", "area_m2"), 2),
    "heading_deg": 1,
    "quality": 3,
    **dict.fromkeys(("x_px", "y_px", "length_px", "width_px", "area_px", "angle_deg"), 1),
}
EDGES = ("x_min", "y_min", "x_max", "y_max")
# The columns after `flags`, with their types. Those of release 0.1.0 keep their places.
SIGHTING_COLUMNS: dict[str, type] = {
    **dict.fromkeys(("height_m", "height_error_m"), float),
    "contact": int,
    **dict.fromkeys(("time", "side"), str),
    **dict.fromkeys(("range_m", "altitude_m", "depth_m", "water_depth_m"), float),
    **dict.fromkeys(("easting", "northing"), float),
    "crs": str,
}


@dataclass(frozen=True, eq=False)
class Target:
    """One box's result. The attributes are the columns of targets.csv; None is "not known".

    Attributes:
        image: The input that holds the box's centre; empty for a contact that no input holds.
        number: The target's value in its input's mask file, from 1.
        name: The box's name.
        box: (4,) the pixel edges x_min, y_min, x_max, y_max.
        quality: SAM's own estimate of the mask's IoU.
        score: The detector's confidence in the box, if it came with one.
        flags: The reasons to doubt this target. `rbsam.survey.flags` lists them.
        contact: The number of the thing on the seabed that this is a sighting of.
        given_at: The longitude and latitude of the box's centre, if it was given on the map.
        columns: The user's own columns, by their own headers.
        in_pixels: The outline in the input's pixels; empty if nothing was found.
        on_map: The outline in WGS 84.
        shadow_in_pixels: Its shadow in the input's pixels; empty if none was found.
        shadow_on_map: Its shadow in WGS 84.
        profile: The height that each ping's shadow gives.
        image_shape: The input's height and width.
    """

    image: str = ""
    number: int | None = None
    name: str = ""
    box: np.ndarray | None = None
    longitude: float | None = None
    latitude: float | None = None
    length_m: float | None = None
    width_m: float | None = None
    height_m: float | None = None
    height_error_m: float | None = None
    area_m2: float | None = None
    heading_deg: float | None = None
    quality: float | None = None
    x_px: float | None = None
    y_px: float | None = None
    length_px: float | None = None
    width_px: float | None = None
    area_px: float | None = None
    angle_deg: float | None = None
    score: float | None = None
    flags: tuple[str, ...] = ()
    contact: int | None = None
    time: str | None = None
    side: str | None = None
    range_m: float | None = None
    altitude_m: float | None = None
    depth_m: float | None = None
    water_depth_m: float | None = None
    easting: float | None = None
    northing: float | None = None
    crs: str | None = None
    given_at: tuple[float, float] | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    in_pixels: shapely.MultiPolygon = field(default_factory=shapely.MultiPolygon, repr=False)
    on_map: shapely.MultiPolygon | None = field(default=None, repr=False)
    shadow_in_pixels: shapely.MultiPolygon = field(default_factory=shapely.MultiPolygon, repr=False)
    shadow_on_map: shapely.MultiPolygon | None = field(default=None, repr=False)
    profile: tuple[ProfilePoint, ...] = field(default=(), repr=False)
    image_shape: Shape = (0, 0)

    @property
    def fields(self) -> dict[str, Any]:
        """The target's row of targets.csv, rounded, without the user's own columns."""
        row: dict[str, Any] = {"image": self.image, "target": self.number, "name": self.name}
        for column, decimals in DECIMALS.items():
            value = getattr(self, column)
            row[column] = None if value is None else round(value, decimals)
        edges = [None] * 4 if self.box is None else self.box.round(2).tolist()
        row.update(zip(EDGES, edges))
        row.update(score=self.score, flags=" ".join(self.flags))
        for column in SIGHTING_COLUMNS:
            value = getattr(self, column)
            row[column] = round(value, 2) if isinstance(value, float) else value
        return row

    @property
    def position(self) -> tuple[float, float] | None:
        """The longitude and the latitude, or None if the target is not on the map."""
        if self.longitude is None or self.latitude is None:
            return None
        return self.longitude, self.latitude

    @property
    def mask(self) -> np.ndarray:
        """(H, W) bool, on the input's whole grid. On a mosaic, prefer `mask_in`."""
        return self.mask_in((0, 0, *self.image_shape))

    def mask_in(self, window: tuple[int, int, int, int]) -> np.ndarray:
        """The (height, width) bool mask within the window top, left, height, width of the input."""
        top, left, height, width = window
        if self.in_pixels.is_empty:
            return np.zeros((height, width), bool)
        to_input = Affine.translation(left, top)
        return features.geometry_mask([self.in_pixels], (height, width), to_input, invert=True)

    def shifted(self, x: int, y: int) -> "Target":
        """The same target with `x` and `y` added to all its pixel positions."""
        return replace(
            self,
            box=None if self.box is None else self.box + np.array([x, y, x, y]),
            x_px=None if self.x_px is None else self.x_px + x,
            y_px=None if self.y_px is None else self.y_px + y,
            in_pixels=shapely.transform(self.in_pixels, lambda xy: xy + np.array([x, y])),
            shadow_in_pixels=shapely.affinity.translate(self.shadow_in_pixels, x, y),
        )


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


def uncovered_target(annotation: Annotation) -> Target:
    """The row of a contact that no input holds. Its position is the one that the user gave."""
    longitude, latitude = annotation.lonlat() or (None, None)
    return Target(
        name=annotation.name,
        longitude=longitude,
        latitude=latitude,
        score=annotation.score,
        flags=(NOT_COVERED,),
        columns=plain_columns(annotation.columns),
    )


def plain_columns(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The user's columns, with values that every format can hold."""
    return {str(header): _as_cell(value) for header, value in columns.items()}


def _as_cell(value: Any) -> Any:
    """A user's value as one that every format can hold: text, a finite number, a truth or None."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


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
    valid = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    parts = shapely.get_parts(shapely.get_parts(shapely.orient_polygons(valid)))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def _extent(shape: shapely.MultiPolygon) -> Extent:
    pieces = shapely.get_parts(shape)
    areas = shapely.area(pieces)
    body = shapely.multipolygons(pieces[areas >= SPECK * areas.max()])
    corners = shapely.get_coordinates(shapely.oriented_envelope(body))
    short, long = sorted(np.diff(corners[:3], axis=0), key=np.linalg.norm)
    axis = bearing(long).round(1) % 180  # rounded first, so that no table shows 180.0
    return Extent(float(np.hypot(*long)), float(np.hypot(*short)), shape.area, float(axis))
