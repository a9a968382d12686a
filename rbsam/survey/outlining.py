"""Takes the boxes of a plan through the model in turn. A box that fails stops no other."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tqdm import tqdm

from rbsam.data.source import Source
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

if TYPE_CHECKING:
    from rbsam.outline.predictor import Predictor

FAILURES_SHOWN = 10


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
    predictor: "Predictor",
    margin: float | None = None,
    results: ResultFolder | None = None,
) -> tuple[list[Target], list[str]]:
    """Outline and measure each placed box. `Survey.outline` describes the arguments.

    Returns:
        The targets, without contacts or eastings, and a message for each failure.
    """
    finished = dict(results.finished) if results else {}
    failures = list(plan.failures)

    def outline_one(source: Source, placed: PlacedBox, number: int) -> Target:
        sketch = Sketch(inputs.hold(source), predictor, placed.place, margin)
        outline = sketch.outline(placed.include, placed.exclude)
        target = measure_placed(outline, placed, source, inputs, number)
        if results:
            overlay = draw_overlay(inputs.on_source(target), outline.window, outline.view)
            results.add(target, overlay)
        return target

    def note_failure(placed: PlacedBox, image: str, reason: str, message: str) -> None:
        failures.append(message)
        if results:
            window = inputs.file(image).window
            row = unmeasured_target(placed.annotation, reason, image, placed.box)
            results.failed.append(row.shifted(-window.left, -window.top))

    total = sum(map(len, plan.boxes.values()))
    with tqdm(total=total, desc="Outlining", unit="box", disable=None, leave=False) as progress:
        for source, placed_boxes in plan.boxes.items():
            for number, placed in enumerate(placed_boxes, 1):
                image = inputs.name_at(source, placed.box)
                try:
                    if (image, number) not in finished:
                        finished[image, number] = outline_one(source, placed, number)
                except NotFiniteError as error:
                    message = f"{placed.annotation} on {image}: {error}"
                    note_failure(placed, image, NOT_FINITE, message)
                except UserError as error:  # a damaged file may still hold its other boxes
                    note_failure(placed, image, UNREADABLE, str(error))
                progress.update()
            if results:
                results.write_masks(source)
    return list(finished.values()), list(dict.fromkeys(failures))


def measure_placed(
    outline: Outline, placed: PlacedBox, source: Source, inputs: InputFiles, number: int = 1
) -> Target:
    """Return the target for the outline of box `number` on `source`."""
    inputs.hold(source)
    image = inputs.name_at(source, placed.box)
    return measure_target(outline, placed.annotation, inputs.file(image), image, number)
