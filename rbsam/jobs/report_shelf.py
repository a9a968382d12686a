"""One backbone's measurements for a report: which are stored, and how to get the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from omegaconf import DictConfig

from rbsam.backbones.backbone import as_backbone
from rbsam.backbones.checkpoints import known_checkpoints
from rbsam.backbones.repeats import SAM, candidates
from rbsam.data.prompts import STANDARD_PROMPTS, TIGHT
from rbsam.data.samples import Dataset
from rbsam.gtee.score import Score
from rbsam.gtee.selection import Selection, select
from rbsam.jobs.selecting import reference_images
from rbsam.measure.adapters import kept_adapters, unseen_by
from rbsam.measure.comparison import Comparison
from rbsam.measure.components import MeasureComponents
from rbsam.measure.cost import MeasureCost, MeasureTwice, Timing
from rbsam.measure.counts import MeasureCounts
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import MeasuringContext
from rbsam.tables import Components, Counts

BACKBONES = ("vit_b", "vit_l", "vit_h")


class Stock(NamedTuple):
    """What the store holds. None stands for a table that is not complete."""

    selection: Selection | None
    block: int
    pool: Components | None
    candidates: Counts | None
    counts: Counts | None  # `candidates`, or else SAM and `block` alone
    prompts: Counts | None
    comparator: list[Counts | None]  # by fold
    timings: list[Timing]
    twice: list[Components] | None


@dataclass(frozen=True)
class Shelf:
    """The measurements that the studies need. Nothing here runs a model."""

    cfg: DictConfig
    context: MeasuringContext
    score: Score
    dataset: Dataset
    images: Sequence[LabelledImage]  # none, for a folder without masks

    @property
    def has_targets(self) -> bool:
        return any(image.targets for image in self.images)

    @cached_property
    def pool(self) -> MeasureComponents:
        samples, _ = reference_images(self.cfg, self.dataset)
        return MeasureComponents(self.context, samples, self.cfg.reference.image_size)

    @cached_property
    def reference(self) -> MeasureComponents:
        _, samples = reference_images(self.cfg, self.dataset)
        return MeasureComponents(self.context, samples, self.cfg.reference.image_size)

    def selection(self) -> Selection | None:
        """The choice, if the reference images are stored."""
        table = self.reference.stored()
        return select(table, self.score, self.cfg.seed) if table else None

    def stock(self) -> Stock:
        """Read the store. While no selection is there, the block is the paper's."""
        selection = self.selection()
        block = selection.block if selection else self.cfg.backbone.block
        every = self.counts()
        return Stock(
            selection=selection,
            block=block,
            pool=self.pool.stored(),
            candidates=every,
            counts=every or self.counts(block),
            prompts=self.prompts(block).stored() if self.has_targets else None,
            comparator=[part.stored() for part in self.comparator()],
            timings=self.cost(block).stored(),
            twice=self.twice().stored(selection.components) if selection else None,
        )

    def counts(self, block: int | None = None) -> Counts | None:
        """The table of `models`, if it is stored."""
        return self.models(block).parts[0].stored() if self.has_targets else None

    def models(self, block: int | None = None) -> Comparison:
        """SAM and one block, or else SAM and every candidate, with tight boxes."""
        repeats = candidates(self.context.checkpoint.depth) if block is None else [(block,)]
        return Comparison(self.context, self.images, repeats, [TIGHT], self.cfg.image_size)

    def prompts(self, block: int) -> MeasureCounts:
        """SAM and one block under every standard prompt."""
        repeats = [SAM, (block,)]
        return MeasureCounts(
            self.context, self.images, repeats, STANDARD_PROMPTS, self.cfg.image_size
        )

    def comparator(self) -> list[MeasureCounts]:
        """Each fold under its own adapter; nothing until every fold with a target has one."""
        adapters, parts = kept_adapters(self.context, self.images), []
        for fold in sorted({image.fold for image in self.images if image.targets}):
            if not (adapter := adapters.get(fold)):
                return []
            trained = adapter.provenance
            held_out = unseen_by(trained, [i for i in self.images if i.fold == fold])
            parts.append(
                MeasureCounts(
                    self.context, held_out, [trained.repeat], [TIGHT], trained.image_size, adapter
                )
            )
        return parts

    def cost(self, block: int) -> MeasureCost:
        sizes = self.cfg.image_size, self.cfg.reference.image_size
        return MeasureCost(self.context, self.images, (block,), *sizes)

    def twice(self) -> MeasureTwice:
        return MeasureTwice(self.reference)

    def with_backbone(self, name: str) -> "Shelf | None":
        """Another backbone with its own constants, if the store knows its weights."""
        settings = as_backbone(name)
        score = Score(self.score.rule, settings.eps, settings.nu, settings.lam)
        shelves = (
            replace(self, context=replace(self.context, checkpoint=checkpoint), score=score)
            for checkpoint in known_checkpoints(self.context.store, settings)
        )
        return next((shelf for shelf in shelves if shelf.selection()), None)
