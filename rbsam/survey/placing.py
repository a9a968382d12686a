"""Turns one annotation into a box in the pixels of an input."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from rbsam.data.boxes.annotation import NO_POINTS, Annotation
from rbsam.data.geodesy import reproject
from rbsam.data.source import InputFile, Shape, Source, Window
from rbsam.errors import UserError
from rbsam.sonar.parts import part_height
from rbsam.survey.footprints import is_on_map


@dataclass(frozen=True, eq=False)
class PlacedBox:
    """An annotation as a box in the pixels of one input."""

    annotation: Annotation
    box: np.ndarray  # (4,) the edges x_min, y_min, x_max, y_max, cut to the input
    point: np.ndarray | None = None  # (2,) for a contact whose own box is still to be found
    include: np.ndarray = field(default_factory=NO_POINTS.copy)  # (N, 2) points on the target
    exclude: np.ndarray = field(default_factory=NO_POINTS.copy)  # (N, 2) points beside it

    @property
    def place(self) -> np.ndarray:
        """What the model starts from: the (2,) point, or else the (4,) box."""
        return self.box if self.point is None else self.point


def place_pixel_box(annotation: Annotation, file: InputFile, first_ping: int | None) -> PlacedBox:
    """A box or point that was drawn on a file, or on its waterfall from `first_ping`."""
    height, width = file.file.shape
    picture = str(file.file.path)
    if first_ping is not None:
        height, picture = part_height(file.file.shape, first_ping), annotation.image
    if annotation.drawn_on is not None and annotation.drawn_on != (height, width):
        raise UserError(
            f"{annotation} was drawn on {annotation.drawn_on[1]} x {annotation.drawn_on[0]} "
            f"pixels, but {picture} has {width} x {height}."
        )
    pixels = annotation.points * (width, height) if annotation.is_relative else annotation.points
    if annotation.is_point:
        pixels = np.floor(pixels) + np.array([[0], [1]])  # the pixel that holds it
    if np.ptp(pixels, axis=0).max() < 1:
        raise UserError(
            f"{annotation} is smaller than a pixel. Give a box in pixels, or set boxes_crs= if "
            "these are map coordinates."
        )
    offset = file.window.left, file.window.top + (first_ping or 0)
    placed = _cut_to_source(annotation, pixels + offset, file.source)
    if placed is None or not _overlaps(pixels, (height, width)):
        hint = " If it is in map coordinates, set boxes_crs=." if is_on_map(file.file) else ""
        if _overlaps(pixels * (1, -1), (height, width)):
            hint = " If QGIS drew it on a picture that is not on the map, set boxes_crs=pixels."
        raise UserError(
            f"{annotation} is outside {picture}, which has {width} x {height} pixels.{hint}"
        )
    return _with_points(placed, file.source, lambda points: points + offset, annotation.is_point)


def place_map_box(
    annotation: Annotation, views: dict[Source, np.ndarray], has_size: bool = True
) -> dict[Source, PlacedBox]:
    """The box on each input that holds its centre; failing that, on each that it overlaps.

    `views` are the annotation's pixel positions on each input. Unless a point contact `has_size`,
    its box only tells which inputs hold it.
    """
    centred, overlapped = {}, {}
    for source, pixels in views.items():
        placed = _cut_to_source(annotation, pixels, source)
        if placed is not None:
            to_pixels = partial(_map_to_pixels, annotation.crs, source)
            placed = _with_points(placed, source, to_pixels, annotation.is_point and not has_size)
            overlapped[source] = placed
            x, y = (pixels.min(axis=0) + pixels.max(axis=0)) / 2
            if source.covers(Window(math.floor(y), math.floor(x), 1, 1)):
                centred[source] = placed
    return centred or overlapped


def check_clicks(include: np.ndarray, exclude: np.ndarray, source: Source) -> None:
    """Refuse (N, 2) points of which one is outside the input, or both included and excluded."""
    size = source.shape[::-1]
    for name, points in (("include", include), ("exclude", exclude)):
        if not ((points >= 0) & (points <= size)).all():
            raise UserError(f"An {name} point is outside {source.path}.")
    if (include[:, None] == exclude).all(axis=2).any():
        raise UserError("One point is both in include and in exclude.")


def _with_points(
    placed: PlacedBox, source: Source, to_pixels: Callable[[np.ndarray], np.ndarray], is_point: bool
) -> PlacedBox:
    """The box with its annotation's points, which `to_pixels` puts on the input."""
    annotation = placed.annotation
    include, exclude = to_pixels(annotation.include), to_pixels(annotation.exclude)
    check_clicks(include, exclude, source)
    point = to_pixels(annotation.points)[0].clip(0, source.shape[::-1]) if is_point else None
    return replace(placed, point=point, include=include, exclude=exclude)


def _map_to_pixels(crs: Any, source: Source, points: np.ndarray) -> np.ndarray:
    assert source.placement is not None
    if not len(points):
        return points
    return source.placement.to_pixels(reproject(points, crs, source.placement.crs))


def _cut_to_source(annotation: Annotation, pixels: np.ndarray, source: Source) -> PlacedBox | None:
    """The box around (N, 2) pixel positions, cut to an input; None if it lies outside."""
    if not _overlaps(pixels, source.shape):
        return None
    height, width = source.shape
    whole = np.concatenate([pixels.min(axis=0), pixels.max(axis=0)]).astype(float)
    box = whole.clip(0, (width, height, width, height))
    left, top = math.floor(box[0]), math.floor(box[1])
    window = Window(top, left, max(math.ceil(box[3]) - top, 1), max(math.ceil(box[2]) - left, 1))
    if not source.covers(window):
        return None
    return PlacedBox(annotation, box)


def _overlaps(pixels: np.ndarray, shape: Shape) -> bool:
    """Whether the box around (N, 2) pixel positions holds any part of a picture."""
    low, high = pixels.min(axis=0), pixels.max(axis=0)
    return bool(np.isfinite(pixels).all() and (high > 0).all() and (low < shape[::-1]).all())
