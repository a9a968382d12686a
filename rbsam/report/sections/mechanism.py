"""Sections on what the repeat does to single pixels, and to the terminal graph energy."""

from functools import partial

import numpy as np

from rbsam.report import figures
from rbsam.report.document import (
    BEST,
    GAIN_COLUMNS,
    RULE_HEADER,
    Plot,
    Rows,
    Section,
    Table,
    numbers,
    signed,
)
from rbsam.report.inputs import ReportInputs, require
from rbsam.report.studies.accuracy import gains, sum_by
from rbsam.report.studies.mechanism import energy_fall, split_gain
from rbsam.report.studies.statistics import spearman
from rbsam.wording import counted

# Each row's places among the four kinds that `changed_pixels` counts.
PIXEL_ROWS = {
    "Corrected: missed, now found": [0],
    "Corrected: extra, now dropped": [1],
    "All corrected": [0, 1],
    "Newly wrong: found, now missed": [2],
    "Newly wrong: clear, now extra": [3],
    "All newly wrong": [2, 3],
    "All changed": [0, 1, 2, 3],
}


def pixels(inputs: ReportInputs) -> Section:
    """The gain, split into corrected and newly wrong pixels."""
    table = require(inputs.counts)
    changes = sum_by(require(inputs.changes), table.folds)  # (fold, rule, kind)
    points = split_gain(sum_by(table.of("sam"), table.folds), changes).mean(axis=0)  # (rule, kind)
    rows: Rows = {}
    for name, kinds in PIXEL_ROWS.items():
        count = changes[..., kinds].sum(axis=(0, 2))
        rows[name] = [*numbers(count, ",d"), *signed(points[:, kinds].sum(axis=1))]
    header = ["Pixels", "Token-0 count", "Best-score count", "Token-0 points", "Best-score points"]
    finding = (
        f"Corrected pixels change best-score IoU by {rows['All corrected'][-1]} points, and newly "
        f"wrong ones by {rows['All newly wrong'][-1]}."
    )
    caption = f"The pixels on which {inputs.repeat_name} differs from SAM."
    note = "The points follow from J₁ - J₀ = (ΔTP - J₀ ΔFP) / (P + FP₁), applied to each fold."
    return Section(finding, [Table("pixels", caption, header, rows)], [note])


def energy_by_fold(inputs: ReportInputs) -> Section:
    """The fall in the terminal energy of each fold, beside the fold's gain."""
    table = require(inputs.counts)
    falls = energy_fall(table, inputs.model, table.folds)
    gained = gains(table, inputs.model, table.folds)
    rows: Rows = {}
    for fold, fall, gain in zip(np.unique(table.folds), falls, gained):
        rows[str(fold)] = signed([fall, *gain])
    finding = (
        f"The terminal energy falls in {(falls > 0).sum()} of {counted(len(falls), 'fold')}. The "
        f"smallest fall is {falls.min():+z.2f}% and the largest {falls.max():+z.2f}%."
    )
    if falls.min() < 0:
        finding += " A negative fall is a rise."
    caption = (
        f"The terminal graph energy at {inputs.image_size} px and the gain in IoU, "
        f"{inputs.repeat_name} against SAM."
    )
    header = ["Fold", "Fall in energy (%)", *GAIN_COLUMNS]
    return Section(finding, [Table("energy_by_fold", caption, header, rows, number=6)])


def energy_by_image(inputs: ReportInputs) -> Section:
    """Whether the images whose energy falls are those whose IoU rises."""
    table = require(inputs.counts)
    falls = energy_fall(table, inputs.model, table.images)
    gained = gains(table, inputs.model, table.images)
    fell = falls > 0
    up = (gained[fell] > 0).sum(axis=0).tolist()
    down = (gained[fell] < 0).sum(axis=0).tolist()
    everywhere = [spearman(falls, gain) for gain in gained.T]
    where_it_fell = [spearman(falls[fell], gain) for gain in gained[fell].T]
    rows: Rows = {
        "Images whose energy falls": [f"{fell.sum()} of {len(falls)}"] * 2,
        "Of those, IoU rises": up,
        "Of those, IoU falls": down,
        "Their mean gain": signed(gained[fell].mean(axis=0) if fell.any() else [None, None]),
        "Spearman of energy drop and gain": numbers(everywhere, "+z.3f"),
        "The same, where energy falls": numbers(where_it_fell, "+z.3f"),
    }
    finding = f"The energy falls on {fell.sum()} of {counted(len(falls), 'image')}."
    if fell.any():
        finding += f" Of those, best-score IoU rises on {up[BEST]} and falls on {down[BEST]}."
    caption = f"Energy and IoU by image under {inputs.repeat_name}."
    draw = partial(figures.energy_against_iou, inputs.data, falls, gained)
    parts: list[Table | Plot] = [
        Table("energy_by_image", caption, RULE_HEADER, rows, number=7),
        Plot("energy_by_image", "Each point is one image.", draw),
    ]
    note = "The first correlation is over all images. Both take the fall relative to SAM's energy."
    return Section(finding, parts, [note])
