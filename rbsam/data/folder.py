"""Any folder of images, with masks, sites and groups where it has them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from rbsam.data.csvfile import read_rows
from rbsam.data.files import MASK_FOLDERS, find_files, walk
from rbsam.data.images import IMAGE_SUFFIXES
from rbsam.data.samples import Sample
from rbsam.errors import UserError

IMAGE_FOLDERS = {"images", "image", "imgs", "img"}
PARTS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}

# An image's name to what is known of it, under the keys site and group.
Describe = Callable[[str], dict[str, str]]


def folder_samples(
    root: Path, table: Path | None = None, pattern: str | None = None
) -> list[Sample]:
    """The images below `root`. Site and group come from `table` or from `pattern`."""
    if table and pattern:
        raise UserError("data.table and data.pattern both name sites and groups; give only one.")
    describe = _from_table(table) if table else _from_pattern(pattern) if pattern else None
    paths = find_files(root, IMAGE_SUFFIXES | {".xtf"})
    base = root.parent if root.is_file() else root
    masks = _masks(base) if root.is_dir() else {}
    if masks:  # raw lines cannot have masks, so they are no part of a labelled set
        paths = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    names = [PurePosixPath(*path.parts[len(base.parts) :]) for path in paths]
    parts = [next((PARTS[p.lower()] for p in n.parts if p.lower() in PARTS), None) for n in names]
    has_parts = {"train", "test"} <= set(parts)
    short = [_without(name, IMAGE_FOLDERS) for name in names]  # images/a.png goes by a.png
    if len(set(short)) < len(short):
        short = names

    samples = []
    for path, name, shown, part in zip(paths, names, short, parts):
        known = describe(str(name)) if describe else {}
        site, group = known.get("site"), known.get("group")
        found = masks.get(_pairing_key(name), [])
        if len(found) > 1:
            found = [mask for mask in found if mask.name == path.name] or found
        samples.append(
            Sample(
                name=str(shown),
                path=path,
                mask=found[0] if found else None,
                site=site,
                # Line 1 of one site is not line 1 of the next.
                group="/".join(filter(None, (site, group))) or None,
                part=part if has_parts else None,
            )
        )
    return samples


def _masks(root: Path) -> dict[str, list[Path]]:
    """The files in mask folders below `root`, or beside it if it is the image folder itself."""
    base, tops = root, [root]
    if root.resolve().name.lower() in IMAGE_FOLDERS:
        base = root.resolve().parent
        tops = sorted(path for path in base.iterdir() if path.name.lower() in MASK_FOLDERS)
    masks = defaultdict(list)
    for path in (path for top in tops for path in walk(top, IMAGE_SUFFIXES)):
        name = PurePosixPath(*path.parts[len(base.parts) :])
        if any(folder.lower() in MASK_FOLDERS for folder in name.parts[:-1]):
            masks[_pairing_key(name)].append(path)
            if plain := re.fullmatch(r"(.+)[_-](mask|label|gt)", _pairing_key(name)):
                masks[plain[1]].append(path)
    return masks


def _pairing_key(name: PurePosixPath) -> str:
    """What an image's path and its mask's have in common."""
    common = _without(name, IMAGE_FOLDERS | MASK_FOLDERS).with_suffix("")
    return unicodedata.normalize("NFC", str(common))


def _without(name: PurePosixPath, folders: set[str]) -> PurePosixPath:
    return PurePosixPath(*(part for part in name.parts if part.lower() not in folders))


def spellings(name: str) -> list[str]:
    """The ways that a table may name this file, the most exact first."""
    parts = PurePosixPath(_normal(name)).parts
    tails = [PurePosixPath(*parts[start:]) for start in range(len(parts))]
    return [spelling for tail in tails for spelling in (str(tail), str(tail.with_suffix("")))]


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").lower()


def _from_table(table: Path) -> Describe:
    rows = read_rows(table, ["image"])
    columns = [column for column in ("site", "group") if rows and column in rows[0]]
    if not columns:
        raise UserError(f"data.table: {table} needs rows with a site or a group column.")
    listed: dict[str, dict[str, str]] = {}
    for row in rows:
        known = {column: row[column] for column in columns}
        if listed.setdefault(_normal(row["image"]), known) != known:
            raise UserError(f"data.table: {table} has two different rows for {row['image']}.")

    def describe(name: str) -> dict[str, str]:
        known = next((listed[key] for key in spellings(name) if key in listed), None)
        if known is None or not all(known.values()):
            raise UserError(f"data.table: {table} gives no {' and '.join(columns)} for {name}.")
        return known

    return describe


def _from_pattern(pattern: str) -> Describe:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UserError(f"data.pattern is not a regular expression: {error}.") from error
    if not {"site", "group"} & set(expression.groupindex):
        raise UserError("data.pattern needs a named group, (?P<site>...) or (?P<group>...).")

    def describe(name: str) -> dict[str, str]:
        match = expression.search(PurePosixPath(name).name) or expression.search(name)
        if not match:
            raise UserError(f"data.pattern {pattern} does not match {name}.")
        return match.groupdict()

    return describe
