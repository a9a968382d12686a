"""Boxes and polygons in YOLO's text files, and the names of their classes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import yaml

from rbsam.data.boxes.annotation import Annotation, rectangle_around
from rbsam.data.csvfile import read_text
from rbsam.data.files import PART, is_clutter

LABEL_LINE = re.compile(r"[ \t]*\d+(\.0*)?([ \t]+[-+.,\deE]+){2}")
MAX_FRACTION = 1.5  # a box may reach a little past the picture
NAME_LISTS = ("classes.txt", "*.names", "_darknet.labels")
# A data set keeps its class names above folders that are called like this.
INNER_FOLDER = re.compile(rf"labels?|images?|({PART})\d*|obj(_\w+_data)?", re.IGNORECASE)


@dataclass(frozen=True)
class Classes:
    """What a data set says of its classes."""

    names: dict[int, str] = field(default_factory=dict)
    has_keypoints: bool = False  # then a box is followed by points that are no polygon


def is_yolo(path: Path, is_in_folder: bool) -> bool:
    """Whether a file is YOLO's, and not a table or a note.

    In a folder one line of labels is enough, so that a damaged file is refused and not passed over.
    """
    if path.suffix.lower() != ".txt":
        return False
    with path.open(encoding="utf-8-sig", errors="ignore") as file:
        lines = [line for _, line in _filled_lines(file.read(4096).replace("\0", ""))]
    return any(LABEL_LINE.match(line) for line in (lines if is_in_folder else lines[:1]))


def find_classes(folder: Path, top: Path) -> Classes:
    """The classes for the label files in `folder`, from the nearest list of them.

    The search goes upwards within `top`, and beyond it only out of a data set's inner folders.
    """
    folder, top = folder.resolve(), top.resolve()
    for place in [folder, *folder.parents]:
        classes = _classes_in(place)
        if classes.names:
            return classes
        if top not in place.parents and not INNER_FOLDER.fullmatch(place.name):
            break
    return Classes()


def read_yolo(path: Path, image: str, classes: Classes) -> Iterator[Annotation]:
    """Each line's class, its box or polygon, and perhaps a confidence and a track's number.

    Args:
        path: The label file.
        image: Its own path below `boxes=`, less its suffix.
        classes: From `find_classes`.
    """
    lines = [(number, line.split()) for number, line in _filled_lines(read_text(path))]
    has_polygons = any(len(words) > 7 for _, words in lines)
    has_tracks = any(words[-1].isdecimal() and int(words[-1]) > 1 for _, words in lines)
    for number, words in lines:
        problem = f"line {number} is not a class and at least four fractions of 1"
        try:
            category, *values = [float(word.replace(",", ".")) for word in words]
        except ValueError:
            raise ValueError(problem) from None
        if classes.has_keypoints:
            values = values[:4]
        columns: dict[str, object] = {}
        ends_whole = len(values) > 4 and words[-1].isdecimal()
        if ends_whole and _ends_with_track(values, has_tracks, has_polygons):
            columns["track_id"] = int(values.pop())
        score = values.pop() if len(values) % 2 else None
        if len(values) < 4 or np.abs(values).max() > MAX_FRACTION or not category.is_integer():
            raise ValueError(problem)
        name = classes.names.get(int(category), "")
        if not name:
            columns["class_id"] = int(category)
        yield Annotation(
            f"{path}, line {number}",
            rectangle_around(*values) if len(values) == 4 else np.reshape(values, (-1, 2)),
            name=name,
            image=image,
            score=score,
            columns=columns,
            is_relative=True,
            fits_any_name=True,
        )


def _filled_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are neither blank nor comments, with their numbers."""
    lines = [line.partition("#")[0].strip() for line in text.splitlines()]
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def _ends_with_track(values: list[float], has_tracks: bool, has_polygons: bool) -> bool:
    """Whether a line's last value, a whole number, is a track's.

    A 0 or a 1 may instead be a confidence, or a polygon's corner on the picture's edge.
    """
    if has_tracks:
        return True
    if len(values) % 2:
        return False
    if len(values) == 6:  # a triangle, unless the first four make a box within the picture
        return not has_polygons and np.abs(rectangle_around(*values[:4]) - 0.5).max() <= 0.51
    # A model's outline has short edges, so a last point far from both its neighbours is no corner.
    points = np.reshape(values, (-1, 2))
    edges = np.hypot(*(points - np.roll(points, -1, axis=0)).T)
    return len(points) > 4 and edges[-2:].min() > 2 * edges[:-2].max()


def _classes_in(folder: Path) -> Classes:
    """The classes of Ultralytics' YAML, or else of a list with one name to a line."""
    for path in _matching(folder, "data.yaml", "*.yaml", "*.yml"):
        try:
            settings = yaml.load(read_text(path), yaml.BaseLoader)  # which makes only text
        except yaml.YAMLError:
            continue  # another program's settings
        names = settings.get("names") if isinstance(settings, dict) else None
        if isinstance(names, list | dict):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            numbered = {int(number): name for number, name in pairs if isinstance(name, str)}
            return Classes(numbered, "kpt_shape" in settings)
    for path in _matching(folder, *NAME_LISTS):
        return Classes(dict(enumerate(map(str.strip, read_text(path).strip().splitlines()))))
    return Classes()


def _matching(folder: Path, *patterns: str) -> list[Path]:
    paths = []
    for pattern in patterns:
        paths += sorted(path for path in folder.glob(pattern) if not is_clutter(path.name))
    return paths
