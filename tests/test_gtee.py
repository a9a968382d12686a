import math
import statistics

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from rbsam.backbones.loading import load_model
from rbsam.data.samples import Sample
from rbsam.gtee.energy import intensity_graph
from rbsam.gtee.score import ABLATIONS, MedianScore, Score
from rbsam.gtee.selection import select
from rbsam.measure.components import MeasureComponents
from rbsam.tables import Components


def table_of(g_local, D, M):
    return Components(np.arange(len(D)), *(np.array(x, float) for x in (g_local, D, M)))


def measure(context, *greys):
    samples = [Sample(str(i), None, reader=grey.copy) for i, grey in enumerate(greys)]
    return MeasureComponents(context, samples).run()


def test_components_follow_the_definitions(context):
    grey = np.random.default_rng(0).integers(256, size=(100, 300), dtype=np.uint8)
    model = load_model(context.checkpoint)
    vit, resized = model.image_encoder.vit, torch.from_numpy(model.backbone.resize(grey, 256))
    padded = torch.full((256, 256), 116.0, dtype=torch.float64)
    padded[: len(resized)] = resized
    g = F.interpolate(padded[None, None] / 255, 16, mode="bilinear").flatten().tolist()
    edges = [(u, u + 1) for u in range(256) if u % 16 < 15] + [(u, u + 16) for u in range(240)]
    d = [3 * (g[u] - g[v]) ** 2 for u, v in edges]
    s = max(1e-4, statistics.median_low(x for x in d if x > 0))

    def E(X):
        X = X.reshape(256, -1).double().numpy()
        return (
            sum(math.exp(-x / (2 * s)) * ((X[u] - X[v]) ** 2).sum() for x, (u, v) in zip(d, edges))
            / 2
        )

    def terminal(X, i):
        for block in vit.blocks[i + 1 :]:
            X = block(X)
        return E(vit.neck(X.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))

    table, U = (
        measure(context, grey),
        model.image_encoder.embed_patches(model.inputs([resized], 256)),
    )
    for i, block in enumerate(vit.blocks):
        U = block(U)
        R = block(U)
        mean_U, mean_R = U.mean((0, 1, 2)), R.mean((0, 1, 2))
        M = (mean_R - mean_U).norm() / (32**0.5 * (U - mean_U).square().mean().sqrt())
        expected = [1 - E(R) / E(U), 1 - terminal(R, i) / terminal(U, i), float(M)]
        assert [table.g_local[0, i], table.D[0, i], table.M[0, i]] == pytest.approx(
            expected, abs=1e-5
        )


def test_constant_and_thin_images_give_finite_numbers(context):
    strip = np.random.default_rng(0).integers(256, size=(13, 1728), dtype=np.uint8)
    table = measure(context, np.zeros((64, 64), np.uint8), strip, strip[:1], strip[:1, :1])
    assert np.isfinite([table.g_local, table.D, table.M]).all()
    assert all((weights == 1).all() for weights in intensity_graph(torch.full((1, 64, 64), 7), 4))


@pytest.mark.parametrize(
    ("rule", "q"),
    [("gtee", 0.98), ("median", 0.98), ("no_drift", 1.0), ("terminal", 0.08), ("local", -0.09)],
)
def test_image_score_of_each_rule(rule, q):
    assert {s.name: s for s in (Score, *ABLATIONS)}[rule]().image_scores(
        table_of([[-0.09]], [[0.1]], [[2.0]])
    ) == pytest.approx(q)


@given(st.integers(1, 30), st.integers(0, 1000), st.floats(0, 4))
def test_aggregate_is_numpys_median_less_the_unscaled_mad(images, seed, lam):
    q = np.random.default_rng(seed).normal(size=(images, 5))
    median = np.median(q, axis=0)
    expected = median - lam * np.median(abs(q - median), axis=0)
    np.testing.assert_allclose(Score(lam=lam).aggregate(q), expected)
    np.testing.assert_allclose(MedianScore(lam=lam).aggregate(q), median)


def test_choices_of_many_sets_equal_those_made_one_by_one():
    rng = np.random.default_rng(0)
    q, sets = rng.normal(size=(40, 6)), rng.integers(40, size=(50, 11))
    assert Score().choices(q, sets).tolist() == [Score().aggregate(q[s]).argmax() for s in sets]


def test_a_clear_winner_a_tie_and_a_loser_are_told_apart():
    zeros = np.zeros((20, 3))
    clear = select(table_of(zeros, zeros + np.array([0, 0.1, 0]), zeros), Score())
    assert (clear.block, clear.confidence, clear.cautions()) == (1, 1.0, [])
    tie = select(table_of(zeros, zeros + np.array([0, 0.1, 0.1]), zeros), Score())
    assert tie.block == 1 and "near tie" in tie.cautions()[0]
    negative = select(table_of(zeros, zeros - np.array([0.2, 0.1, 0.3]), zeros), Score())
    assert "not positive" in negative.cautions()[0]
