"""Evens out a line's brightness across the range, and turns amplitudes into greys."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from rbsam.sonar.echoes import EchoGrid
from rbsam.sonar.series import running_mean, running_median, spread

SAMPLED_PINGS = 256  # the gain comes from so many, spread over the whole line
SEABED_GREY = 90  # of the usual seabed; darker echoes scale linearly, brighter ones level off
TARGET_WIDTH = 0.15  # of the range: anything narrower is taken for a target, and is not evened out
SMOOTHING = 0.01  # of the range, each way
NADIR_ZONE = 1.25  # times the altitude: nearer than this, weak echoes are left dark
SINES = np.linspace(0, 1, 65)[1:]  # of the grazing angles at which the seabed is sampled
ROUNDS = 4  # of fitting the part due to range, then the part due to angle


@dataclass(frozen=True)
class Gain:
    """One side's usual log amplitude of the seabed: a part due to range plus a part due to angle.

    It is fitted once to the whole line, so a pixel has the same grey in every window.
    """

    distances: np.ndarray  # (D,) columns from the nadir
    by_range: np.ndarray  # (D,) at those
    by_angle: np.ndarray  # at SINES

    def level(self, distances: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        """The log amplitude at distances from the nadir, where the seabed begins at `bottom`."""
        by_range = np.interp(distances, self.distances, self.by_range)
        return by_range + np.interp(bottom / distances, SINES, self.by_angle)

    def to_grey(self, echoes: np.ndarray, distances: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        """Amplitudes as uint8, with black for NaN.

        Args:
            echoes: (R, D) amplitudes.
            distances: (D,) columns from the nadir.
            bottom: (R,) columns from the nadir to the start of the seabed.
        """
        bottom = bottom[:, None]
        level = self.level(distances, bottom)
        zone_end = np.maximum(NADIR_ZONE * bottom, 0.5)
        is_near = distances < zone_end.max(initial=0)  # the other columns need no exception
        if is_near.any():
            near = distances[is_near]
            # The water takes the level of the nearest seabed, so that it stays dark.
            near_level = self.level(np.maximum(near, bottom), bottom)
            raised = near_level.clip(self.level(zone_end, bottom))
            level[:, is_near] = np.where(near < zone_end, raised, near_level)
        with np.errstate(over="ignore", invalid="ignore"):  # a damaged sample may be huge
            gain = math.atanh(SEABED_GREY / 255) * np.exp(-level.astype(np.float32))
            brightness = np.tanh(gain * echoes)
        return np.fmax(255 * brightness, 0).round().astype(np.uint8)  # fmax turns NaN to 0


def fit_gains(grid: EchoGrid, bottom: np.ndarray) -> list[Gain]:
    """The gain of port and of starboard, where the seabed begins `bottom`, (N,), columns out."""
    height = grid.shape[0]
    rows = spread(min(height, SAMPLED_PINGS), height)
    return [_fit(side, grid.overview_distances, bottom[rows, None]) for side in grid.overview(rows)]


def _fit(echoes: np.ndarray, distances: np.ndarray, bottom: np.ndarray) -> Gain:
    """The gain of one side's (R, D) amplitudes, given (D,) distances and an (R, 1) bottom."""
    is_seabed = (distances > bottom) & (echoes > 0)
    seabed = np.log(np.where(is_seabed, echoes, np.nan))
    # The column in which each ping meets the seabed at each angle; D where that is out of range.
    at_angles = np.searchsorted(distances, bottom / SINES)
    at_angles[bottom[:, 0] == 0] = len(distances)
    by_angle = np.zeros(len(SINES))
    for _ in range(ROUNDS):
        by_range = _smooth_median(seabed - np.interp(bottom / distances, SINES, by_angle))
        rest = np.pad(seabed - by_range, ((0, 0), (0, 1)), constant_values=np.nan)
        by_angle = _smooth_median(np.take_along_axis(rest, at_angles, axis=1))
    return Gain(distances, by_range, by_angle)


def _smooth_median(values: np.ndarray) -> np.ndarray:
    """The median of each column of (R, C) values that has enough of them, smoothed along C."""
    counts = np.isfinite(values).sum(axis=0)
    width = len(counts)
    if not counts.any():
        return np.zeros(width)
    medians = np.sort(values, axis=0)[counts // 2, np.arange(width)]  # NaN sorts last
    medians[counts < 0.1 * counts.max()] = np.nan
    medians = running_median(medians, 2 * SMOOTHING * width)  # a ping's last samples may be blank
    # A wide running median follows any steady rise or fall, but not a wreck in a short line.
    reach = round(TARGET_WIDTH * width)
    steady = ndimage.median_filter(medians, 2 * reach + 1, mode="nearest")
    return running_mean(steady, SMOOTHING * width)
