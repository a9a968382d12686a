"""The two tables that models fill, and that every analysis reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import isnan
from typing import Any, ClassVar, Self

import numpy as np

RULES = ("token0", "best")  # which of SAM's three masks is scored


@dataclass(frozen=True)
class Components:
    """GTEE's measurements of each reference image under each candidate block.

    After a race, a candidate has NaN for the images that came after it had left.
    """

    COLUMNS: ClassVar = ("image", "block", "g_local", "D", "M")

    images: np.ndarray  # (image,) names
    g_local: np.ndarray  # (image, candidate)
    D: np.ndarray  # (image, candidate)
    M: np.ndarray  # (image, candidate)
    sites: np.ndarray | None = None  # (image,)
    precision: str = "fp32"
    blocks: tuple[Any, ...] = ()  # each column's block, or span in a search; 0, 1, ... if left out

    def __post_init__(self) -> None:
        if not self.blocks:
            object.__setattr__(self, "blocks", tuple(range(np.shape(self.D)[1])))

    def rows(self) -> Iterator[tuple[object, ...]]:
        """Yield one row of COLUMNS for each image and block that was measured."""
        values = np.stack([self.g_local, self.D, self.M], axis=-1).tolist()
        for image, by_block in zip(self.images.tolist(), values):
            for block, (g_local, D, M) in zip(self.blocks, by_block):
                if not isnan(D):
                    yield image, block, g_local, D, M


@dataclass(frozen=True)
class Counts:
    """Pixel counts of each target under each model, prompt and rule."""

    COLUMNS: ClassVar = ("image", "target", "model", "prompt", "rule", "tp", "fp", "fn")

    images: np.ndarray  # (target,) names; an image may hold several targets
    targets: np.ndarray  # (target,) labels
    folds: np.ndarray  # (target,)
    groups: np.ndarray | None  # (target,)
    sites: np.ndarray | None  # (target,)
    models: tuple[str, ...]
    prompts: tuple[str, ...]
    counts: np.ndarray  # (target, model, prompt, rule, [tp, fp, fn]) int64
    energy: np.ndarray  # (target, model): the terminal graph energy of the target's image
    precision: str = "fp32"

    def of(self, model: str) -> np.ndarray:
        """(target, rule, 3) for one model, under the table's first prompt."""
        return self.counts[:, self.models.index(model), 0]

    def beside(self, other: Self) -> Self:
        """This table and the models of another, of the same targets and prompts."""
        return replace(
            self,
            models=self.models + other.models,
            counts=np.concatenate([self.counts, other.counts], axis=1),
            energy=np.concatenate([self.energy, other.energy], axis=1),
        )

    def rows(self) -> Iterator[tuple[object, ...]]:
        """One row of COLUMNS for each target, model, prompt and rule."""
        targets = zip(self.images.tolist(), self.targets.tolist())
        names = product(targets, self.models, self.prompts, RULES)
        for (target, *name), counts in zip(names, self.counts.reshape(-1, 3).tolist()):
            yield (*target, *name, *counts)
