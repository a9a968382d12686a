"""From reference images to a repeat: the paper's procedure, and the ways beyond it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rbsam.backbones.repeats import Repeat, extras
from rbsam.data import structure
from rbsam.data.samples import Sample
from rbsam.gtee.race import race
from rbsam.gtee.score import Score, Selection, select
from rbsam.gtee.search import Search, search
from rbsam.measure.base import Lab
from rbsam.measure.components import REFERENCE_SIZE, MeasureComponents
from rbsam.measure.identity import in_threads, remember


@dataclass(frozen=True)
class Procedure:
    """How to choose. The defaults are the paper's."""

    score: Score
    image_size: int = REFERENCE_SIZE
    seed: int = 0
    structured: int | None = None  # only this many images, those with most structure, are measured
    race: bool = False
    depth: int = 0  # of the search for several repeats; 0 is none
    width: int = 1
    span: int = 1  # the most blocks that one step of it repeats


@dataclass(frozen=True)
class Choice:
    """The repeat, and the evidence for it."""

    selection: Selection  # among single blocks
    search: Search | None
    samples: Sequence[Sample]  # that carried the choice
    structures: dict[str, float]  # by name, of every image that was screened

    @property
    def repeat(self) -> Repeat:
        return self.search.repeat if self.search else (self.selection.block,)

    def cautions(self) -> list[str]:
        """Reasons to doubt the choice, in plain words."""
        cautions = self.selection.cautions()
        if self.structures and max(self.structures.values()) < structure.STRUCTURED:
            cautions.append(
                "No image shows much besides seabed, so this is a choice for seabed. "
                "For wrecks, repeat=paper is the safer one."
            )
        return cautions


def choose(lab: Lab, samples: Sequence[Sample], how: Procedure) -> Choice:
    """Measure what the procedure needs of `samples`, and choose."""
    structures = {}
    if how.structured:
        question = f"structure, v{structure.VERSION}"
        found = in_threads(partial(remember, lab.store, question, structure.structure), samples)
        structures = {sample.name: value for sample, value in zip(samples, found)}
        samples = [samples[i] for i in structure.most_structured(np.array(found), how.structured)]
    table, blocks = MeasureComponents(lab, samples, how.image_size), lab.checkpoint.depth
    images, steps = range(len(samples)), extras(blocks, how.span)

    def rank(base: Repeat) -> Selection:
        return select(table.part(images, steps, base), how.score, how.seed)

    # The search goes first: it measures the single blocks beside the spans, from one prefix.
    found_by_search = search(rank, steps, how.depth, how.width) if how.depth else None
    if how.race:
        singles = race(table.part, len(samples), blocks, how.score, how.seed)
    else:
        singles = table.part(images, range(blocks))
    return Choice(select(singles, how.score, how.seed), found_by_search, samples, structures)
