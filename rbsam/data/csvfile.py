"""CSV tables as spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from rbsam.errors import UserError
from rbsam.writing import atomic_write

DELIMITERS = ",;\t|"
MAX_BYTES = 100_000_000


def read_rows(path: Path, columns: Collection[str]) -> list[dict[str, str]]:
    """The rows below the first line that names all `columns`, keyed by lower-case header."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a table.")
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in DELIMITERS:
            lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for line in lines:
                header = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in line]
                if set(columns) <= set(header):
                    return [_row(path, header, row) for row in lines if "".join(row).strip()]
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (OSError, csv.Error) as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    raise UserError(f"{path} needs a header row with the columns {', '.join(columns)}.")


def _row(path: Path, header: list[str], row: list[str]) -> dict[str, str]:
    if "".join(row[len(header) :]).strip():
        raise UserError(f"{path}: the row {row} has more cells than the header.")
    cells = (re.sub(r"^'(?=[-=+@])", "", cell.strip()) for cell in row)  # undoes `_as_text`
    return dict.fromkeys(header, "") | dict(zip(header, cells))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with (
        atomic_write(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        csv.writer(file).writerows(map(_as_text, row) for row in [header, *rows])


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell
