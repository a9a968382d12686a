"""Measurements on disk, found by what they depend on.

An entry is a folder of files that never change, each named by the hash of its content. Writers
only add files, by an atomic rename, so they need no lock, on a shared file system either. A file
that does not match its name is damaged and is passed over, so its rows are measured again.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from rbsam.writing import atomic_write

FORMAT_VERSION = 1

type Rows = dict[str, Any]


def digest(*parts: Any) -> str:
    """A short, stable name for any JSON-like values."""
    return _hash(json.dumps(parts, sort_keys=True).encode())


def file_state(path: Path, sidecars: Iterable[str] = ()) -> str:
    """A name that changes when a file does, or when one of its sidecars changes, comes or goes."""
    return _state(_stat_files(path, sidecars))


def _stat_files(path: Path, sidecars: Iterable[str]) -> dict[str, os.stat_result]:
    stats = {str(path.absolute()): path.stat()}
    for sidecar in sidecars:
        if os.access(sidecar, os.F_OK):  # most do not exist, and this is the quickest way to tell
            stats[Path(sidecar).name] = Path(sidecar).stat()
    return stats


def _state(stats: dict[str, os.stat_result]) -> str:
    parts: list[str | int] = []
    for name, stat in stats.items():
        parts += [name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return digest(*parts)


def _is_settled(stat: os.stat_result) -> bool:
    """A file changed within one tick of the file system's clock can change again unseen."""
    tick = 2 if stat.st_mtime.is_integer() else 0.05
    return abs(time.time() - stat.st_mtime) > tick


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class Store:
    """The entries under one cache folder."""

    def __init__(self, cache_dir: Path) -> None:
        self.root = cache_dir / f"store-v{FORMAT_VERSION}"

    def read(self, entry: str) -> Rows:
        """All sound rows of an entry; none if it was never written."""
        folder = self._folder(entry)
        try:
            names = os.listdir(folder)  # noqa: PTH208 (a glob takes longer than the reading)
        except OSError:
            return {}
        rows: Rows = {}
        for name in sorted(names):
            if name.endswith(".json"):
                content = (folder / name).read_bytes()
                if name == f"{_hash(content)}.json":
                    rows |= json.loads(content)
        return rows

    def write(self, entry: str, rows: Rows) -> None:
        """Add rows to an entry."""
        content = json.dumps(rows, allow_nan=False).encode()
        with atomic_write(self._folder(entry) / f"{_hash(content)}.json") as path:
            path.write_bytes(content)

    def remember(
        self, path: Path, question: str, answer: Callable[[], Any], sidecars: Iterable[str] = ()
    ) -> Any:
        """`answer()`, worked out only once for as long as a file is untouched.

        Args:
            path: The file that the answer is about.
            question: Names the answer. It must cover every setting and version that changes it.
            answer: Works out a value that JSON can hold.
            sidecars: The paths of other files that would change the answer, if they exist.
        """
        stats = _stat_files(path, sidecars)
        entry = _state(stats)
        known = self.read(entry)
        if question in known:
            return known[question]
        settled = all(map(_is_settled, stats.values()))
        value = answer()
        if settled:
            self.write(entry, {question: value})
        return value

    def lock_file(self, entry: str) -> Path:
        """The file by which a job tells others that it is measuring rows of `entry`."""
        return self._folder(entry) / "claim.lock"

    def _folder(self, entry: str) -> Path:
        return self.root / f"{entry[:2]}/{entry[2:]}"
