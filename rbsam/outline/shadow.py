"""The shadow behind an outline, found ray by ray. No model runs.

A *ray* is a row of pixels in which the sound travels from left to right. On each ray, the shadow
is the darkest stretch that begins in the outline or just behind it. Each ray decides alone, so
that the thin shadow of a mast is not smoothed away.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

SMOOTHING = 0.6, 1.0  # pixels: the sigma across the rays and along them
LIGHTEST_SHADOW = 0.62  # of the seabed's grey: with nothing darker, there is no shadow
EDGE = 0.5  # a shadow ends where the grey has risen this share of the way to the seabed's
LIT = 0.7  # and within the outline, whatever has risen this far is lit
BRIGHT_WEIGHT = 2.0  # a lit pixel counts so many times as much against a shadow as a dark one for
GAP = 0.15  # of the outline's depth along the rays: how far behind it a shadow may begin
OVERHANG = 0.08  # of its breadth: how far to each side of it a shadow may lie
FEWEST_PIXELS = 3  # of full darkness on a ray


class Spans(NamedTuple):
    """Where the shadow lies on each of K rays, as pixel edges. Rays without one are left out."""

    rays: np.ndarray  # (K,) their rows
    fronts: np.ndarray  # (K,) where the outline begins
    starts: np.ndarray  # (K,)
    ends: np.ndarray  # (K,)
    is_cut: np.ndarray  # (K,) whether the data end before the shadow does
    darkness: np.ndarray  # (K,) the evidence for it, in pixels of full darkness


def find_spans(grey: np.ndarray, is_seen: np.ndarray, mask: np.ndarray) -> Spans:
    """The shadow behind an outline.

    Args:
        grey: (R, C) pixels, with some seabed on both sides of the outline and all of it behind.
        is_seen: (R, C) bool: False in the water column, and where there are no data.
        mask: (R, C) bool: the outline.
    """
    if not (mask.any() and is_seen.any()):
        return Spans(*np.zeros((6, 0), int))
    rays, fronts, backs = _sides_of(mask)
    relative = _relative_to_seabed(grey, is_seen, rays)
    is_seen = is_seen[rays]
    columns = np.arange(grey.shape[1])
    gap = 3 + round(GAP * np.median(backs - fronts))
    is_behind = is_seen & (np.abs(columns - backs[:, None]) <= gap)
    darkest = np.where(is_behind, ndimage.uniform_filter1d(relative, 5), 1).min(axis=1)
    floor = float(np.quantile(darkest, 0.15))
    if floor > LIGHTEST_SHADOW:
        return Spans(*np.zeros((6, 0), int))

    rise = (relative - floor) / (1 - floor)  # 0 in the shadow, and 1 on the seabed
    votes = np.where(is_seen, 1 - rise.clip(0) / EDGE, -1)
    votes = np.where(votes < 0, BRIGHT_WEIGHT * votes, votes)
    # The best stretch on each ray is the greatest rise in the running sum of the votes.
    sums = np.pad(votes.cumsum(axis=1), ((0, 0), (1, 0)))
    edges = np.arange(sums.shape[1])
    may_start = (edges >= fronts[:, None]) & (edges <= backs[:, None] + gap)
    start_sums = np.where(may_start, sums, np.inf)
    gains = sums - np.minimum.accumulate(start_sums, axis=1)
    ends = np.where(edges >= backs[:, None] - gap, gains, -np.inf).argmax(axis=1)
    starts = np.where(edges <= ends[:, None], start_sums, np.inf).argmin(axis=1)

    # A dark hold is no part of the shadow if anything behind it is lit.
    is_lit = (rise > LIT) & (columns < np.minimum(backs, ends)[:, None])
    starts = np.maximum(starts, np.where(is_lit, columns + 1, 0).max(axis=1))
    each = np.arange(len(rays))
    darkness = sums[each, ends] - sums[each, starts]
    data_ends = np.where(is_seen, columns + 1, 0).max(axis=1)
    is_cut = ends >= data_ends - max(FEWEST_PIXELS, 0.01 * len(columns))
    has_shadow = darkness >= FEWEST_PIXELS
    return Spans(*(part[has_shadow] for part in (rays, fronts, starts, ends, is_cut, darkness)))


def _sides_of(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rays that meet the outline or pass close by, and where it begins and ends on each."""
    met = np.flatnonzero(mask.any(axis=1))
    overhang = 1 + round(OVERHANG * np.ptp(met))
    rays = np.arange(max(met[0] - overhang, 0), min(met[-1] + overhang + 1, len(mask)))
    fronts = np.interp(rays, met, mask[met].argmax(axis=1))
    backs = np.interp(rays, met, mask.shape[1] - mask[met, ::-1].argmax(axis=1))
    return rays, fronts.round().astype(int), backs.round().astype(int)


def _relative_to_seabed(grey: np.ndarray, is_seen: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The smoothed grey on `rays`, over that of the seabed beside them at the same range."""
    smooth = ndimage.gaussian_filter(grey.astype(np.float32), SMOOTHING)
    is_seabed = is_seen.copy()
    is_seabed[rays] = False
    counts = is_seabed.sum(axis=0)
    known = np.flatnonzero(counts >= 4)
    if not len(known):  # the outline spans the picture
        return smooth[rays] / max(np.quantile(smooth[is_seen], 0.6), 1)
    medians = np.sort(np.where(is_seabed, smooth, np.inf), axis=0)[counts[known] // 2, known]
    seabed = np.interp(np.arange(grey.shape[1]), known, medians)
    return smooth[rays] / ndimage.uniform_filter1d(seabed, 15).clip(1)
