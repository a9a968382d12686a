"""A target: one box's outline as a polygon, with its position, size and heading."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import shapely
import shapely.affinity
from affine import Affine
from rasterio import features

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.source import Shape
from rbsam.survey.heights import ProfilePoint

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

    def shifted(self, x: int, y: int) -> Target:
        """The same target with `x` and `y` added to all its pixel positions."""
        return replace(
            self,
            box=None if self.box is None else self.box + np.array([x, y, x, y]),
            x_px=None if self.x_px is None else self.x_px + x,
            y_px=None if self.y_px is None else self.y_px + y,
            in_pixels=shapely.transform(self.in_pixels, lambda xy: xy + np.array([x, y])),
            shadow_in_pixels=shapely.affinity.translate(self.shadow_in_pixels, x, y),
        )


def unmeasured_target(
    annotation: Annotation, reason: str, image: str = "", box: np.ndarray | None = None
) -> Target:
    """The row of a box that has no result. Its position is the one that the user gave.

    Args:
        annotation: The user's box or contact.
        reason: The flag that says why it has no result.
        image: The input that it lies on, if any.
        box: (4,) its pixel edges, if they are known.
    """
    longitude, latitude = annotation.lonlat() or (None, None)
    return Target(
        image=image,
        name=annotation.name,
        box=box,
        longitude=longitude,
        latitude=latitude,
        score=annotation.score,
        flags=(reason,),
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
