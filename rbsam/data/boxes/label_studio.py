"""Regions in Label Studio's own exports, JSON and JSON-MIN."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from rbsam.data.boxes.annotation import Annotation, ellipse, recorded_shape, rectangle, turned
from rbsam.data.images import IMAGE_SUFFIXES

type Json = dict[str, Any]


def is_label_studio(document: Any) -> bool:
    """Whether parsed JSON is a task or a list of tasks."""
    task = document[0] if isinstance(document, list) and document else document
    return isinstance(task, dict) and bool({"data", "annotation_id", "annotator"} & task.keys())


def read_label_studio(path: Path, document: Any) -> Iterator[Annotation]:
    """The regions that people drew; for a task without any annotation, those predicted."""
    tasks = document if isinstance(document, list) else [document]
    for task_number, task in enumerate(tasks, 1):
        for number, region in enumerate(_regions(task), 1):
            origin = f"{path}, task {task.get('id', task_number)}, region {number}"
            if "x" not in region and "points" not in region:
                raise ValueError(f"{origin} is not a rectangle, an ellipse or a polygon")
            labels = []
            for key, value in region.items():
                if key.endswith("labels"):
                    labels += value
            columns: dict[str, object] = {
                key: ", ".join(region[key]) for key in ("choices", "text") if region.get(key)
            }
            yield Annotation(
                origin,
                _points(region),
                name=", ".join(labels),
                image=_image(task.get("data", task)),
                score=None if region.get("score") is None else float(region["score"]),
                columns=columns,
                drawn_on=recorded_shape(region["original_height"], region["original_width"]),
            )


def _regions(task: Json) -> list[Json]:
    """Each region as JSON-MIN has it: its shape, labels and picture's size in one object."""
    results = []
    if "data" in task:
        for annotation in task.get("annotations") or task.get("predictions") or []:
            if not annotation.get("was_cancelled"):
                results += annotation["result"]
    else:
        for value in task.values():
            if isinstance(value, list):
                results += [item for item in value if isinstance(item, dict)]
    # A region's label and its other answers may be results of their own, with the same id.
    regions: dict[object, Json] = {}
    for number, result in enumerate(results):
        if "original_width" in result:
            region = regions.setdefault(result.get("id", number), {})
            region.update({**result, **result.get("value", {})})
    return list(regions.values())


def _points(region: Json) -> np.ndarray:
    """A region's points in pixels. The file has percentages of the picture's width and height."""
    size = region["original_width"], region["original_height"]
    pixels_per_percent = np.array(size, float) / 100
    if "points" in region:
        return np.array(region["points"], float) * pixels_per_percent
    x, y = float(region["x"]), float(region["y"])
    if "radiusX" in region:
        points = ellipse(x, y, float(region["radiusX"]), float(region["radiusY"]))
    elif "height" in region:
        points = rectangle((x, y, x + float(region["width"]), y + float(region["height"])))
    else:
        points = np.array([(x, y)])
    pivot = (x, y) * pixels_per_percent
    return turned(points * pixels_per_percent, float(region.get("rotation") or 0), pivot)


def _image(data: Json) -> str:
    """The picture's path, from an address such as /data/local-files/?d=day1/a.png."""
    for value in data.values():
        address = unquote(str(value).split("?d=")[-1].split("?")[0])
        if Path(address).suffix.lower() in IMAGE_SUFFIXES:
            return address
    return ""
