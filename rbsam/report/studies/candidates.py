"""What a label-free choice is worth, once the labels show how every candidate fares."""

from typing import NamedTuple

import numpy as np

from rbsam.gtee.score import Score
from rbsam.report.studies.accuracy import pooled_iou
from rbsam.report.studies.stability import draw_size, shares
from rbsam.tables import Components, Counts


def candidate_gains(table: Counts, units: np.ndarray) -> np.ndarray:
    """IoU less SAM's (unit, block, rule), of a table of SAM and then every candidate."""
    ious = pooled_iou(table.counts[:, :, 0], units)
    return ious[:, 1:] - ious[:, :1]


def ranks(ious: np.ndarray) -> np.ndarray:
    """The rank (block, rule) of ious (block, rule). 1 is best; equals share the better rank."""
    return 1 + (ious[None] > ious[:, None]).sum(axis=1)


def worth(ious: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """([gain, gap, top three], rule), when each block is chosen with its share of `chosen`.

    The gain is over a random pick and the gap is to the best; top three is a rate in percent.
    """
    merits = [ious - ious.mean(axis=0), ious.max(axis=0) - ious, 100 * (ranks(ious) <= 3)]
    return chosen @ np.stack(merits)


class LeftOut(NamedTuple):
    """Selection without a site, scored on it. The last three hold `worth` for each site."""

    sites: np.ndarray  # (site,)
    blocks: np.ndarray  # (site,): the choice of the first images that remain
    prefix: np.ndarray  # (site, 3, rule)
    drawn: np.ndarray  # likewise, the mean over uniform sets
    random: np.ndarray  # likewise, for a random pick


def leave_one_site_out(
    pool: Components, table: Counts, score: Score, size: int, seed: int = 0
) -> LeftOut:
    """For each scored site. The pool must hold images of two sites or more."""
    assert pool.sites is not None and table.sites is not None
    q, rng, sites = score.image_scores(pool), np.random.default_rng(seed), np.unique(table.sites)
    only = np.eye(q.shape[1])
    blocks, worths = [], []
    for site, ious in zip(sites, candidate_gains(table, table.sites)):
        rest = q[pool.sites != site]
        blocks.append(score.aggregate(rest[:size]).argmax())
        drawn = shares(rest, score, draw_size(len(rest), size), rng)
        picks = only[blocks[-1]], drawn, only.mean(axis=0)
        worths.append([worth(ious, chosen) for chosen in picks])
    return LeftOut(sites, np.array(blocks), *np.swapaxes(worths, 0, 1))
