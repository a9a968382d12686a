"""Boxes in COCO's JSON: a data set, or a detector's list of results."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rbsam.data.boxes.annotation import Annotation, recorded_shape, rectangle, turned
from rbsam.data.boxes.properties import as_columns

STANDARD_KEYS = {
    *("id", "image_id", "file_name", "category_id", "bbox", "segmentation", "area", "iscrowd"),
    *("ignore", "score", "attributes", "keypoints", "num_keypoints"),
}


def read_coco(path: Path, document: Any) -> Iterator[Annotation]:
    """The annotations of a parsed file. In a list of results, image_id is the picture's stem."""
    if isinstance(document, list):
        document = {"annotations": document}
    images = {str(image["id"]): image for image in document.get("images", [])}
    names = {
        str(category["id"]): category.get("name") for category in document.get("categories", [])
    }
    for number, entry in enumerate(document["annotations"], 1):
        image = images.get(str(entry["image_id"]), {})
        columns = {key: value for key, value in entry.items() if key not in STANDARD_KEYS}
        if isinstance(entry.get("attributes"), dict):  # CVAT's
            columns.update(entry["attributes"])
        points = turned(_points(entry), float(columns.pop("rotation", 0) or 0))
        name = names.get(str(entry.get("category_id"))) or ""
        if not name and "category_id" in entry:
            columns["category_id"] = entry["category_id"]
        score = entry.get("score")
        if score is None and isinstance(columns.get("score"), float):
            score = columns.pop("score")
        yield Annotation(
            f"{path}, annotation {entry.get('id', number)}",
            points,
            name=str(name),
            image=str(image.get("file_name") or entry.get("file_name") or entry["image_id"]),
            score=None if score is None else float(score),
            columns=as_columns(columns),
            drawn_on=recorded_shape(image.get("height"), image.get("width")),
        )


def _points(entry: dict[str, Any]) -> np.ndarray:
    polygons = entry.get("segmentation")
    if not entry.get("bbox") and polygons and isinstance(polygons, list):
        return np.hstack(polygons).astype(float).reshape(-1, 2)
    x, y, width, height = map(float, entry["bbox"])
    return rectangle((x, y, x + width, y + height))
