"""The site and the group of each image in a folder, from a table or from its name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from rbsam.data.csvfile import read_rows
from rbsam.data.files import IMAGE_FOLDER, without_folders
from rbsam.data.images import IMAGE_SUFFIXES
from rbsam.data.sonar_files import LINE_SUFFIXES
from rbsam.errors import UserError

# An image's path, and that below the root, to what is known of it under the keys site and group.
type Describe = Callable[[Path, PurePosixPath], dict[str, str]]
type Ending = tuple[str, ...]  # a file's stem and then some of its folders, outwards


class Spellings:
    """Makes one name of those that differ only by letter case, spacing or Unicode form."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str], str] = {}

    def unify(self, kind: str, name: str) -> str:
        """The first spelling that was seen of this name of a `kind`, such as site or group."""
        visible = "".join(letter for letter in name if unicodedata.category(letter) != "Cf")
        tidy = " ".join(unicodedata.normalize("NFKC", visible).split())
        # A space between digits still counts: "1 11" is not "11 1".
        key = re.sub(r"(?<!\d) | (?!\d)", "", tidy.casefold())
        return self._first.setdefault((kind, key), " ".join(name.split()) if key else "")


def sites_from_table(table: Path) -> Describe:
    """Look images up in a CSV file that has the columns image, and site or group or both."""
    rows = read_rows(table, ["image"])
    columns = [column for column in ("site", "group") if rows and column in rows[0]]
    if not columns:
        raise UserError(f"data.table: {table} needs rows with a site or a group column.")
    # Each row under every ending of its path, which may be absolute and from another machine.
    ending_in: dict[Ending, set[tuple[str, ...]]] = defaultdict(set)
    exactly: dict[Ending, set[tuple[str, ...]]] = defaultdict(set)
    spellings = Spellings()
    for row in rows:
        parts = _backwards(row["image"])
        values = tuple(spellings.unify(column, row[column]) for column in columns)
        exactly[parts].add(values)
        for length in range(1, len(parts) + 1):
            ending_in[parts[:length]].add(values)

    def describe(path: Path, name: PurePosixPath) -> dict[str, str]:
        parts = _backwards(str(path.absolute()))
        endings = [parts[:length] for length in range(len(parts), 0, -1)]
        listed = [ending for ending in endings if ending in exactly]
        found = exactly[listed[0]] if listed else ending_in[_backwards(str(name))]
        if len(found) > 1:
            raise UserError(f"data.table: {table} has different rows that fit {name}.")
        values = next(iter(found), ())
        if not values or not all(values):
            raise UserError(f"data.table: {table} gives no {' and '.join(columns)} for {name}.")
        return dict(zip(columns, values))

    return describe


def sites_from_pattern(pattern: str) -> Describe:
    """Find the named groups site and group of a regular expression in each image's name or path."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UserError(f"data.pattern is not a regular expression: {error}.") from error
    if not {"site", "group"} & set(expression.groupindex):
        raise UserError("data.pattern needs a named group, (?P<site>...) or (?P<group>...).")
    spellings = Spellings()

    def describe(path: Path, name: PurePosixPath) -> dict[str, str]:
        match = expression.search(name.name) or expression.search(str(name))
        if not match:
            raise UserError(f"data.pattern {pattern} does not match {name}.")
        found = match.groupdict()
        return {kind: spellings.unify(kind, text) for kind, text in found.items() if text}

    return describe


def _backwards(name: str) -> Ending:
    """A file's stem and then its folders, outwards, however a table spells them."""
    path = PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/").lower())
    if path.suffix in {*IMAGE_SUFFIXES, *LINE_SUFFIXES}:
        path = path.with_suffix("")
    return without_folders(path, IMAGE_FOLDER).parts[::-1] or ("",)
