"""From measured components to a choice of block, and how sure that choice is."""

from dataclasses import dataclass

import numpy as np

from rbsam.errors import UserError
from rbsam.tables import Components

SCORE_RULES = ("gtee", "no_drift", "median", "terminal", "local")
RESAMPLES = 1000
NEAR_TIE = 0.75  # a choice with less bootstrap agreement is called a near tie
FEW_IMAGES = 10  # below this, the bootstrap itself is not to be trusted
VALUES_AT_ONCE = 2**21  # bounds the memory of many draws


@dataclass(frozen=True)
class Score:
    """GTEE, or one of its ablations. The defaults are the paper's for ViT-B."""

    rule: str = "gtee"
    eps: float = 0.01
    nu: float = 0.01
    lam: float = 0.25

    def __post_init__(self) -> None:
        if self.rule not in SCORE_RULES:
            raise UserError(f"score must be one of {', '.join(SCORE_RULES)}; got {self.rule}.")
        if not (self.eps > 0 and self.nu >= 0 and self.lam >= 0):
            raise UserError("score.eps must be above 0, and score.nu and score.lam at least 0.")

    def image_scores(self, table: Components) -> np.ndarray:
        """q, (image, block)."""
        nu = 0 if self.rule == "no_drift" else self.nu
        if self.rule == "local":
            return table.g_local
        if self.rule == "terminal":
            return table.D - nu * table.M
        A = np.maximum(0, -table.g_local)
        return table.D / (self.eps + A) - nu * table.M

    def aggregate(self, q: np.ndarray) -> np.ndarray:
        """Q, (..., block), of q (..., image, block): the median less lam times the MAD."""
        lam = 0 if self.rule == "median" else self.lam
        q = q.swapaxes(-1, -2)
        median = _median(q)
        return median - lam * _median(np.abs(q - median[..., None]))

    def choices(self, q: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """The block, (set,), that each set of image indices (set, n) selects."""
        step = max(1, VALUES_AT_ONCE // (sets.shape[1] * q.shape[1]))
        by_block = np.ascontiguousarray(q.T)  # so that a set's images lie together, for sorting
        drawn = (by_block.take(sets[i : i + step], axis=1) for i in range(0, len(sets), step))
        return np.concatenate([self.aggregate(np.moveaxis(d, 0, -1)).argmax(-1) for d in drawn])


def _median(values: np.ndarray) -> np.ndarray:
    """np.median over the last axis; a vectorised sort is several times as fast as its partition."""
    ordered, n = np.sort(values), values.shape[-1]
    return (ordered[..., (n - 1) // 2] + ordered[..., n // 2]) / 2


@dataclass(frozen=True)
class Selection:
    """The chosen block, and the evidence for it."""

    components: Components
    q: np.ndarray  # (image, block)
    scores: np.ndarray  # Q, (block,)
    votes: np.ndarray  # (block,): the share of bootstrap resamples that each block wins

    @property
    def measured(self) -> np.ndarray:
        """The number of images behind each block's Q: all of them, unless it left a race."""
        return np.isfinite(self.q).sum(axis=0)

    @property
    def ranking(self) -> list[int]:
        """Blocks from best to worst; the lower index wins a tie."""
        return np.lexsort((-self.scores, -self.measured)).tolist()

    @property
    def block(self) -> int:
        """The block to repeat."""
        return self.ranking[0]

    @property
    def confidence(self) -> float:
        """The share of bootstrap resamples of the images that make the same choice."""
        return float(self.votes[self.block])

    @property
    def gap(self) -> float:
        """Q of the winner less Q of the runner-up."""
        return float(np.ptp(self.scores[self.ranking[:2]]))

    @property
    def is_near_tie(self) -> bool:
        """Whether other reference images may well choose another block."""
        return self.confidence < NEAR_TIE or self.gap == 0

    def cautions(self) -> list[str]:
        """Reasons to doubt the choice, in plain words."""
        cautions = []
        if self.is_near_tie:
            rival = max(self.ranking[1:], key=lambda block: self.votes[block])
            cautions.append(
                f"This is a near tie: B{rival} wins {self.votes[rival]:.0%} of the resamples, "
                f"and other reference images may well choose it over B{self.block}."
            )
        if self.scores[self.block] <= 0:
            cautions.append(
                "The winner's Q is not positive: these images give no evidence that any repeat "
                "helps. Plain SAM may be the better choice."
            )
        if len(self.q) < FEW_IMAGES:
            cautions.append(
                f"With under {FEW_IMAGES} images, the resamples' agreement means little."
            )
        return cautions


def select(table: Components, score: Score, seed: int = 0) -> Selection:
    """Rank the candidates by `score`, and resample the images to see if the winner holds."""
    q = score.image_scores(table)
    images, blocks = q.shape
    resamples = np.random.default_rng(seed).integers(images, size=(RESAMPLES, images))
    finalists = np.flatnonzero(np.isfinite(q[-1]))
    winners = finalists[score.choices(q[:, finalists], resamples)]
    Q = np.concatenate([score.aggregate(column[np.isfinite(column), None]) for column in q.T])
    return Selection(table, q, Q, np.bincount(winners, minlength=blocks) / RESAMPLES)
