"""Plain targets, which are found without a model."""

import numpy as np
import pytest

import rbsam
from rbsam.data.source import ArraySource
from rbsam.outline.plain import plain_target_at, plain_target_in

BLOCK, LOOSE = [128, 120, 152, 180], np.array([118.0, 108, 163, 192])


def block_on_seabed(shadow=False, noise=0.1):
    grey = np.full((300, 300), 70.0)
    grey[120:180, 128:152] = 210
    if shadow:
        grey[120:180, 152:186] = 8
    speckle = np.random.default_rng(0).gamma(1 / noise**2, noise**2, grey.shape)
    return (grey * speckle).clip(1, 255).astype(np.uint8)


def test_an_even_block_is_found_from_a_loose_box_and_from_a_point():
    source = ArraySource(block_on_seabed())
    assert plain_target_in(source, LOOSE).tolist() == BLOCK
    assert plain_target_at(source, np.array([140.0, 170])).tolist() == BLOCK


def test_seabed_a_cut_block_and_a_target_with_parts_are_left_to_the_locator():
    source = ArraySource(block_on_seabed())
    assert plain_target_in(source, LOOSE - 100) is None
    assert plain_target_at(source, np.array([40.0, 40])) is None
    assert plain_target_in(source, np.array([118.0, 140, 163, 192])) is None
    assert plain_target_in(ArraySource(block_on_seabed(shadow=True)), LOOSE) is None
    assert plain_target_in(ArraySource(np.zeros((300, 300), np.uint8)), LOOSE) is None


def test_the_default_model_leaves_out_the_seabed_around_a_block(shared):
    predictor = rbsam.load_predictor()
    for shadow, noise in [(False, 0.1), (True, 0.1), (True, 0.5)]:
        [target] = rbsam.segment(block_on_seabed(shadow, noise), LOOSE, predictor)
        assert target.mask.sum() == pytest.approx(24 * 60, rel=0.08)
