"""SAM, its repeats and an adapter, scored on the same targets with the same prompts."""

from collections.abc import Sequence
from functools import reduce
from pathlib import PurePosixPath

import numpy as np

from rbsam.backbones.adapter import Adapter
from rbsam.backbones.repeats import SAM, Repeat
from rbsam.data import rle
from rbsam.data.prompts import Example, PromptRule
from rbsam.measure.counts import MeasureCounts, MeasureFused
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import MeasuringContext
from rbsam.measure.tasks import prompt_for
from rbsam.outline.views import Views
from rbsam.tables import Counts


class Comparison:
    """Plain SAM and `repeats`, then the adapter, then the masks that are fused from `views`.

    Each of the three needs encodings of its own, and so is one of `parts`. The other arguments are
    those of MeasureCounts and MeasureFused.
    """

    def __init__(
        self,
        context: MeasuringContext,
        images: Sequence[LabelledImage],
        repeats: Sequence[Repeat],
        prompts: Sequence[PromptRule],
        image_size: int,
        adapter: Adapter | None = None,
        also_decode: Sequence[PromptRule] = (),
        views: Views = (),
        tighten: bool | None = None,
    ) -> None:
        frozen = list(dict.fromkeys([SAM, *repeats]))
        self.parts = [
            MeasureCounts(context, images, frozen, prompts, image_size, None, also_decode)
        ]
        if adapter:
            trained = [adapter.provenance.repeat]
            self.parts.append(
                MeasureCounts(context, images, trained, prompts, image_size, adapter, also_decode)
            )
        if views:
            self.parts.append(MeasureFused(context, images, repeats, prompts, views, tighten))

    def run(self) -> Counts:
        """Return one table, SAM first, in one precision."""
        first = self.parts[0].run()
        others = [part.run(first.precision) for part in self.parts[1:]]
        return reduce(Counts.beside, others, first)

    def boundary_counts(self, precision: str) -> np.ndarray:
        """Return the counts of the boundaries, (target, model, rule, [tp, fp, fn])."""
        return np.concatenate([part.boundary_counts(precision) for part in self.parts], axis=1)

    def mask(self, index: int, model: str, rule: str, precision: str) -> np.ndarray:
        """Return a model's stored mask (H, W) for the table's target `index`."""
        [part] = [part for part in self.parts if model in part.models]
        return part.mask(index, model, rule, precision)

    def example(self, index: int, models: Sequence[str], rule: str, precision: str) -> Example:
        """Return the table's target `index`, with the stored masks of `models`."""
        first = self.parts[0]
        image, target = first.targets[index]
        return Example(
            name=f"{PurePosixPath(image.sample.name).stem}_target{target.label}",
            grey=image.sample.grey(),
            truth=rle.decode(target.mask, image.pixels.shape),
            box=prompt_for(image, target, first.prompts[0]).bounds,
            predictions={model: self.mask(index, model, rule, precision) for model in models},
        )
