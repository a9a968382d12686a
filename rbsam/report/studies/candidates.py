"""How good a label-free choice is, once the labels show how every candidate fares."""

from typing import NamedTuple

import numpy as np

from rbsam.report.studies.accuracy import pooled_iou
from rbsam.report.studies.stability import ReferencePool
from rbsam.tables import Counts


def candidate_gains(table: Counts) -> np.ndarray:
    """Return the gains (candidate, rule) of a table of SAM and every candidate, over its folds."""
    ious = pooled_iou(table.counts[:, :, 0], table.folds).mean(axis=0)
    return ious[1:] - ious[0]


def ranks(ious: np.ndarray) -> np.ndarray:
    """Return the rank of each of ious (candidate, ...). 1 is best; equals share the better rank."""
    return 1 + (ious[None] > ious[:, None]).sum(axis=1)


def pick_quality(ious: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Judge a way to pick a candidate.

    Args:
        ious: (candidate, rule), each candidate's IoU or gain.
        shares: (candidate,), how often each is picked.

    Returns:
        (3, rule): the mean gain over a random pick, the mean gap to the best candidate, and the
        percentage of picks that are among the best three.
    """
    over_random = ious - ious.mean(axis=0)
    gap = ious.max(axis=0) - ious
    top_three = 100 * (ranks(ious) <= 3)
    return shares @ np.stack([over_random, gap, top_three])


class LeftOutSites(NamedTuple):
    """Selection without a site, scored on that site. Sites are in ascending order."""

    winners: np.ndarray  # (site,): the choice of the first images that remain
    prefix: np.ndarray  # (site, 3, rule): the `pick_quality` of that choice
    drawn: np.ndarray  # likewise, of uniform sets
    random: np.ndarray  # likewise, of a random pick


def leave_one_site_out(pool: ReferencePool, table: Counts, seed: int = 0) -> LeftOutSites:
    """Leave out each site of a table of SAM and every candidate. The pool needs two sites."""
    assert table.sites is not None
    rng = np.random.default_rng(seed)
    by_site = pooled_iou(table.counts[:, 1:, 0], table.sites)  # (site, candidate, rule)
    only = np.eye(by_site.shape[1])  # row i picks candidate i every time
    winners, prefix, drawn, random = [], [], [], []
    for site, ious in zip(np.unique(table.sites), by_site):
        rest = pool.without(site)
        winners.append(rest.scores(slice(rest.reference_size)).argmax())
        prefix.append(pick_quality(ious, only[winners[-1]]))
        drawn.append(pick_quality(ious, rest.shares(rest.draw_size, rng)))
        random.append(pick_quality(ious, only.mean(axis=0)))
    return LeftOutSites(np.array(winners), np.array(prefix), np.array(drawn), np.array(random))
