"""What measuring costs, and whether it repeats. Stored outcomes are read without torch."""

import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rbsam.backbones.repeats import SAM, Repeat, candidates, executions
from rbsam.measure.components import MeasureComponents
from rbsam.measure.counts import CountsTask
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import Measurement, MeasuringContext
from rbsam.store import digest
from rbsam.tables import Components

VERSION = 1  # raised whenever a stored outcome changes its form or meaning
REPEATED_IMAGES = 5


class Work(NamedTuple):
    """Block executions at one input size, and boxes decoded."""

    image_size: int
    executions: int
    decodings: int = 0


def work_left(measurement: Measurement[Any, Any], precision: str) -> Work:
    """What it would take to complete the table."""
    blocks = boxes = 0
    for task in measurement.read(precision)[1]:
        repeats = measurement.repeats_of(task)
        blocks += executions(repeats, measurement.context.checkpoint.depth)
        boxes += len(repeats) * len(task.rows) if isinstance(task, CountsTask) else 0
    return Work(measurement.image_size, blocks, boxes)


class Protocol(NamedTuple):
    """How much to time."""

    images: int
    warm_up: int  # batches
    passes: int
    inference_passes: int


PAPER, SHORT = Protocol(100, 5, 5, 10), Protocol(2, 1, 3, 3)


@dataclass(frozen=True)
class Timing:
    """One machine's costs. The procedures are selection, exhaustive, sam and repeat."""

    hardware: str
    precision: str
    images: int
    candidates: int
    seconds: dict[str, list[float]]  # by procedure: each pass over the images
    peak_bytes: dict[str, int]  # by procedure: tensors, the weights among them


@dataclass(frozen=True)
class MeasureCost:
    """Selection against exhaustive evaluation, and SAM against one repeat, on the same images."""

    context: MeasuringContext
    labelled: Sequence[LabelledImage]
    repeat: Repeat
    image_size: int
    reference_size: int  # the input size of selection

    def images(self, protocol: Protocol) -> list[LabelledImage]:
        """Distinct images with a target, in the order of their pixels' hashes."""
        distinct = {image.pixels.digest: image for image in self.labelled if image.targets}
        return [distinct[key] for key in sorted(distinct)[: protocol.images]]

    def stored(self, here: bool = False) -> list[Timing]:
        """The timings of every machine, or of this one."""
        rows = self.context.store.read(self._entry())
        return [Timing(**row) for key, row in rows.items() if not here or key == self._machine()]

    def work(self, protocol: Protocol) -> list[Work]:
        """What `run` would do."""
        depth, images = self.context.checkpoint.depth, len(self.images(protocol))
        traversal = executions([SAM, *candidates(depth)], depth)
        timed = protocol.warm_up + images * protocol.passes
        inferred = protocol.warm_up + images * protocol.inference_passes
        return [
            Work(self.reference_size, timed * traversal),
            Work(self.image_size, timed * traversal, timed * (depth + 1)),
            Work(self.image_size, inferred * (2 * depth + 1), inferred * 2),
        ]

    def run(self, protocol: Protocol) -> None:
        """Time this machine, and keep the outcome."""
        from rbsam.measure.stopwatch import Stopwatch

        timing = Stopwatch(self.context).costs(self, protocol)
        self.context.store.write(self._entry(), {self._machine(): asdict(timing)})

    def _entry(self) -> str:
        pixels = [image.pixels.digest for image in self.images(PAPER)]
        settings = self.repeat, self.image_size, self.reference_size
        return digest("cost", VERSION, pixels, self.context.checkpoint.digest, settings)

    def _machine(self) -> str:
        accelerator = self.context.trainer.get("accelerator", "auto")
        return digest(platform.node(), platform.machine(), accelerator, self.context.precision)


@dataclass(frozen=True)
class MeasureTwice:
    """The first reference images, measured twice more, each time into an empty store."""

    reference: MeasureComponents

    def stored(self, table: Components) -> list[Components] | None:
        """Both outcomes, in the form and precision of the reference images' `table`."""
        runs = self.reference.context.store.read(self._entry(table.precision)).get("runs")
        names = table.images[:REPEATED_IMAGES]
        return runs and [Components(names, *np.array(run)) for run in runs]

    def work(self) -> Work:
        """What `run` would do."""
        depth, images = self.reference.context.checkpoint.depth, len(self.reference.samples)
        traversal = executions([SAM, *candidates(depth)], depth)
        return Work(self.reference.image_size, 2 * min(images, REPEATED_IMAGES) * traversal)

    def run(self, precision: str) -> None:
        """Measure, and keep the outcome."""
        from rbsam.measure.stopwatch import without_store

        samples, runs = self.reference.samples[:REPEATED_IMAGES], []
        for _ in range(2):
            with without_store(replace(self.reference.context, precision=precision)) as context:
                table = MeasureComponents(context, samples, self.reference.image_size).run()
            runs.append(np.stack([table.g_local, table.D, table.M]).tolist())
        self.reference.context.store.write(self._entry(precision), {"runs": runs})

    def _entry(self, precision: str) -> str:
        pixels = [pixels.digest for pixels in self.reference.pixels[:REPEATED_IMAGES]]
        weights, size = self.reference.context.checkpoint.digest, self.reference.image_size
        return digest("twice", VERSION, pixels, weights, size, precision)
