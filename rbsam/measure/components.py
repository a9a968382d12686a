"""The components table: GTEE's measurements of reference images."""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np

from rbsam.backbones.repeats import SAM, Extra, Repeat
from rbsam.data.reference import REFERENCE_IMAGE_SIZE
from rbsam.data.samples import Sample
from rbsam.measure.identity import identify, in_threads
from rbsam.measure.measurement import Measurement, MeasuringContext
from rbsam.measure.tasks import ComponentsTask, components_row
from rbsam.store import digest
from rbsam.tables import Components
lazy from rbsam.measure.components_module import ComponentsModule
lazy from rbsam.measure.frozen import FrozenModule

VERSION = 1  # raised whenever a change to the code would change a stored value


class MeasureComponents(Measurement[Components, ComponentsTask]):
    """Every candidate of the backbone on `samples`. The store has an entry for each image."""

    def __init__(
        self,
        context: MeasuringContext,
        samples: Sequence[Sample],
        image_size: int = REFERENCE_IMAGE_SIZE,
    ) -> None:
        self.context, self.samples, self.image_size = context, samples, image_size
        self.pixels = in_threads(partial(identify, context.store), samples)
        self.base: Repeat = SAM
        self.extras: Sequence[Extra] = context.checkpoint.backbone.candidates
        self._parts_precision: str | None = None
        self._modules: dict[str, FrozenModule] = {}  # by precision, and shared by all parts

    def part(
        self, images: Sequence[int], extras: Sequence[Extra], base: Repeat = SAM
    ) -> Components:
        """Return the table of some image indices, under `extras` on top of the model `base`.

        All parts get the first one's precision.
        """
        part = copy.copy(self)
        part.samples = [self.samples[index] for index in images]
        part.pixels = [self.pixels[index] for index in images]
        part.base, part.extras = base, extras
        table = part.run(self._parts_precision)
        self._parts_precision = table.precision
        return table

    def read(self, precision: str) -> tuple[Components, list[ComponentsTask]]:
        weights = self.context.checkpoint.digest
        names = [components_row(self.base, extra) for extra in self.extras]
        values = np.empty((len(self.samples), len(names), 3))
        tasks = {}  # by entry, so that copies of an image are measured once
        for index, (sample, pixels) in enumerate(zip(self.samples, self.pixels)):
            entry = digest(
                "components", VERSION, pixels.digest, weights, self.image_size, precision
            )
            rows = self.context.store.read(entry)
            values[index] = [rows.get(name, [np.nan] * 3) for name in names]
            missing = [extra for extra, name in zip(self.extras, names) if name not in rows]
            if missing:
                tasks[entry] = ComponentsTask(sample, entry, self.base, missing)
        sites = [sample.site for sample in self.samples]
        table = Components(
            images=np.array([sample.name for sample in self.samples]),
            g_local=values[..., 0],
            D=values[..., 1],
            M=values[..., 2],
            sites=np.array(sites) if all(sites) else None,
            precision=precision,
            blocks=tuple(self.extras),
        )
        return table, list(tasks.values())

    def module(self, precision: str) -> FrozenModule:
        context = self.context
        # Parts in one process share a module, whose weights stay loaded from one to the next.
        if self.may_spread or precision not in self._modules:
            self._modules[precision] = ComponentsModule(
                context.store, context.checkpoint, self.image_size, precision
            )
        return self._modules[precision]
