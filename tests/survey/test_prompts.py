"""Points, clicks and tightening, with stand-ins; then the shipped locator on simulated sonar."""

import json
from types import SimpleNamespace

import hydra
import numpy as np
import pytest
from affine import Affine
from survey.samples import (
    BOX,
    UTM,
    filled,
    lonlat,
    metres_from,
    model,
    seabed,
    write_tiff,
    write_xtf,
)

import rbsam
from rbsam.backbones.loading import load_model
from rbsam.data.prompts import tight_box
from rbsam.data.simulate import simulate_tile
from rbsam.jobs.configs import CONF
from rbsam.jobs.overrides import prepare
from rbsam.jobs.settings import check_settings
from rbsam.measure.counts import MeasureFused
from rbsam.outline import locator_constants
from rbsam.outline.predictor import Predictor
from rbsam.outline.views import View

WRECK = (180, 140, 220, 160)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.fixture
def tiny_predictor(tiny_checkpoint):
    predictor = Predictor(load_model(tiny_checkpoint))
    predictor.views = View(64, 1.0, mirror=True), View(32, 0.2)
    return predictor


@pytest.fixture(scope="module")
def default(shared, tmp_path_factory):
    return rbsam.load_predictor(fast=True, cache_dir=tmp_path_factory.mktemp("cache"))


@pytest.mark.parametrize("prompt", [{"point": [230, 150]}, {"include": [[200, 150], [210, 150]]}])
def test_a_point_needs_no_size_on_an_unplaced_picture(prompt):
    [target] = rbsam.segment(seabed(), predictor=model(filled), **prompt)
    assert target.in_pixels.bounds == WRECK and target.flags == ()


def test_a_contact_beside_the_wreck_needs_no_size(tmp_path):
    with rbsam.Survey(write_xtf(tmp_path / "a.xtf")) as survey:
        [target] = survey.outline(survey.place(lonlat(27, 17), boxes_crs=4326), model())
    assert metres_from(target, lonlat(25, 14)) < 0.3
    assert target.length_m == pytest.approx(12, abs=0.5)


def test_a_point_on_nothing_is_flagged():
    [target] = rbsam.segment(seabed(), point=[30, 30], predictor=model(filled))
    assert "no_target" in target.flags


def test_a_tightened_box_prompts_the_model_and_the_users_box_stays_in_the_row():
    predictor = model(filled)
    predictor.tighten = True
    predictor.locator.tighten = lambda source, box: predictor.locator.find(source, box[:2])
    [target] = rbsam.segment(seabed(), BOX, predictor)
    assert (target.in_pixels.bounds, target.box.tolist(), target.flags) == (WRECK, list(BOX), ())


def test_clicks_are_obeyed_without_the_encoder_and_can_be_undone(tiny_predictor, model_runs):
    with rbsam.Survey(seabed()) as survey:
        draft = survey.draft(BOX, tiny_predictor)
        first, encoded = draft.target.mask, len(model_runs)
        for on, off in [((180, 140), (215, 160)), ((215, 160), (180, 140)), ((240, 150), BOX[:2])]:
            mask = draft.refine(np.add(on, 0.5), np.add(off, 0.5)).mask
            assert mask[on[::-1]] and not mask[off[::-1]]
        assert np.array_equal(draft.refine().mask, first) and len(model_runs) == encoded
        assert draft.refine([[395.5, 10.5]]).mask[10, 395]  # beyond the kept window


def test_a_draft_counts_in_the_pixels_of_its_own_tile(tmp_path, tiny_predictor):
    write_tiff(tmp_path / "west.tif", seabed()[:, :150])
    write_tiff(tmp_path / "east.tif", seabed()[:, 150:], UTM @ Affine.translation(150, 0))
    with rbsam.Survey(tmp_path) as survey:
        draft = survey.draft([20, 130, 80, 170], tiny_predictor, "east.tif")
        mask = draft.refine([[30.5, 140.5]], [[70.5, 160.5]]).mask
    assert mask[140, 30] and not mask[160, 70]


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({}, "Give a box, a point"),
        ({"exclude": [5, 5]}, "Give a box, a point"),
        ({"boxes": BOX, "point": [5, 5]}, "not both"),
        ({"point": [400, 5]}, "Point 1.* is outside"),
        ({"point": [12.34567, 54.12345]}, "pixels or degrees"),
        ({"boxes": [BOX, BOX], "include": [5, 5]}, "one target"),
        ({"boxes": BOX, "include": [1, 2, 3]}, r"include must be \[x,y\]"),
        ({"boxes": BOX, "exclude": [-5, 5]}, "exclude point is outside"),
        ({"include": [5, 5], "exclude": [5, 5]}, "both in include and in exclude"),
    ],
)
def test_a_wrong_prompt_is_named(tmp_path, prompt, message):
    with pytest.raises(rbsam.UserError, match=message):
        rbsam.segment(write_tiff(tmp_path / "a.tif", seabed()), predictor=model(), **prompt)


def test_the_default_outlines_a_wreck_from_a_loose_box_or_a_point_and_flags_seabed(default):
    grey, truth = simulate_tile(3, 0, 0, 0)
    low, high = np.reshape(tight_box(truth), (2, 2))
    loose = np.concatenate([low - 0.25 * (high - low), high + 0.2 * (high - low)])
    for prompt in ({"boxes": loose}, {"point": (low + high) / 2}):
        [target] = rbsam.segment(grey, predictor=default, **prompt)
        assert iou(target.mask, truth) > 0.75 and target.flags == ()
    [nothing] = rbsam.segment(simulate_tile(3, 0, 0, 0, wreck=False)[0], loose, default)
    assert "no_target" in nothing.flags


@pytest.mark.parametrize(
    ("settings", "backbone", "repeat", "views"),
    [
        ([], "sam2_tiny", "none", 1),
        (["+experiment=fast"], "sam2_tiny", "none", 1),
        (["backbone=vit_b"], "vit_b", "paper", 3),
        (["backbone=sam2_tiny", "views=[{size:448,margin:1}]"], "sam2_tiny", "none", 1),
        (["repeat=selected", "+experiment=fast"], "vit_b", "selected", 2),
        (["backbone.weights=sam.pth"], "vit_b", "paper", 3),
        (["image_size=512"], "vit_b", "paper", 3),
        (["views=[{size:448,margin:1}]"], "vit_b", "paper", 1),
    ],
)
def test_a_setting_of_the_model_starts_from_the_papers(settings, backbone, repeat, views):
    for job in ("segment", "detect"):
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            overrides = [
                each for each in prepare(job, ["input=a", *settings]) if not each.startswith("--")
            ]
            cfg = hydra.compose(job, overrides)
            check_settings(job, cfg, overrides)
        assert (cfg.backbone.name, cfg.repeat.name, len(cfg.views)) == (backbone, repeat, views)


def test_evaluate_keys_its_rows_by_the_locator(context, monkeypatch):
    def entry(tighten):
        image = SimpleNamespace(pixels=SimpleNamespace(digest="0"))
        return MeasureFused(context, [], [()], [], (View(32, 1),), tighten)._entry(
            image, (), "fp32"
        )

    plain, tightened = entry(False), entry(True)
    monkeypatch.setattr(locator_constants, "VERSION", 0)
    assert entry(False) == plain and len({plain, tightened, entry(True)}) == 3


def test_evaluate_scores_fused_masks_from_a_click(shared, rbsam, tiny):
    demo = ["data.sites=1", "data.lines=1", "data.tiles=1", "data.tile_size=128"]
    settings = ["image_size=32", "repeat=none", "views=[{size:32,margin:1}]", "prompt=point"]
    folder = rbsam("evaluate", *tiny, *demo, *settings)
    models = json.loads((folder / "metrics.json").read_text())["models"]
    assert models["sam_fused"]["best"]["pooled"] > 0
