"""What a repeat does on the way to its IoU: to the terminal energy, and to single pixels."""

import numpy as np

from rbsam.report.studies.accuracy import pool
from rbsam.tables import Counts

# Pixels on which a repeat and SAM differ: two kinds corrected, then two newly wrong.
CHANGES = ("missed, now found", "extra, now dropped", "found, now missed", "clear, now extra")


def energy_by(table: Counts, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct units and their terminal energy (unit, model). An image counts once."""
    _, first = np.unique(table.images, return_index=True)
    return pool(table.energy[first], units[first])


def energy_drop(table: Counts, model: str, units: np.ndarray) -> np.ndarray:
    """By how many percent (unit,) the energy of each fold or image falls from SAM's."""
    energy = energy_by(table, units)[1]
    before, after = (energy[:, table.models.index(name)] for name in ("sam", model))
    return 100 * (before - after) / (before + 1e-12)


def changed_pixels(truth: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The count of each of CHANGES, between two boolean masks."""
    truth, before, after = map(np.packbits, (truth, before, after))
    added, removed = after & ~before, before & ~after
    kinds = np.stack([added & truth, removed & ~truth, removed & truth, added & ~truth])
    return np.bitwise_count(kinds).sum(axis=1, dtype=np.int64)


def split_gain(before: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The IoU points (..., 4) that each of CHANGES adds to counts (..., 3). They sum to the gain.

    This is J1 - J0 = (dTP - J0 dFP) / (P + FP1), term by term.
    """
    found, dropped, missed, extra = np.moveaxis(changes, -1, 0)
    union = before.sum(axis=-1)
    J0 = before[..., 0] / union
    terms = np.stack([found, J0 * dropped, -missed, -J0 * extra], axis=-1)
    return 100 * terms / (union - dropped + extra)[..., None]


def pick_examples(gains: np.ndarray, count: int, sites: np.ndarray) -> list[int]:
    """Targets spread evenly from the best gain to the worst, of different sites if possible."""
    order = np.argsort(-gains, kind="stable")
    places = np.linspace(0, len(order) - 1, min(count, len(order)))
    picked: list[int] = []
    for place in [*places[:1], *places[:0:-1]]:  # the two extremes first
        nearest = order[np.argsort(abs(np.arange(len(order)) - place), kind="stable")]
        nearest = nearest[~np.isin(nearest, picked)]
        # The extremes stand as they are; the rest stay within a tenth of their place.
        close = nearest[: 1 if len(picked) < 2 else 1 + len(order) // 5]
        picked.append(int(close[np.isin(sites[close], sites[picked]).argmin()]))
    return sorted(picked, key=lambda index: -gains[index])
