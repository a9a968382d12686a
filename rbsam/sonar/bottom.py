"""The sonar's altitude: as recorded where the echoes bear it out, else tracked in the echoes."""

import numpy as np

from rbsam.sonar.echoes import EchoGrid
from rbsam.sonar.pings import Pings
from rbsam.sonar.series import fill_gaps, running_median, spread

CHECKED_PINGS = 32  # a recorded altitude without gaps or jumps is checked in so many
TRACKED_PINGS = 1000  # a longer line is tracked in every second ping, every third, and so on
MAX_STRIDE = 16
BATCH = 256  # pings
EDGE_WIDTH = 0.03  # of the range: the echoes that are compared before and after the seabed's edge
MIN_CONTRAST = 1.8  # the seabed is at least so many times as bright as the water
MEDIAN_REACH = 7  # pings each way, in the running median that removes spikes
# A recorded altitude is right if it lies between these multiples of the tracked one, give or take
# the slack. The echo from straight below can be weak, so the seabed may show late but not early.
LOWEST, HIGHEST, SLACK = 0.8, 1.1, 0.4  # the slack is in metres


def find_altitude(pings: Pings, grid: EchoGrid) -> tuple[np.ndarray, list[str]]:
    """Each ping's altitude in metres, all NaN if nothing gives it; and notes on its source."""
    count = len(pings)
    if pings.is_ground_range or not grid.spacing:  # there is no water column to look at
        return running_median(pings.altitude, MEDIAN_REACH), []
    farthest = pings.first_range + grid.side_width * grid.spacing
    recorded = np.where(pings.altitude < farthest, pings.altitude, np.nan)
    if not _disagree(recorded[1:], recorded[:-1]).any() and np.isfinite(recorded).all():
        rows = spread(min(count, CHECKED_PINGS), count)
        if not _disagree(recorded[rows], first_returns(pings, grid, rows)).any():
            return recorded, []

    tracked = track_bottom(pings, grid)
    is_wrong = _disagree(recorded, tracked)
    if is_wrong.mean() > 0.5:  # the rest agrees only by chance
        is_wrong = np.isfinite(recorded)
    # Where the seabed does not show, only its neighbours can tell that an altitude is wild.
    is_wrong |= np.isnan(tracked) & _disagree(recorded, running_median(recorded, MEDIAN_REACH))
    is_replaced = is_wrong | np.isnan(recorded)
    # An altimeter and the first echo differ a little. The tracked stretches are joined on evenly.
    bias = running_median(np.where(is_replaced, np.nan, recorded - tracked), MEDIAN_REACH)
    altitude = fill_gaps(np.where(is_replaced, tracked + np.nan_to_num(bias), recorded))
    if np.isnan(altitude).all():
        note = "records no altitude and shows no water column, so slant range is not corrected"
        return altitude, [f"{note}: set xtf.altitude="]
    if not is_replaced.any():
        return altitude, []
    fault = "a wrong or missing altitude" if is_wrong.any() else "no altitude"
    remedy = "tracked the bottom" if np.isfinite(tracked).any() else "interpolated"
    return altitude, [f"has {fault} for {is_replaced.sum():,} of its pings: {remedy}"]


def track_bottom(pings: Pings, grid: EchoGrid) -> np.ndarray:
    """(N,) metres to the seabed by the echoes alone; NaN where they do not show it."""
    count = len(pings)
    stride = int(np.clip(count // TRACKED_PINGS, 1, MAX_STRIDE))
    rows = np.arange(0, count, stride)
    batches = np.split(rows, range(BATCH, len(rows), BATCH))
    returns = np.concatenate([first_returns(pings, grid, batch) for batch in batches])
    is_seen = np.isfinite(returns)
    if is_seen.mean() < 0.5:  # these are the edges of objects, not of the seabed
        return np.full(count, np.nan)
    steady = running_median(returns, MEDIAN_REACH)
    steady[running_median(is_seen.astype(float), MEDIAN_REACH) == 0] = np.nan
    return np.interp(np.arange(count), rows, steady)


def first_returns(pings: Pings, grid: EchoGrid, rows: np.ndarray) -> np.ndarray:
    """The range in metres at which the seabed begins in each of these pings, or NaN.

    That is the sharpest rise from dark to bright on both sides at once. What comes before it must
    be dark all the way, unlike a shadow, and what follows must stay bright, unlike a fish.
    """
    echoes = grid.overview(rows)  # (2, rows, distances)
    sides = [side for side in np.nan_to_num(echoes) if side.any()]
    if not sides or echoes.shape[2] < 8:
        return np.full(len(rows), np.nan)
    rises = np.stack([_rise(side) for side in sides])
    edges = rises.mean(axis=0).argmax(axis=1)
    contrast = rises[:, np.arange(len(rows)), edges].min(axis=0)
    distances = grid.overview_distances
    columns = (distances[edges] + distances[edges + 1]) / 2
    metres = pings.first_range[rows] + columns * grid.spacing
    return np.where(contrast > np.log(MIN_CONTRAST), metres, np.nan)


def _rise(echoes: np.ndarray) -> np.ndarray:
    """For (R, D) amplitudes, the (R, D - 1) rise in log amplitude across each gap between two."""
    count = echoes.shape[1]
    floor = 0.01 * echoes.mean(dtype=float)  # keeps silence finite
    levels = np.log(echoes.astype(float) + floor)
    sums = np.pad(levels.cumsum(axis=1), ((0, 0), (1, 0)))
    edges = np.arange(1, count)
    width = max(2, round(EDGE_WIDTH * count))

    def mean_level(reach: int) -> np.ndarray:
        """The mean over so many columns after each edge, or before it if `reach` is negative."""
        ends = (edges + reach).clip(0, count)
        return (sums[:, ends] - sums[:, 1:-1]) / (ends - edges)

    after = np.minimum(mean_level(width), mean_level(3 * width))
    before = np.maximum(mean_level(-width), mean_level(-count))
    return after - before


def _disagree(altitude: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Where both are known and too far apart."""
    return (altitude < LOWEST * reference - SLACK) | (altitude > HIGHEST * reference + SLACK)
