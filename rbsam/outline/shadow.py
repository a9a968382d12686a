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
EDGE = 0.55  # a shadow ends where the grey has risen this share of the way to the seabed's
LIT = 1.1  # within the outline, whatever has risen this far is lit
BRIGHT_WEIGHT = 2.0  # a lit pixel counts so many times as much against a shadow as a dark one for
GAP = 0.15  # of the outline's depth along the rays: how far behind it a shadow may begin
OVERHANG = 0.08  # of its breadth: how far to each side of it a shadow may lie
FEWEST_PIXELS = 3  # of full darkness on a ray
LAST_PIXELS = 0.01  # of a ray: a shadow that ends in these is cut off by the end of the data

# A mast that is thinner than the beam casts only a faint shadow.
FAINT = 0.85  # it leaves less than this share of the grey beside it
BESIDE = 4  # rays from it to what it is compared with
SURPRISE = 8.0  # speckle alone looks like it on one ray in e to this power
DECK_DARKNESS = 0.15  # a dark shadow must be this much darker still, where it crosses a deck
AROUND = 4 * BESIDE + 1  # rays: a shadow is thin if it is longer than most of these,
THIN, THIN_PIXELS = 0.15, 6  # by this share of its length and by so many pixels


class Spans(NamedTuple):
    """Where the shadow lies on each of K rays, as pixel edges. Rays without one are left out."""

    rays: np.ndarray  # (K,) their rows
    starts: np.ndarray  # (K,)
    ends: np.ndarray  # (K,)
    is_cut: np.ndarray  # (K,) whether the data end before the shadow does
    is_thin: np.ndarray  # (K,) whether it stands out from its neighbours, as a mast's does
    darkness: np.ndarray  # (K,) the evidence for it, in pixels of full darkness

    def only(self, is_kept: np.ndarray) -> Spans:
        """The spans for which the (K,) `is_kept` holds."""
        return Spans(*(part[is_kept] for part in self))


NO_SPANS = Spans(*np.zeros((len(Spans._fields), 0), int))


def find_spans(grey: np.ndarray, is_seen: np.ndarray, mask: np.ndarray) -> Spans:
    """The shadow behind an outline.

    Args:
        grey: (R, C) pixels, with some seabed on both sides of the outline and all of it behind.
        is_seen: (R, C) bool: False in the water column, and where there are no data.
        mask: (R, C) bool: the outline.
    """
    if not (mask.any() and is_seen.any()):
        return NO_SPANS
    rays, fronts, backs = _sides_of(mask)
    relative = grey / _seabed_grey(grey, is_seen, rays)
    smooth = ndimage.gaussian_filter(relative, SMOOTHING)[rays]
    starts, ends, darkness = _dark_stretches(smooth, is_seen[rays], fronts, backs)
    is_dark = darkness >= FEWEST_PIXELS
    if not is_dark.any():
        return NO_SPANS
    starts, ends = np.where(is_dark, (starts, ends), backs)
    data_ends = _after_last(is_seen[rays]) - max(FEWEST_PIXELS, LAST_PIXELS * grey.shape[1])

    # Follow faint shadows on. One that never ends is more likely a weak ping.
    sums, least_sum = _faint_sums(relative, is_seen, rays)
    each, edges = np.arange(len(rays)), np.arange(sums.shape[1])
    faint_ends = np.where(edges >= ends[:, None], sums, -np.inf).argmax(axis=1)
    goes_on = sums[each, faint_ends] - sums[each, ends] > least_sum
    goes_on &= faint_ends < 0.95 * data_ends
    ends = np.where(goes_on, faint_ends, ends)

    # A thin shadow also lies faintly across the deck, back to the foot of what casts it.
    excess = ends - ndimage.median_filter(ends, AROUND, mode="nearest")
    is_thin = excess > np.maximum(THIN_PIXELS, THIN * (ends - starts))
    is_cut = ends >= data_ends
    is_thin &= ~is_cut  # a lower bound must not rest on a guess
    is_on_deck = (edges >= fronts[:, None]) & (edges <= starts[:, None])
    feet = np.where(is_on_deck, sums, np.inf).argmin(axis=1)
    is_clear = sums[each, starts] - sums[each, feet] > DECK_DARKNESS * (starts - feet)
    starts = np.where(is_thin & (goes_on | is_clear), feet, starts)
    return Spans(rays, starts, ends, is_cut, is_thin, darkness).only(is_dark | goes_on)


def _dark_stretches(
    relative: np.ndarray, is_seen: np.ndarray, fronts: np.ndarray, backs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (K,) start, end and darkness of the darkest stretch on each of K rays.

    Args:
        relative: (K, C) the grey over that of the seabed.
        is_seen: (K, C) bool.
        fronts: (K,) where the outline begins.
        backs: (K,) where it ends.
    """
    columns = np.arange(relative.shape[1])
    gap = FEWEST_PIXELS + round(GAP * np.median(backs - fronts))
    is_at_back = is_seen & (np.abs(columns - backs[:, None]) <= gap)
    darkest = np.where(is_at_back, ndimage.uniform_filter1d(relative, 5), 1).min(axis=1)
    floor = float(np.quantile(darkest, 0.15))
    if floor > LIGHTEST_SHADOW:
        return backs, backs, np.zeros(len(backs))
    rise = (relative - floor) / (1 - floor)  # 0 in the shadow, and 1 on the seabed
    votes = np.where(is_seen, 1 - rise.clip(0) / EDGE, -1)

    # The best stretch is the greatest rise in the running sum of the votes.
    sums = _running_sums(np.where(votes < 0, BRIGHT_WEIGHT * votes, votes))
    edges = np.arange(sums.shape[1])
    may_start = (edges >= fronts[:, None]) & (edges <= backs[:, None] + gap)
    start_sums = np.where(may_start, sums, np.inf)
    gains = sums - np.minimum.accumulate(start_sums, axis=1)
    ends = np.where(edges >= backs[:, None] - gap, gains, -np.inf).argmax(axis=1)
    starts = np.where(edges <= ends[:, None], start_sums, np.inf).argmin(axis=1)

    # A dark hold is no part of the shadow if anything behind it is lit.
    is_lit = (rise > LIT) & (columns < np.minimum(backs, ends)[:, None])
    starts = np.maximum(starts, _after_last(is_lit))
    each = np.arange(len(sums))
    return starts, ends, sums[each, ends] - sums[each, starts]


def _faint_sums(
    relative: np.ndarray, is_seen: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, float]:
    """Running sums that rise where `rays` are darker than their neighbours, and a rise to trust."""
    smooth = ndimage.uniform_filter(relative, (3, 9))
    above, below = (smooth[(rays + step).clip(0, len(smooth) - 1)] for step in (-BESIDE, BESIDE))
    beside = np.minimum((above + below) / 2, 1.1 * np.minimum(above, below))
    sums = _running_sums(np.where(is_seen[rays], FAINT * beside - relative[rays], -1))
    # Speckle's variance for each pixel of a long sum, from the median difference between rays.
    means = ndimage.uniform_filter1d(relative, 16)
    differences = np.abs(means[2:] - means[:-2])[is_seen[2:] & is_seen[:-2]]
    variance = 16 * (1.05 * np.median(differences)) ** 2 if len(differences) else np.inf
    return sums, max(FEWEST_PIXELS, SURPRISE * variance / (2 * (1 - FAINT)))


def _running_sums(votes: np.ndarray) -> np.ndarray:
    """(K, C + 1) the sum of (K, C) votes up to each pixel edge."""
    return np.pad(votes.cumsum(axis=1), ((0, 0), (1, 0)))


def _after_last(is_set: np.ndarray) -> np.ndarray:
    """(K,) the edge behind the last True on each ray, or 0."""
    return np.where(is_set, np.arange(is_set.shape[1]) + 1, 0).max(axis=1)


def _sides_of(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rays that meet the outline or pass close by, and where it begins and ends on each."""
    met = np.flatnonzero(mask.any(axis=1))
    overhang = 1 + round(OVERHANG * np.ptp(met))
    first, last = int(met[0]), int(met[-1])
    rays = np.arange(max(first - overhang, 0), min(last + overhang + 1, len(mask)))
    fronts = np.interp(rays, met, mask[met].argmax(axis=1))
    backs = np.interp(rays, met, mask.shape[1] - mask[met, ::-1].argmax(axis=1))
    return rays, fronts.round().astype(int), backs.round().astype(int)


def _seabed_grey(grey: np.ndarray, is_seen: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """(C,) the usual grey of the seabed at each range, on both sides of `rays`."""
    smooth = ndimage.gaussian_filter(grey.astype(np.float32), SMOOTHING)
    is_seabed = is_seen.copy()
    is_seabed[rays] = False
    counts = is_seabed.sum(axis=0)
    known = np.flatnonzero(counts >= 4)
    if not len(known):  # the outline spans the picture
        return np.full(grey.shape[1], max(np.quantile(smooth[is_seen], 0.6), 1))
    medians = np.sort(np.where(is_seabed, smooth, np.inf), axis=0)[counts[known] // 2, known]
    seabed = np.interp(np.arange(grey.shape[1]), known, medians)
    return ndimage.uniform_filter1d(seabed, 15).clip(1)
