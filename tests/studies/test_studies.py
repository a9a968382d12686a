"""The studies against plain loops."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from rbsam.gtee.score import Score
from rbsam.report.sections import accuracy, candidates, mechanism, selection
from rbsam.report.studies import stability
from rbsam.report.studies.candidates import leave_one_site_out, pick_quality, ranks
from rbsam.report.studies.mechanism import energy_fall, pick_examples
from rbsam.report.studies.stability import ReferencePool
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
    return getattr(cell, "value", cell)


def test_constant_grid_on_klsg(shared):
    path = shared / "expected" / "klsg-256-components.csv"
    values = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 3, 4)).reshape(-1, 12, 3)
    table = Components(np.arange(100), *np.moveaxis(values[:100], -1, 0))
    grid = stability.constant_grid(table, Score())
    assert Counter(grid.ravel().tolist()) == {2: 81, 5: 27, 1: 17}


def test_score_rules(inputs):
    t = inputs.reference
    ratio = t.D / (0.01 + np.maximum(0, -t.g_local))
    q = ratio - 0.01 * t.M
    scores = [plain_Q(q), plain_Q(ratio), plain_Q(q, 0), plain_Q(t.D - 0.01 * t.M)]
    expected = [Q.argmax() for Q in [*scores, plain_Q(t.g_local)]]
    assert [stability.winner(t, score) for score in stability.score_rules(Score())] == expected


def test_reference_sizes_end_with_the_whole_pool(inputs):
    q = inputs.pool.q
    found = stability.reference_sizes(inputs.pool)
    assert [at.size for at in found] == [25, 50, 75, 100, 130]
    for at in found:
        Q = plain_Q(q[: at.size])
        assert (at.winner, at.gap) == (Q.argmax(), pytest.approx(Q.max() - np.sort(Q)[-2]))
    assert found[-1].shares[found[-1].winner] == 1


@pytest.mark.parametrize("sites", [None, np.repeat(["a", "b", "c", "d"], [5, 2, 2, 1])])
def test_draws_approach_the_rate_over_all_sets(sites, monkeypatch):
    monkeypatch.setattr(stability, "DRAWS", 20_000)
    q = np.random.default_rng(0).normal(size=(10, 3))
    sets = [
        list(s) for s in combinations(range(10), 4) if sites is None or len(set(sites[[*s]])) == 4
    ]
    rates = np.bincount([plain_Q(q[s]).argmax() for s in sets], minlength=3) / len(sets)
    pool = ReferencePool(q, sites, Score(), 4)
    drawn = pool.shares(4, 0, stratified=sites is not None)
    assert drawn == pytest.approx(rates, abs=0.012)
    assert (drawn == pool.shares(4, 0, stratified=sites is not None)).all()


def test_a_screened_set_selects_by_its_structured_images():
    """Seabed favours the first candidate, and the one image with a wreck the second."""
    q, structures = np.tile([1.0, 0.0], (10, 1)), np.full(10, 1.5)
    q[7], structures[7] = [0, 1], 5
    pool = ReferencePool(q, np.arange(10).astype(str), Score(), 10, 3, structures)
    assert [result.winner for result in stability.reference_sizes(pool)] == [0, 1]
    assert pool.shares(5, 0)[1] == pytest.approx(0.5, abs=0.05)
    assert pool.without("0").scores(slice(9)).argmax() == 1
    assert pool.without("7").scores(slice(9)).argmax() == 0


def test_pick_quality_and_ranks():
    ious = np.array([[1.0], [5], [5], [3], [0], [4]])
    assert ranks(ious).ravel().tolist() == [5, 1, 1, 4, 6, 3]
    assert pick_quality(ious, np.eye(6)[3]).ravel().tolist() == [0, 2, 0]
    assert pick_quality(ious, np.full(6, 1 / 6)).ravel() == pytest.approx([0, 2, 50])


def test_leave_one_site_out_never_sees_the_site(inputs):
    pool, table = inputs.pool, inputs.candidates
    # One site holds most of the pool, and it alone favours B7.
    sites = np.where(np.arange(130) % 3, "Site_00", pool.sites)
    q = pool.q + 10 * np.outer(sites == "Site_00", np.eye(12)[7])
    found = leave_one_site_out(replace(pool, q=q, sites=sites, reference_size=20), table)
    assert found.winners[0] != 7 and set(found.winners[1:]) == {7}
    for index, site in enumerate(np.unique(table.sites)):
        block = plain_Q(q[sites != site][:20]).argmax()
        ious = np.array([plain_iou(table, f"b{b}", table.sites == site) for b in range(12)])
        top_three = 100 * (block in ious.argsort()[-3:])
        expected = [ious[block] - ious.mean(), ious.max() - ious[block], top_three]
        assert found.prefix[index, :, 1] == pytest.approx(expected)
        assert found.random[index, :, 1] == pytest.approx([0, ious.max() - ious.mean(), 25])
    assert found.drawn[1:] == pytest.approx(found.prefix[1:], abs=5)


def test_accuracy_tables(inputs):
    table = inputs.counts
    sam, repeat = fold_mean(table, "sam"), fold_mean(table, "b1")
    by_fold = [plain_iou(table, "b1", table.folds == fold) for fold in range(5)]
    assert shown(accuracy.main(inputs), "RB-SAM", 3) == pytest.approx(repeat)
    assert shown(accuracy.main(inputs), "RB-SAM", 4) == pytest.approx(stats.tstd(by_fold))
    assert shown(accuracy.fold_tests(inputs), "Mean gain") == pytest.approx(repeat - sam)
    assert shown(mechanism.pixels(inputs), "All changed") == pytest.approx(repeat - sam)
    prompts = accuracy.prompts(inputs)
    assert shown(prompts, "Grown 20%", -2) == pytest.approx(fold_mean(table, "sam", 2))
    assert shown(prompts, "Whole image") == pytest.approx(fold_mean(table, "b1", 4))
    at_sites = [table.sites == site for site in set(table.sites)]
    by_site = [plain_iou(table, "b1", at) - plain_iou(table, "sam", at) for at in at_sites]
    assert shown(accuracy.site_tests(inputs), "Mean gain") == pytest.approx(np.mean(by_site))


def test_candidate_tables(inputs):
    table = inputs.candidates
    gains = np.array([fold_mean(table, f"b{b}") for b in range(12)]) - fold_mean(table, "sam")
    fixed = candidates.fixed_repeats(inputs)
    rows = ["First, B0", "Middle, B5", "Last, B11", "Random"]
    assert [shown(fixed, row) for row in rows] == pytest.approx([*gains[[0, 5, 11]], gains.mean()])
    against = candidates.score_against_iou(inputs)
    rho = stats.spearmanr(inputs.selection.scores, gains).statistic
    assert shown(against, "Spearman of Q and IoU") == pytest.approx(rho)
    assert shown(against, "Gain over a random pick") == pytest.approx(gains[1] - gains.mean())
    rules = selection.score_rules(inputs)
    block = int(shown(rules, "Local only", 0)[1:])
    assert shown(rules, "Local only", 1) == pytest.approx(gains[block])
    assert shown(rules, "Local only", 2) == stats.rankdata(-gains)[block]


def test_energy_by_image(inputs):
    table = inputs.counts
    drops = 1 - table.energy[:, 1] / table.energy[:, 0]
    gains = np.array(
        [plain_iou(table, "b1", [i]) - plain_iou(table, "sam", [i]) for i in range(90)]
    )
    section = mechanism.energy_by_image(inputs)
    assert shown(section, "Of those, IoU falls") == (gains[drops > 0] < 0).sum()
    assert shown(section, "Their mean gain") == pytest.approx(gains[drops > 0].mean())
    rho = stats.spearmanr(drops, gains).statistic
    assert shown(section, "Spearman of energy drop and gain") == pytest.approx(rho)


def test_an_image_with_two_targets_counts_its_energy_once(inputs):
    energy = np.array([[10.0, 5], [10, 5], [10, 10]])
    table = replace(inputs.counts, images=np.array(["a", "a", "b"]), energy=energy)
    assert energy_fall(table, "b1", np.zeros(3)) == pytest.approx([25])


def test_examples_span_the_range_and_the_sites():
    gains, sites = np.arange(20.0), np.array(["a"] * 20)
    sites[[7, 12]] = "b", "c"
    assert pick_examples(gains, 4, sites) == [19, 12, 7, 0]
    assert pick_examples(gains[:2], 4, sites[:2]) == [1, 0]
