"""SAM, its repeats and an adapter, scored on the same targets with the same boxes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import PurePosixPath

from rbsam.backbones.adapter import Adapter
from rbsam.backbones.repeats import SAM, Repeat
from rbsam.data import rle
from rbsam.data.prompts import Example, Prompt
from rbsam.measure.base import Lab
from rbsam.measure.counts import MeasureCounts, MeasureFused
from rbsam.measure.labelled import LabelledImage
from rbsam.outline.views import Views
from rbsam.tables import Counts


class Comparison:
    """An adapter and fused masks need encodings of their own, so each is measured apart."""

    def __init__(
        self,
        lab: Lab,
        images: Sequence[LabelledImage],
        repeats: Sequence[Repeat],
        prompts: Sequence[Prompt],
        image_size: int,
        adapter: Adapter | None = None,
        also_decode: Sequence[Prompt] = (),
        views: Views = (),
    ) -> None:
        models: list[tuple[list[Repeat], Adapter | None]] = [
            (list(dict.fromkeys([SAM, *repeats])), None)
        ]
        if adapter:
            models.append(([adapter.provenance.repeat], adapter))
        self.parts = [
            MeasureCounts(lab, images, group, prompts, image_size, weights, also_decode)
            for group, weights in models
        ]
        if views:
            self.parts.append(MeasureFused(lab, images, repeats, prompts, views))

    def run(self) -> Counts:
        """One table, SAM first, in one precision."""
        tables: list[Counts] = []
        for part in self.parts:
            if tables:
                part.lab = replace(part.lab, precision=tables[0].precision)
            tables.append(part.run())
        return reduce(Counts.beside, tables)

    def example(self, index: int, models: Sequence[str], rule: str, precision: str) -> Example:
        """The table's target `index`, with the stored masks of `models`."""
        first = self.parts[0]
        image, target = first.targets[index]
        part_of = {model: part for part in self.parts for model in part.models}
        return Example(
            name=f"{PurePosixPath(image.sample.name).stem}_target{target.label}",
            grey=image.sample.grey(),
            truth=rle.decode(target.mask, image.pixels.shape),
            box=first.prompts[0].box(target, image.pixels.shape, image.pixels.digest),
            predictions={m: part_of[m].mask(index, m, rule, precision) for m in models},
        )
