"""Boxes and points as a program hands them over: a path, an array of numbers, or annotations."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyproj

from rbsam.data.boxes.annotation import NO_POINTS, PIXELS, Annotation
from rbsam.data.boxes.files import inline_box, read_boxes
from rbsam.data.files import user_path
from rbsam.errors import UserError

MAX_CLICKS = 100  # include points, and exclude points, for one target


def as_annotations(boxes: Any, crs: pyproj.CRS | None) -> list[Annotation]:
    """The annotations in whatever `Survey.place` takes. `crs` is from `parse_boxes_crs`."""
    if isinstance(boxes, str | os.PathLike):
        return read_boxes(user_path(boxes), crs)
    if isinstance(boxes, Sequence) and all(isinstance(box, Annotation) for box in boxes):
        return list(boxes)
    try:
        rows = np.atleast_2d(np.asarray(boxes, float))
    except (TypeError, ValueError) as error:
        raise UserError(f"boxes must be a path, or numbers of shape (N, 4): {error}") from error
    if rows.size == 0:
        return []
    if rows.ndim > 2 or rows.shape[1] not in (2, 4):
        raise UserError(
            "boxes must have shape (4,) or (N, 4), or (2,) or (N, 2) for points; "
            f"got {np.shape(boxes)}."
        )
    are_contacts = rows.shape[1] == 2
    annotations = []
    for number, row in enumerate(rows, 1):
        origin = f"{'Point' if are_contacts else 'Box'} {number}, {row.tolist()},"
        if not np.isfinite(row).all():
            raise UserError(f"{origin} has a coordinate that is not a number.")
        if are_contacts:
            annotations.append(Annotation(origin, row[None], crs=None if crs is PIXELS else crs))
        else:
            annotations.append(replace(inline_box(row, crs), origin=origin))
    return annotations


def as_points(points: Any, name: str) -> np.ndarray:
    """The setting `name` as (N, 2) numbers. It may be None, one point or a list of them."""
    if points is None:
        return NO_POINTS
    refusal = UserError(f"{name} must be [x,y] or [[x,y],[x,y]]; got {points}.")
    try:
        rows = np.atleast_2d(np.asarray(points, float))
    except TypeError, ValueError:
        raise refusal from None
    if rows.size and (rows.shape[1:] != (2,) or not np.isfinite(rows).all()):
        raise refusal
    if len(rows) > MAX_CLICKS:
        raise UserError(f"{name} has {len(rows)} points, and the limit is {MAX_CLICKS}.")
    return rows.reshape(-1, 2)


def with_clicks(boxes: Any, include: Any, exclude: Any, crs: pyproj.CRS | None) -> list[Annotation]:
    """`as_annotations`, with the include and exclude points of a lone target.

    Without `boxes`, that target is the one at the first include point.
    """
    include, exclude = as_points(include, "include"), as_points(exclude, "exclude")
    if boxes is None and not len(include):
        raise UserError("Give a box, a point, or at least one include point.")
    annotations = as_annotations(include[0] if boxes is None else boxes, crs)
    if not len(include) and not len(exclude):
        return annotations
    if len(annotations) != 1:
        raise UserError(f"include and exclude belong to one target; got {len(annotations)} boxes.")
    return [replace(annotations[0], include=include, exclude=exclude)]
