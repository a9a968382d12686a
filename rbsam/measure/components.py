"""The components table: GTEE's measurements of reference images."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rbsam.backbones.repeats import SAM, Extra, Repeat, extended, extras, label
from rbsam.data.samples import Sample
from rbsam.measure.base import Lab, Measurement
from rbsam.measure.identity import identify, in_threads
from rbsam.store import digest
from rbsam.tables import Components

if TYPE_CHECKING:
    from rbsam.measure.frozen import FrozenRBSam

VERSION = 1  # raised whenever a change to the code would change a stored value
REFERENCE_SIZE = 256  # the paper's input size for selection


@dataclass(frozen=True)
class ComponentsTask:
    """Measure on one image what each of `extras` does to the model `base`."""

    sample: Sample
    entry: str
    base: Repeat
    extras: Sequence[Extra]


def row_name(base: Repeat, extra: Extra) -> str:
    """b4 for a candidate of the paper's, and b4 on b1 for one that extends b1."""
    return label((extra,)) + (f" on {label(base)}" if base else "")


class MeasureComponents(Measurement[Components, ComponentsTask]):
    """One store entry per image, with one row per candidate: the paper's, unless `part` says."""

    def __init__(
        self, lab: Lab, samples: Sequence[Sample], image_size: int = REFERENCE_SIZE
    ) -> None:
        self.lab, self.samples, self.image_size = lab, samples, image_size
        self.pixels = in_threads(partial(identify, lab.store), samples)
        self.base: Repeat = SAM
        self.extras: Sequence[Extra] = extras(lab.checkpoint.depth)

    def part(
        self, images: Sequence[int], extras: Sequence[Extra], base: Repeat = SAM
    ) -> Components:
        """The table of some images and candidates. All parts get the first one's precision."""
        part = copy.copy(self)
        part.samples = [self.samples[index] for index in images]
        part.pixels = [self.pixels[index] for index in images]
        part.base, part.extras = base, extras
        table = part.run()
        self.lab = replace(self.lab, precision=table.precision)
        return table

    def read(self, precision: str) -> tuple[Components, list[ComponentsTask]]:
        names = [row_name(self.base, extra) for extra in self.extras]
        values = np.empty((len(self.samples), len(names), 3))
        tasks = {}  # by entry, so that copies of an image are measured once
        for index, (sample, pixels) in enumerate(zip(self.samples, self.pixels)):
            weights = self.lab.checkpoint.digest
            entry = digest(
                "components", VERSION, pixels.digest, weights, self.image_size, precision
            )
            rows = self.lab.store.read(entry)
            values[index] = [rows.get(name, [np.nan] * 3) for name in names]
            if missing := [x for x, name in zip(self.extras, names) if name not in rows]:
                tasks[entry] = ComponentsTask(sample, entry, self.base, missing)
        g_local, D, M = np.moveaxis(values, -1, 0)
        images = np.array([sample.name for sample in self.samples])
        sites = [sample.site for sample in self.samples]
        table = Components(
            images, g_local, D, M, np.array(sites) if all(sites) else None, precision
        )
        return table, list(tasks.values())

    def repeats_of(self, task: ComponentsTask) -> Sequence[Repeat]:
        return [task.base, *(extended(task.base, extra) for extra in task.extras)]

    def module(self, precision: str) -> "FrozenRBSam":
        from rbsam.measure.frozen import ComponentsModule

        return ComponentsModule(self.lab.store, self.lab.checkpoint, self.image_size, precision)
