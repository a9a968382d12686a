"""Boxes and contact lists in CSV tables."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyproj

from rbsam.data.boxes.annotation import MAX_BOXES, NO_POINTS, PIXELS, Annotation
from rbsam.data.boxes.headers import CRS_NAME, distinct_headers, parse_header
from rbsam.data.boxes.layouts import PLACE_KEYS, Layout, PointReader, find_layouts
from rbsam.data.boxes.numerals import NO_VALUE, decimal_mark, parse_number
from rbsam.data.boxes.properties import NAME_KEYS, interpret_columns
from rbsam.data.csvfile import Row, Table, read_table
from rbsam.errors import UserError

EXPECTED = "x_min, y_min, x_max and y_max; x, y, width and height; or latitude and longitude"
NUMBER_AS_CELL = re.compile(r"(?:^|[,;\t|])\s*[-+]?[\d.]+(?=\s*(?:[,;\t|°]|$))")
DIGITS_IN_UNIT = re.compile(  # as in WGS 84, UTM 19N and m2
    rf"{CRS_NAME.pattern}|utm\D*\d+|(?<=[mt])\^?[23]\b", re.IGNORECASE
)
SUMMARY_LABEL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)


def read_box_table(path: Path, crs: pyproj.CRS | None) -> list[Annotation]:
    """An annotation for each row, also for one without a position. `crs` is `boxes_crs`."""
    table = read_table(path, [_names_coordinates, _names_position, _names_place], EXPECTED)
    if len(table.rows) > MAX_BOXES:
        raise ValueError(f"the limit is {MAX_BOXES:,} boxes")
    table, notes = _with_units_in_header(path, table)
    layout, second_layout = _choose_layouts(table.header, crs)
    table, remarks = _without_remarks(path, table, layout)
    notes += remarks
    reader = PointReader(table, layout, crs)
    second_reader = PointReader(table, second_layout, None) if second_layout else None
    own_headers = {
        column: header
        for column, header in enumerate(distinct_headers(table.header))
        if column not in reader.columns and _is_in_use(table, column)
    }
    annotations = []
    for row in table.rows:
        origin = f"{path}, line {row.line}"
        points, row_crs = NO_POINTS, None
        for candidate in filter(None, [reader, second_reader]):
            if candidate.has_position(row.cells):
                try:
                    points, row_crs = candidate.read(row.cells), candidate.crs_of(row.cells)
                except ValueError as error:
                    raise UserError(f"{origin}: {error}") from None
                break
        columns: dict[str, object] = {
            header: row.cells[column] for column, header in own_headers.items()
        }
        annotations.append(Annotation(origin, points, crs=row_crs, columns=columns, notes=notes))
    return interpret_columns(_mark_fractions(annotations))


def _names_coordinates(cells: list[str]) -> bool:
    return any(len(layout.columns) > 1 for layout in find_layouts(cells))


def _names_position(cells: list[str]) -> bool:
    """Whether a row names a column of positions, in a word that a title would hardly use."""
    return _names_place([cell for cell in cells if parse_header(cell).key not in PLACE_KEYS])


def _names_place(cells: list[str]) -> bool:
    return bool(find_layouts(cells))


def _choose_layouts(header: list[str], crs: pyproj.CRS | None) -> tuple[Layout, Layout | None]:
    """The table's layout, and that of the position in degrees for rows which have only that."""
    layouts = find_layouts(header)
    points = [layout for layout in layouts if layout.kind == "point"]
    if crs is not None and crs is not PIXELS and points:
        # On the map, x and y are a contact's position, and width and height its own dimensions.
        layouts = [layout for layout in layouts if not layout.kind.endswith("size")]
    if crs is not None and not crs.is_geographic:
        planar = [layout for layout in layouts if not layout.is_in_degrees]
        layouts = planar or layouts
    in_degrees = [layout for layout in points if layout.is_in_degrees and layout != layouts[0]]
    return layouts[0], in_degrees[0] if in_degrees else None


def _with_units_in_header(path: Path, table: Table) -> tuple[Table, tuple[str, ...]]:
    """The table with any row of units merged into its header, and a note that names that row."""
    if not table.rows:
        return table, ()
    cells, header = table.rows[0].cells, list(table.header)
    for column, cell in enumerate(cells):
        is_name = parse_header(header[column]).key in NAME_KEYS
        has_number = re.search(r"\d", DIGITS_IN_UNIT.sub("", cell))
        if has_number or (is_name and re.match(r"\w", cell)):
            return table, ()
    columns = find_layouts(header)[0].columns
    has_unit = any(parse_header(f"({cell})").units for cell in cells)
    is_terse = max(map(len, cells)) <= 3 and all(cells[column] for column in columns)
    is_terse = is_terse and not any(NO_VALUE.fullmatch(cells[column]) for column in columns)
    if not (has_unit or is_terse):  # a row of units may hold little but dashes
        return table, ()
    for column in columns:
        header[column] += f" ({cells[column]})"
    note = f"{path}, line {table.rows[0].line} gives units, and is no box."
    return Table(header, table.rows[1:]), (note,)


def _without_remarks(path: Path, table: Table, layout: Layout) -> tuple[Table, tuple[str, ...]]:
    """The table without the rows that are provably no boxes, and a note that names each."""
    rows, notes = [], []
    for row in table.rows:
        if _is_remark(row, table.header, layout):
            notes.append(f"{path}, line {row.line} holds only a remark: {''.join(row.cells):.60}")
        else:
            rows.append(row)
    if len(rows) > 1 and _sums_up(rows[-1], rows[:-1], layout):
        notes.append(f"{path}, line {rows.pop().line} sums up the rows above it, and is no box.")
    if len(notes) > 3:
        notes[2:] = [f"{path} has {len(notes) - 2} more lines that are no boxes."]
    return Table(table.header, rows), tuple(notes)


def _is_remark(row: Row, header: list[str], layout: Layout) -> bool:
    """Whether a row is a single piece of text that is neither a coordinate nor a contact's name."""
    filled = [column for column, cell in enumerate(row.cells) if cell]
    if len(filled) > 1:
        return False
    column = filled[0]
    if row.cells[column].startswith("# "):
        return True
    if len(NUMBER_AS_CELL.findall(row.cells[column])) >= max(len(layout.columns), 2):
        raise ValueError(f"line {row.line} seems to use another delimiter than the header")
    if column in layout.columns:
        has_word = re.search(r"[^\W\d]{3}", row.cells[column]) is not None
        return has_word and len(layout.columns) > 1
    is_sentence = row.is_one_cell and len(row.cells[column].split()) > 2
    return is_sentence or parse_header(header[column]).key not in NAME_KEYS


def _sums_up(last: Row, others: list[Row], layout: Layout) -> bool:
    """Whether a row is labelled as a total or a mean, and its coordinates really are that."""
    label = next(cell for cell in last.cells if cell)
    if not SUMMARY_LABEL.fullmatch(label):
        return False
    for column in layout.columns:
        if last.cells[column] in ("", label):
            continue
        cells = [row.cells[column] for row in [*others, last] if row.cells[column]]
        mark = decimal_mark(cells)
        try:
            *values, summary = [parse_number(cell, mark) for cell in cells]
        except ValueError:
            return False
        if not values or not np.isclose(summary, [sum(values), np.mean(values)], rtol=1e-7).any():
            return False
    return True


def _is_in_use(table: Table, column: int) -> bool:
    """Whether a column has a header or a value, unlike one left by a trailing delimiter."""
    return bool(table.header[column]) or any(row.cells[column] for row in table.rows)


def _mark_fractions(annotations: list[Annotation]) -> list[Annotation]:
    """Boxes that all lie between 0 and 1 are fractions of the picture, as detectors write them."""
    boxes = [annotation for annotation in annotations if annotation.has_position]
    for box in boxes:
        if box.crs is not None or box.is_point or np.abs(box.points - 0.5).max() > 0.51:
            return annotations
    return [replace(annotation, is_relative=True) for annotation in annotations]
