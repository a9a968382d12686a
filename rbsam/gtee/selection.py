"""The choice of a block by a score, and how sure that choice is."""

from dataclasses import dataclass

import numpy as np

from rbsam.errors import UserError
from rbsam.gtee.score import Score
from rbsam.tables import Components

RESAMPLES = 1000
NEAR_TIE = 0.75  # a choice with less bootstrap agreement is called a near tie
FEW_IMAGES = 10  # below this, the bootstrap itself is not to be trusted


@dataclass(frozen=True)
class Selection:
    """The chosen block, and the evidence for it. Arrays have one column for each of `blocks`."""

    components: Components
    q: np.ndarray  # (image, candidate)
    scores: np.ndarray  # Q, (candidate,)
    votes: np.ndarray  # (candidate,): the share of bootstrap resamples that each wins

    @property
    def blocks(self) -> tuple[int, ...]:
        """The block number of each column."""
        return self.components.blocks

    @property
    def measured(self) -> np.ndarray:
        """The number of images behind each candidate's Q: all of them, unless it left a race."""
        return np.isfinite(self.components.D).sum(axis=0)

    @property
    def ranking(self) -> list[int]:
        """The columns from best to worst; the lower one wins a tie."""
        return np.lexsort((-self.scores, -self.measured)).tolist()

    @property
    def winner(self) -> int:
        """The column of the chosen block."""
        return self.ranking[0]

    @property
    def block(self) -> int:
        """The number of the block to repeat."""
        return self.blocks[self.winner]

    @property
    def confidence(self) -> float:
        """The share of bootstrap resamples of the images that make the same choice."""
        return float(self.votes[self.winner])

    @property
    def gap(self) -> float:
        """Q of the winner less Q of the runner-up."""
        return float(np.ptp(self.scores[self.ranking[:2]]))

    @property
    def is_near_tie(self) -> bool:
        """Whether other reference images may well choose another block."""
        return len(self.blocks) > 1 and (self.confidence < NEAR_TIE or self.gap == 0)

    def cautions(self) -> list[str]:
        """Return the reasons to doubt the choice, in plain words."""
        cautions = []
        if self.is_near_tie:
            rival = max(self.ranking[1:], key=lambda column: self.votes[column])
            cautions.append(
                f"This is a near tie: B{self.blocks[rival]} wins {self.votes[rival]:.0%} of the "
                f"resamples, and other reference images may well choose it over B{self.block}."
            )
        if self.scores[self.winner] <= 0:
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
    """Rank the table's candidates by `score`, and resample its images to see if the winner holds.

    `seed` fixes the resamples.
    """
    q = score.image_scores(table)
    is_measured = np.isfinite(table.D)  # false where a candidate had left a race
    if q.shape != table.D.shape or not np.isfinite(q[is_measured]).all():
        raise UserError(f"score={score.name} must give a finite q for each image and candidate.")
    images, candidates = q.shape
    Q = np.empty(candidates)
    for column in range(candidates):
        [Q[column]] = score.aggregate(q[is_measured[:, column], column, None])
    resamples = np.random.default_rng(seed).integers(images, size=(RESAMPLES, images))
    finalists = np.flatnonzero(is_measured[-1])
    winners = finalists[score.choices(q[:, finalists], resamples)]
    votes = np.bincount(winners, minlength=candidates) / RESAMPLES
    return Selection(table, q, Q, votes)
