"""Takes the boxes of a plan through the model. A box that fails stops no other."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from tqdm import tqdm

from rbsam.data.source import LockedSource, Source
from rbsam.errors import UserError
from rbsam.outline.sketch import Sketch
from rbsam.outline.window import NotFiniteError, Outline
from rbsam.survey.flags import NOT_FINITE, UNREADABLE
from rbsam.survey.input_files import InputFiles
from rbsam.survey.measuring import measure_target
from rbsam.survey.overlays import draw_overlay
from rbsam.survey.plan import PlacedBox, Plan
from rbsam.survey.results import ResultFolder
from rbsam.survey.targets import Target, unmeasured_target
from rbsam.threads import ahead
lazy from rbsam.backbones.workers import model_workers, worker_count
lazy from rbsam.outline.predictor import Predictor

FAILURES_SHOWN = 10


class NumberedBox(NamedTuple):
    """A box of a plan, with the name of its input and its number on its source, from 1."""

    source: Source
    placed: PlacedBox
    image: str
    number: int


class IncompleteError(UserError):
    """Some boxes or files failed, and the others were outlined.

    Attributes:
        failures: One message for each.
        targets: The results of the others.
    """

    def __init__(self, failures: Sequence[str], targets: Sequence[Target] = ()) -> None:
        self.failures, self.targets = list(dict.fromkeys(failures)), list(targets)
        super().__init__(self.failures)

    def __str__(self) -> str:
        lines = self.failures[:FAILURES_SHOWN]
        if len(self.failures) > FAILURES_SHOWN:
            lines.append(f"There are {len(self.failures)} failures in all.")
        return "\n".join(lines)


def outline_boxes(
    plan: Plan,
    inputs: InputFiles,
    predictor: Predictor,
    margin: float | None = None,
    results: ResultFolder | None = None,
) -> tuple[list[Target], list[str]]:
    """Outline and measure each placed box. `Survey.outline` describes the arguments.

    Threads outline the next boxes while this one measures and writes the targets, in their order.

    Returns:
        The targets, without contacts or eastings, and a message for each failure.
    """
    finished = dict(results.finished) if results else {}
    failures = list(plan.failures)
    boxes = [
        NumberedBox(source, placed, inputs.name_at(source, placed.box), number)
        for source, placed_boxes in plan.boxes.items()
        for number, placed in enumerate(placed_boxes, 1)
    ]
    open_boxes = [box for box in boxes if (box.image, box.number) not in finished]
    reading = threading.Lock()  # an open file serves one thread at a time

    def outline(box: NumberedBox) -> Outline:
        sketch = Sketch(LockedSource(box.source, reading), predictor, box.placed.place, margin)
        return sketch.outline(box.placed.include, box.placed.exclude)

    def finish(box: NumberedBox, outline: Outline) -> None:
        with reading:
            target = measure_placed(outline, box.placed, box.source, inputs, box.number)
        if results:
            overlay = draw_overlay(inputs.on_source(target), outline.window, outline.view)
            results.add(target, overlay)
        finished[box.image, box.number] = target

    def note_failure(box: NumberedBox, reason: str, message: str) -> None:
        failures.append(message)
        if results:
            window = inputs.file(box.image).window
            row = unmeasured_target(box.placed.annotation, reason, box.image, box.placed.box)
            results.failed.append(row.shifted(-window.left, -window.top))

    workers = worker_count(predictor.device, len(boxes))
    bar = {"desc": "Outlining", "unit": "box", "disable": None, "leave": False}
    with model_workers(workers) as pool, tqdm(open_boxes, **bar) as progress:
        for box, outlined in zip(progress, ahead(pool, outline, open_boxes, workers + 1)):
            with reading:
                inputs.hold(box.source)
            try:
                finish(box, outlined.result())
            except NotFiniteError as error:
                note_failure(box, NOT_FINITE, f"{box.placed.annotation} on {box.image}: {error}")
            except UserError as error:  # a damaged file may still hold its other boxes
                note_failure(box, UNREADABLE, str(error))
            if results and box.number == len(plan.boxes[box.source]):
                results.write_masks(box.source)
    return list(finished.values()), list(dict.fromkeys(failures))


def measure_placed(
    outline: Outline, placed: PlacedBox, source: Source, inputs: InputFiles, number: int = 1
) -> Target:
    """Return the target for the outline of box `number` on `source`."""
    inputs.hold(source)
    image = inputs.name_at(source, placed.box)
    return measure_target(outline, placed.annotation, inputs.file(image), image, number)
