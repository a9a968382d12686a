"""Runs the detector over a survey, a section at a time, so that it can be watched and stopped."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from rbsam.data.boxes.annotation import Annotation, rectangle
from rbsam.data.geodesy import WGS84, reproject, to_metres
from rbsam.data.images import READER_VERSION, sidecars
from rbsam.data.source import Source, Window
from rbsam.detection import MIN_SCORE
from rbsam.detection.boxes import Finds
from rbsam.detection.search import SEARCH_VERSION, covering_windows, merge, search
from rbsam.errors import UserError
from rbsam.store import Store, digest, file_state
from rbsam.survey.input_files import ARRAY, InputFiles, all_files
from rbsam.survey.inputs import InputOptions
from rbsam.survey.placing import PlacedBox
from rbsam.survey.plan import Plan
lazy from rbsam.detection.detector import Detector

MIN_METRES, MAX_METRES = 5.0, 400.0  # the lengths of the wrecks that are looked for
FEWEST_PIXELS = 12  # a shorter wreck shows no shape
# Without a scale, the smallest wreck is this share of the shorter side, within these pixels.
MIN_SHARE, MIN_PIXELS = 1 / 16, (24, 64)
MAX_STRETCH = 16
SECTION = 24  # windows


class Section(NamedTuple):
    """Neighbouring windows of one input, which are searched and stored together."""

    source: Source
    number: int
    windows: list[Window]
    stretch: float


class Progress(NamedTuple):
    """How far a scan has come."""

    path: Path  # the input that is being searched
    done: int  # windows, of all inputs
    total: int


class Scan:
    """The search of some inputs for wrecks. No model runs until `steps` is iterated.

    Args:
        sources: The inputs.
        options: What they were opened with.
        min_size: The length of the smallest wreck to look for: in metres, or in pixels on an input
            without a scale. None is 5 m, or a sixteenth of the shorter side.
        store: Keeps each section's finds, so that no later scan searches it again.

    Attributes:
        failures: A message for each input that could not be read.
    """

    def __init__(
        self,
        sources: Iterable[Source],
        options: InputOptions,
        min_size: float | None = None,
        store: Store | None = None,
    ) -> None:
        if min_size is not None and not 0 < min_size < math.inf:
            raise UserError(f"min_size must be a number above 0; got {min_size}.")
        self.options, self.store = options, store
        self.sections = {source: _sections(source, min_size) for source in dict.fromkeys(sources)}
        self.failures: list[str] = []
        self._found: dict[Source, dict[int, Finds]] = {source: {} for source in self.sections}

    @property
    def section_count(self) -> int:
        """How many steps the whole scan has."""
        return sum(map(len, self.sections.values()))

    def steps(self, detector: Detector, share: slice = slice(None)) -> Iterator[Progress]:
        """Search, and yield after each section, which takes some seconds on a CPU.

        To stop, stop iterating: a later call goes on from there. An input that cannot be read is
        named in `failures`, and the others are still searched.

        Args:
            detector: From `rbsam.load_detector`.
            share: Which of all sections to search. Processes that share a store each take theirs.
        """
        wanted = [section for sections in self.sections.values() for section in sections][share]
        done, total = 0, sum(len(section.windows) for section in wanted)
        for source, group in groupby(wanted, lambda section: section.source):
            sections = list(group)
            entry = self._entry(source, detector) if self.store else ""
            stored = self.store.read(entry) if self.store else {}
            for number, (boxes, scores) in stored.items():
                found = Finds(np.reshape(boxes, (-1, 4)), np.array(scores))
                self._found[source][int(number)] = found
            with source:
                for section in sections:
                    if section.number not in self._found[source]:
                        self._search(section, detector, entry)
                    done += len(section.windows)
                    yield Progress(source.path, done, total)

    def run(self, detector: Detector) -> None:
        """Take all `steps`, with a progress bar."""
        with tqdm(desc="Searching", unit="window", disable=None, leave=False) as bar:
            for progress in self.steps(detector):
                bar.total = progress.total
                bar.update(progress.done - bar.n)

    def finds(self, source: Source) -> Finds:
        """What has been found so far on one input, at any score."""
        return merge([found for _, found in sorted(self._found[source].items())])

    def _search(self, section: Section, detector: Detector, entry: str) -> None:
        source = section.source
        try:
            found = search(detector, source, section.windows, section.stretch)
        except UserError as error:  # a damaged file may still have sound sections
            self.failures = list(dict.fromkeys([*self.failures, str(error)]))
            return
        self._found[source][section.number] = found
        if self.store:
            self.store.write(entry, {str(section.number): [part.tolist() for part in found]})

    def _entry(self, source: Source, detector: Detector) -> str:
        """The name in the store for all that an input's finds depend on."""
        paths = [tile.file.path for tile in all_files(source)]
        states = [file_state(path, sidecars(path)) for path in paths]
        reading = self.options.band, self.options.polarity, asdict(self.options.xtf)
        layout = [(section.windows, section.stretch) for section in self.sections[source]]
        versions = SEARCH_VERSION, READER_VERSION
        return digest("finds", versions, detector.identity, states, reading, layout)


class SurveyScan(Scan):
    """The search of a survey's `files`, or of those named in `images`. `Survey.scan` makes one."""

    def __init__(
        self,
        files: InputFiles,
        min_size: float | None = None,
        store: Store | None = None,
        images: Iterable[str] | None = None,
    ) -> None:
        paths = (
            files.paths.values() if images is None else [files.file(i).file.path for i in images]
        )
        opened, failures = files.open(paths)
        sources = [file.source for file in opened.values()]
        super().__init__(sources, files.options, min_size, None if files.root is ARRAY else store)
        self.files, self.failures = files, failures
        self.notes = files.notes + [
            f"{file.path} {note}." for file, _, _ in opened.values() for note in file.notes
        ]

    def plan(self, min_score: float = MIN_SCORE) -> Plan:
        """The finds so far that reach `min_score`, best first, for `Survey.outline`."""
        plan = Plan(notes=list(self.notes), failures=list(self.failures))
        for source in self.sections:
            finds = self.finds(source)
            for box, score in zip(*finds.take(finds.scores >= min_score)):
                image = self.files.name_at(source, box)
                window = self.files.file(image).window
                corners = rectangle(box) - (window.left, window.top)
                origin = f"The find at {corners.mean(axis=0).round().tolist()}"
                annotation = Annotation(origin, corners, image=image, score=round(float(score), 3))
                plan.boxes.setdefault(source, []).append(PlacedBox(annotation, box))
        return plan


def pixel_metres(source: Source) -> tuple[float, float] | None:
    """The usual size of an input's pixels across and down, or None if it has no scale."""
    placement = source.placement
    if placement is None:
        return None
    height, width = source.shape
    rows = np.linspace(0, height, 17)

    def usual_distance(starts: np.ndarray, ends: np.ndarray) -> float:
        starts, ends = placement.to_ground(starts), placement.to_ground(ends)
        if placement.crs is not None:
            starts, ends = (reproject(points, placement.crs, WGS84) for points in (starts, ends))
            starts, ends = to_metres(starts, starts[0]), to_metres(ends, starts[0])
        return float(np.median(np.hypot(*(ends - starts).T)))

    # A line is measured down its middle, which no turn stretches, and across its far range.
    middle, far, edge = (np.column_stack([np.full(17, width * x), rows]) for x in (0.5, 0.9, 1))
    across = usual_distance(far, edge) / (width * 0.1)
    down = usual_distance(middle[:-1], middle[1:]) / (height / 16)
    return (across, down) if across > 0 and down > 0 else None


def _sections(source: Source, min_size: float | None) -> list[Section]:
    metres = pixel_metres(source)
    if metres:
        across, down = metres
        stretch = round(float(np.clip(down / across, 1 / MAX_STRETCH, MAX_STRETCH)), 3)
        smallest, largest = (min_size or MIN_METRES) / across, MAX_METRES / across
    else:
        stretch, largest = 1.0, math.inf
        smallest = min_size or float(np.clip(min(source.shape) * MIN_SHARE, *MIN_PIXELS))
    windows = covering_windows(source.shape, stretch, max(smallest, FEWEST_PIXELS), largest)
    windows = [window for window in windows if source.covers(window)]
    return [
        Section(source, number, windows[start : start + SECTION], stretch)
        for number, start in enumerate(range(0, len(windows), SECTION))
    ]
