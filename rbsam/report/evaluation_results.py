"""An evaluation as the user gets it: as metrics, in words, in pictures and in the tracker."""

from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from rbsam.data.images import write_png
from rbsam.measure.comparison import Comparison
from rbsam.report.overlays import comparison
from rbsam.report.studies.accuracy import Interval, accuracy, differences, iou, sum_by
from rbsam.report.terminal import text_table
from rbsam.tables import RULES, Counts
from rbsam.tracking.tracker import Tracker

type Metrics = dict[str, dict[str, dict[str, Any]]]  # by model, then by rule, then by name

MEANS = {
    "fold_mean": "IoU (%), pooled by fold: mean (sd)",
    "site_mean": "IoU (%), pooled by site: mean",
    "target_mean": "IoU (%): mean per target",
}
# Each measure is tp over a weighted sum of [tp, fp, fn].
WEIGHTS = {
    "dice": (1, 0.5, 0.5),
    "precision": (1, 1, 0),
    "recall": (1, 0, 1),
    "boundary_iou": (1, 1, 1),
}


def compute_metrics(table: Counts, boundaries: np.ndarray, seed: int) -> Metrics:
    """Return every measure of every model, in percent.

    `boundaries` are the counts (target, model, rule, 3) of the masks' boundaries, and `seed` fixes
    the intervals.
    """
    metrics: Metrics = {}
    for index, model in enumerate(table.models):
        metrics[model] = {}
        for column, rule in enumerate(RULES):
            found = accuracy(table, model, rule)
            for name, weights in WEIGHTS.items():
                counts = boundaries[:, index] if name == "boundary_iou" else table.of(model)
                found[name] = _means(counts[:, column], weights, table.folds)
            if model != "sam":
                gains = differences(table, model, rule, seed=seed)
                found["difference"] = {mean: asdict(gain) for mean, gain in gains.items()}
            metrics[model][rule] = found
    return metrics


def _means(counts: np.ndarray, weights: tuple[float, ...], folds: np.ndarray) -> dict[str, float]:
    def percent(of: np.ndarray) -> float:
        total = np.maximum(of @ weights, 0.5)  # an empty mask has a precision of 0
        return float(np.mean(100 * of[..., 0] / total))

    return {
        "fold_mean": percent(sum_by(counts, folds)),
        "target_mean": percent(counts),
        "pooled": percent(counts.sum(axis=0)),
    }


def summary(metrics: Metrics) -> list[str]:
    """Return one table of IoU for each way of averaging, and one of the other measures."""
    lines = []
    for mean, title in MEANS.items():
        if mean not in metrics["sam"]["best"]:
            continue
        rows, resampled = [], ""
        for model, by_rule in metrics.items():
            row = [model]
            for found in by_rule.values():
                has_sd = mean == "fold_mean" and found["fold_std"] is not None
                row.append(f"{found[mean]:.2f}" + (f" ({found['fold_std']:.2f})" if has_sd else ""))
                gain = Interval(**found["difference"][mean]) if model != "sam" else None
                row.append(str(gain or ""))
                if gain and gain.low is not None:
                    resampled = f"; 95% intervals resample {gain.resampled}"
            rows.append(row)
        header = ["model", "token-0", "gain", "best-score", "gain"]
        lines += ["", title + resampled, text_table(header, rows)]

    rows = []
    for model, by_rule in metrics.items():
        for rule, found in zip(("token-0", "best-score"), by_rule.values()):
            rows.append([model, rule, *(f"{found[name]['target_mean']:.2f}" for name in WEIGHTS)])
    header = ["model", "rule", "Dice", "precision", "recall", "boundary IoU"]
    return [*lines, "", "Other measures (%): mean per target", text_table(header, rows), ""]


def write_overlays(
    folder: Path,
    models: Comparison,
    table: Counts,
    model: str,
    rule: str,
    most: int,
    tracker: Tracker,
) -> None:
    """Draw the targets whose IoU `model` changes most for the better, typically and for the worse.

    Up to `most` of each kind go to `folder`, and to `tracker`.
    """
    changes = iou(table.of(model)) - (iou(table.of("sam")) if model != "sam" else 0)
    order = np.argsort(-changes[:, RULES.index(rule)], kind="stable")
    count = min(most, max(1, len(order) // 3))
    middle = (len(order) - count) // 2
    kinds = {
        "best": order[:count],
        "typical": order[middle : middle + count],
        "worst": order[::-1][:count],
    }
    for kind, indices in kinds.items():
        examples = [models.example(i, ["sam", model], rule, table.precision) for i in indices]
        for rank, example in enumerate(examples, start=1):
            write_png(folder / f"{kind}_{rank}_{example.name[-100:]}.png", comparison(example))
        tracker.examples(f"overlays/{kind}", examples)


def write_predictions(folder: Path, models: Comparison, table: Counts, rule: str) -> None:
    """Write each model's mask of each target to <folder>/<model>/<image>_target<label>.png."""
    for part in models.parts:
        for model in part.models:
            masks = part.masks(model, table.precision)
            for image, target, by_rule in zip(table.images, table.targets, masks):
                inside = [name for name in PurePosixPath(image).parts if name not in ("/", "..")]
                path = folder / model / f"{'/'.join(inside)}_target{target}.png"
                write_png(path, by_rule[RULES.index(rule)] * np.uint8(255))


def track_metrics(tracker: Tracker, metrics: Metrics) -> None:
    """Log each model's IoU, and the gain of each single block over SAM."""
    means = ("fold_mean", "target_mean", "pooled")
    rows: list[list[Any]] = []
    for model, by_rule in metrics.items():
        rows += [[model, rule, *map(found.get, means)] for rule, found in by_rule.items()]
    tracker.table("iou/models", ["model", "rule", *means], rows)
    tracker.scalars({f"iou/{model}/{rule}": fold_mean for model, rule, fold_mean, *_ in rows})
    for model, by_rule in metrics.items():
        if model.removeprefix("b").isdigit():
            gains = {
                f"candidate/gain_{rule}": found["fold_mean"] - metrics["sam"][rule]["fold_mean"]
                for rule, found in by_rule.items()
            }
            tracker.scalars({"candidate/block": int(model[1:]), **gains})
