"""GTEE's score, which turns the measured components into one number for each candidate."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rbsam.errors import UserError
from rbsam.tables import Components

VALUES_AT_ONCE = 2**21  # bounds the memory that many sets of images take


@dataclass(frozen=True)
class Score:
    """GTEE: q = D / (eps + A) - nu M for each image, and Q = median(q) - lam MAD(q) over images.

    The defaults are the paper's for ViT-B. Another rule is a subclass that overrides
    `image_scores`, `aggregate` or both.
    """

    eps: float = 0.01  # keeps q finite where a repeat does not expand the energy
    nu: float = 0.01  # the penalty on drift
    lam: float = 0.25  # the penalty on disagreement between images

    name: ClassVar[str] = "gtee"  # in tables; a subclass that sets none goes by its class's name

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)

    def __post_init__(self) -> None:
        if not (self.eps > 0 and self.nu >= 0 and self.lam >= 0):
            raise UserError("score.eps must be above 0, and score.nu and score.lam at least 0.")

    def image_scores(self, table: Components) -> np.ndarray:
        """Return q, (image, candidate), from the table's g_local, D and M of that shape."""
        A = np.maximum(0, -table.g_local)
        return table.D / (self.eps + A) - self.nu * table.M

    def aggregate(self, q: np.ndarray) -> np.ndarray:
        """Return Q, (..., candidate), from q (..., image, candidate)."""
        by_candidate = q.swapaxes(-1, -2)
        median = _median(by_candidate)
        deviation = _median(np.abs(by_candidate - median[..., None]))
        return median - self.lam * deviation

    def choices(self, q: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """Return the winning column of q, (set,), for each set of image indices (set, size)."""
        sets_at_once = max(1, VALUES_AT_ONCE // (sets.shape[1] * q.shape[1]))
        by_candidate = np.ascontiguousarray(q.T)  # a set's images lie together, for sorting
        winners = []
        for start in range(0, len(sets), sets_at_once):
            drawn = by_candidate.take(sets[start : start + sets_at_once], axis=1)
            winners.append(self.aggregate(np.moveaxis(drawn, 0, -1)).argmax(axis=-1))
        return np.concatenate(winners)


class NoDriftScore(Score):
    """GTEE without the penalty on drift: `nu` is ignored."""

    name = "no_drift"

    def image_scores(self, table: Components) -> np.ndarray:
        return Score(self.eps, nu=0).image_scores(table)


class MedianScore(Score):
    """GTEE with the plain median over images: `lam` is ignored."""

    name = "median"

    def aggregate(self, q: np.ndarray) -> np.ndarray:
        return _median(q.swapaxes(-1, -2))


class TerminalScore(Score):
    """q = D - nu M: the terminal gain, not weighed against the local expansion."""

    name = "terminal"

    def image_scores(self, table: Components) -> np.ndarray:
        return table.D - self.nu * table.M


class LocalScore(Score):
    """q = g_local: the fall in energy right at the repeated block."""

    name = "local"

    def image_scores(self, table: Components) -> np.ndarray:
        return table.g_local


ABLATIONS = (NoDriftScore, MedianScore, TerminalScore, LocalScore)  # of the paper's Table 2


def _median(values: np.ndarray) -> np.ndarray:
    """np.median over the last axis; a vectorised sort is several times as fast as its partition."""
    ordered = np.sort(values)
    count = values.shape[-1]
    return (ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2
