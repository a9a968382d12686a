"""Writing files so that a kill leaves no half of one, and a full disk names the file."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class WriteError(OSError):
    """A file could not be written. The message names it as the user knows it."""

    def __str__(self) -> str:
        return f"Cannot write {self.filename}: {self.strerror}."


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """Turn an `OSError` into a `WriteError` about `path`. A full disk's own error names no file."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        raise WriteError(error.errno, error.strerror or str(error), str(path)) from error


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to; it becomes `path` only once it is complete.

    GDAL and safetensors raise no `OSError` when the disk is full, and GDAL may raise nothing at
    all. Let such libraries write to memory, and hand the result to `write_bytes`.
    """
    with naming_failures(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write `content` as the whole file, and make its folder if need be."""
    with atomic_write(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write `text` as the whole file, in UTF-8."""
    write_bytes(path, _encode(text))


def write_json(path: Path, content: Any) -> None:
    """Write `content` as indented, strict JSON."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def append_text(path: Path, text: str) -> None:
    """Add `text` to the end of a file, in UTF-8. It outlives the process once this returns."""
    with naming_failures(path), path.open("ab") as file:
        file.write(_encode(text))


def remove_scratch_files(folder: Path) -> None:
    """Delete the scratch files of `atomic_write` that a killed process left below `folder`."""
    for path in folder.rglob("." + "[0-9a-f]" * 32 + ".tmp"):
        path.unlink()


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a file's name may hold bytes that are no text
