"""An outline that a person drew, measured as the model's outlines are."""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio import features

from rbsam.data.boxes.annotation import NO_POINTS, Annotation
from rbsam.data.source import InputFile
from rbsam.errors import UserError
from rbsam.outline.window import outline_box, whole_pixels
from rbsam.survey.measuring import measure_target, repair
from rbsam.survey.targets import Target


def measure_drawn(shape: Any, like: Target, home: InputFile, margin: float) -> Target:
    """The target whose outline is `shape`. It has no `quality`, since no model made it.

    Args:
        shape: Polygons, or the (N, 2) corners of one, in the pixels of `home.file`. They may cross
            themselves or the file's edge.
        like: The target whose input, number, contact, name, score and columns it takes.
        home: That input.
        margin: The seabed to look at on each side of the outline, in its own lengths.
    """
    source, offset = home.source, np.array([home.window.left, home.window.top])
    polygons = repair(shapely.transform(_as_geometry(shape), lambda xy: xy + offset))
    in_pixels = repair(polygons.intersection(shapely.box(0, 0, *source.shape[::-1])))
    if in_pixels.is_empty:
        raise UserError(f"The outline encloses no part of {like.image}.")
    box = np.array(in_pixels.bounds)
    outline = outline_box(source, box, lambda view, _: (np.zeros(view.shape, bool), 0.0), margin)

    # The box's corners in the view are mapped onto those in the input, as for a traced outline.
    left, top, right, bottom = outline.view_box
    low, high = whole_pixels(box, source.shape).reshape(2, 2)
    scale = (high - low) / (right - left, bottom - top)
    to_source = Affine(scale[0], 0, low[0], 0, scale[1], low[1])
    inside = outline.view_mask[top:bottom, left:right]
    inside |= features.geometry_mask([in_pixels], inside.shape, to_source, True, invert=True)

    annotation = Annotation("", NO_POINTS, like.name, score=like.score, columns=like.columns)
    target = measure_target(outline, annotation, home, like.image, like.number or 1, in_pixels)
    return replace(target, quality=None, contact=like.contact, given_at=like.given_at)


def _as_geometry(shape: Any) -> shapely.Geometry:
    try:
        geometry = shape if isinstance(shape, shapely.Geometry) else shapely.Polygon(shape)
    except TypeError, ValueError, shapely.errors.ShapelyError:
        geometry = None
    if geometry is None or not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise UserError("An outline needs three or more corners, each with two finite numbers.")
    return geometry
