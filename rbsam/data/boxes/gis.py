"""Shapes and contacts from a GIS: GeoJSON, GeoPackage and shapefile."""

import glob
import json
import math
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyproj
import shapely
lazy import pyogrio
lazy import pyogrio.raw

from rbsam.data.boxes.annotation import MAX_BOXES, NO_POINTS, Annotation
from rbsam.data.boxes.properties import as_columns, interpret_columns
from rbsam.data.geodesy import WGS84, parse_crs

LAYER_PARTS = {".gpkg": {".gpkg", ".gpkg-wal"}, ".shp": {".shp", ".shx", ".dbf", ".prj", ".cpg"}}
LAYER_MAGIC = {".gpkg": b"SQLite format 3", ".shp": b"\0\0\x27\x0a"}
IMAGE_KEYS = ("image",)  # a GIS adds fields such as "path" of its own accord


def read_geojson(path: Path, document: dict[str, Any], crs: pyproj.CRS | None) -> list[Annotation]:
    """The features of a parsed file. `crs` overrides the file's own."""
    declared = (document.get("crs") or {}).get("properties", {}).get("name")
    crs = crs or (parse_crs(declared, str(path)) if declared else WGS84)
    annotations: list[Annotation] = []
    for number, feature in enumerate(document.get("features", [document]), 1):
        is_bare_geometry = feature.get("type", "Feature") != "Feature"
        geometry = feature if is_bare_geometry else feature.get("geometry")
        shape = None
        if geometry and geometry.get("coordinates") != []:
            shape = shapely.from_geojson(json.dumps(geometry), on_invalid="ignore")
            if shape is None:
                raise ValueError(f"feature {number} has no valid geometry")
        columns = as_columns(feature.get("properties") or {})
        if feature.get("id") is not None:
            columns.setdefault("id", feature["id"])
        annotations += feature_annotations(f"{path}, feature {number}", shape, columns, crs)
    return interpret_columns(annotations, IMAGE_KEYS)


def read_layers(path: Path, crs: pyproj.CRS | None) -> Iterator[Annotation]:
    """The features in all layers of a GeoPackage or a shapefile. `crs` overrides their own."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:  # GDAL goes by content, and some formats point to other hosts
        if not file.read(16).startswith(LAYER_MAGIC[suffix]):
            raise ValueError(f"it is not what its extension, {path.suffix}, says")
    with TemporaryDirectory() as folder:
        # pyogrio reads a path as a URL, in which ! and ? have a meaning. A copy has a plain name.
        for part in path.parent.glob(f"{glob.escape(path.stem)}.*"):
            if part.stem == path.stem and part.suffix.lower() in LAYER_PARTS[suffix]:
                shutil.copyfile(part, Path(folder, f"boxes{part.suffix.lower()}"))
        copy = Path(folder, f"boxes{suffix}")
        for layer, geometry_type in pyogrio.list_layers(copy):
            if geometry_type:
                origin = f"{path}, {layer}" if suffix == ".gpkg" else f"{path},"
                yield from _read_layer(copy, layer, origin, crs)


def feature_annotations(
    origin: str, shape: Any, columns: dict[str, object], crs: pyproj.CRS
) -> list[Annotation]:
    """One annotation for a shapely geometry or for None, and one for each point of a MultiPoint."""
    if shape is None or shape.is_empty:
        is_blank = all(value in (None, "") for value in columns.values())
        return [] if is_blank else [Annotation(origin, NO_POINTS, columns=columns)]
    points = shapely.get_coordinates(shape)
    shapes = list(points[:, None]) if shape.geom_type == "MultiPoint" else [points]
    return [Annotation(origin, points, crs=crs, columns=columns) for points in shapes]


def _read_layer(path: Path, layer: str, origin: str, crs: pyproj.CRS | None) -> list[Annotation]:
    meta, _, geometries, fields = pyogrio.raw.read(
        path, layer, max_features=MAX_BOXES + 1, datetime_as_string=True
    )
    if crs is None and not meta["crs"]:
        raise ValueError("it has no CRS, so set boxes_crs= to one, or to pixels.")
    crs = crs or parse_crs(meta["crs"], origin.rstrip(","))
    values = [_plain_values(field, dtype) for field, dtype in zip(fields, meta["dtypes"])]
    annotations = []
    for number, (shape, *row) in enumerate(zip(shapely.from_wkb(geometries), *values), 1):
        columns = as_columns(dict(zip(meta["fields"], row)))
        annotations += feature_annotations(f"{origin} feature {number}", shape, columns, crs)
    return interpret_columns(annotations, IMAGE_KEYS)


def _plain_values(field: np.ndarray, dtype: str) -> list[object]:
    """A field's values as Python's own. pyogrio gives floats and NaN where numbers have gaps."""
    values: list[object] = []
    for value in field.tolist():
        if isinstance(value, float) and math.isnan(value):
            value = None
        elif isinstance(value, float) and dtype.startswith(("int", "bool")):
            value = bool(value) if dtype == "bool" else int(value)
        elif dtype == "float32":
            value = float(str(np.float32(value)))  # 0.93, and not 0.9300000071
        elif isinstance(value, bytes):
            value = value.hex()
        values.append(value.tolist() if isinstance(value, np.ndarray) else value)
    return values
