"""The rows of a box table, with numbers as spreadsheets in any locale write them."""

import re
from pathlib import Path

from rbsam.data.csvfile import read_rows
from rbsam.errors import UserError

BOXES = [("x_min", "y_min", "x_max", "y_max"), ("xmin", "ymin", "xmax", "ymax")]
DEGREES = [("longitude", "latitude"), ("lon", "lat"), ("long", "lat")]
POINTS = [("easting", "northing"), ("x", "y")]
NAMES = ("name", "label", "class")
IMAGES = (
    *("image", "image_path", "image_name", "image_file", "image_filename", "imagepath"),
    *("imagename", "filename", "file_name", "file_path", "filepath", "file", "path", "img"),
    "image_id",
)
SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")  # as 1,234 is, whether or not it means 1234


def read_table(path: Path) -> tuple[list[tuple[list[float], str, str]], bool]:
    """Each row's corners or point, name and image; and whether the header says degrees."""
    columns, rows = _find_columns(path)
    while rows and _is_footer(rows[-1], columns):
        rows.pop()
    cells = [row[column] for row in rows for column in columns]
    mark = _decimal_mark(cells) or _evident_point(cells)
    table = []
    for number, row in enumerate(rows, 1):
        values = [_number(row[key], mark, f"{path}, box {number}: {key}") for key in columns]
        table.append((values, _first(row, NAMES), _first(row, IMAGES)))
    return table, columns in DEGREES


def _is_footer(row: dict[str, str], columns: tuple[str, ...]) -> bool:
    """A footnote, or a spreadsheet's row of totals."""
    filled = list(filter(None, row.values()))
    return (len(filled) == 1 and not _first(row, columns)) or any(map(SUMMARY.fullmatch, filled))


def _find_columns(path: Path) -> tuple[tuple[str, ...], list[dict[str, str]]]:
    errors = []
    for columns in (*BOXES, *DEGREES, *POINTS):
        try:
            return columns, read_rows(path, columns)
        except UserError as error:
            errors.append(error)
    raise errors[0]


def _first(row: dict[str, str], columns: tuple[str, ...]) -> str:
    return next((row[column] for column in columns if row.get(column)), "")


def _decimal_mark(cells: list[str]) -> str | None:
    """The decimal mark, if some cell shows it: as 12,5 and 1.234,567 do, and 1,234 does not."""
    for cell in cells:
        marks = re.findall("[.,]", cell)
        if len(set(marks)) == 2 or (marks and not GROUPED.fullmatch(cell)):
            return marks[-1]
    return None


def _evident_point(cells: list[str]) -> str | None:
    """A point is decimal, unless it is seen only as in 1.180;165, where it may mark thousands."""
    pointed = [cell for cell in cells if "." in cell]
    in_doubt = any(re.fullmatch(r"\d{1,3}", cell) for cell in cells) and all(
        re.fullmatch(r"\d{1,2}\.\d{3}", cell) for cell in pointed
    )
    return "." if pointed and not in_doubt else None


def _number(cell: str, mark: str | None, origin: str) -> float:
    text = re.sub(r"(?<=\d)[\s'](?=\d{3})", "", cell).replace("\N{MINUS SIGN}", "-")
    if mark is None and len(re.findall("[.,]", text)) == 1:
        thousands, fraction = re.sub("[.,]", "", cell), cell.replace(",", ".") + "0"
        raise UserError(f"{origin}={cell} could be {thousands} or {fraction}: write one of those.")
    mark = mark or "."
    whole, point, fraction = text.partition(mark)
    if GROUPED.fullmatch(whole):
        whole = re.sub("[.,]", "", whole)
    try:
        return float(f"{whole}.{fraction}" if point else whole)
    except ValueError:
        raise UserError(f"{origin}={cell!r} is not a number.") from None
