"""Each statistic against scipy or brute force."""

from itertools import product
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rbsam.report.studies.accuracy import bootstrap
from rbsam.report.studies.statistics import paired_test, sign_test, spearman, swap_test


@given(st.lists(st.integers(-6, 6), min_size=2, max_size=10))
def test_swap_test_counts_every_flip_with_its_ties(tenths):
    sums = np.array(list(product([1, -1], repeat=len(tenths)))) @ tenths
    assert swap_test(np.array(tenths) / 10) == np.mean(abs(sums) >= abs(sum(tenths)))


def test_swap_test_agrees_with_scipy():
    gains = np.random.default_rng(0).normal(0.5, 1, 11)
    theirs = stats.permutation_test([gains], np.mean, permutation_type="samples")
    assert swap_test(gains) == pytest.approx(theirs.pvalue, abs=1e-12)


def exact_p(whole_numbers):
    """By counting the ways to reach each sum."""
    ways = np.ones(1)
    for value in abs(whole_numbers):
        ways = np.pad(ways, (0, 2 * value)) + np.pad(ways, (2 * value, 0))
    sums = np.arange(len(ways)) - len(ways) // 2
    return ways[abs(sums) >= abs(whole_numbers.sum())].sum() / 2 ** len(whole_numbers)


@pytest.mark.parametrize("sites", [25, 40])
def test_site_test_is_exact_over_all_swaps(sites):
    hundredths = np.random.default_rng(1).integers(-600, 1000, sites)
    test = paired_test(hundredths / 100, "site")
    assert test.exact and test.p_swap == exact_p(hundredths)


def test_more_sites_are_sampled_by_seed():
    hundredths = np.random.default_rng(2).integers(-800, 1000, 60)
    test = paired_test(hundredths / 100, "site")
    assert not test.exact and test.p_swap == pytest.approx(exact_p(hundredths), abs=0.02)
    assert test.p_swap == swap_test(hundredths / 100) != swap_test(hundredths / 100, seed=1)


def test_five_folds_cannot_go_below_one_sixteenth():
    test = paired_test(np.arange(1.0, 6), "fold")
    assert (test.p_swap, test.interval.mean, test.sd) == (1 / 16, 3, pytest.approx(2.5**0.5))


def test_sign_test_leaves_ties_out():
    tail = sum(comb(25, k) for k in range(19, 26)) / 2**25
    assert sign_test(np.repeat([1.0, -1, 0], [19, 6, 4])) == pytest.approx(2 * tail)
    assert sign_test(np.zeros(3)) == 1


def test_bootstrap_agrees_with_scipy():
    gains = np.random.default_rng(3).exponential(4, 25)
    ours = bootstrap(gains, "site")
    theirs = stats.bootstrap([gains], np.mean, method="percentile", rng=1).confidence_interval
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=0.12)
    assert (ours.sign, bootstrap(-gains, "site").sign) == (1, -1)
    assert bootstrap(gains - gains.mean(), "site").sign == 0


def test_spearman_follows_its_formula_and_needs_variation():
    x, y = np.random.default_rng(4).random((2, 12))
    apart = x.argsort().argsort() - y.argsort().argsort()
    assert spearman(x, y) == pytest.approx(1 - 6 * (apart**2).sum() / (12 * 143))
    assert spearman(x, np.ones(12)) is None
