"""The studies against plain loops."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from rbsam.gtee.score import Score
from rbsam.report import on_accuracy, on_selection, on_worth
from rbsam.report.studies import stability
from rbsam.report.studies.candidates import leave_one_site_out, ranks, worth
from rbsam.report.studies.mechanism import energy_drop, pick_examples
from rbsam.tables import Components


def plain_Q(q, lam=0.25):
    return np.median(q, axis=0) - lam * stats.median_abs_deviation(q, axis=0)


def plain_iou(table, model, chosen, prompt=0):
    """Best-score IoU, pooled over the chosen targets."""
    tp, fp, fn = table.counts[chosen, table.models.index(model), prompt, 1].sum(axis=0)
    return 100 * tp / (tp + fp + fn)


def fold_mean(table, model, prompt=0):
    return np.mean([plain_iou(table, model, table.folds == fold, prompt) for fold in range(5)])


def shown(section, row, column=-1):
    cell = section.tables[0].rows[row][column]
    return getattr(cell, "number", cell)


def test_constant_grid_on_klsg(shared):
    path = shared / "expected" / "klsg-256-components.csv"
    values = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 3, 4)).reshape(-1, 12, 3)
    grid = stability.constant_grid(Components(np.arange(100), *np.moveaxis(values[:100], -1, 0)))
    assert Counter(grid.ravel().tolist()) == {2: 81, 5: 27, 1: 17}


def test_score_rules(evidence):
    t = evidence.pool
    ratio = t.D / (0.01 + np.maximum(0, -t.g_local))
    q = ratio - 0.01 * t.M
    scores = [plain_Q(q), plain_Q(ratio), plain_Q(q, 0), plain_Q(t.D - 0.01 * t.M)]
    expected = [Q.argmax() for Q in [*scores, plain_Q(t.g_local)]]
    assert list(stability.score_rules(t, Score()).values()) == expected


def test_reference_sizes_end_with_the_whole_pool(evidence):
    q = Score().image_scores(evidence.pool)
    found = stability.reference_sizes(evidence.pool, Score())
    assert [at.size for at in found] == [25, 50, 75, 100, 130]
    for at in found:
        Q = plain_Q(q[: at.size])
        assert (at.block, at.gap) == (Q.argmax(), pytest.approx(Q.max() - np.sort(Q)[-2]))
    assert found[-1].shares[found[-1].block] == 1


@pytest.mark.parametrize("sites", [None, np.repeat(["a", "b", "c", "d"], [5, 2, 2, 1])])
def test_draws_approach_the_rate_over_all_sets(sites, monkeypatch):
    monkeypatch.setattr(stability, "DRAWS", 20_000)
    q = np.random.default_rng(0).normal(size=(10, 3))
    sets = [
        list(s) for s in combinations(range(10), 4) if sites is None or len(set(sites[[*s]])) == 4
    ]
    rates = np.bincount([plain_Q(q[s]).argmax() for s in sets], minlength=3) / len(sets)
    drawn = stability.shares(q, Score(), 4, 0, sites)
    assert drawn == pytest.approx(rates, abs=0.012)
    assert (drawn == stability.shares(q, Score(), 4, 0, sites)).all()


def test_worth_and_ranks():
    ious = np.array([[1.0], [5], [5], [3], [0], [4]])
    assert ranks(ious).ravel().tolist() == [5, 1, 1, 4, 6, 3]
    assert worth(ious, np.eye(6)[3]).ravel().tolist() == [0, 2, 0]
    assert worth(ious, np.full(6, 1 / 6)).ravel() == pytest.approx([0, 2, 50])


def test_leave_one_site_out_never_sees_the_site(evidence):
    pool, table = evidence.pool, evidence.candidates
    # One site holds most of the pool, and it alone favours B7.
    sites = np.where(np.arange(130) % 3, "Site_00", pool.sites)
    D = pool.D + np.outer(sites == "Site_00", np.eye(12)[7])
    pool = replace(pool, D=D, sites=sites)
    found, q = leave_one_site_out(pool, table, Score(), 20), Score().image_scores(pool)
    assert found.blocks[0] != 7 and set(found.blocks[1:]) == {7}
    for index, site in enumerate(found.sites):
        block = plain_Q(q[sites != site][:20]).argmax()
        ious = np.array([plain_iou(table, f"b{b}", table.sites == site) for b in range(12)])
        top_three = 100 * (block in ious.argsort()[-3:])
        expected = [ious[block] - ious.mean(), ious.max() - ious[block], top_three]
        assert found.prefix[index, :, 1] == pytest.approx(expected)
        assert found.random[index, :, 1] == pytest.approx([0, ious.max() - ious.mean(), 25])
    assert found.drawn[1:] == pytest.approx(found.prefix[1:], abs=5)


def test_accuracy_tables(evidence):
    table = evidence.counts
    sam, repeat = fold_mean(table, "sam"), fold_mean(table, "b1")
    by_fold = [plain_iou(table, "b1", table.folds == fold) for fold in range(5)]
    assert shown(on_accuracy.main(evidence), "RB-SAM", -2) == pytest.approx(repeat)
    assert shown(on_accuracy.main(evidence), "RB-SAM") == pytest.approx(stats.tstd(by_fold))
    assert shown(on_accuracy.fold_tests(evidence), "Mean gain") == pytest.approx(repeat - sam)
    assert shown(on_accuracy.pixels(evidence), "All changed") == pytest.approx(repeat - sam)
    prompts = on_accuracy.prompts(evidence)
    assert shown(prompts, "Grown 20%", -2) == pytest.approx(fold_mean(table, "sam", 2))
    assert shown(prompts, "Whole image") == pytest.approx(fold_mean(table, "b1", 4))
    at_sites = [table.sites == site for site in set(table.sites)]
    by_site = [plain_iou(table, "b1", at) - plain_iou(table, "sam", at) for at in at_sites]
    assert shown(on_accuracy.site_tests(evidence), "Mean gain") == pytest.approx(np.mean(by_site))


def test_candidate_tables(evidence):
    table = evidence.candidates
    gains = np.array([fold_mean(table, f"b{b}") for b in range(12)]) - fold_mean(table, "sam")
    fixed = on_worth.fixed_repeats(evidence)
    rows = ["First, B0", "Middle, B5", "Last, B11", "Random"]
    assert [shown(fixed, row) for row in rows] == pytest.approx([*gains[[0, 5, 11]], gains.mean()])
    against = on_worth.score_against_iou(evidence)
    rho = stats.spearmanr(evidence.selection.scores, gains).statistic
    assert shown(against, "Spearman of Q and IoU") == pytest.approx(rho)
    assert shown(against, "Gain over a random pick") == pytest.approx(gains[1] - gains.mean())
    rules = on_selection.score_rules(evidence)
    block = int(shown(rules, "Local only", 0)[1:])
    assert shown(rules, "Local only", 1) == pytest.approx(gains[block])
    assert shown(rules, "Local only", 2) == stats.rankdata(-gains)[block]


def test_energy_by_image(evidence):
    table = evidence.counts
    drops = 1 - table.energy[:, 2] / table.energy[:, 0]
    gains = np.array(
        [plain_iou(table, "b1", [i]) - plain_iou(table, "sam", [i]) for i in range(90)]
    )
    section = on_accuracy.energy_by_image(evidence)
    assert shown(section, "Of those, IoU falls") == (gains[drops > 0] < 0).sum()
    assert shown(section, "Their mean gain") == pytest.approx(gains[drops > 0].mean())
    rho = stats.spearmanr(drops, gains).statistic
    assert shown(section, "Spearman of energy drop and gain") == pytest.approx(rho)


def test_an_image_with_two_targets_counts_its_energy_once(evidence):
    energy = np.array([[10.0, 5], [10, 5], [10, 10]])
    table = replace(evidence.prompts, images=np.array(["a", "a", "b"]), energy=energy)
    assert energy_drop(table, "b1", np.zeros(3)) == pytest.approx([25])


def test_examples_span_the_range_and_the_sites():
    gains, sites = np.arange(20.0), np.array(["a"] * 20)
    sites[[7, 12]] = "b", "c"
    assert pick_examples(gains, 4, sites) == [19, 12, 7, 0]
    assert pick_examples(gains[:2], 4, sites[:2]) == [1, 0]
