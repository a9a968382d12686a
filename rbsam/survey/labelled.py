"""Inputs with people's boxes, for training and scoring the detector."""

import re
from itertools import chain
from pathlib import Path

import numpy as np

from rbsam.data.boxes.files import read_boxes
from rbsam.data.files import PART, walk
from rbsam.detection.boxes import BoxedSource
from rbsam.errors import UserError
from rbsam.survey.input_files import InputFiles, relative_name
from rbsam.survey.inputs import InputOptions
from rbsam.survey.plan import Plan, make_plan

PART_FOLDER = re.compile(rf"({PART})(\d{{4}}|[_-]\w+)?", re.IGNORECASE)  # also val2017, test_images
PART_NAMES = {"tr": "train", "va": "val", "te": "test"}  # by their first letters
# Tables and maps of boxes. A folder with one label file for each picture has none of these.
BOX_FILES = {".csv", ".tsv", ".geojson", ".gpkg", ".shp", ".kml", ".kmz"}
VALIDATION_SHARE = 0.15

type Parts = dict[str, list[BoxedSource]]  # by train, val, test, or "" for inputs in no such folder


def read_parts(
    root: Path, options: InputOptions, boxes: Path | None = None, empty: Path | None = None
) -> Parts:
    """The inputs of a labelled folder, by the part that their folders name.

    Args:
        root: Pictures, mosaics or lines. One without a box counts as empty seabed.
        options: How they are read.
        boxes: A file or folder of boxes in any format. None looks for them in `root`.
        empty: A further folder, of inputs without wrecks.
    """
    if not root.is_dir() and boxes is None:
        raise UserError(f"data.root={root} must be a folder, unless data.boxes= names its boxes.")
    # Parts that each hold their labels are read apart, since they may use the same names.
    folders = [] if boxes else sorted(path for path in root.iterdir() if _part(path.name))
    labels = {folder: _labels_in(folder) for folder in folders if folder.is_dir()}
    if not (labels and all(labels.values())):
        labels = {root: boxes or _labels_in(root)}
    parts: Parts = {}
    for folder, path in labels.items():
        files = InputFiles(folder, options)
        _add(parts, root, files, make_plan(files, read_boxes(path or folder), min_score=0))
    if empty:
        _add(parts, empty, InputFiles(empty, options), Plan())
    return parts


def training_parts(parts: Parts, seed: int) -> tuple[list[BoxedSource], list[BoxedSource]]:
    """The inputs to train and to validate on. Without a val part, a seeded share is held out."""
    train, val = parts.get("train", []) + parts.get("", []), parts.get("val", [])
    if not any(len(picture.boxes) for picture in val):
        held_out = []
        for has_wreck in (True, False):
            alike = [picture.source for picture in train if bool(len(picture.boxes)) == has_wreck]
            count = max(round(VALIDATION_SHARE * len(alike)), int(has_wreck))
            order = np.random.default_rng(seed).permutation(len(alike))
            held_out += [alike[index] for index in order[:count]]
        val = val + [picture for picture in train if picture.source in held_out]
        train = [picture for picture in train if picture.source not in held_out]
    if not any(len(picture.boxes) for picture in train):
        raise UserError("Training needs boxes on at least two inputs outside the test part.")
    return train, val


def _labels_in(folder: Path) -> Path | None:
    """The folder's one table or map of boxes; else the folder, if it may hold label files."""
    tables = walk(folder, BOX_FILES)
    if len(tables) == 1:
        return tables[0]
    if tables and not walk(folder, {".json", ".xml", ".txt"}):
        raise UserError(f"{folder} holds several files of boxes. Name one with data.boxes=.")
    return folder if walk(folder, {".json", ".xml", ".txt"}) else None


def _add(parts: Parts, root: Path, files: InputFiles, plan: Plan) -> None:
    opened, failures = files.open(files.paths.values())
    if failures:
        raise UserError(failures[0])
    for placed in chain.from_iterable(plan.boxes.values()):
        if placed.point is not None:
            raise UserError(f"{placed.annotation} is a point, but the detector needs a box.")
    for source in dict.fromkeys(file.source for file in opened.values()):
        name = relative_name(source.file_at(0, 0).file.path, root)
        named = [_part(folder) for folder in name.parent.parts if _part(folder)]
        boxes = np.reshape([placed.box for placed in plan.boxes.get(source, [])], (-1, 4))
        picture = BoxedSource(name.as_posix(), source, boxes)
        parts.setdefault(named[0] if named else "", []).append(picture)


def _part(folder: str) -> str:
    return PART_NAMES[folder[:2].lower()] if PART_FOLDER.fullmatch(folder) else ""
