"""One module for each format, named after its suffix, with a `read_pings(path, frequency)`."""

import importlib
from pathlib import Path

from rbsam.data.sonar_files import export_advice, is_line
from rbsam.errors import UserError
from rbsam.sonar.pings import Pings


def read_pings(path: Path, frequency: str = "high") -> Pings:
    """A line's side-scan pings at its "high" or "low" frequency.

    Raises:
        UserError: if the format has no reader, or the file holds no ping that can be read.
    """
    if not is_line(path):
        raise UserError(export_advice(path))
    reader = importlib.import_module(path.suffix.lower(), __name__)
    try:
        return reader.read_pings(path, frequency)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}.") from error
