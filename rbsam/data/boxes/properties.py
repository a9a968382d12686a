"""Finds the name, the picture and the score among a row's columns or a feature's properties."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.boxes.headers import parse_header
from rbsam.data.boxes.numerals import NO_VALUE, decimal_mark, parse_number, parse_score
from rbsam.data.geodesy import WGS84, direction, from_metres
from rbsam.errors import UserError

# Keys of headers, as `parse_header` gives them. The first that has a value counts.
NAME_KEYS = (
    *("name", "contactname", "targetname", "wreckname", "label", "labelname"),
    *("contact", "contactid", "contactno", "contactnumber", "contactref"),
    *("target", "targetid", "targetno", "targetnumber", "waypoint", "wreck", "object", "title"),
    *("classname", "class", "category", "id"),
)
IMAGE_KEYS = (
    *("image", "imagepath", "imagename", "imagefile", "imagefilename", "filename", "filepath"),
    *("file", "path", "img", "imageid"),
)
SCORE_KEYS = ("score", "confidence", "conf")
# What `rbsam segment` measured. When its results serve as boxes again, these are measured anew.
MEASURED = {
    *("target", "longitude", "latitude", "length_m", "width_m", "area_m2", "heading_deg"),
    *("quality", "flags", "x_px", "y_px", "length_px", "width_px", "area_px", "angle_deg"),
    *("x_min", "y_min", "x_max", "y_max", "pixel_outline"),
}
SIGNS_OF_RESULTS = {"target", "area_px", "angle_deg"}
SIGNS_OF_CONTACTS = {"sightings", "spread_m", "best_sighting"}
# The tables of release 0.1.0 lack these, so there such a column is the user's own.
OF_CONTACTS = {
    *("contact", "height_m", "height_error_m", "water_depth_m"),
    *("easting", "northing", "crs"),
}
OF_SIGHTINGS = {"time", "side", "range_m", "altitude_m", "depth_m"}
CONTACT_MARGIN = 0.1  # of a contact's length: the room around it when it serves as a box again


def interpret_columns(
    annotations: Sequence[Annotation], image_keys: Sequence[str] = IMAGE_KEYS
) -> list[Annotation]:
    """The annotations of one table or layer, with name, image and score taken from `columns`.

    A column stays among the user's own unless its header is the very word name, image or score.
    """
    annotations = [_without_measurements(annotation) for annotation in annotations]
    all_headers: dict[str, None] = {}
    for annotation in annotations:
        all_headers.update(dict.fromkeys(annotation.columns))
    name_headers = _headers_for(NAME_KEYS, list(all_headers))
    image_headers = _headers_for(image_keys, list(all_headers))
    score_headers = [
        header
        for header in _headers_for(SCORE_KEYS, list(all_headers))
        if _holds_scores(header, annotations)
    ]
    taken = set()
    for word, headers in (
        ("name", name_headers),
        ("image", image_headers),
        ("score", score_headers),
    ):
        if headers and headers[0].casefold() == word:
            taken.add(headers[0])
    return [
        replace(
            annotation,
            name=_first_text(annotation.columns, name_headers),
            image=_first_text(annotation.columns, image_headers),
            score=parse_score(_first_text(annotation.columns, score_headers)),
            columns={key: value for key, value in annotation.columns.items() if key not in taken},
        )
        for annotation in annotations
    ]


def as_columns(properties: Mapping[str, object]) -> dict[str, object]:
    """JSON properties as a table's cells, in which a list or an object is its JSON text."""
    return {
        key: json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        for key, value in properties.items()
    }


def _without_measurements(annotation: Annotation) -> Annotation:
    cells = {_as_written(header): cell for header, cell in annotation.columns.items()}
    headers = cells.keys()
    if headers >= SIGNS_OF_CONTACTS:
        annotation, measured = (
            _with_extent(annotation, cells),
            MEASURED | OF_CONTACTS | SIGNS_OF_CONTACTS,
        )
    elif headers >= SIGNS_OF_RESULTS:
        is_recent = headers >= {"contact", "water_depth_m"}
        measured = MEASURED | OF_CONTACTS | OF_SIGHTINGS if is_recent else MEASURED
    else:
        return annotation
    own = {
        key: value for key, value in annotation.columns.items() if _as_written(key) not in measured
    }
    return replace(annotation, columns=own)


def _as_written(header: str) -> str:
    """A header as rbsam would write it: a spreadsheet's user may have made it Length M."""
    return header.casefold().replace(" ", "_")


def _with_extent(contact: Annotation, row: Mapping[str, object]) -> Annotation:
    """A row of contacts.csv as the rectangle that holds its sightings, if it has a size."""
    keys = ("length_m", "width_m", "heading_deg", "spread_m")
    cells = [_first_text(row, [key]) for key in keys]
    centre = contact.lonlat()
    if not (centre and contact.is_point and all(cells[:3])):
        return contact
    mark = decimal_mark(cells)
    try:
        length, width, heading, spread = (parse_number(cell or "0", mark) for cell in cells)
    except ValueError:
        raise UserError(f"{contact}: {', '.join(keys)} must be plain numbers.") from None
    half_sides = np.array([length, width]) / 2 + CONTACT_MARGIN * length + spread
    axes = direction(np.array([heading, heading + 90]))
    corners = (np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * half_sides) @ axes
    return replace(contact, points=from_metres(corners, np.array(centre)), crs=WGS84)


def _headers_for(keys: Sequence[str], headers: list[str]) -> list[str]:
    """Those of `headers` that have one of the keys, in the order of the keys."""
    matching = [header for header in headers if parse_header(header).key in keys]
    return sorted(matching, key=lambda header: keys.index(parse_header(header).key))


def _holds_scores(header: str, annotations: Sequence[Annotation]) -> bool:
    """Whether a column is a detector's, and not a surveyor's rating such as "high" or 1 to 5."""
    cells = [_first_text(annotation.columns, [header]) for annotation in annotations]
    values = [cell for cell in cells if cell.strip("-") and not NO_VALUE.fullmatch(cell)]
    return all(parse_score(value) is not None for value in values)


def _first_text(columns: Mapping[str, object], headers: Sequence[str]) -> str:
    for header in headers:
        if columns.get(header) not in (None, ""):
            return str(columns[header])
    return ""
