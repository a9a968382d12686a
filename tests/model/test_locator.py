"""The locator's training, and the shipped locator on plain blocks."""

import numpy as np
import pytest
from safetensors.torch import load_file

import rbsam
from rbsam.data.prompts import tight_box
from rbsam.outline.locator import reaching
from rbsam.outline.locator_constants import HEAD_FILE
from rbsam.outline.voting import faded, held_shadow
from rbsam.training.locator import Prompted, fit
from rbsam.training.locator_scenes import even_seabed, with_object, with_shadow, with_wrecks
from rbsam.training.locator_windows import MASK_SIDE, NEAR, draw_example

LOOSE, ON_BLOCK = [118, 108, 163, 192], [140, 170]


@pytest.fixture(scope="module")
def default(shared):
    return rbsam.load_predictor()


def block_on_seabed(shadow=False, noise=0.1, neighbour=False):
    """A bright block of 24 x 60 pixels."""
    grey = np.full((300, 300), 70.0)
    grey[120:180, 128:152] = 210
    if shadow:
        grey[120:180, 152:186] = 8
    if neighbour:
        grey[110:170, 40:64] = 210
    speckle = np.random.default_rng(0).gamma(1 / noise**2, noise**2, grey.shape)
    return (grey * speckle).clip(1, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("picture", "place"),
    [
        ({}, LOOSE),
        ({"shadow": True}, LOOSE),
        ({"shadow": True, "noise": 0.5}, LOOSE),
        ({"shadow": True}, ON_BLOCK),
        ({"neighbour": True}, ON_BLOCK),
    ],
)
def test_a_block_is_outlined_alone_and_without_a_flag(default, picture, place):
    [target] = rbsam.segment(block_on_seabed(**picture), place, default)
    assert target.mask.sum() == pytest.approx(24 * 60, rel=0.08)
    assert target.flags == ()


def test_half_a_block_is_cut_and_even_seabed_is_no_target(default):
    half, beside = rbsam.segment(
        block_on_seabed(), [[124, 116, 156, 150], [10, 10, 55, 90]], default
    )
    assert half.flags == ("cut",) and "no_target" in beside.flags


def test_a_click_overrules_the_locator_only_nearby_and_only_if_they_disagree():
    hint, clicks = np.full((96, 96), -3.0), np.zeros((96, 96))
    clicks[5, 5] = -1
    assert np.array_equal(faded(hint, clicks), hint)
    clicks[5, 5] = 1
    assert faded(hint, clicks)[[5, 90], [5, 90]] == pytest.approx([0, -3], abs=0.01)


def test_the_mask_is_raised_only_where_it_stops_short_of_a_side():
    mask, edges = np.full((64, 64), -6.0), np.eye(64)[[8, 8, 55, 55]]
    mask[8:56, 8:30] = 5
    assert np.array_equal(reaching(mask, np.eye(64)[[8, 8, 29, 55]]), mask)
    mask[40, 30:56] = -1  # a faint spar
    raised = reaching(mask, edges)
    assert raised[40, 54] == pytest.approx(2) and (raised[:40, 30:] < 0).all()


def test_a_shadow_at_the_outlines_edge_is_cut_with_its_specks_but_a_hold_stays():
    scene, mask = np.full((120, 120), 90.0), np.zeros((96, 96), bool)
    grey = scene[12:-12, 12:-12]
    mask[10:86, 10:80] = True
    grey[10:86, 10:50], grey[10:86, 50:80] = 200, 5  # the hull, and its shadow
    grey[30:60, 20:40], grey[40:46, 77:80] = 5, 150  # a hold, and a lit speck beyond the shadow
    kept = mask & ~held_shadow(scene, mask)
    assert kept[10:86, 10:50].all() and not kept[:, 53:].any()


def test_training_keeps_masks_in_their_boxes_and_saves_what_the_locator_loads(tmp_path):
    rng = np.random.default_rng(0)
    scenes = [with_object(even_seabed(rng), rng, is_even=True) for _ in range(12)]
    scenes += [with_wrecks(even_seabed(rng), scenes[n : n + 3], (0.3, 0.5), rng) for n in range(4)]
    shaded = with_shadow(scenes[0], rng).grey
    assert shaded.sum() < scenes[0].grey.sum()
    assert (shaded == scenes[0].grey)[scenes[0].masks[0]].all()
    examples = [draw_example(scene, rng, NEAR) for scene in scenes]
    for example in examples:  # whichever way it was turned, the mask lies in its box
        found = np.array(tight_box(example.masks[0] > 80)) / MASK_SIDE
        assert found == pytest.approx(example.boxes[0].clip(0, 1), abs=0.05)
    prompted = Prompted(examples, np.zeros((16, 16, 16, 8), np.float16))
    fit(prompted, tmp_path / "head.safetensors", 2, accelerator="cpu", enable_progress_bar=False)
    tensors = load_file(tmp_path / "head.safetensors")
    assert tensors.keys() == load_file(HEAD_FILE).keys()
    assert all(tensor.isfinite().all() for tensor in tensors.values())
