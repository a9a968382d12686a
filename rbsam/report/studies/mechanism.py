"""What a repeat does on the way to its IoU: to the terminal energy, and to single pixels."""

import numpy as np

from rbsam.report.studies.accuracy import sum_by
from rbsam.tables import Counts


def energy_by(table: Counts, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct units and their terminal energy (unit, model). An image counts once."""
    _, first = np.unique(table.images, return_index=True)
    return np.unique(units), sum_by(table.energy[first], units[first])


def energy_fall(table: Counts, model: str, units: np.ndarray) -> np.ndarray:
    """Return by how many percent, (unit,), the energy of each fold or image is below SAM's."""
    _, energy = energy_by(table, units)
    before = energy[:, table.models.index("sam")]
    after = energy[:, table.models.index(model)]
    return 100 * (before - after) / (before + 1e-12)


def changed_pixels(truth: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Count the pixels in which two boolean masks differ.

    Returns:
        (4,): those that were missed and are now found, extra and now dropped, found and now
        missed, and clear and now extra. The first two are corrections.
    """
    truth, before, after = map(np.packbits, (truth, before, after))
    added, removed = after & ~before, before & ~after
    kinds = np.stack([added & truth, removed & ~truth, removed & truth, added & ~truth])
    return np.bitwise_count(kinds).sum(axis=1, dtype=np.int64)


def split_gain(before: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Return the points of IoU (..., 4) that `changed_pixels` (..., 4) add to counts (..., 3).

    This is J1 - J0 = (dTP - J0 dFP) / (P + FP1), term by term, so the four sum to the gain.
    """
    found, dropped, missed, extra = np.moveaxis(changes, -1, 0)
    union = before.sum(axis=-1)
    J0 = before[..., 0] / union
    terms = np.stack([found, J0 * dropped, -missed, -J0 * extra], axis=-1)
    return 100 * terms / (union - dropped + extra)[..., None]


def pick_examples(gains: np.ndarray, count: int, sites: np.ndarray) -> list[int]:
    """Return `count` targets, spread evenly from the best of gains (target,) to the worst.

    The best and the worst are always taken. Each other one may move by a tenth of the ranks, to
    show one of sites (target,) that has no example yet.
    """
    order = np.argsort(-gains, kind="stable")
    places = np.linspace(0, len(order) - 1, min(count, len(order)))
    picked: list[int] = []
    for place in [places[0], *reversed(places[1:])]:
        nearest = order[np.argsort(abs(np.arange(len(order)) - place), kind="stable")]
        nearest = nearest[~np.isin(nearest, picked)]
        allowed = nearest[: 1 if len(picked) < 2 else 1 + len(order) // 5]
        is_shown = np.isin(sites[allowed], sites[picked])
        picked.append(int(allowed[is_shown.argmin()]))
    return sorted(picked, key=lambda target: -gains[target])
