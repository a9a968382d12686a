"""Sections that hold the label-free choice against the IoU of every candidate."""

from collections import Counter
from functools import partial

import numpy as np

from rbsam.report import figures
from rbsam.report.document import (
    BEST,
    GAIN_COLUMNS,
    NO_VALUE,
    RULE_HEADER,
    RULE_NAMES,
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
from rbsam.report.inputs import BackboneResult, ReportInputs, require, require_several
from rbsam.report.sections.selection import CONSTANTS, constants_of
from rbsam.report.studies.accuracy import RESAMPLES, bootstrap, gains, pooled_iou
from rbsam.report.studies.candidates import candidate_gains, leave_one_site_out, pick_quality, ranks
from rbsam.report.studies.stability import DRAWS, ReferencePool
from rbsam.report.studies.statistics import spearman
from rbsam.wording import counted


def score_against_iou(inputs: ReportInputs) -> Section:
    """Whether Q ranks the candidates as the labels do, and how good its first choice is."""
    gained = candidate_gains(require(inputs.candidates))  # (candidate, rule)
    chosen = require(inputs.selection)
    only = np.eye(len(gained))  # row i picks candidate i every time
    over_random, gap, _ = pick_quality(gained, only[chosen.winner])
    rank = [f"{place} of {len(gained)}" for place in ranks(gained)[chosen.winner]]
    correlations = [spearman(chosen.scores, gain) for gain in gained.T]
    rows: Rows = {
        "Spearman of Q and IoU": numbers(correlations, "+z.3f"),
        "Rank of the choice": rank,
        "Gain over a random pick": signed(over_random),
        "Gap to the best": numbers(gap),
    }
    caption = f"B{chosen.block} among the candidates. Gains and gaps are in points of IoU."
    if isinstance(inputs.pool, ReferencePool):
        size = inputs.pool.draw_size
        rows |= _quality_rows("Draws", pick_quality(gained, inputs.pool.shares(size, inputs.seed)))
        rows |= _quality_rows("Random pick", pick_quality(gained, only.mean(axis=0)))
        caption += f" Draws are {DRAWS} uniform sets of {counted(size, 'reference image')}."
    each: Rows = {}
    for block, Q, gain in zip(chosen.blocks, chosen.scores, gained):
        each[f"B{block}"] = [Number(Q, "+z.4f"), *signed(gain)]
    header = ["Block", "Q", *GAIN_COLUMNS]
    draw = partial(figures.score_against_iou, inputs.data, chosen, gained)
    parts: list[Table | Plot] = [
        Plot("score_against_iou", f"Each point is a block. B{chosen.block} is orange.", draw),
        Table("score_against_iou", caption, RULE_HEADER, rows),
        Table("candidates", "Each candidate's Q and gain over SAM.", header, each, folded=True),
    ]
    finding = (
        f"By best-score IoU, B{chosen.block} ranks {rank[BEST]}. Its gain over a random pick is "
        f"{over_random[BEST]:+z.2f} points, and its gap to the best candidate is {gap[BEST]:.2f}."
    )
    key_figures = {"Rank of the selected block by best-score IoU": rank[BEST]}
    return Section(finding, parts, [], unavailable_among(inputs.pool), key_figures)


def _quality_rows(picks: str, quality: np.ndarray, intervals: list[str] | None = None) -> Rows:
    """The rows for one way to pick, from its `pick_quality` and the intervals of its gain."""
    over_random, gap, top_three = quality
    rows: Rows = {}
    if picks != "Random pick":
        rows[f"{picks}: gain over a random pick"] = signed(over_random)
    if intervals:
        rows[f"{picks}: 95% interval"] = intervals
    rows[f"{picks}: gap to the best"] = numbers(gap)
    rows[f"{picks}: in the top three (%)"] = numbers(top_three, ".1f")
    return rows


def left_out(inputs: ReportInputs) -> Section:
    """Select without a site, and then score the choice on that site."""
    table = require(inputs.candidates)
    require_several(table.sites, "sites")
    chosen = require(inputs.selection)
    pool = require(inputs.pool)
    require_several(pool.sites, "sites")
    result = leave_one_site_out(pool, table, inputs.seed)
    rows: Rows = {}
    for picks, quality in {"Prefix": result.prefix, "Draws": result.drawn}.items():
        over_random = quality[:, 0]  # (site, rule)
        intervals = [bootstrap(gain, "site", seed=inputs.seed).bounds for gain in over_random.T]
        rows |= _quality_rows(picks, quality.mean(axis=0), intervals)
    rows |= _quality_rows("Random pick", result.random.mean(axis=0))
    wins = Counter(result.winners.tolist())
    choices = {f"B{chosen.blocks[winner]}": [sites] for winner, sites in wins.most_common()}
    finding = (
        f"With the scored site left out of the reference images, B{chosen.block} is selected for "
        f"{wins[chosen.winner]} of {wins.total()} sites. The choices' gain over a random pick is "
        f"{result.prefix[:, 0, BEST].mean():+z.2f} points of best-score IoU."
    )
    caption = "Means over the left-out sites. Gains and gaps are in points of IoU."
    tables = [
        Table("left_out", caption, RULE_HEADER, rows),
        Table("left_out_choices", "What the prefixes select.", ["Choice", "Sites"], choices),
    ]
    note = (
        f"A prefix is the first images that remain in the pool, up to {pool.reference_size}. Draws "
        f"are {DRAWS} uniform sets of as many, or of half the images where no more remain; they "
        f"are averaged by site first. The intervals come from {RESAMPLES} resamples of the sites."
    )
    return Section(finding, tables, [note])


def fixed_repeats(inputs: ReportInputs) -> Section:
    """The report's repeat against repeats that need no score."""
    table = require(inputs.candidates)
    gained = candidate_gains(table)
    counts = require(inputs.counts)
    own = gains(counts, inputs.model, counts.folds).mean(axis=0)
    rows: Rows = {"RB-SAM": signed(own)}
    last = len(gained) - 1
    for place, column in {"First": 0, "Middle": last // 2, "Last": last}.items():
        rows[f"{place}, {table.models[1 + column].upper()}"] = signed(gained[column])
    rows["Random"] = signed(gained.mean(axis=0))
    caption = (
        f"The gain in IoU over SAM, in points. RB-SAM repeats {inputs.repeat_name}, and Random is "
        "the mean of all candidates."
    )
    finding = (
        f"A random repeat changes best-score IoU by {rows['Random'][BEST]} points on average, and "
        f"{inputs.repeat_name} by {rows['RB-SAM'][BEST]}."
    )
    return Section(finding, [Table("fixed_repeats", caption, ["Repeat", *RULE_NAMES], rows)])


def backbones(inputs: ReportInputs) -> Section:
    """Each stored backbone's choice, its best-score IoU and its rank."""
    results = [result for result in inputs.backbones if isinstance(result, BackboneResult)]
    if not results:
        require(inputs.selection)
    rows = {result.name: _backbone_row(result) for result in results}
    header = ["Backbone", CONSTANTS, "Choice", "SAM IoU", "RB-SAM IoU", "Rank"]
    caption = "Each backbone's choice, its best-score IoU (%), and its rank among the candidates."
    choices = [f"B{result.selection.block} for {result.name}" for result in results]
    notes = []
    if {"vit_l", "vit_h"} & set(rows):
        notes.append(
            "The paper picked its constants for ViT-L and ViT-H after seeing the labels, so their "
            "choices on its data are not label-free."
        )
    return Section(
        f"The selected block is {', '.join(choices)}.",
        [Table("backbones", caption, header, rows, number=8)],
        notes,
        unavailable_among(*inputs.backbones),
    )


def _backbone_row(result: BackboneResult) -> list[Cell]:
    chosen, table = result.selection, result.counts
    row: list[Cell] = [constants_of(result.score), f"B{chosen.block}"]
    if table is None:
        return [*row, NO_VALUE, NO_VALUE, NO_VALUE]
    ious = pooled_iou(table.counts[:, :, 0, BEST], table.folds).mean(axis=0)  # (model,)
    rank = NO_VALUE
    if len(table.models) == 1 + len(chosen.blocks):
        rank = f"{ranks(ious[1:])[chosen.winner]} of {len(chosen.blocks)}"
    return [*row, Number(ious[0]), Number(ious[table.models.index(f"b{chosen.block}")]), rank]
