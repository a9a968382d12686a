"""Small tools for values that are recorded along a line. NaN marks a missing value."""

import numpy as np
from scipy import ndimage


def spread(count: int, length: int) -> np.ndarray:
    """`count` indices, evenly over `length`."""
    return ((np.arange(count) + 0.5) * length / count).astype(int)


def fill_gaps(values: np.ndarray) -> np.ndarray:
    """(N,) values with their gaps interpolated and their ends held. All NaN stays all NaN."""
    known = np.flatnonzero(np.isfinite(values))
    if not known.size:
        return np.full(len(values), np.nan)
    return np.interp(np.arange(len(values)), known, values[known])


def running_mean(values: np.ndarray, reach: float) -> np.ndarray:
    """The mean over `reach` rows each way. A steady trend stays as it is, also at the ends."""
    rows = min(round(reach), len(values) - 1)
    padding = [(rows, rows)] + [(0, 0)] * (values.ndim - 1)
    padded = np.pad(values, padding, mode="reflect", reflect_type="odd")
    return ndimage.uniform_filter1d(padded, 2 * rows + 1, axis=0)[rows : rows + len(values)]


def running_median(values: np.ndarray, reach: float) -> np.ndarray:
    """The median of (N,) values over `reach` rows each way, after filling their gaps."""
    rows = min(round(reach), (len(values) - 1) // 2)
    return ndimage.median_filter(fill_gaps(values), 2 * rows + 1, mode="mirror")


def split_at_jumps(is_jump: np.ndarray) -> list[np.ndarray]:
    """The indices of each run of N values, given which of the N - 1 steps between them jump."""
    return np.split(np.arange(len(is_jump) + 1), np.flatnonzero(is_jump) + 1)
