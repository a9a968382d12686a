"""Paired tests and rank correlation. scipy.stats is slow to import, so it loads when used."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.stats import binomtest, permutation_test, spearmanr

from rbsam.report.studies.accuracy import Interval, bootstrap

MOST_EXACT = 40  # units; each half then has 2**20 sums
SAMPLED_SWAPS = 9999


@dataclass(frozen=True)
class PairedTest:
    """The evidence that paired gains, one for each fold or site, are not zero."""

    gains: np.ndarray  # (unit,)
    interval: Interval
    sd: float  # the sample standard deviation
    p_swap: float
    p_sign: float

    @property
    def exact(self) -> bool:
        """Whether `p_swap` counts every swap, or only a sample of them."""
        return len(self.gains) <= MOST_EXACT


def paired_test(gains: np.ndarray, unit: str, seed: int = 0) -> PairedTest:
    """Test two or more gains (unit,), where `unit` names what they belong to, such as "fold"."""
    interval = bootstrap(gains, unit, seed=seed)
    sd = float(gains.std(ddof=1))
    return PairedTest(gains, interval, sd, swap_test(gains, seed), sign_test(gains))


def swap_test(gains: np.ndarray, seed: int = 0) -> float:
    """Return the share of sign flips of `gains` whose sum is no nearer to zero than theirs."""
    if len(gains) > MOST_EXACT:
        options = {"permutation_type": "samples", "n_resamples": SAMPLED_SWAPS, "batch": 500}
        return float(permutation_test([gains], np.sum, rng=seed, **options).pvalue)
    # Meet in the middle: a flip is a flip of each half, so one search counts all its partners.
    left, right = map(_signed_sums, np.array_split(gains, 2))
    observed = abs(gains.sum()) - 1e-12 * np.abs(gains).sum()  # ties must survive rounding
    above = (len(right) - np.searchsorted(right, observed - left)).sum()
    return min(1.0, 2 * int(above) / 2 ** len(gains))  # the sums are symmetric about zero


def _signed_sums(values: np.ndarray) -> np.ndarray:
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums - value, sums + value])
    return np.sort(sums)


def sign_test(gains: np.ndarray) -> float:
    """Return the two-sided p of as lopsided a count of gains and losses. Ties take no part."""
    decided = int(np.count_nonzero(gains))
    return float(binomtest(int((gains > 0).sum()), decided).pvalue) if decided else 1.0


def spearman(x: np.ndarray, y: np.ndarray) -> float | None:
    """Return the rank correlation, or None unless both sides hold two different values."""
    if len(np.unique(x)) < 2 or len(np.unique(y)) < 2:
        return None
    return float(spearmanr(x, y).statistic)
