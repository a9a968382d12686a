"""The components table: GTEE's measurements of reference images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rbsam.data.samples import Sample
from rbsam.measure.base import Lab, Measurement, identify, in_threads
from rbsam.model.repeats import Repeat, candidates, label
from rbsam.store import digest
from rbsam.tables import Components

if TYPE_CHECKING:
    from rbsam.modules.frozen import FrozenRBSam

VERSION = 1  # raised whenever a change to the code would change a stored value
REFERENCE_SIZE = 256  # the paper's input size for selection


@dataclass(frozen=True)
class ComponentsTask:
    """Measure all candidates on one image."""

    sample: Sample
    entry: str


class MeasureComponents(Measurement[Components, ComponentsTask]):
    """One store entry per image, with one row per candidate."""

    def __init__(
        self, lab: Lab, samples: Sequence[Sample], image_size: int = REFERENCE_SIZE
    ) -> None:
        self.lab, self.samples, self.image_size = lab, samples, image_size
        self.pixels = in_threads(partial(identify, lab.store), samples)
        self.candidates = candidates(lab.checkpoint.depth)

    def read(self, precision: str) -> tuple[Components, list[ComponentsTask]]:
        labels = [label(repeat) for repeat in self.candidates]
        values = np.full((len(self.samples), len(labels), 3), np.nan)
        tasks = {}  # by entry, so that copies of an image are measured once
        for index, (sample, pixels) in enumerate(zip(self.samples, self.pixels)):
            weights = self.lab.checkpoint.digest
            entry = digest(
                "components", VERSION, pixels.digest, weights, self.image_size, precision
            )
            rows = self.lab.store.read(entry)
            if all(name in rows for name in labels):
                values[index] = [rows[name] for name in labels]
            else:
                tasks[entry] = ComponentsTask(sample, entry)
        g_local, D, M = np.moveaxis(values, -1, 0)
        images = np.array([sample.name for sample in self.samples])
        sites = [sample.site for sample in self.samples]
        table = Components(
            images, g_local, D, M, np.array(sites) if all(sites) else None, precision
        )
        return table, list(tasks.values())

    def repeats_of(self, task: ComponentsTask) -> Sequence[Repeat]:
        return [(), *self.candidates]

    def module(self, precision: str) -> "FrozenRBSam":
        from rbsam.modules.frozen import ComponentsModule

        return ComponentsModule(
            self.lab.store, self.lab.checkpoint.path, self.image_size, precision
        )
