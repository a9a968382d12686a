"""Finding users' files among their clutter, and writing ours so that a kill leaves no half."""

import json
import os
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rbsam.errors import UserError

MASK_FOLDERS = {"masks", "labels", "mask", "label"}
CLUTTER_FOLDERS = {"__macosx", "@eadir", "$recycle.bin"}


def find_files(root: Path, suffixes: Collection[str]) -> list[Path]:
    """`root` if it is a file, else the files below it with these suffixes, masks left out."""
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise UserError(f"{root} does not exist.")
    found = list(walk(root, suffixes, skip=MASK_FOLDERS))
    if not found:
        raise UserError(f"{root} holds no files of these types: {' '.join(sorted(suffixes))}.")
    return found


def walk(root: Path, suffixes: Collection[str], skip: Collection[str] = ()) -> Iterator[Path]:
    """Files below `root` in a fixed order, without hidden files and earlier runs' results."""
    visited = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        real = here.resolve()
        if real in visited or (".hydra" in folders and here != root):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(f for f in folders if not is_clutter(f) and f.lower() not in skip)
        paths = (here / name for name in sorted(files) if not is_clutter(name))
        yield from (path for path in paths if path.suffix.lower() in suffixes)


def is_clutter(name: str) -> bool:
    """Whether a file or folder of this name was left by an operating system."""
    return name.startswith(".") or name.lower() in CLUTTER_FOLDERS


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to; it becomes `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Write `content` as indented, strict JSON."""
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
    with atomic_write(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
