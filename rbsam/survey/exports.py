"""Targets as rows, and the rows as CSV, GeoJSON, GeoPackage and KML."""

import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import shapely

from rbsam.data.csvfile import write_csv
from rbsam.survey.contacts import CONTACT_COLUMNS, Contact
from rbsam.survey.heights import ProfilePoint
from rbsam.survey.kml import write_kml
from rbsam.survey.targets import DECIMALS, EDGES, SIGHTING_COLUMNS, Target
from rbsam.writing import write_bytes, write_text

FORMAT_VERSION = 2  # of a result folder, and of each table in it
CSV, GEOJSON, GEOPACKAGE = "targets.csv", "outlines.geojson", "outlines.gpkg"
KML, CONTACTS = "outlines.kml", "contacts.csv"
SHADOWS_GEOJSON, SHADOWS_GEOPACKAGE, PROFILES = "shadows.geojson", "shadows.gpkg", "profiles.csv"
SHADOW_COLUMNS = ("image", "target", "name", "contact", "height_m", "height_error_m", "flags")

# rbsam's own columns, in order, with their types.
OWN_COLUMNS: dict[str, type] = {
    "image": str,
    "target": int,
    "name": str,
    **dict.fromkeys((*DECIMALS, *EDGES, "score"), float),
    "flags": str,
    **SIGHTING_COLUMNS,
}
PIXEL_OUTLINE = "pixel_outline"
# GeoPackage keeps a feature's number and shape under the first two, and GeoPandas uses the third.
RESERVED = ("fid", "geom", "geometry", PIXEL_OUTLINE)
PREFIX = "input_"  # goes before a user's header that is taken

type Row = dict[str, Any]


def free_headers(user_columns: Iterable[dict[str, Any]]) -> dict[str, str]:
    """The header in the outputs for each of the user's headers, given the columns of every box.

    A header stays as it is unless it is taken. GeoPackage ignores letter case, so this does too.
    """
    given: dict[str, Any] = {}
    for columns in user_columns:
        given |= columns
    taken = {"", *OWN_COLUMNS, *CONTACT_COLUMNS, *RESERVED}
    headers = {}
    for header in given:  # those that are free come first, so that no renamed one displaces them
        if header.casefold() not in taken:
            headers[header] = header
            taken.add(header.casefold())
    for header in given:
        if header not in headers:
            renamed = PREFIX + header
            while renamed.casefold() in taken:
                renamed = PREFIX + renamed
            headers[header] = renamed
            taken.add(renamed.casefold())
    return {header: headers[header] for header in given}


def as_row(item: Target | Contact, headers: dict[str, str]) -> Row:
    """A row as the tables show it: rbsam's columns, then the user's under their `free_headers`."""
    columns = item.columns
    return item.fields | {free: columns.get(given) for given, free in headers.items()}


def write_contacts(folder: Path, contacts: Sequence[Contact], headers: dict[str, str]) -> None:
    """Write contacts.csv."""
    rows = [list(as_row(contact, headers).values()) for contact in contacts]
    write_csv(folder / CONTACTS, [*CONTACT_COLUMNS, *headers.values()], rows)


def write_tables(folder: Path, targets: Sequence[Target], headers: dict[str, str]) -> None:
    """Write the same targets as CSV, KML, GeoJSON and GeoPackage.

    A target that is not on the map has no geometry; its `pixel_outline` holds it as WKT instead.
    """
    rows = [as_row(target, headers) for target in targets]
    write_csv(folder / CSV, [*OWN_COLUMNS, *headers.values()], [list(row.values()) for row in rows])
    write_kml(folder / KML, targets, rows, FORMAT_VERSION)
    for row, target in zip(rows, targets):
        needs_pixels = target.on_map is None and target.box is not None
        row[PIXEL_OUTLINE] = shapely.to_wkt(target.in_pixels, 2) if needs_pixels else None
    shapes = [target.on_map for target in targets]
    _write_geojson(folder / GEOJSON, shapes, rows)
    types = {header: _common_type(row[header] for row in rows) for header in headers.values()}
    _write_geopackage(folder / GEOPACKAGE, shapes, rows, OWN_COLUMNS | types | {PIXEL_OUTLINE: str})


def write_shadows(folder: Path, targets: Sequence[Target]) -> None:
    """Write the shadows that were found as GeoJSON and GeoPackage, and the height profiles."""
    shaded = [target for target in targets if not target.shadow_in_pixels.is_empty]
    rows, points = [], []
    for target in shaded:
        fields = target.fields
        in_pixels = None if target.shadow_on_map else shapely.to_wkt(target.shadow_in_pixels, 2)
        rows.append({key: fields[key] for key in SHADOW_COLUMNS} | {PIXEL_OUTLINE: in_pixels})
        for point in target.profile:
            cells = [round(cell, 2) if isinstance(cell, float) else cell for cell in point]
            points.append([target.image, target.number, target.contact, *cells])
    shapes = [target.shadow_on_map for target in shaded]
    types = {key: OWN_COLUMNS[key] for key in SHADOW_COLUMNS} | {PIXEL_OUTLINE: str}
    _write_geojson(folder / SHADOWS_GEOJSON, shapes, rows)
    _write_geopackage(folder / SHADOWS_GEOPACKAGE, shapes, rows, types)
    write_csv(folder / PROFILES, ["image", "target", "contact", *ProfilePoint._fields], points)


def _common_type(cells: Iterable[Any]) -> type:
    """The type of a user's column. Text holds whatever no other type would hold unchanged."""
    filled = [cell for cell in cells if cell is not None]
    types = {type(cell) for cell in filled}
    largest_whole = max((abs(cell) for cell in filled if type(cell) is int), default=0)
    if types == {bool}:
        return bool
    if types == {int} and largest_whole < 2**63:
        return int
    if types in ({float}, {int, float}) and largest_whole <= 2**53:
        return float
    return str


def _write_geojson(path: Path, shapes: list[Any], rows: list[Row]) -> None:
    features = []
    for shape, row in zip(shapes, rows):
        geometry = None if shape is None else shapely.geometry.mapping(shape)
        features.append({"type": "Feature", "properties": row, "geometry": geometry})
    collection = {
        "type": "FeatureCollection",
        "format_version": FORMAT_VERSION,
        "features": features,
    }
    write_text(path, json.dumps(collection, allow_nan=False) + "\n")


def _write_geopackage(
    path: Path, shapes: list[Any], rows: list[Row], types: dict[str, type]
) -> None:
    values: list[np.ndarray] = []
    are_missing = []
    for column, kind in types.items():
        cells = [row[column] for row in rows]
        filled = [kind() if cell is None else kind(cell) for cell in cells]
        values.append(np.array(filled, object if kind is str else kind))
        are_missing.append(np.array([cell is None for cell in cells], bool))
    content = io.BytesIO()  # also since pyogrio would take a path with ! in it for an archive
    pyogrio.raw.write(
        content,
        shapely.to_wkb(np.array(shapes, object)),
        values,
        list(types),
        field_mask=are_missing,
        layer=path.stem,
        driver="GPKG",
        geometry_type="MultiPolygon",
        crs="EPSG:4326",
        layer_metadata={"format_version": str(FORMAT_VERSION)},
        dataset_options={"VERSION": "1.2"},  # GDAL before 3.7 warns of the newest
    )
    write_bytes(path, content.getvalue())
