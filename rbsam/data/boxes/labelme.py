"""Shapes in LabelMe's JSON, which AnyLabeling writes too."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rbsam.data.boxes.annotation import Annotation, recorded_shape, rectangle_around
from rbsam.data.boxes.properties import as_columns


def read_labelme(path: Path, document: dict[str, Any], image: str) -> Iterator[Annotation]:
    """The shapes of a parsed file. `image` is the file's path below `boxes=`, less its suffix."""
    # imagePath is relative to the label file, whose own folders tell namesakes apart.
    named_image = str(Path(image).parent / (document.get("imagePath") or path.stem))
    drawn_on = recorded_shape(document.get("imageHeight"), document.get("imageWidth"))
    for number, shape in enumerate(document["shapes"], 1):
        points = np.array(shape["points"], float).reshape(len(shape["points"]), 2)
        if shape.get("shape_type") == "circle":
            (x, y), rim = points
            diameter = 2 * np.hypot(*(rim - (x, y)))
            points = rectangle_around(x, y, diameter, diameter)
        columns = {**(shape.get("flags") or {}), **(shape.get("attributes") or {})}
        for key in ("group_id", "description"):
            if shape.get(key) not in (None, ""):
                columns[key] = shape[key]
        yield Annotation(
            f"{path}, shape {number}",
            points,
            name=str(shape["label"]),
            image=named_image,
            score=None if shape.get("score") is None else float(shape["score"]),
            columns=as_columns(columns),
            drawn_on=drawn_on,
            fallback_image=image,
        )
