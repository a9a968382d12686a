"""The counts table: each model's pixel errors on labelled images."""

from collections.abc import Iterator, Sequence

import numpy as np

from rbsam.backbones.adapter import Adapter
from rbsam.backbones.repeats import Repeat, label
from rbsam.data import rle
from rbsam.data.prompts import STANDARD_PROMPTS, TIGHT, PromptRule, Target
from rbsam.measure.boundary import boundary_counts
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import Measurement, MeasuringContext
from rbsam.measure.tasks import CountsTask, counts_row, prompt_for
from rbsam.outline.fusion_constants import CLICKS, fusion_key
from rbsam.outline.locator_constants import locator_digest
from rbsam.outline.views import Views, tightens
from rbsam.store import digest
from rbsam.tables import RULES, Counts
lazy from rbsam.measure.counts_module import CountsModule, FusedModule
lazy from rbsam.measure.frozen import FrozenModule

VERSION = 1  # raised whenever a change to the code would change a stored value


class MeasureCounts(Measurement[Counts, CountsTask]):
    """The store has an entry for each image and model: its energy, and a row for each prompt.

    Args:
        context: The store, the weights and the hardware.
        images: The images, of which those without a target are left out.
        repeats: The models.
        prompts: The table's prompts.
        image_size: The encoder's input, in pixels.
        adapter: Trained parameters to merge into the weights.
        also_decode: Prompts that are only stored, for a later table.
    """

    def __init__(
        self,
        context: MeasuringContext,
        images: Sequence[LabelledImage],
        repeats: Sequence[Repeat],
        prompts: Sequence[PromptRule] = (TIGHT,),
        image_size: int = 1024,
        adapter: Adapter | None = None,
        also_decode: Sequence[PromptRule] = (),
    ) -> None:
        self.context, self.image_size, self.adapter = context, image_size, adapter
        self.repeats, self.prompts = repeats, prompts
        self.decoded = (*prompts, *also_decode, *STANDARD_PROMPTS)
        self.images = [image for image in images if image.targets]
        self.models = tuple("lora" if adapter else label(repeat) for repeat in repeats)
        # The table's first axis, and the store's name for each target under each prompt.
        self.targets = [(image, target) for image in self.images for target in image.targets]
        self.row_names = [self._row_names(image, target) for image, target in self.targets]

    def read(self, precision: str) -> tuple[Counts, list[CountsTask]]:
        shape = (len(self.targets), len(self.repeats), len(self.prompts), len(RULES), 3)
        counts, energy = np.zeros(shape, np.int64), np.zeros(shape[:2])
        tasks = []
        for image, indices in self._indices_by_image():
            missing = {}
            for model, repeat in enumerate(self.repeats):
                entry = self._entry(image, repeat, precision)
                rows = self.context.store.read(entry)
                try:
                    for index in indices:
                        energy[index, model] = rows["energy"]
                        counts[index, model] = [rows[n]["counts"] for n in self.row_names[index]]
                except KeyError:
                    missing[repeat] = entry
            if missing:
                tasks.append(CountsTask(image, missing, self.decoded))
        return self._table(counts, energy, precision), tasks

    def mask(self, index: int, model: str, rule: str, precision: str) -> np.ndarray:
        """Return the stored mask (H, W) for the table's target `index`, under its first prompt."""
        image, _ = self.targets[index]
        entry = self._entry(image, self.repeats[self.models.index(model)], precision)
        coded = self.context.store.read(entry)[self.row_names[index][0]]["masks"]
        return _decode_by_rule(coded, image)[RULES.index(rule)]

    def masks(self, model: str, precision: str) -> Iterator[list[np.ndarray]]:
        """Yield each target's stored masks (H, W) under the first prompt, one for each rule."""
        repeat = self.repeats[self.models.index(model)]
        for image, indices in self._indices_by_image():
            rows = self.context.store.read(self._entry(image, repeat, precision))
            for index in indices:
                yield _decode_by_rule(rows[self.row_names[index][0]]["masks"], image)

    def boundary_counts(self, precision: str) -> np.ndarray:
        """Return the counts of the masks' boundaries, (target, model, rule, [tp, fp, fn]).

        They follow from the stored masks of the first prompt, and are stored in their turn.
        """
        counts = np.zeros((len(self.targets), len(self.repeats), len(RULES), 3), np.int64)
        for image, indices in self._indices_by_image():
            shape = image.pixels.shape
            for model, repeat in enumerate(self.repeats):
                entry = self._entry(image, repeat, precision)
                rows, new_rows = self.context.store.read(entry), {}
                for index, target in zip(indices, image.targets):
                    name = self.row_names[index][0]
                    key = f"boundary of {name}"
                    if key not in rows:
                        masks = [rle.decode(mask, shape) for mask in rows[name]["masks"]]
                        truth = rle.decode(target.mask, shape)
                        rows[key] = new_rows[key] = boundary_counts(masks, truth)
                    counts[index, model] = rows[key][0], rows[key][-1]
                if new_rows:
                    self.context.store.write(entry, new_rows)
        return counts

    def module(self, precision: str) -> FrozenModule:
        store, checkpoint = self.context.store, self.context.checkpoint
        return CountsModule(store, checkpoint, self.image_size, precision, self.adapter)

    def _indices_by_image(self) -> Iterator[tuple[LabelledImage, range]]:
        """Each image, with the places of its targets on the table's first axis."""
        start = 0
        for image in self.images:
            yield image, range(start, start + len(image.targets))
            start += len(image.targets)

    def _row_names(self, image: LabelledImage, target: Target) -> list[str]:
        return [counts_row(target, prompt_for(image, target, rule)) for rule in self.prompts]

    def _entry(self, image: LabelledImage, repeat: Repeat, precision: str) -> str:
        weights = self.context.checkpoint.digest, self.adapter and self.adapter.digest
        return digest(
            "counts", VERSION, image.pixels.digest, weights, repeat, self.image_size, precision
        )

    def _table(self, counts: np.ndarray, energy: np.ndarray, precision: str) -> Counts:
        samples = [image.sample for image, _ in self.targets]
        groups = [sample.group for sample in samples]
        sites = [sample.site for sample in samples]
        return Counts(
            images=np.array([sample.name for sample in samples]),
            targets=np.array([target.label for _, target in self.targets]),
            folds=np.array([image.fold for image, _ in self.targets]),
            groups=np.array(groups) if all(groups) else None,
            sites=np.array(sites) if all(sites) else None,
            models=self.models,
            prompts=tuple(rule.label for rule in self.prompts),
            counts=counts,
            energy=energy,
            precision=precision,
        )


def _decode_by_rule(coded: Sequence[str], image: LabelledImage) -> list[np.ndarray]:
    """A row's masks, one for each rule. It holds only one where both rules take the same."""
    masks = [rle.decode(mask, image.pixels.shape) for mask in coded]
    return [masks[0], masks[-1]]


class MeasureFused(MeasureCounts):
    """The same table for masks fused from `views`. There is one mask, which both rules score.

    The locator finds the target of a prompt without a box. `tighten` is as in `segment`.
    """

    def __init__(
        self,
        context: MeasuringContext,
        images: Sequence[LabelledImage],
        repeats: Sequence[Repeat],
        prompts: Sequence[PromptRule],
        views: Views,
        tighten: bool | None = None,
    ) -> None:
        super().__init__(context, images, repeats, prompts)
        self.views, self.tighten = views, tightens(tighten, context.checkpoint.backbone, views)
        self.decoded = tuple(prompts)  # no others: each box needs encodings of its own
        self.models = tuple(f"{model}_fused" for model in self.models)
        given = [prompt_for(*target, rule) for target in self.targets for rule in prompts]
        has_points = any(prompt.include or prompt.exclude for prompt in given)
        has_locator = self.tighten or has_points
        self._locator_key = (self.tighten, locator_digest(), CLICKS) if has_locator else ()

    def module(self, precision: str) -> FrozenModule:
        store, checkpoint = self.context.store, self.context.checkpoint
        return FusedModule(store, checkpoint, precision, self.views, self.tighten)

    def _entry(self, image: LabelledImage, repeat: Repeat, precision: str) -> str:
        return digest(
            super()._entry(image, repeat, precision), *fusion_key(self.views), *self._locator_key
        )
