"""How the choice of block depends on the reference images, the score's rule and its constants.

A winner is a column of the components table; `Components.blocks` gives its block.
"""

import copy
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from rbsam.data.reference import draw_sets
from rbsam.data.structure import most_structured
from rbsam.gtee.score import ABLATIONS, Score
from rbsam.tables import Components

DRAWS = 500
SIZES = (25, 50, 75, *range(100, 1001, 100))
SMALL_SIZES = (5, 10, 15, 20)  # added where the pool is too small to trace a curve
GRID = {
    "eps": (0.001, 0.003, 0.01, 0.03, 0.1),
    "nu": (0, 0.001, 0.01, 0.03, 0.1),
    "lam": (0, 0.1, 0.25, 0.5, 1),
}


def winner(table: Components, score: Score) -> int:
    """Return the column that all of the table's images select."""
    return int(score.aggregate(score.image_scores(table)).argmax())


def score_rules(score: Score) -> list[Score]:
    """Return the paper's five rules with the constants of `score`, then `score` if it is new."""
    rules = [rule(score.eps, score.nu, score.lam) for rule in (Score, *ABLATIONS)]
    return rules if score in rules else [*rules, score]


def with_constants(score: Score, eps: float, nu: float, lam: float) -> Score:
    """Return the same rule with other constants. A subclass may have any `__init__` of its own."""
    changed = copy.copy(score)
    vars(changed).update(eps=eps, nu=nu, lam=lam)
    return changed


def constant_grid(table: Components, score: Score) -> np.ndarray:
    """Return the block, (eps, nu, lam), that the rule of `score` selects at each point of GRID."""
    blocks = []
    for eps, nu, lam in product(*GRID.values()):
        blocks.append(table.blocks[winner(table, with_constants(score, eps, nu, lam))])
    return np.reshape(blocks, [len(values) for values in GRID.values()])


@dataclass(frozen=True)
class ReferencePool:
    """The scored images from which reference sets are drawn, and how a set selects its block."""

    q: np.ndarray  # (image, candidate)
    sites: np.ndarray | None  # (image,)
    score: Score
    reference_size: int  # of the set that the selection itself started from
    structured: int | None = None  # only so many images of a set count: those with most structure
    structures: np.ndarray | None = None  # (image,), where `structured` is set

    def __len__(self) -> int:
        return len(self.q)

    @property
    def draw_size(self) -> int:
        """`reference_size`, or half the pool where every set of that size would be all of it."""
        return self.reference_size if self.reference_size < len(self) else max(1, len(self) // 2)

    def without(self, site: str) -> Self:
        """Return the pool of the other sites' images."""
        assert self.sites is not None
        kept = self.sites != site
        structures = None if self.structures is None else self.structures[kept]
        return replace(self, q=self.q[kept], sites=self.sites[kept], structures=structures)

    def scores(self, images: np.ndarray | slice) -> np.ndarray:
        """Return Q, (candidate,), of one reference set, given as an index into the pool."""
        q = self.q[images]
        if self.structured and self.structures is not None:
            q = q[most_structured(self.structures[images], self.structured)]
        return self.score.aggregate(q)

    def shares(
        self, size: int, seed: int | np.random.Generator, stratified: bool = False
    ) -> np.ndarray:
        """Return the share, (candidate,), that each wins of DRAWS random sets of `size` images."""
        sites = self.sites if stratified else None
        sets = draw_sets(len(self), size, DRAWS, np.random.default_rng(seed), sites)
        if self.structured:
            winners = np.array([self.scores(images).argmax() for images in sets])
        else:
            winners = self.score.choices(self.q, sets)
        return np.bincount(winners, minlength=self.q.shape[1]) / DRAWS


class SizeResult(NamedTuple):
    """The choice of the pool's first `size` images, and of uniform sets of as many."""

    size: int
    winner: int
    gap: float  # between the two highest Q
    shares: np.ndarray  # (candidate,)


def reference_sizes(pool: ReferencePool, seed: int = 0) -> list[SizeResult]:
    """Return the result at each of the paper's sizes that the pool exceeds, then at its own."""
    usual = SIZES if len(pool) >= 100 else SMALL_SIZES + SIZES
    sizes = [size for size in usual if size < len(pool)]
    results = []
    for size in [*sizes, len(pool)]:
        Q = pool.scores(slice(size))
        gap = float(np.ptp(np.sort(Q)[-2:]))
        shares = pool.shares(size, seed) if size < len(pool) else np.eye(len(Q))[Q.argmax()]
        results.append(SizeResult(size, int(Q.argmax()), gap, shares))
    return results
