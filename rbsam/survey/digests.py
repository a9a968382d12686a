"""What a run's results depend on in the user's files, so that a resumed run notices a change."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.images import sidecars
from rbsam.outline.window import window_around
from rbsam.store import digest
from rbsam.survey.input_files import ARRAY, InputFiles
from rbsam.survey.plan import Plan

LARGEST_HASHED = 64 * 2**20  # bytes: a larger file is known by its size and its time instead
SEEN_MARGIN = 2  # box lengths: a tile this near to a box may be shown to the model
BOX_LIST = "the list of boxes (box= or boxes=)"

# For each input's name, the digests of what its targets depend on, by the words that name that.
# The empty name stands for the contacts that no input holds.
type Digests = dict[str, dict[str, str]]


def plan_digests(plan: Plan, inputs: InputFiles) -> Digests:
    """Return the digests of each input that is near a box: of its files, and of its boxes."""
    seen: set[Path] = set()
    described = defaultdict(list)
    for source, placed_boxes in plan.boxes.items():
        for number, placed in enumerate(placed_boxes, 1):
            window = window_around(placed.box, source.shape, SEEN_MARGIN)
            seen.update(tile.file.path for tile in source.files_in(window))
            prompt = [xy.round(3).tolist() for xy in (placed.box, placed.include, placed.exclude)]
            name = inputs.name_at(source, placed.box)
            described[name].append(_describe(placed.annotation, (number, prompt)))
    described[""] = [_describe(each, each.points.tolist()) for each in plan.uncovered]

    digests: Digests = defaultdict(dict)
    for name, path in inputs.paths.items():
        if path in seen and path != ARRAY:
            digests[name][f"the input {name}"] = file_digest([path])
            beside = [Path(sidecar) for sidecar in sidecars(path) if Path(sidecar).is_file()]
            if beside:
                words = f"a sidecar file of {name}, such as its .aux.xml,"
                digests[name][words] = file_digest(beside)
    for name, descriptions in described.items():
        digests[name][BOX_LIST] = digest(descriptions)
    return dict(digests)


def find_changes(earlier: Digests, now: Digests) -> dict[str, str]:
    """Say, for the name of each input whose digests differ, what the first difference is."""
    changes: dict[str, str] = {}
    for name in earlier | now:
        before, after = earlier.get(name, {}), now.get(name, {})
        for what in before | after:
            if what not in before:
                changes.setdefault(name, f"{what} was not part of the run")
            elif what not in after:
                changes.setdefault(name, f"{what} is no longer part of the run")
            elif before[what] != after[what]:
                changes.setdefault(name, f"{what} has changed since the start of the run")
    return changes


def file_digest(paths: Iterable[Path]) -> str:
    """A digest that changes when one of the files does, at a bounded cost for each."""
    hashed = hashlib.sha256()
    for path in paths:
        stat = path.stat()
        if stat.st_size > LARGEST_HASHED:
            hashed.update(f"{stat.st_size} {stat.st_mtime_ns}".encode())
        else:
            hashed.update(path.read_bytes())
    return hashed.hexdigest()[:32]


def _describe(annotation: Annotation, place: object) -> str:
    return ascii((place, annotation.name, annotation.score, annotation.columns))
