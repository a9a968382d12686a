"""The survey's files as the app knows them: by index, and by their contents."""

import hashlib
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from rbsam.app.records import Sighting
from rbsam.app.setup import Setup
from rbsam.data.images import naming, sidecars
from rbsam.data.sonar_files import is_line
from rbsam.data.source import InputFile, Source
from rbsam.errors import UserError
from rbsam.store import digest, file_state
from rbsam.survey.input_files import input_options
from rbsam.survey.inputs import InputOptions
from rbsam.survey.survey import Survey

BLOCKS, BLOCK_BYTES = 16, 2**16  # so much of a file is read for its fingerprint
KEPT_SOURCES = 3  # with their decoded pixels, since each tab may show another


class Inputs:
    """An open survey that several threads may share.

    Attributes:
        survey: The library's survey. Read its pixels only within `using`.
        names: The inputs' names, in the order of their indices.
    """

    def __init__(self, setup: Setup) -> None:
        self.survey = Survey(setup.input, **setup.reading)
        self.names = self.survey.inputs
        self.indices = {name: index for index, name in enumerate(self.names)}
        self._reading = setup.reading
        self._lock = threading.RLock()
        self._fingerprints: dict[str, str | None] = {}
        self._states: dict[str, str] = {}
        self._kept: list[Source] = []  # from the least recently used

    def name_at(self, index: int) -> str:
        """The name of the input with this index."""
        if not 0 <= index < len(self.names):
            raise UserError(f"There is no input {index}.")
        return self.names[index]

    def path(self, name: str) -> Path:
        """The file of an input."""
        return self.survey.files.paths[name]

    @contextmanager
    def using(self, name: str) -> Iterator[InputFile]:
        """An input, for one thread at a time. The pixels of the latest few are kept."""
        with self._lock:
            self.fingerprint(name)
            path = self.path(name)
            with naming(path):
                state = file_state(path)
            if self._states.setdefault(name, state) != state:
                raise UserError(f"{name} has changed since it was opened. Start the app again.")
            file = self.survey.files.file(name)
            self._kept = [*(kept for kept in self._kept if kept is not file.source), file.source]
            self._keep_only(KEPT_SOURCES)
            yield file

    def close(self) -> None:
        """Let go of open files and pixels."""
        with self._lock:
            self._keep_only(0)
            self.survey.close()

    def _keep_only(self, count: int) -> None:
        while len(self._kept) > count:
            with self._kept.pop(0):
                pass  # the end of its block frees it

    def fingerprint(self, name: str) -> str | None:
        """What tells an input's pixels from others, wherever it lies; None if it is not there."""
        if name not in self._fingerprints:
            try:
                contents = _sampled_digest(self.path(name))
            except KeyError, OSError:
                return None
            self._fingerprints[name] = digest(contents, self.layout(name))
        return self._fingerprints[name]

    def options_with(self, settings: Mapping[str, Any]) -> InputOptions:
        """The survey's options, with those replaced that an earlier run's `settings` have."""
        merged = {"polarity": "normal", **self._reading, **settings}
        input_crs, pixel_size, band, xtf = map(
            merged.get, ("input_crs", "pixel_size", "band", "xtf")
        )
        return input_options(input_crs, pixel_size, band, merged["polarity"], xtf)

    def layout(self, name: str, options: InputOptions | None = None) -> list[str]:
        """Those of the options, by default the survey's, that decide what each pixel shows."""
        xtf = (options or self.survey.files.options).xtf
        return [xtf.frequency, xtf.port_order] if is_line(self.path(name)) else []

    def placing(self, name: str, options: InputOptions | None = None) -> str:
        """A digest of what an outline's position and size depend on, besides the input itself."""
        options, path = options or self.survey.files.options, self.path(name)
        crs = options.crs and options.crs.srs
        if is_line(path):
            xtf = asdict(options.xtf)
            xtf |= {key: float(value) for key, value in xtf.items() if isinstance(value, int)}
            return digest(crs, options.polarity, xtf)  # the same for a layback of 20 and of 20.0
        beside = [Path(sidecar) for sidecar in sidecars(path) if not sidecar.endswith(".ovr")]
        contents = [_sampled_digest(sidecar) for sidecar in beside if sidecar.is_file()]
        return digest(crs, options.polarity, options.band, options.pixel_size, contents)

    def problem(self, sighting: Sighting) -> str | None:
        """Why a sighting cannot be shown: its input is "missing" or "changed". Else None."""
        fingerprint = self.fingerprint(sighting.target.image)
        if fingerprint is None:
            return "missing"
        return None if fingerprint == sighting.fingerprint else "changed"

    def home_of(self, name: str, points: np.ndarray) -> tuple[str, np.ndarray]:
        """The input that holds the middle of (N, 2) points on `name`, and the points on that one.

        It is another input only among the adjoining tiles of a mosaic.
        """
        with self.using(name) as (_, source, window):
            on_source = points + np.array([window.left, window.top])
            box = np.concatenate([on_source.min(axis=0), on_source.max(axis=0)])
            home = self.survey.files.name_at(source, box)
            window = self.survey.files.file(home).window
        return home, on_source - (window.left, window.top)

    def tiles_of(self, name: str) -> dict[str, tuple[int, int]]:
        """The x, y at which each file begins on the source that shows this input."""
        with self.using(name) as (_, source, _):
            opened = self.survey.files.opened_paths
            names = [name for name in self.names if self.path(name) in opened]
            files = {name: self.survey.files.file(name) for name in names}
        return {
            name: (file.window.left, file.window.top)
            for name, file in files.items()
            if file.source is source
        }


def _sampled_digest(path: Path) -> str:
    """A digest of a file's size and of blocks from all over it. A copy has the same."""
    size = path.stat().st_size
    contents = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in np.linspace(0, max(size - BLOCK_BYTES, 0), BLOCKS).astype(int).tolist():
            file.seek(start)
            contents.update(file.read(BLOCK_BYTES))
    return contents.hexdigest()
