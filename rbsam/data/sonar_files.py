"""Knows raw sonar recordings by their names, also those in formats that cannot be read."""

import re
from pathlib import Path

LINE_SUFFIXES = {".xtf"}  # each has a module of that name in rbsam.sonar.readers
UNREADABLE_FORMATS = {
    ".jsf": "an EdgeTech JSF",
    ".sdf": "a Klein SDF",
    ".sds": "a Marine Sonic SDS",
    ".hsx": "a HYPACK HSX",
    ".s7k": "a Teledyne S7K",
    ".slg": "a Lowrance SLG",
    ".sl2": "a Lowrance SL2",
    ".sl3": "a Lowrance SL3",
    ".rsd": "a Garmin RSD",
    ".son": "a Humminbird",
    ".dat": "a Humminbird",
}
HUMMINBIRD_STEM = re.compile(r"R(ec)?\d+", re.IGNORECASE)


def is_line(path: Path) -> bool:
    """Whether the file is a raw side-scan line in a format that can be read."""
    return path.suffix.lower() in LINE_SUFFIXES


def is_unreadable_recording(path: Path) -> bool:
    """Whether a file in a folder is a recording without a reader.

    Many programs write .dat files, so there the name decides, or a folder of that name beside it.
    """
    if path.suffix.lower() == ".dat":
        return bool(HUMMINBIRD_STEM.fullmatch(path.stem)) or path.with_suffix("").is_dir()
    return path.suffix.lower() in UNREADABLE_FORMATS


def export_advice(path: Path) -> str:
    """What to tell the user of a file that is not `is_line`, but was meant as one."""
    kind = UNREADABLE_FORMATS.get(path.suffix.lower())
    if kind is None:
        return f"{path} is not an XTF file."
    return f"{path} is {kind} recording, which rbsam cannot read: export it as XTF."
