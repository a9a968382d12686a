"""Measurements on disk, found by what they depend on.

An entry is a folder of files that never change, each named by the hash of its content. Writers
only add files, by an atomic rename, so they need no lock, on a shared file system either. A file
that does not match its name is damaged and is passed over, so its rows are measured again.
"""

import hashlib
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rbsam.writing import atomic_write

FORMAT_VERSION = 1

Rows = dict[str, Any]


def digest(*parts: Any) -> str:
    """A short, stable name for any JSON-like values."""
    return _hash(json.dumps(parts, sort_keys=True).encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class Store:
    """The entries under one cache folder."""

    def __init__(self, cache_dir: Path) -> None:
        self.root = cache_dir / f"store-v{FORMAT_VERSION}"

    def read(self, entry: str) -> Rows:
        """All sound rows of an entry; none if it was never written."""
        rows: Rows = {}
        for path in sorted(self._folder(entry).glob("*.json")):
            content = path.read_bytes()
            if _hash(content) == path.stem:
                rows |= json.loads(content)
        return rows

    def write(self, entry: str, rows: Rows) -> None:
        """Add rows to an entry."""
        content = json.dumps(rows, allow_nan=False).encode()
        with atomic_write(self._folder(entry) / f"{_hash(content)}.json") as path:
            path.write_bytes(content)

    def remember(self, path: Path, question: str, answer: Callable[[], Any]) -> Any:
        """`answer()`, worked out only once for as long as the file at `path` is untouched."""
        stat = path.stat()
        entry = digest(
            str(path.absolute()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        )
        known = self.read(entry)
        if question in known:
            return known[question]
        # A file changed within one tick of the file system's clock can change again unseen.
        tick = 2 if stat.st_mtime.is_integer() else 0.05
        settled = abs(time.time() - stat.st_mtime) > tick
        value = answer()
        if settled:
            self.write(entry, {question: value})
        return value

    def _folder(self, entry: str) -> Path:
        return self.root / f"{entry[:2]}/{entry[2:]}"
