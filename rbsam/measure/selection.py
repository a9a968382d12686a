"""From reference images to a repeat: the one way in which every caller selects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from rbsam.backbones.repeats import SAM, Extra, Repeat
from rbsam.data import structure
from rbsam.data.reference import POOL_SIZE, PrefixSampler, ReferenceSampler, reference_pool
from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError
from rbsam.gtee.race import race
from rbsam.gtee.score import Score
from rbsam.gtee.search import Search, SearchResult
from rbsam.gtee.selection import Selection, select
from rbsam.measure.components import MeasureComponents
from rbsam.measure.identity import in_threads, remember
from rbsam.measure.measurement import MeasuringContext, NotStored
from rbsam.store import Store


@dataclass(frozen=True)
class Choice:
    """The repeat, and the evidence for it."""

    selection: Selection  # among single blocks
    search: SearchResult | None
    samples: Sequence[Sample]  # the reference images, after any screening
    structures: dict[str, float]  # by name, of every image that was screened

    @property
    def repeat(self) -> Repeat:
        """The search's result, or else the selected block."""
        return self.search.repeat if self.search else (self.selection.block,)

    def cautions(self) -> list[str]:
        """Return the reasons to doubt the choice, in plain words."""
        cautions = self.selection.cautions()
        if self.structures and max(self.structures.values()) < structure.STRUCTURED:
            cautions.append(
                "No image shows much besides seabed, so this is a choice for seabed. "
                "For wrecks, repeat=paper is the safer one."
            )
        return cautions


@dataclass(frozen=True)
class SelectionMethod:
    """How to choose a repeat without labels. The defaults are the paper's.

    Attributes:
        score: The rule that ranks the candidates.
        reference: Takes the reference images from a data set's pool.
        structured: If given, only this many of them are measured: those with most structure.
        race: Whether a candidate is no longer measured once it cannot win.
        search: The search for several repeats, if its depth is above 0.
        seed: Fixes the resamples and the race.
    """

    score: Score
    reference: ReferenceSampler = field(default_factory=PrefixSampler)
    structured: int | None = None
    race: bool = False
    search: Search = field(default_factory=Search)
    seed: int = 0

    def pool(self, dataset: Dataset) -> list[Sample]:
        """Return the images that may serve as reference images."""
        return reference_pool(dataset, max(POOL_SIZE, self.reference.size))

    def reference_images(self, dataset: Dataset) -> list[Sample]:
        """Return the images that `reference` takes from the pool."""
        samples = list(self.reference.choose(self.pool(dataset)))
        if not samples:
            raise UserError(f"reference={self.reference.name} took no image from {dataset.name}.")
        return samples

    def choose(self, context: MeasuringContext, samples: Sequence[Sample]) -> Choice:
        """Measure what the method needs of the reference images `samples`, and choose."""
        structures = {}
        if self.structured:
            values = measure_structures(context.store, samples)
            structures = {sample.name: value for sample, value in zip(samples, values.tolist())}
            kept = structure.most_structured(values, self.structured)
            samples = [samples[index] for index in kept]
        backbone, images = context.checkpoint.backbone, range(len(samples))
        table = MeasureComponents(context, samples, self.reference.image_size)

        @cache  # a search without spans begins by ranking the single blocks
        def rank(extras: tuple[Extra, ...], base: Repeat) -> Selection:
            return select(table.part(images, extras, base), self.score, self.seed)

        # The search goes first: it measures the single blocks beside the spans, from one prefix.
        searched = None
        if self.search.depth:
            searched = self.search.run(partial(rank, tuple(backbone.extras(self.search.span))))
        if self.race:
            table.may_spread = False  # a round takes less time than starting other processes
            raced = race(table.part, len(samples), backbone.candidates, self.score, self.seed)
            selection = select(raced, self.score, self.seed)
        else:
            selection = rank(tuple(backbone.candidates), SAM)
        return Choice(selection, searched, samples, structures)

    def stored_choice(self, context: MeasuringContext, samples: Sequence[Sample]) -> Choice | None:
        """Return what `choose` would, if the store holds all that it needs; otherwise None."""
        try:
            return self.choose(replace(context, may_measure=False), samples)
        except NotStored:
            return None


def measure_structures(store: Store, samples: Sequence[Sample]) -> np.ndarray:
    """Return how much each sample shows besides seabed, (sample,). No model is run."""
    measure = partial(remember, store, f"structure, v{structure.VERSION}", structure.structure)
    return np.array(in_threads(measure, samples))
