"""Sections on what the repeat does to the masks."""

from functools import partial

import numpy as np

from rbsam.report import figures
from rbsam.report.document import (
    BEST,
    GAIN_COLUMNS,
    RULE_HEADER,
    TOKEN_0,
    Cell,
    Number,
    Plot,
    Rows,
    Section,
    Table,
    numbers,
    signed,
    unavailable_among,
)
from rbsam.report.inputs import Comparator, ReportInputs, require, require_several
from rbsam.report.studies.accuracy import RESAMPLES, gains, iou, pooled_iou
from rbsam.report.studies.statistics import SAMPLED_SWAPS, paired_test
from rbsam.tables import Counts
from rbsam.wording import counted

PROMPT_NAMES = {
    "tight": "Tight",
    "expand_0.1": "Grown 10%",
    "expand_0.2": "Grown 20%",
    "jitter_10": "Jittered up to 10 px",
    "full": "Whole image",
}
IOU_COLUMNS = ("Token-0 IoU", "Token-0 sd", "Best-score IoU", "Best-score sd")
MAIN_HEADER = ("Model", "Block", *IOU_COLUMNS, "Training")


def main(inputs: ReportInputs) -> Section:
    """The IoU over folds of SAM, RB-SAM and the supervised comparator."""
    table = require(inputs.counts)
    sam = pooled_iou(table.of("sam"), table.folds)  # (fold, rule)
    repeat = pooled_iou(table.of(inputs.model), table.folds)
    rows = {"SAM": _main_row("", sam), "RB-SAM": _main_row(inputs.repeat_name, repeat)}
    before, after = sam.mean(axis=0), repeat.mean(axis=0)
    finding = (
        f"Repeating {inputs.repeat_name} takes IoU from {before[BEST]:.2f} to {after[BEST]:.2f}% "
        f"with best-score masks, and from {before[TOKEN_0]:.2f} to {after[TOKEN_0]:.2f}% with "
        "token-0 masks."
    )
    notes, key_figures = [], {}
    if isinstance(inputs.fused, Counts):
        fused = pooled_iou(inputs.fused.of(inputs.fused.models[0]), inputs.fused.folds)
        rows["RB-SAM, fused views"] = _main_row(inputs.repeat_name, fused)
        finding += f" Masks fused from several views reach {fused.mean():.2f}%."
        notes.append("Fusion gives one mask, so its two rules agree. No other study uses it.")
    caption = (
        f"IoU (%) of {counted(len(table.targets), 'target')} with the {inputs.prompt} prompt, "
        f"pooled by fold: the mean and the sample standard deviation (sd) over "
        f"{counted(len(sam), 'fold')}."
    )
    tables = [Table("main", caption, MAIN_HEADER, rows, number=1)]
    comparator = inputs.comparator
    if isinstance(comparator, Comparator):
        trained = comparator.ious.mean(axis=0)
        finding += (
            f" SonarSAM-LoRA, trained with labels, reaches {trained[BEST]:.2f}% with best-score "
            f"masks and {trained[TOKEN_0]:.2f}% with token-0"
        )
        if comparator.test_images is None:
            finding += "."
            rows["SonarSAM-LoRA"] = _main_row("", comparator.ious, comparator.recipe)
            key_figures["SonarSAM-LoRA, token-0 IoU (%)"] = Number(trained[TOKEN_0])
        else:
            finding += ", on the test part alone."
            tables.append(_test_part_table(inputs, comparator))
        notes += comparator.notes
    return Section(finding, tables, notes, unavailable_among(inputs.fused, comparator), key_figures)


def _main_row(block: str, ious: np.ndarray, training: str = "none") -> list[Cell]:
    """The cells of a model with ious (fold, rule)."""
    mean = ious.mean(axis=0)
    sd = ious.std(axis=0, ddof=1) if len(ious) > 1 else [None, None]
    return [block, *numbers([mean[TOKEN_0], sd[TOKEN_0], mean[BEST], sd[BEST]]), training]


def _test_part_table(inputs: ReportInputs, comparator: Comparator) -> Table:
    """All three models on the only images that the comparator has not seen."""
    table = require(inputs.counts)
    is_tested = np.isin(table.images, comparator.test_images or [])
    rows: Rows = {}
    for name, model in {"SAM": "sam", "RB-SAM": inputs.model}.items():
        rows[name] = [*numbers(iou(table.of(model)[is_tested].sum(axis=0))), "none"]
    rows["SonarSAM-LoRA"] = [*numbers(comparator.ious[0]), comparator.recipe]
    targets = counted(int(is_tested.sum()), "target")
    caption = f"IoU (%), pooled over the {targets} of the test part."
    return Table("test_part", caption, ["Model", "Token-0 IoU", "Best-score IoU", "Training"], rows)


def fold_tests(inputs: ReportInputs) -> Section:
    """The paired gain, with the fold as the unit."""
    table = require(inputs.counts)
    folds = require_several(table.folds, "folds")
    return _paired_tests(inputs, "fold", gains(table, inputs.model, folds))


def site_tests(inputs: ReportInputs) -> Section:
    """The paired gain, with the site as the unit."""
    table = require(inputs.counts)
    sites = require_several(table.sites, "sites")
    names = np.unique(sites)
    gained = gains(table, inputs.model, sites)
    rows: Rows = {}
    for name, sam, gain in zip(names.tolist(), pooled_iou(table.of("sam"), sites), gained):
        rows[name] = [*numbers(sam), *signed(gain)]
    header = ["Site", "Token-0 SAM", "Best-score SAM", *GAIN_COLUMNS]
    draw = partial(figures.site_gains, inputs.data, names, gained)
    section = _paired_tests(inputs, "site", gained)
    section.parts = [
        *section.parts,
        Plot("site_gains", f"The gain of {inputs.repeat_name} at each site.", draw),
        Table("sites", "SAM's IoU (%) at each site, and the gain.", header, rows, folded=True),
    ]
    return section


def _paired_tests(inputs: ReportInputs, unit: str, gained: np.ndarray) -> Section:
    """The section on gains (unit, rule), where `unit` is "fold" or "site"."""
    tests = [paired_test(column, unit, inputs.seed) for column in gained.T]
    units = len(gained)
    rising = [f"{count} of {units}" for count in (gained > 0).sum(axis=0)]
    rows: Rows = {
        "Mean gain": signed(test.interval.mean for test in tests),
        "Standard deviation": numbers(test.sd for test in tests),
        "95% interval": [test.interval.bounds for test in tests],
        f"{unit.title()}s that gain": rising,
        "Swap test, p": numbers((test.p_swap for test in tests), ".4g"),
        "Sign test, p": numbers((test.p_sign for test in tests), ".4g"),
    }
    best = tests[BEST]
    finding = (
        f"Best-score IoU rises in {rising[BEST]} {unit}s. The mean gain is "
        f"{best.interval.mean:+z.2f} points (95% interval {best.interval.low:+z.2f} to "
        f"{best.interval.high:+z.2f}; swap test p = {best.p_swap:.4g})."
    )
    swaps = f"samples {SAMPLED_SWAPS:,} swaps, since {units} {unit}s have too many to enumerate"
    if best.exact:
        swaps = (
            f"is exact over all {2**units:,} ways to swap the two models within {unit}s, so its p "
            f"cannot fall below {2 / 2**units:.3g}"
        )
    note = (
        f"Both tests are two-sided. The swap test {swaps}. The interval is a percentile bootstrap "
        f"of {RESAMPLES} resamples, and is optimistic with few {unit}s."
    )
    caption = f"The paired gain of {inputs.repeat_name} over SAM by {unit}, in points of IoU."
    table = Table(f"{unit}_tests", caption, RULE_HEADER, rows)
    key_figures = {f"{unit.title()}s at which best-score IoU rises": rising[BEST]}
    return Section(finding, [table], [note], key_figures=key_figures)


def examples(inputs: ReportInputs) -> Section:
    """Overlays, from the best change to the worst."""
    caption = (
        "Best-score masks. Missed pixels are cyan, extra ones magenta and the overlap white; the "
        "prompt is outlined."
    )
    draw = partial(figures.example_sheet, inputs.data, require(inputs.examples))
    finding = "The examples are picked by rank, from the largest gain in IoU to the smallest."
    return Section(finding, [Plot("examples", caption, draw, number=4, imagery=True)])


def prompts(inputs: ReportInputs) -> Section:
    """Both models under looser boxes, and under the report's own prompt."""
    table = require(inputs.counts)
    ious = pooled_iou(table.counts, table.folds).mean(axis=0)  # (model, prompt, rule)
    by_prompt = dict(zip(table.prompts, ious.swapaxes(0, 1)))
    rows: Rows = {}
    for prompt in dict.fromkeys([*PROMPT_NAMES, inputs.prompt]):
        rows[PROMPT_NAMES.get(prompt, prompt)] = numbers(by_prompt[prompt].T.ravel())
    header = ["Box", "Token-0 SAM", "Token-0 RB-SAM", "Best-score SAM", "Best-score RB-SAM"]
    sam_tight, repeat_tight = by_prompt["tight"][:, BEST]
    sam_grown, repeat_grown = by_prompt["expand_0.2"][:, BEST]
    ahead = (ious[1, :, BEST] > ious[0, :, BEST]).sum()
    finding = (
        f"Growing the boxes by 20% changes best-score IoU by {sam_grown - sam_tight:+z.2f} points "
        f"for SAM and by {repeat_grown - repeat_tight:+z.2f} for {inputs.repeat_name}, which is "
        f"ahead under {ahead} of the {len(rows)} prompts."
    )
    key_figures = {
        "SAM, tight boxes: best-score IoU (%)": Number(sam_tight),
        "RB-SAM, tight boxes: best-score IoU (%)": Number(repeat_tight),
        "Gain with tight boxes (points)": Number(repeat_tight - sam_tight, "+z.2f"),
        "Gain with boxes grown 20% (points)": Number(repeat_grown - sam_grown, "+z.2f"),
    }
    shown = Table("prompts", "IoU (%) by prompt, as a mean over folds.", header, rows, number=4)
    return Section(finding, [shown], key_figures=key_figures)
