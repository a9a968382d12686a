"""The counts table: each model's pixel errors on labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rbsam.backbones.adapter import Adapter
from rbsam.backbones.repeats import Repeat, label
from rbsam.data import rle
from rbsam.data.prompts import STANDARD_PROMPTS, TIGHT, Box, Prompt, Target
from rbsam.data.samples import Sample
from rbsam.measure.base import Lab, Measurement
from rbsam.measure.labelled import LabelledImage
from rbsam.outline.fusion_constants import fusion_key
from rbsam.outline.views import Views
from rbsam.store import digest
from rbsam.tables import RULES, Counts

if TYPE_CHECKING:
    from rbsam.measure.frozen import FrozenRBSam

VERSION = 1  # raised whenever a change to the code would change a stored value


@dataclass(frozen=True)
class CountsTask:
    """Encode one image under some models, and score every box on each encoding."""

    sample: Sample
    shape: tuple[int, int]
    entries: dict[Repeat, str]
    rows: dict[str, tuple[Target, Box]]

    @property
    def boxes(self) -> list[Box]:
        """The distinct boxes."""
        return sorted({box for _, box in self.rows.values()})


class MeasureCounts(Measurement[Counts, CountsTask]):
    """One store entry per image and model, with its energy and one row per target and box."""

    def __init__(
        self,
        lab: Lab,
        images: Sequence[LabelledImage],
        repeats: Sequence[Repeat],
        prompts: Sequence[Prompt] = (TIGHT,),
        image_size: int = 1024,
        adapter: Adapter | None = None,
        also_decode: Sequence[Prompt] = (),
    ) -> None:
        self.lab, self.image_size, self.adapter = lab, image_size, adapter
        self.repeats, self.prompts = repeats, prompts
        self.decoded = (*prompts, *also_decode, *STANDARD_PROMPTS)
        self.images = [image for image in images if image.targets]
        # The table's first axis.
        self.targets = [(image, target) for image in self.images for target in image.targets]
        self.models = tuple("lora" if adapter else label(repeat) for repeat in repeats)

    def read(self, precision: str) -> tuple[Counts, list[CountsTask]]:
        shape = (len(self.targets), len(self.repeats), len(self.prompts), len(RULES), 3)
        counts, energy = np.zeros(shape, np.int64), np.zeros(shape[:2])
        tasks, stop = [], 0
        for image in self.images:
            start, stop = stop, stop + len(image.targets)
            keys = [[_row(image, t, prompt)[0] for prompt in self.prompts] for t in image.targets]
            missing = {}
            for model, repeat in enumerate(self.repeats):
                entry = self._entry(image, repeat, precision)
                rows = self.lab.store.read(entry)
                try:
                    energy[start:stop, model] = rows["energy"]
                    counts[start:stop, model] = [[rows[k]["counts"] for k in row] for row in keys]
                except KeyError:
                    missing[repeat] = entry
            if missing:
                wanted = dict(_row(image, t, p) for t in image.targets for p in self.decoded)
                tasks.append(CountsTask(image.sample, image.pixels.shape, missing, wanted))
        return self._table(counts, energy, precision), tasks

    def mask(self, index: int, model: str, rule: str, precision: str) -> np.ndarray:
        """The stored prediction for the table's target `index`, under its first prompt."""
        image, target = self.targets[index]
        entry = self._entry(image, self.repeats[self.models.index(model)], precision)
        row = self.lab.store.read(entry)[_row(image, target, self.prompts[0])[0]]
        # The second mask is left out where both rules take the same one.
        return rle.decode(row["masks"][0 if rule == "token0" else -1], image.pixels.shape)

    def repeats_of(self, task: CountsTask) -> Sequence[Repeat]:
        return list(task.entries)

    def module(self, precision: str) -> "FrozenRBSam":
        from rbsam.measure.scoring import CountsModule

        return CountsModule(
            self.lab.store, self.lab.checkpoint, self.image_size, precision, self.adapter
        )

    def _entry(self, image: LabelledImage, repeat: Repeat, precision: str) -> str:
        weights = self.lab.checkpoint.digest, self.adapter and self.adapter.digest
        return digest(
            "counts", VERSION, image.pixels.digest, weights, repeat, self.image_size, precision
        )

    def _table(self, counts: np.ndarray, energy: np.ndarray, precision: str) -> Counts:
        samples = [image.sample for image, _ in self.targets]
        groups, sites = [s.group for s in samples], [s.site for s in samples]
        return Counts(
            images=np.array([sample.name for sample in samples]),
            targets=np.array([target.label for _, target in self.targets]),
            folds=np.array([image.fold for image, _ in self.targets]),
            groups=np.array(groups) if all(groups) else None,
            sites=np.array(sites) if all(sites) else None,
            models=self.models,
            prompts=tuple(prompt.label for prompt in self.prompts),
            counts=counts,
            energy=energy,
            precision=precision,
        )


class MeasureFused(MeasureCounts):
    """The same table for masks fused from several views. Both rules hold the one mask."""

    def __init__(
        self,
        lab: Lab,
        images: Sequence[LabelledImage],
        repeats: Sequence[Repeat],
        prompts: Sequence[Prompt],
        views: Views,
    ) -> None:
        super().__init__(lab, images, repeats, prompts)
        self.views = views
        self.decoded = tuple(prompts)  # no others: each box needs encodings of its own
        self.models = tuple(f"{model}_fused" for model in self.models)

    def module(self, precision: str) -> "FrozenRBSam":
        from rbsam.measure.scoring import FusedModule

        return FusedModule(self.lab.store, self.lab.checkpoint, precision, self.views)

    def _entry(self, image: LabelledImage, repeat: Repeat, precision: str) -> str:
        return digest(super()._entry(image, repeat, precision), *fusion_key(self.views))


def _row(image: LabelledImage, target: Target, prompt: Prompt) -> tuple[str, tuple[Target, Box]]:
    """A row's key, and what it scores. Prompts that give the same box share a row."""
    box = prompt.box(target, image.pixels.shape, image.pixels.digest)
    return digest(target.mask, box), (target, box)
