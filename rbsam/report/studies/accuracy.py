"""IoU from pixel counts: by fold, by site and by target, with paired intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rbsam.tables import RULES, Counts

RESAMPLES = 5000
DRAWS_AT_ONCE = 2**21  # bounds the bootstrap's memory


def iou(counts: np.ndarray) -> np.ndarray:
    """IoU in percent of counts (..., [tp, fp, fn])."""
    return 100 * counts[..., 0] / counts.sum(axis=-1)


def pool(values: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct units, ascending, and the sums of values (target, ...) over each."""
    names, index = np.unique(units, return_inverse=True)
    order = np.argsort(index, kind="stable")
    return names, np.add.reduceat(values[order], np.searchsorted(index[order], range(len(names))))


def pooled_iou(counts: np.ndarray, units: np.ndarray) -> np.ndarray:
    """IoU (unit, ...) of counts (target, ..., 3) pooled within each fold, site or image."""
    return iou(pool(counts, units)[1])


def gains(table: Counts, model: str, units: np.ndarray) -> np.ndarray:
    """The model's IoU less SAM's (unit, rule), pooled within each of `units`."""
    after, before = (pooled_iou(table.of(name), units) for name in (model, "sam"))
    return after - before


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% percentile-bootstrap interval, which one unit alone cannot give."""

    mean: float
    low: float | None
    high: float | None
    resampled: str  # such as "5 folds"

    @property
    def sign(self) -> int:
        """1 if the whole interval lies above zero, -1 if below, else 0."""
        return 0 if self.low is None or self.high is None else (self.low > 0) - (self.high < 0)

    def __str__(self) -> str:
        bounds = "" if self.low is None else f" [{self.low:+.2f}, {self.high:+.2f}]"
        return f"{self.mean:+.2f}{bounds}"


def bootstrap(
    values: np.ndarray, unit: str, clusters: np.ndarray | None = None, seed: int = 0
) -> Interval:
    """The mean of `values`, resampling whole `clusters` of them, or else each value."""
    sums, sizes = values, np.ones(len(values))
    if clusters is not None:
        sums, sizes = pool(np.stack([sums, sizes], axis=1), clusters)[1].T
    n = len(sums)
    if n < 2:
        return Interval(float(values.mean()), None, None, f"1 {unit}")
    rng, step, means = np.random.default_rng(seed), max(1, DRAWS_AT_ONCE // n), []
    for done in range(0, RESAMPLES, step):
        drawn = rng.integers(n, size=(min(step, RESAMPLES - done), n))
        means.append(sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1))
    low, high = np.percentile(np.concatenate(means), [2.5, 97.5])
    return Interval(float(values.mean()), float(low), float(high), f"{n} {unit}s")


def independent_units(table: Counts) -> tuple[str, np.ndarray]:
    """The coarsest known unit of which there are several: sites, else groups, else images."""
    for name, units in (("site", table.sites), ("group", table.groups)):
        if units is not None and len(np.unique(units)) > 1:
            return name, units
    return "image", table.images


def accuracy(table: Counts, model: str, rule: str) -> dict[str, Any]:
    """One model's IoU in percent under one rule, every way that the data allow."""
    counts = table.of(model)[:, RULES.index(rule)]
    folds, by_fold = pool(counts, table.folds)
    result = {
        "fold_mean": float(iou(by_fold).mean()),
        "fold_std": float(iou(by_fold).std(ddof=1)) if len(folds) > 1 else None,
        "target_mean": float(iou(counts).mean()),
        "pooled": float(iou(counts.sum(axis=0))),
        "folds": dict(zip(folds.tolist(), iou(by_fold).tolist())),
    }
    if table.sites is not None:
        sites, by_site = pool(counts, table.sites)
        result["site_mean"] = float(iou(by_site).mean())
        result["sites"] = dict(zip(sites.tolist(), iou(by_site).tolist()))
    return result


def differences(table: Counts, model: str, rule: str, seed: int = 0) -> dict[str, Interval]:
    """The paired gain over SAM, in points, for each of `accuracy`'s means."""

    def by(units: np.ndarray) -> np.ndarray:
        return gains(table, model, units)[:, RULES.index(rule)]

    each_target = by(np.arange(len(table.targets)))
    result = {
        "fold_mean": bootstrap(by(table.folds), "fold", seed=seed),
        "target_mean": bootstrap(each_target, *independent_units(table), seed=seed),
    }
    if table.sites is not None:
        result["site_mean"] = bootstrap(by(table.sites), "site", seed=seed)
    return result


def cautions(table: Counts) -> list[str]:
    """What the data's structure leaves out of the analysis, or makes look too certain."""
    notes = []
    if independent_units(table)[0] == "image":
        notes.append(
            "Images are treated as independent, for want of several groups. If they resemble each "
            "other, as video frames and overlapping tiles do, the intervals are optimistic."
        )
    if table.sites is None:
        notes.append("No sites are known, so the analyses by site were left out.")
    return notes
