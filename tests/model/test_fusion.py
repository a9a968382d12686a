"""Fused masks: the geometry with a stand-in for SAM, the vote, and the real model on a wreck."""

import json

import numpy as np
import pytest
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import rbsam as api
from rbsam.backbones.encoder import Embedding, Encoder
from rbsam.backbones.loading import load_model
from rbsam.data.images import read_grey
from rbsam.data.masks import read_labels
from rbsam.data.prompts import Prompt, tight_box
from rbsam.data.simulate import simulate_tile
from rbsam.outline.fusion import FusedViews
from rbsam.outline.fusion_constants import CONSTANTS
from rbsam.outline.views import View
from rbsam.outline.voting import cast_shadow, smoothed_scene, vote

GRID = CONSTANTS.grid_side


def fused_mask(model, repeat, views, grey, box):
    return FusedViews(model, repeat, views, grey, box).outline(Prompt(box))


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.fixture(scope="module")
def model(tiny_checkpoint):
    """Its masks are whatever is bright in the encoder's input."""
    model = load_model(tiny_checkpoint)

    def brightness(image, *_):
        return F.avg_pool2d(image[:, :1], 4).expand(-1, 4, -1, -1), image.new_ones(1, 4)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model.mask_decoder, "predict_masks", brightness)
        yield model


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize(("top", "left"), [(0, 0), (70, 100), (140, 220)])
def test_a_mask_lands_where_the_object_is(model, monkeypatch, top, left, mirror):
    monkeypatch.setattr(Encoder, "forward", lambda _, images, repeat: Embedding(images))
    truth = np.zeros((200, 300), bool)
    truth[top : top + 60, left : left + 80] = np.add.outer(np.arange(60), np.arange(80)) < 70
    truth[top + 55 : top + 60, left : left + 80] = True
    grey = np.where(truth, 168, 80).astype(np.uint8)
    mask, _ = fused_mask(model, (), (View(448, 0.4, mirror=mirror),), grey, tight_box(truth))
    assert iou(mask, truth) > 0.97


@given(
    st.integers(1, 40), st.integers(1, 400), st.lists(st.floats(-0.3, 1.3), min_size=4, max_size=4)
)
def test_any_box_on_any_image_gives_a_mask_inside_it(tiny_checkpoint, height, width, shares):
    grey = np.random.default_rng(0).integers(256, size=(height, width), dtype=np.uint8)
    box = np.sort(np.reshape(shares, (2, 2)) * (width, height), axis=0).ravel()
    mask, quality = fused_mask(load_model(tiny_checkpoint), (), (View(32, 0.7),), grey, box)
    rows, columns = np.nonzero(mask)
    points = np.stack([columns, rows], axis=1)
    assert mask.shape == grey.shape and np.isfinite(quality)
    assert (points >= box[:2] - 0.51).all() and (points <= box[2:] + 0.51).all()


def test_the_mask_that_fits_the_box_wins():
    y, x = np.ogrid[-1 : 1 : GRID * 1j, -1 : 1 : GRID * 1j]
    hull, part, everything = (20 * (radius - np.hypot(x, y)) for radius in (1, 0.5, 2))
    no_shadow = np.zeros_like(hull, bool)
    fused, weights = vote(np.array([part, hull, everything], np.float32), no_shadow, hull > 0)
    assert weights[1] > 0.99 and iou(fused > 0, hull > 0) > 0.99
    # A loose box: the ring of seabed reaches further than the wreck, but does not stand out.
    _, weights = vote(np.array([part, np.minimum(hull, -part)], np.float32), no_shadow, part > 0)
    assert weights[0] > 0.99


def test_a_barge_may_fill_its_box():
    barge, nothing = np.full((GRID, GRID), 8, np.float32), np.zeros((GRID, GRID), bool)
    fused, _ = vote(np.array([barge, -barge]), nothing, ~nothing + np.eye(GRID))
    assert (fused > 0).all()


def test_only_darkness_that_leaves_the_box_is_shadow():
    grey, corners = np.full((200, 200), 100, np.uint8), np.array([[52, 52], [148, 148]])
    grey[52:148, 52:120], grey[70:130, 65:105], grey[60:140, 120:] = 220, 5, 5  # hull, hold, shadow
    shadow = cast_shadow(smoothed_scene(grey, corners))
    assert shadow[15:80, 72:].all() and not shadow[:, :66].any()
    grey[:] = 200
    grey[52:148, 52:90] = 5  # a dark hull, as an inverted palette shows it
    assert not cast_shadow(smoothed_scene(grey, corners)).any()


def test_evaluate_scores_the_masks_that_segment_draws(rbsam, tiny, tmp_path, tiny_as_vit_b):
    demo = [*tiny, "data.sites=1", "data.lines=1", "data.tiles=1", "data.tile_size=128"]
    folder = rbsam("evaluate", *demo, "image_size=64", "repeat=b1", "+experiment=best")
    [path] = (tmp_path / "cache").rglob("images/*.png")
    truth = read_labels(path.parents[1] / "masks" / path.name) > 0
    box = np.add(tight_box(truth), (0, 0, 1, 1)).tolist()  # its pixel indices, as edges
    drawn = read_grey(rbsam("segment", *tiny, f"input={path}", f"box={box}") / "masks" / path.name)
    [outline] = api.segment(path, box)
    metrics = json.loads((folder / "metrics.json").read_text())["models"]
    assert list(metrics) == ["sam", "b1", "b1_fused"]
    assert outline.mask.any() and np.array_equal(outline.mask, drawn > 0)
    assert metrics["b1_fused"]["best"]["pooled"] == pytest.approx(100 * iou(outline.mask, truth))


def test_the_real_model_outlines_a_simulated_wreck(shared):
    grey, truth = simulate_tile(3, 0, 0, 0)
    [outline] = api.segment(grey, tight_box(truth), api.load_predictor("vit_b"))
    assert iou(outline.mask, truth) > 0.8


def test_the_real_model_leaves_out_the_scotsmans_shadow(shared):
    [outline] = api.segment(shared / "data/xtf/scotsman-iver2.xtf", [1180, 165, 1490, 375])
    assert outline.mask[240:280, 1290:1380].all() and not outline.mask[325:375, 1450:1490].any()
