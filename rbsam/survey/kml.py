"""Targets as KML, for Google Earth: each outline with a labelled pin at its centre."""

import html
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import shapely

from rbsam.survey.targets import Target
from rbsam.writing import write_text

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
MAGENTA, TINT = "ffff00ff", "26ff00ff"  # opacity, blue, green, red


def write_kml(
    path: Path, targets: Sequence[Target], rows: Sequence[dict[str, Any]], version: int
) -> None:
    """Write a placemark for each target, with its row of the table as the placemark's data."""
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document")
    _add_text(document, "name", path.stem)
    _add_data(document, {"format_version": version})
    for target, row in zip(targets, rows):
        placemark = SubElement(document, "Placemark")
        _add_text(placemark, "name", f"{target.contact or ''} {target.name}".strip())
        _add_style(placemark, row)
        _add_data(placemark, row)
        if target.position:
            _add_shape(placemark, target)
    text = ElementTree.tostring(root, encoding="unicode")
    write_text(path, f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n')


def _add_text(parent: Element, tag: str, value: object) -> None:
    SubElement(parent, tag).text = "" if value is None else NOT_IN_XML.sub(" ", str(value))


def _add_data(parent: Element, row: dict[str, Any]) -> None:
    data = SubElement(parent, "ExtendedData")
    for header, cell in row.items():
        _add_text(SubElement(data, "Data", name=NOT_IN_XML.sub(" ", header)), "value", cell)


def _add_style(placemark: Element, row: dict[str, Any]) -> None:
    """Colours, and a balloon of our own: Google Earth's would run a user's text as HTML."""
    style = SubElement(placemark, "Style")
    _add_text(SubElement(style, "LineStyle"), "color", MAGENTA)
    _add_text(SubElement(style, "PolyStyle"), "color", TINT)
    lines = [f"{header}: {cell}" for header, cell in row.items() if cell not in (None, "")]
    balloon = "<br>".join(map(html.escape, lines)).replace("$", "&#36;")  # $[name] is a variable
    _add_text(SubElement(style, "BalloonStyle"), "text", balloon)


def _add_shape(placemark: Element, target: Target) -> None:
    parent = SubElement(placemark, "MultiGeometry") if target.on_map else placemark
    _add_coordinates(SubElement(parent, "Point"), shapely.Point(target.position))
    for polygon in shapely.get_parts(target.on_map):
        element = SubElement(parent, "Polygon")
        for number, ring in enumerate(shapely.get_rings(polygon)):
            boundary = SubElement(element, "innerBoundaryIs" if number else "outerBoundaryIs")
            _add_coordinates(SubElement(boundary, "LinearRing"), ring)


def _add_coordinates(parent: Element, shape: shapely.Geometry) -> None:
    points = [f"{x:.8f},{y:.8f}" for x, y in shapely.get_coordinates(shape).tolist()]
    _add_text(parent, "coordinates", " ".join(points))
