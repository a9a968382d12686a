"""The measurements that a report needs, and the measuring of those that the store lacks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rbsam.backbones.repeats import Repeat
from rbsam.data.prompts import STANDARD_PROMPTS, TIGHT, PromptRule
from rbsam.data.samples import Dataset, Sample
from rbsam.measure.comparison import Comparison
from rbsam.measure.components import MeasureComponents
from rbsam.measure.cost import (
    PAPER_PROTOCOL,
    RERUN_IMAGES,
    SHORT_PROTOCOL,
    MeasureCost,
    MeasureReruns,
    every_model,
    traversal_work,
    work_left,
)
from rbsam.measure.counts import MeasureCounts, MeasureFused
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import Measurement, MeasuringContext
from rbsam.measure.selection import Choice, SelectionMethod
from rbsam.outline.views import Views
from rbsam.report.comparator import ComparatorScoring, choose_comparator
lazy from rbsam.measure.stopwatch import Stopwatch

BUDGET = 3600  # the seconds that measuring may take unless it is forced


@dataclass(frozen=True)
class ReportMeasurements:
    """Describes each table of a report. Nothing here runs a model.

    Attributes:
        context: The store, the weights and the hardware.
        dataset: The data.
        images: Its images with their targets; none if it has no masks.
        method: How the repeat is selected.
        named_repeat: The model to study, or None for the one that `method` selects.
        prompt: What every study of masks uses, but for that of looser boxes.
        image_size: The encoder's input for masks, in pixels.
        views: If given, masks that are fused from them are scored too.
        default_recipe: The settings with which `train_lora` trains on this data by default.
    """

    context: MeasuringContext
    dataset: Dataset
    images: Sequence[LabelledImage]
    method: SelectionMethod
    named_repeat: Repeat | None = None
    prompt: PromptRule = TIGHT
    image_size: int = 1024
    views: Views = ()
    default_recipe: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_targets(self) -> bool:
        """Whether any mask marks something to outline."""
        return any(image.targets for image in self.images)

    @cached_property
    def reference_images(self) -> list[Sample]:
        """The images that the method starts from."""
        return self.method.reference_images(self.dataset)

    @cached_property
    def pool(self) -> MeasureComponents:
        """Every candidate on the whole reference pool."""
        return self.components(self.method.pool(self.dataset))

    @cached_property
    def comparator(self) -> ComparatorScoring | None:
        """SonarSAM-LoRA on the images that it has not seen, if some recipe has every adapter."""
        return choose_comparator(
            self.context, self.dataset, self.images, self.prompt, self.default_recipe
        )

    def stored_choice(self) -> Choice | None:
        """Return the method's choice, if the store holds all that it needs."""
        return self.method.stored_choice(self.context, self.reference_images)

    def studied_repeat(self, choice: Choice | None) -> Repeat:
        """Return the named repeat, or else the chosen one.

        A search that finds nothing leaves the best single block. While there is no choice, the
        paper's block stands in for it, or the first candidate if the paper has none.
        """
        if self.named_repeat:
            return self.named_repeat
        if choice:
            return choice.repeat or (choice.selection.block,)
        backbone = self.context.checkpoint.backbone
        return (
            backbone.block if backbone.block in backbone.candidates else backbone.candidates[0],
        )

    def components(self, samples: Sequence[Sample]) -> MeasureComponents:
        """Return the measurement of every candidate on `samples`."""
        return MeasureComponents(self.context, samples, self.method.reference.image_size)

    def pair(self, repeat: Repeat) -> Comparison:
        """Return SAM and `repeat`, under the report's prompt and then the standard ones."""
        others = [prompt for prompt in STANDARD_PROMPTS if prompt.label != self.prompt.label]
        prompts = [self.prompt, *others]
        return Comparison(self.context, self.images, [repeat], prompts, self.image_size)

    def candidates(self) -> MeasureCounts:
        """Return the measurement of SAM and every candidate, under the report's prompt."""
        models = every_model(self.context.checkpoint.backbone)
        return MeasureCounts(self.context, self.images, models, [self.prompt], self.image_size)

    def fused(self, repeat: Repeat) -> MeasureFused:
        """Return the measurement of `repeat` with masks that are fused from `views`."""
        return MeasureFused(self.context, self.images, [repeat], [self.prompt], self.views)

    def cost(self, repeat: Repeat) -> MeasureCost:
        """Return the timing of selection, of exhaustive evaluation and of `repeat`."""
        sizes = self.image_size, self.method.reference.image_size
        return MeasureCost(self.context, self.images, repeat, *sizes)

    def incomplete_tables(self, repeat: Repeat) -> list[Measurement[Any, Any]]:
        """Return the tables that the store lacks, if `repeat` is the model under study."""
        tables: list[Measurement[Any, Any]] = [self.pool]
        if self.has_targets:
            tables.append(self.candidates())
            if repeat not in every_model(self.context.checkpoint.backbone):
                tables.append(self.pair(repeat).parts[0])
            tables += [self.fused(repeat)] if self.views else []
            tables += self.comparator.parts if self.comparator else []
        return [table for table in tables if table.stored() is None]


def measure_missing(
    measurements: ReportMeasurements, forced: bool, say: Callable[[str], None]
) -> None:
    """Complete the store, unless that would take longer than BUDGET.

    Args:
        measurements: What the report needs.
        forced: Whether to measure however long it takes, and to time this machine even if another
            one's timing is stored.
        say: Tells the user how long it will take.
    """
    context, method = measurements.context, measurements.method
    choice = measurements.stored_choice()
    repeat = measurements.studied_repeat(choice)
    tables = measurements.incomplete_tables(repeat)
    lacks_reruns = not choice or _lacks_reruns(measurements, choice)
    lacks_timing = _lacks_timing(measurements, repeat, forced)
    if not (tables or lacks_reruns or lacks_timing):
        return
    stopwatch = Stopwatch(context)
    traversals = 2 * RERUN_IMAGES if lacks_reruns else 0
    if not choice and method.search.depth:  # at most, each model of the beam takes a traversal
        images = method.structured or len(measurements.reference_images)
        traversals += images * method.search.depth * method.search.width * method.search.span
    works = [work_left(table, stopwatch.precision) for table in tables]
    works.append(
        traversal_work(context.checkpoint.backbone, method.reference.image_size, traversals)
    )
    seconds = stopwatch.estimate(works)
    if seconds >= BUDGET and not forced:
        say(
            f"Measuring what is missing would take about {_duration(seconds)} here, so only what "
            "is stored is reported. measure=all measures it anyway."
        )
        return
    protocol = None
    if lacks_timing:
        cost = measurements.cost(repeat)
        full = stopwatch.estimate(cost.work(PAPER_PROTOCOL))
        short = stopwatch.estimate(cost.work(SHORT_PROTOCOL))
        # A CPU gets the paper's protocol only on request: it would multiply the time of a report.
        if seconds + full < BUDGET and (forced or stopwatch.device != "cpu"):
            protocol, seconds = PAPER_PROTOCOL, seconds + full
        elif seconds + short < BUDGET or forced:
            protocol, seconds = SHORT_PROTOCOL, seconds + short
    del stopwatch  # and with it its copy of the weights
    if not seconds:
        return

    say(f"Measuring what is missing will take about {_duration(seconds)}.")
    measurements.pool.run()
    choice = method.choose(context, measurements.reference_images)
    repeat = measurements.studied_repeat(choice)
    for table in measurements.incomplete_tables(repeat):
        table.run()
    if _lacks_reruns(measurements, choice):
        reference = measurements.components(choice.samples)
        MeasureReruns(reference).run(reference.run().precision)
    if protocol and _lacks_timing(measurements, repeat, forced):
        cost = measurements.cost(repeat)
        cost.save(Stopwatch(context).time_costs(cost, protocol))


def _lacks_reruns(measurements: ReportMeasurements, choice: Choice) -> bool:
    reference = measurements.components(choice.samples)
    table = reference.stored()
    return not (table and MeasureReruns(reference).stored(table))


def _lacks_timing(measurements: ReportMeasurements, repeat: Repeat, forced: bool) -> bool:
    cost = measurements.cost(repeat)
    return measurements.has_targets and not (cost.is_timed_here() if forced else cost.stored())


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} h" if seconds >= 3600 else f"{max(1, round(seconds / 60))} min"
