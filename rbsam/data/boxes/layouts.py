"""The ways in which a table's columns give a box or a position."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pyproj
import shapely

from rbsam.data.boxes import numerals
from rbsam.data.boxes.annotation import PIXELS, rectangle, rectangle_around
from rbsam.data.boxes.headers import (
    COMPASS,
    DEGREE_UNITS,
    METRES_PER_UNIT,
    MINUTE_UNITS,
    RADIAN_UNITS,
    parse_header,
)
from rbsam.data.boxes.numerals import LATITUDE, LONGITUDE, Axis
from rbsam.data.csvfile import Table
from rbsam.data.geodesy import WGS84, parse_crs

PLACE_KEYS = ("coordinates", "coords", "location")
# Each layout's kind, and the keys of its headers with x before y. The first that fits is used.
# A contact list may hold a target's width and height, so positions come before boxes with a size.
LAYOUTS = [
    ("edges", "xmin ymin xmax ymax"),
    ("edges", "lonmin latmin lonmax latmax"),
    ("edges", "minlon minlat maxlon maxlat"),
    ("point", "lon lat"),
    ("edges", "minx miny maxx maxy"),
    ("corners", "x1 y1 x2 y2 x3 y3 x4 y4"),
    ("corners", "x0 y0 x1 y1 x2 y2 x3 y3"),
    ("edges", "x0 y0 x1 y1"),
    ("edges", "x1 y1 x2 y2"),
    ("edges", "xtl ytl xbr ybr"),
    ("edges", "left top right bottom"),
    ("edges", "west south east north"),
    ("point", "easting northing"),
    ("point", "eastings northings"),
    ("corner and size", "x y width height"),
    ("corner and size", "x y w h"),
    ("corner and size", "xmin ymin width height"),
    ("corner and size", "left top width height"),
    ("corner and size", "bboxx bboxy bboxwidth bboxheight"),
    ("centre and size", "xcenter ycenter width height"),
    ("centre and size", "centerx centery width height"),
    ("centre and size", "cx cy width height"),
    ("centre and size", "cx cy w h"),
    ("centre and size", "xc yc w h"),
    ("point", "x y"),
    ("point", "east north"),
    ("point", "e n"),
    *(("geometry", key) for key in ("wkt", "geometry")),
    *(("position", key) for key in ("latlon", "latlong", "lonlat", "position", "pos")),
    *(("position", key) for key in PLACE_KEYS),
]
UNIT_IN_CELL = re.compile(r"(?<=\d)\s*(px|m? ?[EN]|m)$")  # 170 px, 512050 mE
HEMISPHERE_HEADER = re.compile(
    r"(gps)?(lat|lon).+|n(or)?s|e(or)?w|northsouth|eastwest|hem(i|isphere)?\d?|"
)
OF_TARGET = re.compile("target|contact|wreck|click", re.IGNORECASE)
DATUM_KEYS = ("datum", "geodeticdatum", "horizontaldatum", "mapdatum")


@dataclass(frozen=True)
class Layout:
    """A kind from LAYOUTS, and the numbers of the columns that have its headers."""

    kind: str
    columns: tuple[int, ...]
    is_in_degrees: bool  # whether the headers say so


def find_layouts(header: list[str]) -> list[Layout]:
    """The layouts that a header offers, with the most telling one first."""
    keys = [parse_header(text).key for text in header]
    # Of "GPS Lat" and "Target Lat" the second counts, and of other namesakes the first.
    order = sorted(range(len(header)), key=lambda column: not OF_TARGET.search(header[column]))
    column_of = {keys[column]: column for column in reversed(order)}
    layouts = []
    for kind, wanted in LAYOUTS:
        if set(wanted.split()) <= set(keys):
            columns = tuple(column_of[key] for key in wanted.split())
            has_unit = bool(parse_header(header[columns[0]]).units & DEGREE_UNITS)
            layouts.append(Layout(kind, columns, "lat" in wanted or kind == "position" or has_unit))
    return layouts


class PointReader:
    """Reads the points of a table's rows by one layout.

    Attributes:
        crs: The CRS of the points; None or PIXELS if they are not on the map.
        columns: The numbers of all the columns that it reads.
    """

    def __init__(self, table: Table, layout: Layout, crs: pyproj.CRS | None) -> None:
        self.table, self.layout = table, layout
        self.crs = self._choose_crs(crs)
        numbers = []
        for column in layout.columns:
            numbers += [UNIT_IN_CELL.sub("", row.cells[column]) for row in table.rows]
        self.mark = numerals.decimal_mark([cell for cell in numbers if re.search(r"\d", cell)])
        self.is_geographic = self.crs is not None and self.crs.is_geographic
        self.scales = {column: self._scale(column) for column in layout.columns}
        self.further_columns: dict[Axis, list[int]] = {LONGITUDE: [], LATITUDE: []}
        if layout.kind == "point" and self.is_geographic:
            self.further_columns[LONGITUDE] = self._further_columns(LONGITUDE)
            self.further_columns[LATITUDE] = self._further_columns(LATITUDE)
        self.columns = set(layout.columns).union(*self.further_columns.values())
        keys = [parse_header(text).key for text in table.header]
        datums = [column for column, key in enumerate(keys) if key in DATUM_KEYS]
        self._datum_columns = datums if self.crs is WGS84 else []  # which is only the default

    def crs_of(self, cells: list[str]) -> pyproj.CRS | None:
        """The CRS of a row: `crs`, unless its degrees are on a datum that the row names."""
        for column in self._datum_columns:
            name = parse_header(cells[column]).crs_name
            if name and _datum(name).is_geographic:
                return _datum(name)
        return self.crs

    def has_position(self, cells: list[str]) -> bool:
        """Whether a row has a digit in any coordinate, and is not blank or "unknown" there."""
        return any(re.search(r"\d", cells[column]) for column in self.layout.columns)

    def read(self, cells: list[str]) -> np.ndarray:
        """The (N, 2) points of a row. A ValueError names the cell that cannot be read."""
        kind, columns = self.layout.kind, self.layout.columns
        if kind == "geometry":
            return self._parse(_parse_wkt, columns[0], cells[columns[0]])
        if kind == "position":
            key = parse_header(self.table.header[columns[0]]).key
            parse = partial(numerals.parse_position, is_longitude_first=key == "lonlat")
            return np.array([self._parse(parse, columns[0], cells[columns[0]])])
        axes = [LONGITUDE, LATITUDE] * 4
        values = [self._coordinate(cells, column, axis) for column, axis in zip(columns, axes)]
        if kind in ("point", "corners"):
            return np.reshape(values, (-1, 2))
        if kind == "edges":
            return rectangle(values)
        x, y, width, height = values
        if kind == "centre and size":
            return rectangle_around(x, y, width, height)
        return rectangle((x, y, x + width, y + height))

    def _choose_crs(self, given: pyproj.CRS | None) -> pyproj.CRS | None:
        text = self.table.header[self.layout.columns[0]]
        header = parse_header(text)
        if given is not None and not (given is PIXELS and self.layout.is_in_degrees):
            return given
        if header.crs_name and (self.layout.is_in_degrees or header.crs_name.startswith("EPSG")):
            return parse_crs(header.crs_name, text)
        if self.layout.is_in_degrees:
            return WGS84
        if header.key.startswith(("e", "west")) or header.units & METRES_PER_UNIT.keys():
            raise ValueError(f"{text} is a map coordinate, so set boxes_crs=, such as EPSG:32619.")
        return None

    def _scale(self, column: int) -> float:
        """The factor from the unit in a column's header to that of the CRS."""
        units = parse_header(self.table.header[column]).units
        if units & RADIAN_UNITS:
            return math.degrees(1)
        lengths = sorted(units & METRES_PER_UNIT.keys())
        if not lengths or self.crs is None or not self.crs.is_projected:
            return 1.0
        scale = METRES_PER_UNIT[lengths[0]] / self.crs.axis_info[0].unit_conversion_factor
        return 1.0 if abs(scale - 1) < 1e-4 else scale  # "ft" is the CRS's own foot, of any kind

    def _further_columns(self, axis: Axis) -> list[int]:
        """The columns of an axis's minutes, seconds and hemisphere, where it has its own."""
        columns = [self.layout.columns[0 if axis is LONGITUDE else 1]]
        for unit in ("m|mins?|minutes", "s|secs?|seconds"):
            columns += self._finer_columns(axis, unit, columns[-1])[:1]
        letters = [
            word for word, letter in COMPASS.items() if letter in (axis.positive, axis.negative)
        ]
        for column, text in enumerate(self.table.header):
            is_named_so = HEMISPHERE_HEADER.fullmatch(parse_header(text).key)
            if is_named_so and self._all_cells_match(column, "|".join(letters)):
                return [*columns[1:], column]
        return columns[1:]

    def _finer_columns(self, axis: Axis, unit: str, previous: int) -> list[int]:
        """The columns whose header names this axis and unit, such as lat_min.

        Numbers that follow the whole numbers of `previous` need only the unit, or no header at all.
        """
        columns = []
        for column, text in enumerate(self.table.header):
            letters = re.sub(r"[\W_]", "", text.casefold())
            is_named = re.fullmatch(f"({axis.name}|{axis.name[:3]}g?)({unit})", letters)
            goes_on = (
                column == previous + 1
                and re.fullmatch(f"({unit})?", letters)
                and self._all_cells_match(previous, r"\D*\d+([.,]0+)?\D*")
                and self._all_cells_match(column, r"[\d.,]+\D*")
            )
            if (is_named and column != previous) or goes_on:
                columns.append(column)
        return columns

    def _all_cells_match(self, column: int, pattern: str) -> bool:
        """Whether a column has values, and each of them matches."""
        cells = {row.cells[column] for row in self.table.rows if self.has_position(row.cells)}
        cells.discard("")
        return bool(cells) and all(re.fullmatch(pattern, cell, re.IGNORECASE) for cell in cells)

    def _coordinate(self, cells: list[str], column: int, axis: Axis) -> float:
        header = parse_header(self.table.header[column])
        if self.is_geographic and not header.units & RADIAN_UNITS:
            parts = [cells[number] for number in (column, *self.further_columns[axis])]
            if not all(parts[:-1]) and re.search(r"\d", "".join(parts[parts.index("") :])):
                raise ValueError(f"a part of the {axis.name} is empty.")
            has_minutes = bool(header.units & MINUTE_UNITS)
            as_degrees = partial(
                numerals.parse_degrees,
                axis=axis,
                hemisphere=header.hemisphere,
                has_minutes=has_minutes,
            )
            return self._parse(as_degrees, column, " ".join(parts).strip())
        text = UNIT_IN_CELL.sub("", cells[column])
        as_number = partial(numerals.parse_number, mark=self.mark)
        return self._parse(as_number, column, text) * self.scales[column]

    def _parse[Parsed](self, parse: Callable[[str], Parsed], column: int, cell: str) -> Parsed:
        try:
            return parse(cell)
        except ValueError as error:
            raise ValueError(f"{self.table.header[column]}='{cell:.60}' {error}.") from None


@lru_cache(maxsize=64)
def _datum(name: str) -> pyproj.CRS:
    return parse_crs(name, "The datum in a table")


def _parse_wkt(cell: str) -> np.ndarray:
    shape = shapely.from_wkt(cell, on_invalid="ignore")
    if shape is None:
        raise ValueError("is not a geometry in WKT")
    return shapely.get_coordinates(shape)
