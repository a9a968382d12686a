"""Boxes as a program hands them over: a path, an array of numbers, or annotations."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyproj

from rbsam.data.boxes.annotation import PIXELS, Annotation
from rbsam.data.boxes.files import inline_box, read_boxes
from rbsam.data.files import user_path
from rbsam.errors import UserError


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
    are_contacts = crs not in (None, PIXELS) and rows.shape[1] == 2
    if rows.ndim > 2 or not (rows.shape[1] == 4 or are_contacts):
        raise UserError(f"boxes must have shape (4,) or (N, 4); got {np.shape(boxes)}.")
    annotations = []
    for number, row in enumerate(rows, 1):
        origin = f"Box {number}, {row.tolist()},"
        if not np.isfinite(row).all():
            raise UserError(f"{origin} has a coordinate that is not a number.")
        if are_contacts:
            annotations.append(Annotation(origin, row[None], crs=crs))
        else:
            annotations.append(replace(inline_box(row, crs), origin=origin))
    return annotations
