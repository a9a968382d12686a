"""CSV tables as spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from rbsam.errors import UserError
from rbsam.writing import write_text

DELIMITERS = ",;\t| "
MAX_BYTES = 100_000_000
MAX_TITLE_ROWS = 1000  # the header is looked for among so many rows
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NUMBER = re.compile(r"[-+\d.,\s]*\d|.*\d°.*")

type HeaderTest = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Row:
    """One row of a table."""

    line: int  # where it starts in the file, counting from 1
    cells: list[str]  # as many as the header has
    is_one_cell: bool  # whether it was written without any delimiter, as a footnote is


@dataclass(frozen=True)
class Table:
    """A header as it was written, and the rows below it that are not empty."""

    header: list[str]
    rows: list[Row]


def read_table(path: Path, header_tests: Sequence[HeaderTest], expected: str) -> Table:
    """Read a table, whatever its delimiter and whatever titles stand above its header.

    Args:
        path: A UTF-8 text file.
        header_tests: Each tells from a row's cells whether it is the header. A later one is used
            only if no row passes the earlier ones.
        expected: What the header must name, for the message if there is none.
    """
    lines = io.StringIO(read_text(path)).readlines()
    for is_header, delimiter in product(header_tests, DELIMITERS):
        records = _records(path, lines, delimiter)
        for _, _, cells in islice(records, MAX_TITLE_ROWS):
            is_cut_wrongly = delimiter == " " and re.search(r"[,;\t|]", "".join(cells))
            if is_header(cells) and not is_cut_wrongly:
                return Table(cells, _rows(path, lines, delimiter, cells, records))
    raise UserError(f"{path} needs a header row with {expected}.")


def read_rows(path: Path, columns: Collection[str]) -> list[dict[str, str]]:
    """The rows below the first line that names all `columns`, keyed by lower-case header."""

    def keys(cells: list[str]) -> list[str]:
        return [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]

    def is_header(cells: list[str]) -> bool:
        return set(columns) <= set(keys(cells))

    table = read_table(path, [is_header], f"the columns {', '.join(columns)}")
    header = keys(table.header)
    return [dict(zip(header, row.cells)) for row in table.rows]


def read_text(path: Path) -> str:
    """The text of a user's UTF-8 file, or a `UserError` that says why it cannot be had."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a table.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        advice = "Save it as UTF-8, which Excel calls 'CSV UTF-8'."
        raise UserError(f"{path} is not UTF-8 text. {advice}") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error}") from error


def _records(path: Path, lines: list[str], delimiter: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's cells, after the start and the end of its slice of `lines`."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            yield start, reader.line_num, [_from_text(cell.strip()) for cell in cells]
            start = reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}, line {start + 1}: {error}. Is a quote left open?") from error


def _rows(
    path: Path,
    lines: list[str],
    delimiter: str,
    header: list[str],
    records: Iterator[tuple[int, int, list[str]]],
) -> list[Row]:
    rows = []
    width = len(header)
    for start, end, cells in records:
        where = f"{path}, line {start + 1}"
        if _has_open_quote(lines[start:end], delimiter, width):
            raise UserError(f'{where} opens a quote (") and does not close it.')
        if any(cells[width:]):
            raise UserError(f"{where} has more cells than the header, which has {width}.")
        if any(cells) and cells != header:  # tables that were joined repeat their header
            padded = cells[:width] + [""] * (width - len(cells))
            rows.append(Row(start + 1, padded, is_one_cell=len(cells) == 1))
    return rows


def _has_open_quote(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether a record runs over several lines because a stray quote has swallowed other rows."""
    if len(lines) == 1:
        return False
    try:
        cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    # A later quote, such as an inch mark, may have closed it. Then a cell holds whole rows.
    for column, cell in enumerate(cells):
        for line in cell.splitlines()[1:]:
            parts = line.split(delimiter)
            numbers = sum(bool(NUMBER.fullmatch(part)) for part in parts)
            if (len(parts) >= width and numbers) or (len(parts) > column and numbers > 1):
                return True
    return False


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    write_text(path, csv_lines([header, *rows]))


def csv_lines(rows: Iterable[Sequence[object]]) -> str:
    """Rows as `write_csv` writes them, for adding to the end of a table."""
    text = io.StringIO(newline="")
    writer = csv.writer(text)
    for row in rows:
        writer.writerow([_as_text(cell) for cell in row])
    return text.getvalue()


def _as_text(cell: object) -> object:
    if not isinstance(cell, str) or re.fullmatch(r"[-+]\d+([.,]\d+)?", cell):
        return cell  # a signed number, such as a depth, is no formula
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell


def _from_text(cell: str) -> str:
    """Undo `_as_text`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell
