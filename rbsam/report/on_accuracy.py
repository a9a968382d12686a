"""Sections on what the repeat does to the masks."""

from functools import partial

import numpy as np

from rbsam.report import figures
from rbsam.report.document import (
    BEST,
    NONE,
    RULE_NAMES,
    Cell,
    Plot,
    Rows,
    Section,
    Table,
    points,
    rule_table,
    values,
)
from rbsam.report.evidence import Evidence, Missing, need, several
from rbsam.report.studies.accuracy import RESAMPLES, Interval, gains, pool, pooled_iou
from rbsam.report.studies.mechanism import CHANGES, energy_drop, split_gain
from rbsam.report.studies.statistics import SAMPLED_SWAPS, paired_test, spearman

PROMPT_NAMES = {
    "tight": "Tight",
    "expand_0.1": "Grown 10%",
    "expand_0.2": "Grown 20%",
    "jitter_10": "Jittered up to 10 px",
    "full": "Whole image",
}


def bounds(interval: Interval) -> str:
    """An interval without its mean."""
    return str(interval).partition(" ")[2] or NONE


def main(e: Evidence) -> Section:
    """Five-fold IoU of SAM, RB-SAM and the supervised comparator."""
    table = need(e.counts)
    sam, repeat = (pooled_iou(table.of(model), table.folds) for model in ("sam", e.model))

    def row(block: str, ious: np.ndarray) -> list[Cell]:
        sd = ious.std(axis=0, ddof=1) if len(ious) > 1 else [None, None]
        return [block, *(v for pair in zip(ious.mean(axis=0), sd) for v in values(pair))]

    rows = {"SAM": row("", sam), "RB-SAM": row(f"B{e.block}", repeat)}
    (sam_0, sam_best), (repeat_0, repeat_best) = sam.mean(axis=0), repeat.mean(axis=0)
    finding = (
        f"Repeating B{e.block} takes IoU from {sam_best:.2f} to {repeat_best:.2f}% with best-score "
        f"masks, and from {sam_0:.2f} to {repeat_0:.2f}% with token-0 masks."
    )
    notes, lacks = [], []
    if isinstance(e.comparator, Missing):
        lacks.append(e.comparator)
    else:
        rows["SonarSAM-LoRA"] = row("", e.comparator.ious)
        token_0, best = e.comparator.ious.mean(axis=0)
        finding += f" SonarSAM-LoRA, trained with labels, reaches {best:.2f} and {token_0:.2f}%."
        epochs = " and ".join(map(str, sorted(e.comparator.epochs)))
        notes.append(f"SonarSAM-LoRA was trained for {epochs} epochs; its full recipe has 30.")
        if e.comparator.image_sizes != {e.image_size}:
            sizes = " and ".join(map(str, sorted(e.comparator.image_sizes)))
            notes.append(
                f"SonarSAM-LoRA is scored at {sizes} px, as it was trained; the other rows at "
                f"{e.image_size} px. The rows are not strictly comparable."
            )
    header = ["Model", "Block", *(f"{r} {of}" for r in RULE_NAMES for of in ("IoU", "sd"))]
    caption = (
        f"IoU (%) of {len(table.targets)} targets with tight boxes, pooled within each of "
        f"{len(sam)} folds: the mean and the sample standard deviation."
    )
    return Section(finding, [Table("main", caption, header, rows)], notes, lacks)


def _tests(e: Evidence, unit: str, gained: np.ndarray) -> Section:
    tests, n = [paired_test(column, unit, e.seed) for column in gained.T], len(gained)
    rows: Rows = {
        "Mean gain": points(test.interval.mean for test in tests),
        "Standard deviation": values(test.sd for test in tests),
        "95% interval": [bounds(test.interval) for test in tests],
        f"{unit.title()}s that gain": [f"{(test.gains > 0).sum()} of {n}" for test in tests],
        "Swap test, p": values((test.p_swap for test in tests), ".4g"),
        "Sign test, p": values((test.p_sign for test in tests), ".4g"),
    }
    best = tests[BEST]
    swaps = (
        f"is exact over all {2**n:,} ways to swap the two models within {unit}s, so its p cannot "
        f"fall below {2 / 2**n:.3g}"
        if best.exact
        else f"samples {SAMPLED_SWAPS:,} swaps, since {n} {unit}s have too many to enumerate"
    )
    return Section(
        f"Best-score IoU rises in {(best.gains > 0).sum()} of {n} {unit}s. The mean gain is "
        f"{best.interval.mean:+.2f} points (95% interval {best.interval.low:+.2f} to "
        f"{best.interval.high:+.2f}; swap test p = {best.p_swap:.3g}).",
        [rule_table(f"{unit}_tests", f"Paired gain of B{e.block} over SAM by {unit}.", rows)],
        [
            f"Both tests are two-sided. The swap test {swaps}. The interval is a percentile "
            f"bootstrap of {RESAMPLES} resamples, and is optimistic with few {unit}s."
        ],
    )


def fold_tests(e: Evidence) -> Section:
    """The paired gain, with the fold as the unit."""
    table = need(e.counts)
    return _tests(e, "fold", gains(table, e.model, several(table.folds, "folds")))


def site_tests(e: Evidence) -> Section:
    """The paired gain, with the site as the unit."""
    table = need(e.counts)
    sites = several(table.sites, "sites")
    names, gained = np.unique(sites), gains(table, e.model, sites)
    sam = pooled_iou(table.of("sam"), sites)
    rows = {
        name: [*values(before), *points(gain)]
        for name, before, gain in zip(names.tolist(), sam, gained)
    }
    header = ["Site", *(f"{rule} {of}" for of in ("SAM", "gain") for rule in RULE_NAMES)]
    section = _tests(e, "site", gained)
    draw = partial(figures.site_gains, e.data, names, gained)
    section.parts = [
        *section.parts,
        Plot("site_gains", f"The gain of B{e.block} at each site.", draw),
        Table("sites", "IoU (%) at each site, and its gain.", header, rows, folded=True),
    ]
    return section


def examples(e: Evidence) -> Section:
    """Overlays, from the best change to the worst."""
    caption = (
        "Best-score masks. Missed pixels are cyan, extra ones magenta and the overlap white; the "
        "box is outlined."
    )
    draw = partial(figures.example_sheet, e.data, need(e.examples))
    finding = "The examples are picked by rank, from the largest gain in IoU to the smallest."
    return Section(finding, [Plot("examples", caption, draw, imagery=True)])


def prompts(e: Evidence) -> Section:
    """Both models under looser boxes."""
    table = need(e.prompts)
    ious = pooled_iou(table.counts, table.folds).mean(axis=0)  # (model, prompt, rule)
    rows = {PROMPT_NAMES[p]: values(ious[:, i].T.ravel()) for i, p in enumerate(table.prompts)}
    header = ["Box", *(f"{rule} {model}" for rule in RULE_NAMES for model in ("SAM", "RB-SAM"))]
    sam, repeat = ious[..., BEST]
    grown = table.prompts.index("expand_0.2")
    return Section(
        f"With boxes grown by 20%, best-score IoU changes by {sam[grown] - sam[0]:+.2f} points for "
        f"SAM and {repeat[grown] - repeat[0]:+.2f} for B{e.block}, which is ahead under "
        f"{(repeat > sam).sum()} of {len(sam)} kinds of box.",
        [Table("prompts", "IoU (%) by kind of box, as a mean over folds.", header, rows)],
    )


def pixels(e: Evidence) -> Section:
    """The gain, split into corrected and newly wrong pixels."""
    table, changes = need(e.counts), need(e.changes)
    by_fold = pool(table.of("sam"), table.folds)[1], pool(changes, table.folds)[1]
    gain, count = split_gain(*by_fold).mean(axis=0).T, changes.sum(axis=0).T  # (change, rule)
    kinds = {
        **{f"Corrected: {CHANGES[i]}": slice(i, i + 1) for i in (0, 1)},
        "All corrected": slice(0, 2),
        **{f"Newly wrong: {CHANGES[i]}": slice(i, i + 1) for i in (2, 3)},
        "All newly wrong": slice(2, 4),
        "All changed": slice(0, 4),
    }
    rows = {
        name: [*values(count[kind].sum(axis=0), ",d"), *points(gain[kind].sum(axis=0))]
        for name, kind in kinds.items()
    }
    header = ["Pixels", *(f"{rule} {of}" for of in ("count", "points") for rule in RULE_NAMES)]
    return Section(
        f"Corrected pixels add {gain[:2, BEST].sum():.2f} points of best-score IoU, and newly "
        f"wrong ones take away {abs(gain[2:, BEST].sum()):.2f}.",
        [Table("pixels", f"Pixels on which B{e.block} differs from SAM.", header, rows)],
        ["The points follow from J₁ - J₀ = (ΔTP - J₀ ΔFP) / (P + FP₁), applied to each fold."],
    )


def energy_by_fold(e: Evidence) -> Section:
    """The terminal energy summed over each fold, beside the fold's gain."""
    table = need(e.counts)
    drops, gained = energy_drop(table, e.model, table.folds), gains(table, e.model, table.folds)
    rows = {
        str(fold): points([drop, *gain])
        for fold, drop, gain in zip(np.unique(table.folds), drops, gained)
    }
    header = ["Fold", "Fall in energy (%)", *(f"{rule} gain" for rule in RULE_NAMES)]
    caption = f"Terminal graph energy at {e.image_size} px and IoU, B{e.block} against SAM."
    return Section(
        f"The terminal energy falls in {(drops > 0).sum()} of {len(drops)} folds; it changes by "
        f"{-drops.max():+.2f} to {-drops.min():+.2f}%.",
        [Table("energy_by_fold", caption, header, rows)],
    )


def energy_by_image(e: Evidence) -> Section:
    """Whether the images whose energy falls are those whose IoU rises."""
    table = need(e.counts)
    drops, gained = energy_drop(table, e.model, table.images), gains(table, e.model, table.images)
    fallen = gained[drops > 0]
    up, down = (fallen > 0).sum(axis=0).tolist(), (fallen < 0).sum(axis=0).tolist()
    rows: Rows = {
        "Images whose energy falls": [f"{len(fallen)} of {len(drops)}"] * 2,
        "Of those, IoU rises": up,
        "Of those, IoU falls": down,
        "Their mean gain": points(fallen.mean(axis=0) if len(fallen) else [None, None]),
        "Spearman of energy drop and gain": values((spearman(drops, g) for g in gained.T), "+.3f"),
        "The same, where energy falls": values(
            (spearman(drops[drops > 0], g) for g in fallen.T), "+.3f"
        ),
    }
    draw = partial(figures.energy_against_iou, e.data, drops, gained)
    return Section(
        f"The energy falls on {len(fallen)} of {len(drops)} images. Among them, best-score IoU "
        f"rises on {up[BEST]} and falls on {down[BEST]}.",
        [
            rule_table("energy_by_image", f"Energy and IoU by image under B{e.block}.", rows),
            Plot("energy_by_image", "One point for each image.", draw),
        ],
        ["The first correlation is over all images. Both take the fall relative to SAM's energy."],
    )
