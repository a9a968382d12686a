"""Placemarks from Google Earth (KML and KMZ), and waypoints from a chart plotter (GPX)."""

import re
import zipfile
import zlib
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import pyproj
import shapely

from rbsam.data.boxes.annotation import MAX_BYTES, Annotation
from rbsam.data.boxes.gis import IMAGE_KEYS, feature_annotations
from rbsam.data.boxes.properties import interpret_columns
from rbsam.data.boxes.xmlfile import parse_xml, text_of
from rbsam.data.files import is_clutter
from rbsam.data.geodesy import WGS84


def read_kml(path: Path, root: Element, crs: pyproj.CRS | None) -> list[Annotation]:
    """The placemarks in all folders. Links to other files are never followed."""
    annotations = []
    for number, placemark in enumerate(root.iter("Placemark"), 1):
        columns: dict[str, object] = {
            tag: text_of(placemark, tag)
            for tag in ("name", "description")
            if text_of(placemark, tag)
        }
        for data in placemark.iter("Data"):
            columns[data.attrib["name"]] = text_of(data, "value")
        for data in placemark.iter("SimpleData"):
            columns[data.attrib["name"]] = text_of(data)
        origin = f"{path}, placemark {number}"
        try:
            shape = _shape(placemark)
        except ValueError:
            raise ValueError(f"placemark {number} has no valid coordinates") from None
        annotations += feature_annotations(origin, shape, columns, crs or WGS84)
    return interpret_columns(annotations, IMAGE_KEYS)


def read_kmz(path: Path, crs: pyproj.CRS | None) -> list[Annotation]:
    """The placemarks of every KML file in the archive, which is read without being unpacked."""
    annotations = []
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _is_kml(member.filename)]
            if sum(member.file_size for member in members) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES >> 20} MiB")
            for member in members:
                with archive.open(member) as file:
                    origin = path if len(members) == 1 else path / member.filename
                    annotations += read_kml(origin, parse_xml(file), crs)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"it is not a whole KMZ archive: {error}") from None
    return annotations


def read_gpx(path: Path, root: Element, crs: pyproj.CRS | None) -> list[Annotation]:
    """The waypoints. Routes and tracks are the boat's, and no contacts."""
    annotations = []
    for number, waypoint in enumerate(root.findall("wpt"), 1):
        point = np.array([[waypoint.attrib["lon"], waypoint.attrib["lat"]]], float)
        columns: dict[str, object] = {
            child.tag: text_of(child) for child in waypoint.iter() if text_of(child)
        }
        origin = f"{path}, waypoint {number}"
        annotations.append(Annotation(origin, point, crs=crs or WGS84, columns=columns))
    return interpret_columns(annotations, IMAGE_KEYS)


def _is_kml(name: str) -> bool:
    return name.lower().endswith(".kml") and not is_clutter(Path(name).name)


def _shape(placemark: Element) -> shapely.Geometry | None:
    """The placemark's points: apart if it has only Points, and else as one shape."""
    points = []
    for element in placemark.iter("coordinates"):
        for triple in re.sub(r"\s*,\s*", ",", text_of(element)).split():
            longitude, latitude = triple.split(",")[:2]
            points.append((float(longitude), float(latitude)))
    if not points:
        return None
    if len(points) == 1 or len(points) == len(placemark.findall(".//Point")):
        return shapely.MultiPoint(points)
    return shapely.LineString(points)
