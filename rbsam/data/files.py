"""Finding users' files among their clutter."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from rbsam.errors import UserError

PART = "train|training|val|valid|validation|test|testing"
IMAGE_FOLDER = re.compile(rf"(?:({PART})[_-])?(?:images?|imgs?)", re.IGNORECASE)
MASK_FOLDER = re.compile(rf"(?:({PART})[_-])?(?:masks?|labels?|annotations?|gt)", re.IGNORECASE)
MASK_STEM = re.compile(r"(.+)[_-](?:mask|label|gt)", re.IGNORECASE)
CLUTTER_FOLDERS = {"__macosx", "@eadir", "$recycle.bin"}


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path as a user typed it. A leading ~ is the home folder, unless it names no user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser would raise)


def find_files(root: Path, suffixes: Collection[str]) -> list[Path]:
    """`root` if it is a file, else the files below it with these suffixes, masks left out."""
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise UserError(f"{root} does not exist.")
    found = list(walk(root, suffixes, skip=MASK_FOLDER))
    masks = masks_among(found)
    found = [path for path in found if path not in masks]
    if not found:
        raise UserError(f"{root} holds no files of these types: {' '.join(sorted(suffixes))}.")
    return found


def masks_among(paths: Collection[Path]) -> set[Path]:
    """The files named like a_mask.png that lie beside an image named a."""
    stems = {(path.parent, path.stem) for path in paths}
    named = ((path, MASK_STEM.fullmatch(path.stem)) for path in paths)
    return {path for path, match in named if match and (path.parent, match[1]) in stems}


def walk(
    root: Path, suffixes: Collection[str], skip: re.Pattern[str] | None = None
) -> Iterator[Path]:
    """Files below `root` in a fixed order, without hidden files and earlier runs' results."""
    visited = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        real = here.resolve()
        if real in visited or (".hydra" in folders and here != root):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(
            f for f in folders if not is_clutter(f) and not (skip and skip.fullmatch(f))
        )
        paths = (here / name for name in sorted(files) if not is_clutter(name))
        yield from (path for path in paths if path.suffix.lower() in suffixes)


def is_clutter(name: str) -> bool:
    """Whether a file or folder of this name was left by an operating system."""
    return name.startswith(".") or name.lower() in CLUTTER_FOLDERS
