"""What measuring costs, and whether it repeats. Stored outcomes are read without torch."""

import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from rbsam.backbones.backbone import Backbone
from rbsam.backbones.repeats import SAM, Repeat, executions
from rbsam.measure.components import MeasureComponents
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import Measurement, MeasuringContext, without_store
from rbsam.measure.tasks import CountsTask
from rbsam.store import digest
from rbsam.tables import Components

VERSION = 1  # raised whenever a stored outcome changes its meaning
RERUN_IMAGES = 5
# Ends the name of a machine's timing. The store cannot replace a row, so without it the timing that
# release 0.1.0 made on the same machine could hide the new one.
IN_TURNS = ", in turns"


class Work(NamedTuple):
    """An amount of measuring, from which its time is estimated."""

    image_size: int
    executions: int  # of single blocks
    decodings: int = 0  # of single prompts


def every_model(backbone: Backbone) -> list[Repeat]:
    """Return SAM and then each of the backbone's candidates."""
    return [SAM, *((block,) for block in backbone.candidates)]


def traversal_work(backbone: Backbone, image_size: int, images: int) -> Work:
    """Return the work of encoding so many images with `every_model`."""
    return Work(image_size, images * executions(every_model(backbone), backbone.depth))


def work_left(measurement: Measurement[Any, Any], precision: str) -> Work:
    """Return the work of completing a table in `precision`."""
    blocks = prompts = 0
    _, tasks = measurement.read(precision)
    for task in tasks:
        repeats = task.repeats
        blocks += executions(repeats, measurement.context.checkpoint.depth)
        if isinstance(task, CountsTask):
            prompts += len(repeats) * len(task.prompts)
    return Work(measurement.image_size, blocks, prompts)


class TimingProtocol(NamedTuple):
    """How much to time."""

    images: int
    warm_up: int  # batches
    passes: int  # of selection, and of exhaustive evaluation
    inference_passes: int


PAPER_PROTOCOL = TimingProtocol(images=100, warm_up=5, passes=5, inference_passes=10)
SHORT_PROTOCOL = TimingProtocol(images=2, warm_up=1, passes=3, inference_passes=5)


@dataclass(frozen=True)
class Timing:
    """One machine's costs. The procedures are named selection, exhaustive, sam and repeat."""

    hardware: str
    precision: str
    images: int
    candidates: int
    seconds: dict[str, list[float]]  # by procedure: each pass over the images
    peak_bytes: dict[str, int]  # by procedure: tensors, the weights among them
    # For each pair of inferences made in turn, the repeat's time over SAM's, less 1. Release 0.1.0
    # timed one model after the other, and has none.
    overheads: Sequence[float] = ()


@dataclass(frozen=True)
class MeasureCost:
    """Selection against exhaustive evaluation, and SAM against one repeat, on the same images."""

    context: MeasuringContext
    labelled: Sequence[LabelledImage]
    repeat: Repeat
    image_size: int  # the encoder's input for masks
    reference_image_size: int  # and for selection

    def images(self, protocol: TimingProtocol) -> list[LabelledImage]:
        """Return the images to time: distinct ones with a target, by the hash of their pixels."""
        distinct = {image.pixels.digest: image for image in self.labelled if image.targets}
        return [distinct[key] for key in sorted(distinct)[: protocol.images]]

    def stored(self) -> list[Timing]:
        """Return the timings of every machine."""
        rows = self.context.store.read(self._entry())
        return [Timing(**row) for name, row in rows.items() if name + IN_TURNS not in rows]

    def is_timed_here(self) -> bool:
        """Whether this machine has a timing in which the models took turns."""
        return self._machine() + IN_TURNS in self.context.store.read(self._entry())

    def work(self, protocol: TimingProtocol) -> list[Work]:
        """Return what timing by `protocol` would do."""
        backbone = self.context.checkpoint.backbone
        images = len(self.images(protocol))
        traversals = protocol.warm_up + images * protocol.passes
        pairs = protocol.warm_up + images * protocol.inference_passes
        exhaustive = traversal_work(backbone, self.image_size, traversals)
        pair = backbone.depth + executions([self.repeat], backbone.depth)
        return [
            traversal_work(backbone, self.reference_image_size, traversals),
            exhaustive._replace(decodings=traversals * len(every_model(backbone))),
            Work(self.image_size, pairs * pair, pairs * 2),
        ]

    def save(self, timing: Timing) -> None:
        """Store what `Stopwatch.time_costs` found on this machine."""
        self.context.store.write(self._entry(), {self._machine() + IN_TURNS: asdict(timing)})

    def _entry(self) -> str:
        pixels = [image.pixels.digest for image in self.images(PAPER_PROTOCOL)]
        settings = self.repeat, self.image_size, self.reference_image_size
        return digest("cost", VERSION, pixels, self.context.checkpoint.digest, settings)

    def _machine(self) -> str:
        accelerator = self.context.accelerator
        return digest(platform.node(), platform.machine(), accelerator, self.context.precision)


@dataclass(frozen=True)
class MeasureReruns:
    """The first images of `reference`, measured twice more, each time into an empty store."""

    reference: MeasureComponents

    def stored(self, table: Components) -> list[Components] | None:
        """Return both outcomes, if they are stored in the precision of `reference`'s `table`."""
        runs = self.reference.context.store.read(self._entry(table.precision)).get("runs")
        names = table.images[:RERUN_IMAGES]
        if not runs:
            return None
        return [Components(names, g, D, M, blocks=table.blocks) for g, D, M in np.array(runs)]

    def run(self, precision: str) -> None:
        """Measure, and store the outcome."""
        samples = self.reference.samples[:RERUN_IMAGES]
        runs = []
        for _ in range(2):
            with without_store(self.reference.context) as context:
                afresh = MeasureComponents(context, samples, self.reference.image_size)
                table = afresh.run(precision)
            runs.append(np.stack([table.g_local, table.D, table.M]).tolist())
        self.reference.context.store.write(self._entry(precision), {"runs": runs})

    def _entry(self, precision: str) -> str:
        pixels = [pixels.digest for pixels in self.reference.pixels[:RERUN_IMAGES]]
        weights = self.reference.context.checkpoint.digest
        return digest("twice", VERSION, pixels, weights, self.reference.image_size, precision)
