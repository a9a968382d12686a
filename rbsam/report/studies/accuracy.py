"""IoU from pixel counts: by fold, by site and by target, with paired intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rbsam.tables import RULES, Counts

RESAMPLES = 5000
DRAWS_AT_ONCE = 2**21  # bounds the bootstrap's memory


def iou(counts: np.ndarray) -> np.ndarray:
    """Return the IoU in percent, (...), of counts (..., [tp, fp, fn])."""
    return 100 * counts[..., 0] / counts.sum(axis=-1)


def sum_by(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Sum values (target, ...) within each fold, site or image of units (target,).

    Returns:
        (unit, ...), in the order of `np.unique(units)`.
    """
    order = np.argsort(units, kind="stable")
    _, starts = np.unique(units[order], return_index=True)
    return np.add.reduceat(values[order], starts)


def pooled_iou(counts: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return the IoU (unit, ...) of counts (target, ..., 3), summed within each unit."""
    return iou(sum_by(counts, units))


def gains(table: Counts, model: str, units: np.ndarray) -> np.ndarray:
    """Return the model's IoU less SAM's, (unit, rule), pooled within each of units (target,)."""
    return pooled_iou(table.of(model), units) - pooled_iou(table.of("sam"), units)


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

    @property
    def bounds(self) -> str:
        """The interval without its mean, or an empty text if there is none."""
        return "" if self.low is None else f"[{self.low:+z.2f}, {self.high:+z.2f}]"

    def __str__(self) -> str:
        return f"{self.mean:+z.2f} {self.bounds}".rstrip()


def bootstrap(
    values: np.ndarray, unit: str, clusters: np.ndarray | None = None, seed: int = 0
) -> Interval:
    """Return the mean of values (n,) with its interval.

    Args:
        unit: The name of what is resampled, such as "fold".
        clusters: (n,). If given, whole clusters of values are resampled, and not single ones.
    """
    sums, sizes = values, np.ones(len(values))
    if clusters is not None:
        sums, sizes = sum_by(sums, clusters), sum_by(sizes, clusters)
    count = len(sums)
    if count < 2:
        return Interval(float(values.mean()), None, None, f"1 {unit}")
    rng = np.random.default_rng(seed)
    step = max(1, DRAWS_AT_ONCE // count)
    means = []
    for done in range(0, RESAMPLES, step):
        drawn = rng.integers(count, size=(min(step, RESAMPLES - done), count))
        means.append(sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1))
    low, high = np.percentile(np.concatenate(means), [2.5, 97.5])
    return Interval(float(values.mean()), float(low), float(high), f"{count} {unit}s")


def independent_units(table: Counts) -> tuple[str, np.ndarray]:
    """Return the name and the values (target,) of the coarsest unit of which there are several."""
    for name, units in (("site", table.sites), ("group", table.groups)):
        if units is not None and len(np.unique(units)) > 1:
            return name, units
    return "image", table.images


def accuracy(table: Counts, model: str, rule: str) -> dict[str, Any]:
    """Return one model's IoU in percent under one rule, every way that the data allow."""
    counts = table.of(model)[:, RULES.index(rule)]
    folds, by_fold = np.unique(table.folds), sum_by(counts, table.folds)
    result = {
        "fold_mean": float(iou(by_fold).mean()),
        "fold_std": float(iou(by_fold).std(ddof=1)) if len(folds) > 1 else None,
        "target_mean": float(iou(counts).mean()),
        "pooled": float(iou(counts.sum(axis=0))),
        "folds": dict(zip(folds.tolist(), iou(by_fold).tolist())),
    }
    if table.sites is not None:
        sites, by_site = np.unique(table.sites), sum_by(counts, table.sites)
        result["site_mean"] = float(iou(by_site).mean())
        result["sites"] = dict(zip(sites.tolist(), iou(by_site).tolist()))
    return result


def differences(table: Counts, model: str, rule: str, seed: int = 0) -> dict[str, Interval]:
    """Return the paired gain over SAM, in points, for each of `accuracy`'s means."""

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
    """Return what the data's structure leaves out of the analysis, or makes look too certain."""
    notes = []
    if independent_units(table)[0] == "image":
        notes.append(
            "Images are treated as independent, for want of several groups. If they resemble each "
            "other, as video frames and overlapping tiles do, the intervals are optimistic."
        )
    if table.sites is None:
        notes.append("No sites are known, so the analyses by site were left out.")
    return notes
