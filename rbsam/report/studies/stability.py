"""How the choice of block depends on the reference images, the score's rule and its constants."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from rbsam.data.reference import draw_sets
from rbsam.gtee.score import SCORE_RULES, Score
from rbsam.tables import Components

DRAWS = 500
SIZES = (25, 50, 75, *range(100, 1001, 100))
SMALL_SIZES = (5, 10, 15, 20)  # added where the pool is too small to trace a curve
GRID = {
    "eps": (0.001, 0.003, 0.01, 0.03, 0.1),
    "nu": (0, 0.001, 0.01, 0.03, 0.1),
    "lam": (0, 0.1, 0.25, 0.5, 1),
}


def choice(table: Components, score: Score) -> int:
    """The block that all of the table's images select."""
    return int(score.aggregate(score.image_scores(table)).argmax())


def score_rules(table: Components, score: Score) -> dict[str, int]:
    """The choice of each of the five rules, with the constants of `score`."""
    return {rule: choice(table, replace(score, rule=rule)) for rule in SCORE_RULES}


def constant_grid(table: Components) -> np.ndarray:
    """GTEE's choice (eps, nu, lam) at each point of GRID."""
    choices = [choice(table, Score("gtee", *point)) for point in product(*GRID.values())]
    return np.reshape(choices, [len(values) for values in GRID.values()])


def draw_size(pool: int, size: int) -> int:
    """`size`, or half the pool where every set of that size would be the whole pool."""
    return size if size < pool else max(1, pool // 2)


def shares(
    q: np.ndarray,
    score: Score,
    size: int,
    seed: int | np.random.Generator,
    sites: np.ndarray | None = None,
) -> np.ndarray:
    """The share (block,) of DRAWS sets that each block wins; stratified, given `sites`."""
    sets = draw_sets(len(q), size, DRAWS, np.random.default_rng(seed), sites)
    return np.bincount(score.choices(q, sets), minlength=q.shape[1]) / DRAWS


class AtSize(NamedTuple):
    """The pool's first `size` images, and uniform sets of as many."""

    size: int
    block: int
    gap: float  # between the two highest Q
    shares: np.ndarray  # (block,)


def reference_sizes(pool: Components, score: Score, seed: int = 0) -> list[AtSize]:
    """The paper's sizes as far as the pool reaches, then the whole pool."""
    q, found = score.image_scores(pool), []
    sizes = SIZES if len(q) >= 100 else SMALL_SIZES + SIZES
    for size in [*(size for size in sizes if size < len(q)), len(q)]:
        scores = score.aggregate(q[:size])
        block, gap = int(scores.argmax()), float(np.ptp(np.sort(scores)[-2:]))
        won = shares(q, score, size, seed) if size < len(q) else np.eye(len(scores))[block]
        found.append(AtSize(size, block, gap, won))
    return found
