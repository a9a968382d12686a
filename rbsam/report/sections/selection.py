"""Sections on the choice of block and how stable it is. None of them needs a mask."""

from collections import Counter
from functools import partial

import numpy as np

from rbsam.backbones.repeats import label
from rbsam.gtee.score import Score
from rbsam.gtee.selection import RESAMPLES
from rbsam.report import figures
from rbsam.report.document import (
    BEST,
    Number,
    Plot,
    Rows,
    Section,
    Table,
    unavailable_among,
)
from rbsam.report.heatmap import heat_map
from rbsam.report.inputs import ReportInputs, Unavailable, require, require_several
from rbsam.report.studies import stability
from rbsam.report.studies.candidates import candidate_gains, ranks
from rbsam.report.studies.stability import DRAWS, GRID
from rbsam.tables import Counts
from rbsam.wording import counted

SCORE_NAMES = {  # as in the paper's Table 2
    "gtee": "Full",
    "no_drift": "No drift",
    "median": "Median",
    "terminal": "Terminal minus drift",
    "local": "Local only",
}
CONSTANTS = "(ε, \N{GREEK SMALL LETTER NU}, λ)"


def constants_of(score: Score) -> str:
    """Return the values of the score's CONSTANTS as text."""
    return f"({score.eps:g}, {score.nu:g}, {score.lam:g})"


def selector_name(score: Score) -> str:
    """Return what selects the block, as the subject of a sentence."""
    return "GTEE" if type(score) is Score else f"The score “{score.name}”"


def selection(inputs: ReportInputs) -> Section:
    """Every candidate's score on the reference images, and the steps of a search."""
    chosen = require(inputs.selection)
    positive = (chosen.q > 0).sum(axis=0).tolist()
    rows: Rows = {}
    for column in chosen.ranking:
        Q, won = Number(chosen.scores[column], "+z.4f"), Number(100 * chosen.votes[column], ".1f")
        rows[f"B{chosen.blocks[column]}"] = [Q, positive[column], won]
    winner, *others = rows
    finding = (
        f"{selector_name(inputs.score)} selects {winner} without labels, on "
        f"{counted(len(chosen.q), 'reference image')} (Q = {rows[winner][0]})"
    )
    if others:
        finding += f", ahead of {others[0]} ({rows[others[0]][0]})"
    finding += f". {chosen.confidence:.0%} of the resamples agree."
    header = ["Block", "Q", "Images with q > 0", "Resamples won (%)"]
    caption = f"The candidates by rank, with their wins in {RESAMPLES} resamples of the images."
    draw = partial(heat_map, chosen, f"Image scores: {inputs.data}")
    parts: list[Table | Plot] = [
        Plot("selection", "The score q of each block on each image. Blue is positive.", draw, 3),
        Table("selection", caption, header, rows),
    ]
    notes = []
    if chosen.measured.min() < len(chosen.q):
        notes.append(
            "The candidates raced. One that left has no q (grey) on the later images, and ranks "
            "below those that stayed. The other studies measure every candidate on every image."
        )
    if inputs.search and inputs.search.path:
        steps: Rows = {}
        for step in inputs.search.path:
            won = Number(100 * step.confidence, ".1f")
            steps[label(step.repeat).upper()] = [Number(step.Q, "+z.4f"), won]
        caption = "The steps of the search. Each is scored against the model before it."
        parts.append(Table("search", caption, ["Repeat", "Q", "Resamples won (%)"], steps))
        finding += f" The search for several repeats ends at {list(steps)[-1]}."
    key_figures = {"Selected block": winner, "Its score Q": rows[winner][0]}
    return Section(finding, parts, notes, key_figures=key_figures)


def score_rules(inputs: ReportInputs) -> Section:
    """The choice of each score rule and, given labels, that choice's gain and rank."""
    block = require(inputs.selection).block
    reference = require(inputs.reference)
    header = ["Rule", "Choice"]
    caption = f"The choice of each rule, with {CONSTANTS} = {constants_of(inputs.score)}."
    gains = None
    if isinstance(inputs.candidates, Counts):
        gains = candidate_gains(inputs.candidates)[:, BEST]
        header += ["IoU change", "Rank"]
        caption += " The change from SAM and the rank among the candidates are by best-score IoU."
    rows: Rows = {}
    for score in stability.score_rules(inputs.score):
        winner = stability.winner(reference, score)
        name = SCORE_NAMES.get(score.name, score.name)
        if name in rows:  # a score from outside may bear the name of one of the paper's
            name = type(score).__name__
        rows[name] = [f"B{reference.blocks[winner]}"]
        if gains is not None:
            rows[name] = [*rows[name], Number(gains[winner], "+z.2f"), int(ranks(gains)[winner])]
    agreeing = [cells[0] for cells in rows.values()].count(f"B{block}")
    return Section(
        f"B{block} is selected by {agreeing} of the {len(rows)} score rules.",
        [Table("score_rules", caption, header, rows, number=2)],
        left_out=unavailable_among(inputs.candidates),
    )


def reference_size(inputs: ReportInputs) -> Section:
    """The choice as the reference set grows."""
    chosen = require(inputs.selection)
    pool = require(inputs.pool)
    results = stability.reference_sizes(pool, inputs.seed)
    if len(results) < 2:
        raise Unavailable(f"A pool of {counted(len(pool), 'image')} is too small to vary the size.")
    sizes = [result.size for result in results]
    blocks = [chosen.blocks[result.winner] for result in results]
    gaps = [result.gap for result in results]
    rates = [100 * result.shares[chosen.winner] for result in results]
    rows: Rows = {}
    for size, block, gap, rate in zip(sizes, blocks, gaps, rates):
        rows[str(size)] = [f"B{block}", Number(gap, ".4f"), Number(rate, ".1f")]
    caption = (
        f"The choice of the pool's first images, and the share of {DRAWS} uniform sets of that "
        f"size that select B{chosen.block}. The last row is the whole pool."
    )
    header = ["Images", "Prefix choice", "Top-two gap", "Draws that agree (%)"]
    table = Table("reference_size", caption, header, rows, number=3)
    plot = Plot(
        "reference_size",
        "The lead of the best Q over the second, and the agreement of uniform sets.",
        lambda: figures.reference_size(inputs.data, sizes, gaps, rates, table.published),
        number=5,
    )
    finding = (
        f"B{chosen.block} is selected at {blocks.count(chosen.block)} of {len(sizes)} reference "
        f"sizes. It wins {rates[0]:.1f}% of the draws of {sizes[0]} images; the whole pool of "
        f"{sizes[-1]} selects B{blocks[-1]}."
    )
    notes = []
    if pool.structured:
        notes.append(
            f"As in the selection, each set is screened: at most {pool.structured} of its images, "
            "those with most structure, carry its choice."
        )
    section = Section(finding, [table, plot], notes)
    if 100 in sizes[:-1]:
        section.key_figures = {"Sets of 100 images that agree (%)": rows["100"][-1]}
    return section


def composition(inputs: ReportInputs) -> Section:
    """Uniform reference sets against sets that hold every site."""
    chosen = require(inputs.selection)
    if require(inputs.reference).sites is None:  # measuring the pool would not help
        require_several(None, "sites")
    pool = require(inputs.pool)
    sites = len(np.unique(require_several(pool.sites, "sites")))
    if pool.draw_size < sites:
        raise Unavailable(f"A set of {counted(pool.draw_size, 'image')} cannot hold {sites} sites.")
    uniform = pool.shares(pool.draw_size, inputs.seed)
    stratified = pool.shares(pool.draw_size, inputs.seed, stratified=True)
    rows: Rows = {}
    for name, shares in {"Uniform": uniform, "Stratified by site": stratified}.items():
        most_often = chosen.blocks[shares.argmax()]
        rows[name] = [Number(100 * shares[chosen.winner], ".1f"), f"B{most_often}"]
    header = ["Sets", "Draws that agree (%)", "Most often selected"]
    caption = f"{DRAWS} sets of {pool.draw_size} images, from {len(pool)} images of {sites} sites."
    finding = (
        f"Sets that hold every site select B{chosen.block} in {stratified[chosen.winner]:.1%} of "
        f"the draws, and uniform sets in {uniform[chosen.winner]:.1%}."
    )
    return Section(finding, [Table("composition", caption, header, rows)])


def constants(inputs: ReportInputs) -> Section:
    """The choice at each of 125 settings of the score's constants."""
    block = require(inputs.selection).block
    choices = stability.constant_grid(require(inputs.reference), inputs.score)
    at_usual_lam = choices[..., GRID["lam"].index(0.25)]
    rows: Rows = {}
    for choice, count in Counter(choices.ravel().tolist()).most_common():
        share = Number(100 * count / choices.size, ".1f")
        rows[f"B{choice}"] = [count, share, int((at_usual_lam == choice).sum())]
    header = ["Choice", "Settings", "Share (%)", "Of the 25 at λ = 0.25"]
    draw = partial(figures.constant_grid, inputs.data, choices, block)
    parts: list[Table | Plot] = [
        Plot("constants", f"The choice at each setting. B{block} is blue.", draw),
        Table("constants", f"How often the grid of {CONSTANTS} selects each block.", header, rows),
    ]
    agreeing = f"{(choices == block).sum()} of {choices.size}"
    return Section(
        f"B{block} is selected under {agreeing} settings of the score's constants.",
        parts,
        key_figures={"Settings of the constants that agree": agreeing},
    )
