"""Sections on the choice of block and how stable it is. None of them needs a mask."""

from collections import Counter
from functools import partial

import numpy as np

from rbsam.gtee.score import Score
from rbsam.gtee.selection import RESAMPLES
from rbsam.report import figures
from rbsam.report.document import BEST, Plot, Rows, Section, Table, Value, points
from rbsam.report.evidence import UNKNOWN, Evidence, Missing, need, several
from rbsam.report.heatmap import heat_map
from rbsam.report.studies import stability
from rbsam.report.studies.candidates import ranks
from rbsam.report.studies.stability import DRAWS, GRID

SCORE_NAMES = {
    "gtee": "Full",
    "no_drift": "No drift",
    "median": "Median",
    "terminal": "Terminal minus drift",
    "local": "Local only",
}
CONSTANTS = "(ε, \N{GREEK SMALL LETTER NU}, λ)"


def constants_of(score: Score) -> str:
    """The values of CONSTANTS."""
    return f"({score.eps:g}, {score.nu:g}, {score.lam:g})"


def selection(e: Evidence) -> Section:
    """Every candidate's score on the reference images."""
    chosen = need(e.selection)
    Q, positive, runner_up = chosen.scores, (chosen.q > 0).sum(axis=0).tolist(), chosen.ranking[1]
    rows: Rows = {
        f"B{b}": [Value(Q[b], "+.4f"), positive[b], Value(100 * chosen.votes[b], ".1f")]
        for b in chosen.ranking
    }
    header = ["Block", "Q", "Images with q > 0", "Resamples won (%)"]
    caption = f"The candidates by Q, with their wins in {RESAMPLES} resamples of the images."
    draw = partial(heat_map, chosen, f"GTEE image scores: {e.data}")
    return Section(
        f"Without labels, GTEE selects B{e.block} on {len(chosen.q)} reference images (Q = "
        f"{Q[e.block]:.4f}), ahead of B{runner_up} ({Q[runner_up]:.4f}). "
        f"{chosen.confidence:.0%} of resamples agree.",
        [
            Plot("selection", "The score q of each block on each image. Blue is positive.", draw),
            Table("selection", caption, header, rows),
        ],
    )


def score_rules(e: Evidence) -> Section:
    """The five score rules' choices and, given labels, what each is worth."""
    choices = stability.score_rules(need(e.selection).components, e.score)
    header = ["Rule", "Choice"]
    rows: Rows = {SCORE_NAMES[rule]: [f"B{b}"] for rule, b in choices.items()}
    caption = f"The choice of each rule, with {CONSTANTS} = {constants_of(e.score)}."
    if not isinstance(e.candidates, Missing):
        gains = e.candidate_gains()
        header += ["IoU change", "Rank"]
        caption += f" IoU is best-score, against SAM; the rank is among {len(gains)} candidates."
        for name, b in zip(rows, choices.values()):
            rows[name] = [f"B{b}", *points([gains[b, BEST]]), int(ranks(gains)[b, BEST])]
    return Section(
        f"B{e.block} is selected by {list(choices.values()).count(e.block)} of the 5 score rules.",
        [Table("score_rules", caption, header, rows)],
        lacks=[e.candidates] if isinstance(e.candidates, Missing) else [],
    )


def reference_size(e: Evidence) -> Section:
    """The choice as the reference set grows."""
    found = stability.reference_sizes(need(e.pool), e.score, e.seed)
    if len(found) < 2:
        raise Missing(f"A pool of {found[0].size} images is too small to vary the size.")
    rates = [100 * at.shares[e.block] for at in found]
    rows: Rows = {
        str(at.size): [f"B{at.block}", Value(at.gap, ".4f"), Value(rate, ".1f")]
        for at, rate in zip(found, rates)
    }
    caption = (
        f"The choice of the pool's first images, and how many of {DRAWS} uniform sets of that size "
        f"select B{e.block}. The last row is the whole pool."
    )
    header = ["Images", "Prefix choice", "Top-two gap", "Draws that agree (%)"]
    table = Table("reference_size", caption, header, rows)
    plot = Plot(
        "reference_size",
        "The lead of the best Q over the second, and the agreement of uniform sets.",
        lambda: figures.reference_size(e.data, found, e.block, table.published),
    )
    return Section(
        f"B{e.block} is selected at {sum(at.block == e.block for at in found)} of {len(found)} "
        f"reference sizes. It wins {rates[0]:.1f}% of the draws of {found[0].size} images; the "
        f"whole pool of {found[-1].size} selects B{found[-1].block}.",
        [plot, table],
    )


def composition(e: Evidence) -> Section:
    """Uniform reference sets against sets that hold every site."""
    if need(e.selection).components.sites is None:  # said before the pool is asked for
        raise Missing(UNKNOWN.format("sites"))
    pool = need(e.pool)
    sites, q = several(pool.sites, "sites"), e.score.image_scores(pool)
    size, count = stability.draw_size(len(q), len(need(e.selection).q)), len(np.unique(sites))
    if size < count:
        raise Missing(f"A set of {size} images cannot hold all {count} sites.")
    uniform, stratified = (stability.shares(q, e.score, size, e.seed, by) for by in (None, sites))
    rows: Rows = {
        name: [Value(100 * shares[e.block], ".1f"), f"B{shares.argmax()}"]
        for name, shares in (("Uniform", uniform), ("Stratified by site", stratified))
    }
    header = ["Sets", "Draws that agree (%)", "Most often selected"]
    caption = f"{DRAWS} sets of {size} images each, from a pool of {len(q)} with {count} sites."
    return Section(
        f"Sets that hold every site select B{e.block} in {stratified[e.block]:.1%} of the draws, "
        f"uniform sets in {uniform[e.block]:.1%}.",
        [Table("composition", caption, header, rows)],
    )


def constants(e: Evidence) -> Section:
    """The choice over the grid of 125 constants."""
    choices = stability.constant_grid(need(e.selection).components)
    usual = choices[..., GRID["lam"].index(0.25)]
    rows: Rows = {
        f"B{block}": [count, Value(100 * count / choices.size, ".1f"), int((usual == block).sum())]
        for block, count in Counter(choices.ravel().tolist()).most_common()
    }
    header = ["Choice", "Settings", "Share (%)", "Of the 25 at λ = 0.25"]
    draw = partial(figures.constant_grid, e.data, choices, e.block)
    return Section(
        f"B{e.block} is selected under {(choices == e.block).sum()} of {choices.size} settings of "
        "the score's constants.",
        [
            Plot("constants", f"The choice at each setting. B{e.block} is blue.", draw),
            Table(
                "constants", f"How often the grid of {CONSTANTS} selects each block.", header, rows
            ),
        ],
    )
