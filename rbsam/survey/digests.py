"""What a run's results depend on in the user's files, so that a resumed run notices a change."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.images import sidecars
from rbsam.outline.window import window_around
from rbsam.survey.input_files import ARRAY, InputFiles
from rbsam.survey.plan import Plan

LARGEST_HASHED = 64 * 2**20  # bytes: a larger file is known by its size and its time instead
SEEN_MARGIN = 2  # box lengths: a tile this near to a box may be shown to the model


def plan_digests(plan: Plan, inputs: InputFiles) -> dict[str, str]:
    """A digest of each input near a box, and one of the boxes, by the words that name them."""
    seen: set[Path] = set()
    boxes = hashlib.sha256()
    for source, placed_boxes in plan.boxes.items():
        for placed in placed_boxes:
            window = window_around(placed.box, source.shape, SEEN_MARGIN)
            seen.update(tile.file.path for tile in source.files_in(window))
            place = inputs.name_at(source, placed.box), placed.box.round(3).tolist()
            boxes.update(_describe(placed.annotation, place))
            boxes.update(placed.include.round(3).tobytes() + (-placed.exclude).round(3).tobytes())
    for annotation in plan.uncovered:
        boxes.update(_describe(annotation, annotation.points.tolist()))
    digests = {}
    for name, path in inputs.paths.items():
        if path in seen and path != ARRAY:
            digests[f"the input {name}"] = file_digest([path])
            beside = [Path(sidecar) for sidecar in sidecars(path) if Path(sidecar).is_file()]
            if beside:
                digests[f"a sidecar file of {name}, such as its .aux.xml,"] = file_digest(beside)
    return digests | {"the list of boxes (box= or boxes=)": boxes.hexdigest()[:32]}


def file_digest(paths: Iterable[Path]) -> str:
    """A digest that changes when one of the files does, at a bounded cost for each."""
    digest = hashlib.sha256()
    for path in paths:
        stat = path.stat()
        if stat.st_size > LARGEST_HASHED:
            digest.update(f"{stat.st_size} {stat.st_mtime_ns}".encode())
        else:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:32]


def _describe(annotation: Annotation, place: object) -> bytes:
    return ascii((place, annotation.name, annotation.score, annotation.columns)).encode()
