"""Any folder of images, with masks, sites and groups where it has them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath

from rbsam.data.csvfile import read_rows
from rbsam.data.files import (
    IMAGE_FOLDER,
    MASK_FOLDER,
    MASK_STEM,
    PART,
    find_files,
    masks_among,
    walk,
)
from rbsam.data.images import IMAGE_SUFFIXES
from rbsam.data.samples import Sample
from rbsam.errors import UserError

# An image's path, and that below the root, to what is known of it under the keys site and group.
Describe = Callable[[Path, PurePosixPath], dict[str, str]]


def folder_samples(
    root: Path,
    table: Path | None = None,
    pattern: str | None = None,
    band: int | None = None,
    polarity: str = "normal",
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
    short = [_without(name, IMAGE_FOLDER) for name in names]  # images/a.png goes by a.png
    parts = [_part(name) for name in short]
    has_parts = {"train", "test"} <= set(parts)
    if len(set(short)) < len(short):
        short = names

    samples = []
    for path, name, shown, part in zip(paths, names, short, parts):
        known = describe(path, name) if describe else {}
        site, group = known.get("site"), known.get("group")
        found = masks.get(_pairing_key(name), [])
        samples.append(
            Sample(
                name=str(shown),
                path=path,
                mask=min(found, key=partial(_preference, path), default=None),
                site=site,
                # Line 1 of one site is not line 1 of the next.
                group="/".join(filter(None, (site, group))) or None,
                part=part if has_parts else None,
            )
        )
    return samples


def _part(name: PurePosixPath) -> str | None:
    folder = next((f.lower() for f in name.parts if re.fullmatch(PART, f.lower())), "")
    return next((part for part in ("train", "val", "test") if folder.startswith(part)), None)


def _masks(root: Path) -> dict[str, list[Path]]:
    """The masks below `root`, and beside it if it is the image folder itself, by pairing key."""
    found = [(root, path) for path in walk(root, IMAGE_SUFFIXES)]
    beside_images = masks_among([path for _, path in found])
    found = [
        (top, path) for top, path in found if path in beside_images or _in_mask_folder(top, path)
    ]
    if own := IMAGE_FOLDER.fullmatch(root.resolve().name):
        for top in sorted(root.resolve().parent.iterdir()):
            if (other := MASK_FOLDER.fullmatch(top.name)) and other[1] == own[1]:
                found += [(top, path) for path in walk(top, IMAGE_SUFFIXES)]
    masks = defaultdict(list)
    for top, path in found:
        key = _pairing_key(PurePosixPath(*path.parts[len(top.parts) :]))
        masks[key].append(path)
        if plain := MASK_STEM.fullmatch(key):
            masks[plain[1]].append(path)
    return masks


def _in_mask_folder(root: Path, path: Path) -> bool:
    return any(map(MASK_FOLDER.fullmatch, path.parts[len(root.parts) : -1]))


def _preference(image: Path, mask: Path) -> tuple[bool, bool]:
    """Of several masks for one image: the one under masks/, then the one of the image's name."""
    return "masks" not in str(mask.parent).lower(), mask.name != image.name


def _pairing_key(name: PurePosixPath) -> str:
    """What an image's path and its mask's have in common."""
    common = _without(_without(name, IMAGE_FOLDER), MASK_FOLDER).with_suffix("")
    return unicodedata.normalize("NFC", str(common))


def _without(name: PurePosixPath, kind: re.Pattern[str]) -> PurePosixPath:
    """The name less its folders of one kind; train_images leaves train."""
    folders = [(match[1] or "") if (match := kind.fullmatch(f)) else f for f in name.parent.parts]
    return PurePosixPath(*folders, name.name)


def _backwards(name: str) -> tuple[str, ...]:
    """A file's stem and then its folders, outwards, however a table spells them."""
    path = PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/").lower())
    if path.suffix in IMAGE_SUFFIXES | {".xtf"}:
        path = path.with_suffix("")
    return _without(path, IMAGE_FOLDER).parts[::-1] or ("",)


def _from_table(table: Path) -> Describe:
    rows = read_rows(table, ["image"])
    columns = [column for column in ("site", "group") if rows and column in rows[0]]
    if not columns:
        raise UserError(f"data.table: {table} needs rows with a site or a group column.")
    # Each row under every ending of its path, which may be absolute and from another machine.
    ending_in: dict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)
    exactly: dict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)
    for row in rows:
        parts, values = _backwards(row["image"]), tuple(row[column] for column in columns)
        exactly[parts].add(values)
        for length in range(1, len(parts) + 1):
            ending_in[parts[:length]].add(values)

    def describe(path: Path, name: PurePosixPath) -> dict[str, str]:
        parts = _backwards(str(path.absolute()))
        endings = (parts[:length] for length in range(len(parts), 0, -1))
        found = next(filter(None, map(exactly.get, endings)), ending_in[_backwards(str(name))])
        if len(found) > 1:
            raise UserError(f"data.table: {table} has different rows that fit {name}.")
        if not found or not all(values := next(iter(found))):
            raise UserError(f"data.table: {table} gives no {' and '.join(columns)} for {name}.")
        return dict(zip(columns, values))

    return describe


def _from_pattern(pattern: str) -> Describe:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UserError(f"data.pattern is not a regular expression: {error}.") from error
    if not {"site", "group"} & set(expression.groupindex):
        raise UserError("data.pattern needs a named group, (?P<site>...) or (?P<group>...).")

    def describe(path: Path, name: PurePosixPath) -> dict[str, str]:
        match = expression.search(name.name) or expression.search(str(name))
        if not match:
            raise UserError(f"data.pattern {pattern} does not match {name}.")
        return match.groupdict()

    return describe
