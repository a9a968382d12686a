"""Reads boxes from a file of any format, or from a folder of label files."""

import json
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyproj

from rbsam.data.boxes.annotation import MAX_BOXES, MAX_BYTES, PIXELS, Annotation, rectangle
from rbsam.data.boxes.coco import read_coco
from rbsam.data.boxes.gis import LAYER_MAGIC, read_geojson, read_layers
from rbsam.data.boxes.kml import read_gpx, read_kml, read_kmz
from rbsam.data.boxes.label_studio import is_label_studio, read_label_studio
from rbsam.data.boxes.labelme import read_labelme
from rbsam.data.boxes.tables import read_box_table
from rbsam.data.boxes.voc import read_cvat, read_voc
from rbsam.data.boxes.xmlfile import parse_xml
from rbsam.data.boxes.yolo import Classes, find_classes, is_yolo, read_yolo
from rbsam.data.files import walk
from rbsam.data.geodesy import parse_crs
from rbsam.errors import UserError

FORMATS = (
    "CSV, COCO, YOLO, Pascal VOC, CVAT, LabelMe, Label Studio, GeoJSON, GeoPackage, KML, GPX "
    "or a shapefile"
)
# What the readers raise on a file whose structure is not that of its format.
MALFORMED = (
    OSError,
    ValueError,
    TypeError,
    AttributeError,
    RuntimeError,
    OverflowError,
    IndexError,
)
# What tells a label file in a folder from a tool's own notes.
SIGNS_OF_LABELS = {
    ".json": re.compile(rb'"(shapes|bbox|coordinates|original_width)"'),
    ".xml": re.compile(rb"<annotations?[\s>]"),
}


def parse_boxes_crs(text: object) -> pyproj.CRS | None:
    """The setting `boxes_crs`, for `read_boxes` and `inline_box`: None, pixels or a map's CRS."""
    if text is None:
        return None
    if str(text).lower() in ("pixels", "pixel"):
        return PIXELS
    return parse_crs(text, "boxes_crs")


def inline_box(edges: Any, crs: pyproj.CRS | None = None) -> Annotation:
    """The box of the setting `box`, which is [x_min, y_min, x_max, y_max]."""
    try:
        points = rectangle(np.array(edges, float).reshape(4))
    except TypeError, ValueError:
        raise UserError(f"box={edges} must be [x_min,y_min,x_max,y_max].") from None
    annotation = Annotation(f"box={edges}", points, crs=crs)
    _check_finite(annotation)
    return _in_plain_pixels([annotation])[0]


def read_boxes(path: Path, crs: pyproj.CRS | None = None) -> list[Annotation]:
    """Read every box and contact, whatever its score.

    Args:
        path: A file in one of the FORMATS, or a folder of label files.
        crs: From `parse_boxes_crs`. It overrides what the files say.

    Returns:
        The annotations in the files' order. One from a row without a position has no points.
    """
    if not path.exists():
        raise UserError(f"boxes={path} does not exist.")
    is_folder = path.is_dir()
    top = path if is_folder else path.parent
    classes_for = cache(partial(find_classes, top=top))
    annotations: list[Annotation] = []
    for file in walk(path, {".txt", *SIGNS_OF_LABELS}) if is_folder else [path]:
        image = file.relative_to(top).with_suffix("").as_posix()
        try:
            if is_folder and not _is_label_file(file):
                continue
            for annotation in _read_file(file, image, crs, classes_for, is_folder):
                if len(annotations) == MAX_BOXES:
                    raise ValueError(f"the limit is {MAX_BOXES:,} boxes")
                _check_finite(annotation)
                if is_folder:
                    annotation = replace(annotation, fits_any_name=False)
                annotations.append(annotation)
        except KeyError as error:
            raise UserError(f"Cannot read boxes from {file}: an entry has no {error}.") from error
        except MALFORMED as error:
            raise UserError(f"Cannot read boxes from {file}: {error}") from error
    if not any(annotation.has_position for annotation in annotations):
        raise UserError(f"{path} holds no boxes or positions. Give {FORMATS}.")
    return _in_plain_pixels(annotations)


def _is_label_file(path: Path) -> bool:
    sign = SIGNS_OF_LABELS.get(path.suffix.lower())
    if sign is None:
        return is_yolo(path, is_in_folder=True)
    if path.stat().st_size > MAX_BYTES:
        return True  # to be refused when it is read
    return bool(sign.search(path.read_bytes().replace(b"\0", b"")))  # UTF-16 pads with zeros


def _read_file(
    path: Path,
    image: str,
    crs: pyproj.CRS | None,
    classes_for: Callable[[Path], Classes],
    is_in_folder: bool,
) -> Iterable[Annotation]:
    suffix = path.suffix.lower()
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    if suffix in LAYER_MAGIC:
        return read_layers(path, crs)
    if suffix == ".kmz":
        return read_kmz(path, crs)
    if suffix in (".json", ".geojson"):
        return _read_json(path, image, crs)
    if suffix in (".xml", ".kml", ".gpx"):
        return _read_xml(path, image, crs)
    if is_yolo(path, is_in_folder):
        _refuse_map_crs(crs)
        return read_yolo(path, image, classes_for(path.parent))
    if suffix in (".csv", ".tsv", ".txt"):
        return read_box_table(path, crs)
    raise ValueError(f"it is not {FORMATS}")


def _read_json(path: Path, image: str, crs: pyproj.CRS | None) -> Iterable[Annotation]:
    document = json.loads(path.read_bytes())
    if isinstance(document, dict) and "type" in document and "annotations" not in document:
        return read_geojson(path, document, crs)
    _refuse_map_crs(crs)
    if "shapes" in document:
        return read_labelme(path, document, image)
    if is_label_studio(document):
        return read_label_studio(path, document)
    return read_coco(path, document)


def _read_xml(path: Path, image: str, crs: pyproj.CRS | None) -> Iterable[Annotation]:
    with path.open("rb") as file:
        root = parse_xml(file)
    if root.tag == "gpx":
        return read_gpx(path, root, crs)
    if root.tag not in ("annotation", "annotations"):
        return read_kml(path, root, crs)
    _refuse_map_crs(crs)
    return read_voc(path, root, image) if root.tag == "annotation" else read_cvat(path, root)


def _refuse_map_crs(crs: pyproj.CRS | None) -> None:
    if crs is not None and crs is not PIXELS:
        raise ValueError("its boxes are in pixels, so leave out boxes_crs=")


def _check_finite(annotation: Annotation) -> None:
    if not np.isfinite(annotation.points).all():
        raise UserError(f"{annotation} has a coordinate that is not a number.")
    if annotation.score is not None and not math.isfinite(annotation.score):
        raise UserError(f"{annotation} has a score that is not a number.")


def _in_plain_pixels(annotations: list[Annotation]) -> list[Annotation]:
    """Turn what boxes_crs=pixels has marked into pixels that count down from the picture's top.

    QGIS hangs an unplaced picture below the x axis, so that y is negative all over it.
    """
    rows = [
        annotation.points[:, 1].mean() for annotation in annotations if annotation.crs is PIXELS
    ]
    if not rows:
        return annotations
    flip = (1, -1) if np.median(rows) < 0 else (1, 1)
    return [
        replace(annotation, points=annotation.points * flip, crs=None)
        if annotation.crs is PIXELS
        else annotation
        for annotation in annotations
    ]
