"""Boxes as tables, labelling tools, detectors and GIS programs write them."""

import glob
import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyproj
import shapely

from rbsam.data.boxes.annotation import Annotation, rectangle
from rbsam.data.boxes.tables import read_table
from rbsam.data.files import walk
from rbsam.data.geodesy import WGS84, parse_crs
from rbsam.data.source import Shape
from rbsam.errors import UserError

MAX_BOXES = 65_535  # a mask numbers its targets in 16 bits
MAX_BYTES = 512 * 2**20
FORMATS = "CSV, COCO, LabelMe, YOLO, GeoJSON, GeoPackage or a shapefile"
LAYER_PARTS = {".gpkg": {".gpkg", ".gpkg-wal"}, ".shp": {".shp", ".shx", ".dbf", ".prj", ".cpg"}}
LAYER_MAGIC = {".gpkg": b"SQLite format 3", ".shp": b"\0\0\x27\x0a"}
NAME_FIELDS = ("name", "label", "contact", "id")


def inline_box(corners: Any, crs: pyproj.CRS | None = None) -> Annotation:
    """The box of the `box=` setting."""
    try:
        return Annotation(f"box={corners}", rectangle(np.array(corners, float).reshape(4)), crs=crs)
    except (TypeError, ValueError):
        raise UserError(f"box={corners} must be [x_min,y_min,x_max,y_max].") from None


def read_boxes(path: Path, crs: pyproj.CRS | None = None) -> list[Annotation]:
    """The boxes in a file, or in a folder of label files. `crs` overrides what they say."""
    if not path.exists():
        raise UserError(f"boxes={path} does not exist.")
    boxes: list[Annotation] = []
    for file in _label_files(path) if path.is_dir() else [path]:
        image = file.relative_to(path if path.is_dir() else path.parent).with_suffix("").as_posix()
        try:
            for box in _read_file(file, image, crs):
                if len(boxes) == MAX_BOXES:
                    raise ValueError(f"the limit is {MAX_BOXES:,} boxes")
                if not np.isfinite(box.points).all():
                    raise UserError(f"{box} has a coordinate that is not a number.")
                boxes.append(replace(box, fits_any_name=box.is_relative and file == path))
        except KeyError as error:
            raise UserError(f"Cannot read boxes from {file}: an entry has no {error}.") from error
        except (OSError, ValueError, TypeError, AttributeError, RuntimeError) as error:
            raise UserError(f"Cannot read boxes from {file}: {error}") from error
    if not boxes:
        raise UserError(f"{path} holds no boxes. Give {FORMATS}.")
    return boxes


def _label_files(folder: Path) -> list[Path]:
    files = walk(folder, {".json", ".txt"})
    return [path for path in files if _is_yolo(path) or _holds_shapes(path)]


def _holds_shapes(path: Path) -> bool:
    """Whether a JSON file in a folder of labels is one of them, and not a tool's own notes."""
    if path.suffix.lower() != ".json":
        return False
    too_large = path.stat().st_size > MAX_BYTES  # to be refused when it is read
    return too_large or bool(re.search(rb'"(shapes|bbox|coordinates)"', path.read_bytes()))


def _read_file(path: Path, image: str, crs: pyproj.CRS | None) -> Iterator[Annotation]:
    suffix = path.suffix.lower()
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    if suffix in LAYER_MAGIC:
        return _layers(path, crs)
    if suffix in (".json", ".geojson"):
        document = json.loads(path.read_bytes())
        if isinstance(document, dict) and "type" in document and "annotations" not in document:
            return _geojson(path, document, crs)
        boxes = _labelme(path, document, image) if "shapes" in document else _coco(path, document)
    elif _is_yolo(path):
        boxes = _yolo(path, image)
    elif suffix in (".csv", ".tsv", ".txt"):
        return _table(path, crs)
    else:
        raise ValueError(f"it is not {FORMATS}")
    if crs is not None:
        raise ValueError("its boxes are in pixels, so leave out boxes_crs=")
    return boxes


def _table(path: Path, crs: pyproj.CRS | None) -> Iterator[Annotation]:
    rows, in_degrees = read_table(path)
    for number, (values, name, image) in enumerate(rows, 1):
        points = rectangle(values) if len(values) == 4 else np.array([values])
        yield Annotation(
            f"{path}, box {number}", points, name, image, crs or (WGS84 if in_degrees else None)
        )


def _coco(path: Path, document: Any) -> Iterator[Annotation]:
    """A COCO data set, or a detector's list of results, whose image_id is then the file's stem."""
    if isinstance(document, list):
        document = {"annotations": document}
    images = {image["id"]: image for image in document.get("images", [])}
    names = {category["id"]: category["name"] for category in document.get("categories", [])}
    for number, entry in enumerate(document["annotations"], 1):
        image = images.get(entry["image_id"], {"file_name": entry["image_id"]})
        x, y, width, height = map(float, entry["bbox"])
        corners = rectangle((x, y, x + width, y + height))
        attributes = entry.get("attributes")
        if isinstance(attributes, dict) and (degrees := attributes.get("rotation")):  # CVAT's
            cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
            corners = corners.mean(0) + (corners - corners.mean(0)) @ [[cos, sin], [-sin, cos]]
        yield Annotation(
            f"{path}, annotation {entry.get('id', number)}",
            corners,
            str(names.get(entry.get("category_id"), "")),
            str(image["file_name"]),
            drawn_on=_size(image.get("height"), image.get("width")),
        )


def _labelme(path: Path, document: dict, image: str) -> Iterator[Annotation]:
    # imagePath is relative to the label file, whose own folders tell namesakes apart.
    image = str(Path(image).parent / (document.get("imagePath") or path.stem))
    size = _size(document.get("imageHeight"), document.get("imageWidth"))
    for number, shape in enumerate(document["shapes"], 1):
        points = np.array(shape["points"], float).reshape(len(shape["points"]), 2)
        if shape.get("shape_type") == "circle":
            centre, rim = points
            points = centre + np.hypot(*(rim - centre)) * np.array([[-1], [1]])
        if len(points):
            yield Annotation(
                f"{path}, shape {number}", points, str(shape["label"]), image, drawn_on=size
            )


def _size(height: Any, width: Any) -> Shape | None:
    return (int(height), int(width)) if height and width else None


def _is_yolo(path: Path) -> bool:
    if path.suffix.lower() != ".txt":
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(re.match(r"\s*\d+(\.0*)?([ \t]+[-+.\deE]+){2}", file.read(256)))


def _yolo(path: Path, image: str) -> Iterator[Annotation]:
    """Lines of a class, then a centre and size or a polygon, and perhaps a confidence."""
    classes = path.with_name("classes.txt")
    names = dict(enumerate(classes.read_text("utf-8-sig").splitlines())) if classes.exists() else {}
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if not line.strip():
            continue
        category, *values = map(float, line.split())
        points = np.reshape(values[: len(values) // 2 * 2], (-1, 2))
        if len(points) < 2 or np.abs(points).max() > 2:
            raise ValueError(f"line {number} is not a class and at least four fractions of 1")
        if len(points) == 2:
            points = points[0] + points[1] * np.array([[-0.5], [0.5]])
        name = names.get(int(category), "").strip()
        yield Annotation(f"{path}, line {number}", points, name, image, is_relative=True)


def _geojson(path: Path, document: dict, crs: pyproj.CRS | None) -> Iterator[Annotation]:
    declared = (document.get("crs") or {}).get("properties", {}).get("name")
    crs = crs or (parse_crs(declared, str(path)) if declared else WGS84)
    for number, feature in enumerate(document.get("features", [document]), 1):
        geometry = feature.get("geometry", feature)
        shape = geometry and shapely.from_geojson(json.dumps(geometry), on_invalid="ignore")
        if geometry and shape is None:
            raise ValueError(f"feature {number} has no valid geometry")
        yield from _feature(
            f"{path}, feature {number}", shape, feature.get("properties") or {}, crs
        )


def _layers(path: Path, crs: pyproj.CRS | None) -> Iterator[Annotation]:
    import pyogrio.raw

    magic = LAYER_MAGIC[path.suffix.lower()]
    with path.open("rb") as file:  # GDAL goes by content, and some formats point to other hosts
        if file.read(len(magic)) != magic:
            raise ValueError(f"it is not what its extension, {path.suffix}, says")
    with TemporaryDirectory() as folder:
        # pyogrio reads a path as a URL, in which ! and ? have a meaning. A copy has a plain name.
        for part in path.parent.glob(f"{glob.escape(path.stem)}.*"):
            if part.stem == path.stem and part.suffix.lower() in LAYER_PARTS[path.suffix.lower()]:
                shutil.copyfile(part, Path(folder, f"boxes{part.suffix.lower()}"))
        copy = Path(folder, f"boxes{path.suffix.lower()}")
        for layer in [name for name, geometry_type in pyogrio.list_layers(copy) if geometry_type]:
            meta, _, shapes, columns = pyogrio.raw.read(copy, layer, max_features=MAX_BOXES + 1)
            if not (crs or meta["crs"]):
                raise ValueError(f"layer {layer} has no CRS, so set boxes_crs=")
            layer_crs = crs or parse_crs(meta["crs"], str(path))
            for number, (shape, *values) in enumerate(zip(shapely.from_wkb(shapes), *columns), 1):
                fields = dict(zip(meta["fields"], values))
                yield from _feature(f"{path}, {layer} feature {number}", shape, fields, layer_crs)


def _feature(origin: str, shape: Any, fields: dict, crs: pyproj.CRS) -> Iterator[Annotation]:
    if shape is None or shape.is_empty:
        return
    text = {key.lower(): str(value) for key, value in fields.items() if value == value is not None}
    name = next((text[key] for key in NAME_FIELDS if text.get(key)), "")
    box = Annotation(origin, shapely.get_coordinates(shape), name, text.get("image", ""), crs)
    if shape.geom_type == "MultiPoint":
        yield from (replace(box, points=point[None]) for point in box.points)
    else:
        yield box
