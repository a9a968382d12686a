"""The paper's identities and bounds (3.3.3, 3.3.4 and Appendix A), on random cases."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from rbsam.gtee import energy as measured
from rbsam.gtee.score import Score
from rbsam.report.studies.accuracy import iou
from rbsam.report.studies.mechanism import changed_pixels, split_gain
from rbsam.tables import Components

SIDE, CHANNELS, PIXELS = 4, 3, 200
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def random_graph(rng):
    """The product's energy on a random image's graph, and that graph's Laplacian."""
    graph = measured.intensity_graph(torch.tensor(rng.integers(256, size=(1, 64, 64))), SIDE)
    vertex, W = np.arange(SIDE**2).reshape(SIDE, SIDE), np.zeros((SIDE**2, SIDE**2))
    W[vertex[:, :-1], vertex[:, 1:]], W[vertex[:-1], vertex[1:]] = graph.across[0], graph.down[0]
    W += W.T

    def E(X):
        return measured.energy(torch.tensor(X).view(1, SIDE, SIDE, -1), graph).item()

    return E, np.diag(W.sum(axis=1)) - W


def features(rng, count):
    return rng.normal(size=(count, SIDE**2, CHANNELS))


def counts(truth, mask):
    return np.array([(truth & mask).sum(), (~truth & mask).sum(), (truth & ~mask).sum()])


def J(truth, mask):
    return iou(counts(truth, mask)) / 100


@given(rngs)
def test_energy_is_the_laplacian_form_and_ignores_a_shift(rng):
    (E, L), [X] = random_graph(rng), features(rng, 1)
    assert E(X) == pytest.approx(np.trace(X.T @ L @ X) / 2)
    assert E(X + rng.normal(size=CHANNELS)) == pytest.approx(E(X))


@given(rngs, st.floats(1e-3, 1), st.floats(0, 0.1), st.floats(0, 4), st.integers(1, 9))
def test_a_positive_score_certifies_descent(rng, eps, nu, lam, images):
    base, repeated = rng.uniform(0.1, 9, (2, images, 6))  # terminal energies
    g_local, M = rng.normal(size=base.shape), rng.random(base.shape)
    table = Components(np.arange(images), g_local, measured.gain(base, repeated), M)
    score, d = Score(eps, nu, lam), base - repeated
    q = score.image_scores(table)
    assert d == pytest.approx(base * (eps + np.maximum(0, -g_local)) * (q + nu * M))  # (14)
    assert (d[q > 0] > 0).all()
    assert ((d > 0).sum(axis=0)[score.aggregate(q) > 0] >= images / 2).all()


@given(rngs)
def test_the_gain_splits_into_corrected_and_newly_wrong_pixels(rng):
    truth, before, after = rng.random((3, 13, 17)) < rng.uniform(0.1, 0.9, (3, 1, 1))
    changes = changed_pixels(truth, before, after)
    fixed, broken = (before != truth) & (after == truth), (before == truth) & (after != truth)
    kinds = [fixed & truth, fixed & ~truth, broken & truth, broken & ~truth]
    assert changes.tolist() == [kind.sum() for kind in kinds]
    parts = split_gain(counts(truth, before), changes)
    assert parts.sum() / 100 == pytest.approx(J(truth, after) - J(truth, before))  # (18)
    assert (parts[:2] >= 0).all() and (parts[2:] <= 0).all()


@given(rngs, st.floats(0, 0.99))
def test_contraction_lowers_energy_and_corrects_pixels(rng, alpha):
    (E, L), (S, N) = random_graph(rng), features(rng, 2)
    N -= S * np.trace(S.T @ L @ N) / np.trace(S.T @ L @ S)
    d = E(S + N) - E(S + alpha * N)
    assert d == pytest.approx((1 - alpha**2) * E(N))  # (20)

    decoder = rng.normal(size=(PIXELS, S.size))
    f_S, f_0, affine = (decoder @ z.ravel() for z in (S, S + N, S + alpha * N))
    truth, y = f_S > 0, np.sign(f_S)
    m_S, m_0 = y * f_S, y * f_0
    wrong = m_0 < 0
    enough = d > E(N) * (1 - (m_S / (m_S - m_0)) ** 2)  # (22)
    assert ((y * affine > 0) == enough)[wrong].all()

    # A decoder that strays from affine by up to eta, but spares the pixels that were right.
    h = (1 - alpha) * m_S + alpha * m_0
    eta = np.where(wrong, rng.uniform(0, 2, PIXELS), 0.9 * h)
    f_1 = affine + eta * rng.uniform(-1, 1, PIXELS)
    a, b = ((wrong & (h > eta) & side).sum() for side in (truth, ~truth))
    (T, F, _), P = counts(truth, f_0 > 0), truth.sum()
    bound = (a * (P + F) + T * b) / ((P + F) * (P + F - b))
    assert J(truth, f_1 > 0) - J(truth, f_0 > 0) >= bound - 1e-12  # (23)


@given(rngs, st.floats(0.01, 2), st.floats(1e-4, 0.1), st.integers(0, 2), st.integers(0, 2))
def test_the_smooth_utility_bounds_the_gain(rng, theta, c, k_0, k_1):
    (E, _), (z_0, z_1) = random_graph(rng), features(rng, 2)
    decoder, truth = rng.normal(size=(3, PIXELS, z_0.size)), rng.random(PIXELS) < 0.4
    P = truth.sum()

    def logits(k, z):
        return decoder[k] @ np.tanh(z.ravel())

    ends = logits(k_0, z_0), logits(k_1, z_1)
    J_0, J_1 = (J(truth, f > 0) for f in ends)
    weights = np.where(truth, 1, -J_0) / P

    def F(k, z):
        return weights @ expit(logits(k, z) / theta)

    # The least b(t) that the appendix's condition allows, summed along the segment.
    path = [z_0 + t * (z_1 - z_0) for t in np.linspace(0, 1, 20)]
    R_path = np.maximum(0, -np.diff([c * E(z) + F(k_0, z) for z in path])).sum()
    V, B = F(k_1, z_1) - F(k_0, z_1), abs(weights) @ sum(expit(-abs(f) / theta) for f in ends)
    bound = P / (P + counts(truth, ends[1] > 0)[1]) * (c * (E(z_0) - E(z_1)) - R_path + V - B)
    assert bound - 1e-9 <= J_1 - J_0
