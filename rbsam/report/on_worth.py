"""Sections that hold the label-free choice against the labels."""

from collections import Counter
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
from rbsam.report.evidence import Backbone, Evidence, Missing, need, several
from rbsam.report.on_accuracy import bounds
from rbsam.report.on_selection import CONSTANTS, constants_of
from rbsam.report.studies.accuracy import RESAMPLES, bootstrap, pooled_iou
from rbsam.report.studies.candidates import leave_one_site_out, ranks, worth
from rbsam.report.studies.stability import DRAWS, draw_size, shares
from rbsam.report.studies.statistics import spearman


def _worth_rows(picks: str, merits: np.ndarray) -> Rows:
    gain, gap, top_three = merits
    rows: Rows = (
        {} if picks == "Random pick" else {f"{picks}: gain over a random pick": points(gain)}
    )
    return rows | {
        f"{picks}: gap to the best": values(gap),
        f"{picks}: in the top three (%)": values(top_three, ".1f"),
    }


def score_against_iou(e: Evidence) -> Section:
    """Whether Q ranks the candidates as the labels do, and what its first choice is worth."""
    gains, chosen = e.candidate_gains(), need(e.selection)
    only, rank = np.eye(len(gains)), ranks(gains)[e.block].tolist()
    gain, gap, _ = worth(gains, only[e.block])
    rows: Rows = {
        "Spearman of Q and IoU": values((spearman(chosen.scores, g) for g in gains.T), "+.3f"),
        "Rank of the choice": [f"{place} of {len(gains)}" for place in rank],
        "Gain over a random pick": points(gain),
        "Gap to the best": values(gap),
    }
    caption = f"B{e.block} among the candidates, in points of IoU."
    if not isinstance(e.pool, Missing):
        q = e.score.image_scores(e.pool)
        size = draw_size(len(q), len(chosen.q))
        rows |= _worth_rows("Draws", worth(gains, shares(q, e.score, size, e.seed)))
        rows |= _worth_rows("Random pick", worth(gains, only.mean(axis=0)))
        caption += f" Draws are {DRAWS} uniform sets of {size} reference images."
    each = {f"B{b}": [*values([chosen.scores[b]], "+.4f"), *points(g)] for b, g in enumerate(gains)}
    header = ["Block", "Q", *(f"{rule} gain" for rule in RULE_NAMES)]
    draw = partial(figures.score_against_iou, e.data, chosen.scores, gains, e.block)
    short = f", and {gap[BEST]:.2f} short of the best" if gap[BEST] else ""
    return Section(
        f"By best-score IoU, B{e.block} ranks {rank[BEST]} of {len(gains)} candidates: "
        f"{gain[BEST]:+.2f} points against a random pick{short}.",
        [
            Plot("score_against_iou", f"Each candidate by its number. B{e.block} is orange.", draw),
            rule_table("score_against_iou", caption, rows),
            Table("candidates", "Each candidate's Q and gain over SAM.", header, each, folded=True),
        ],
        lacks=[e.pool] if isinstance(e.pool, Missing) else [],
    )


def left_out(e: Evidence) -> Section:
    """Select without a site, then score on it."""
    table = need(e.candidates)
    several(table.sites, "sites")
    pool, size = need(e.pool), len(need(e.selection).q)
    several(pool.sites, "sites")
    found = leave_one_site_out(pool, table, e.score, size, e.seed)
    rows: Rows = {}
    for picks, merits in (("Prefix", found.prefix), ("Draws", found.drawn)):
        gain, *others = _worth_rows(picks, merits.mean(axis=0)).items()
        intervals = [bounds(bootstrap(g, "site", seed=e.seed)) for g in merits[:, 0].T]
        rows |= dict([gain, (f"{picks}: 95% interval", intervals), *others])
    rows |= _worth_rows("Random pick", found.random.mean(axis=0))
    choices = {f"B{b}": [n] for b, n in Counter(found.blocks.tolist()).most_common()}
    return Section(
        f"With the scored site left out of the reference images, B{e.block} is selected for "
        f"{(found.blocks == e.block).sum()} of {len(found.sites)} sites. The choices gain "
        f"{found.prefix[:, 0, BEST].mean():+.2f} points of best-score IoU over a random pick.",
        [
            rule_table("left_out", "Means over the left-out sites, in points of IoU.", rows),
            Table("left_out_choices", "What the prefixes select.", ["Choice", "Sites"], choices),
        ],
        [
            f"A prefix is the first images that remain in the pool, up to {size}. Draws are "
            f"{DRAWS} uniform sets of as many (or of half, where no more remain), averaged by site "
            f"first. Intervals are of the gain, from {RESAMPLES} resamples of the sites."
        ],
    )


def fixed_repeats(e: Evidence) -> Section:
    """The selected block against repeats that need no score."""
    gains = e.candidate_gains()
    fixed = {"First": 0, "Middle": (len(gains) - 1) // 2, "Last": len(gains) - 1}
    rows = {
        "RB-SAM": points(gains[e.block]),
        **{f"{place}, B{block}": points(gains[block]) for place, block in fixed.items()},
        "Random": points(gains.mean(axis=0)),
    }
    caption = "IoU gain over SAM, in points. Random is the mean of all candidates."
    return Section(
        f"A random repeat changes best-score IoU by {gains[:, BEST].mean():+.2f} points on "
        f"average, and B{e.block} by {gains[e.block, BEST]:+.2f}.",
        [Table("fixed_repeats", caption, ["Repeat", *RULE_NAMES], rows)],
    )


def backbones(e: Evidence) -> Section:
    """Each stored backbone's choice, its best-score IoU and its rank."""
    found = [backbone for backbone in e.backbones if isinstance(backbone, Backbone)]
    if not found:
        need(e.selection)
    rows: Rows = {}
    for name, score, block, table in found:
        scored: list[Cell] = [NONE] * 3
        if table:
            ious = pooled_iou(table.counts[:, :, 0], table.folds).mean(axis=0)
            scored[:2] = values(ious[[0, table.models.index(f"b{block}")], BEST])
            if len(ious) > 2:
                scored[2] = f"{ranks(ious[1:])[block, BEST]} of {len(ious) - 1}"
        rows[name] = [constants_of(score), f"B{block}", *scored]
    header = ["Backbone", CONSTANTS, "Choice", "SAM IoU", "RB-SAM IoU", "Rank"]
    choices = ", ".join(f"B{backbone.block} for {backbone.name}" for backbone in found)
    return Section(
        f"GTEE selects {choices}.",
        [Table("backbones", "Best-score IoU (%), and the rank among candidates.", header, rows)],
        [
            "The paper picked its constants for ViT-L and ViT-H after seeing the labels, so their "
            "choices on its data are not label-free."
        ],
        [backbone for backbone in e.backbones if isinstance(backbone, Missing)],
    )
