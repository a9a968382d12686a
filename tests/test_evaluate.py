import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import ndimage
from segment_anything import SamPredictor

from rbsam.backbones.weights import load_sam
from rbsam.data.images import read_grey, write_png
from rbsam.data.masks import read_labels
from rbsam.data.prompts import LoosePrompt, PointPrompt, make_target, tight_box
from rbsam.report.overlays import overlay

PLAIN, WITH_B1 = 4, 4 + 3  # block executions of the tiny SAM for one image


def counts_in(folder):
    with (folder / "counts.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == ["image", "target", "model", "prompt", "rule", "tp", "fp", "fn"]
    return {tuple(row[:5]): [int(n) for n in row[5:]] for row in rows}


@pytest.fixture
def labelled(tmp_path):
    """Seven images with two classes each, and an empty one."""
    rng = np.random.default_rng(0)
    for index in range(8):
        labels = np.zeros((60, 90), np.uint8)
        if index < 7:
            labels[5 : 20 + index, 10:40], labels[35:55, 50 : 70 + index] = 3, 7
        write_png(tmp_path / f"set/masks/{index}.png", labels)
        write_png(
            tmp_path / f"set/images/{index}.png",
            rng.integers(99, size=(60, 90), dtype=np.uint8) + labels * 20,
        )
    return tmp_path / "set"


@pytest.fixture
def settings(tiny, labelled):
    return [*tiny, "data=folder", f"data.root={labelled}", "image_size=64", "examples=1"]


def test_plain_sam_agrees_with_segment_anythings_predictor(rbsam, settings, labelled, tiny_weights):
    folder = rbsam("evaluate", *settings, "image_size=1024", "repeat=none", "fold=2")
    predictor = SamPredictor(load_sam(tiny_weights))
    predictor.set_image(np.dstack([read_grey(labelled / "images/4.png")] * 3))
    truth = read_labels(labelled / "masks/4.png") > 0
    masks, quality, _ = predictor.predict(box=np.array(tight_box(truth)))
    counts = counts_in(folder)
    assert len(counts) == 2
    for rule, mask in {"token0": masks[0], "best": masks[quality.argmax()]}.items():
        expected = [(mask & truth).sum(), (mask & ~truth).sum(), (~mask & truth).sum()]
        assert counts["4.png", "1", "sam", "tight", rule] == pytest.approx(expected, abs=1)


def test_metrics_follow_from_the_counts(rbsam, settings, capsys):
    folder = rbsam("evaluate", *settings, "data.targets=classes", "repeat.blocks=[1,1]")
    counts, metrics = counts_in(folder), json.loads((folder / "metrics.json").read_text())
    assert (metrics["images"], metrics["empty_images"], metrics["targets"]) == (8, 1, 14)
    by_fold = {}
    for model in ("sam", "b1+b1"):
        # (image, class, [tp, fp, fn]); image i is in fold 5 i // 8
        c = np.array(
            [[counts[f"{i}.png", t, model, "tight", "best"] for t in "37"] for i in range(7)]
        )
        folds = [c[np.arange(7) * 5 // 8 == k] for k in range(4)]  # the last holds the empty image
        by_fold[model] = np.array([100 * fold[..., 0].sum() / fold.sum() for fold in folds])
        result = metrics["models"][model]["best"]
        assert result["fold_mean"] == pytest.approx(by_fold[model].mean())
        assert result["fold_std"] == pytest.approx(by_fold[model].std(ddof=1))
        assert result["target_mean"] == pytest.approx(100 * (c[..., 0] / c.sum(-1)).mean())
    gain = result["difference"]["fold_mean"]
    assert gain["mean"] == pytest.approx((by_fold["b1+b1"] - by_fold["sam"]).mean())
    assert gain["low"] < gain["mean"] < gain["high"] and gain["resampled"] == "4 folds"
    assert result["difference"]["target_mean"]["resampled"] == "7 images"
    printed = capsys.readouterr().out
    assert "optimistic" in printed and "by site were left out" in printed
    kinds = [path.name.partition("_")[0] for path in sorted((folder / "overlays").iterdir())]
    assert kinds == ["best", "typical", "worst"]


def test_a_new_repeat_costs_only_its_own_passes(rbsam, settings, model_runs):
    rbsam("evaluate", *settings, "repeat=none")
    assert len(model_runs) == 7 * PLAIN
    alone = counts_in(rbsam("evaluate", *settings, "repeat=b1"))
    assert len(model_runs) == 7 * (PLAIN + 5)
    together = counts_in(rbsam("evaluate", *settings, "repeat=all"))
    assert alone.items() <= together.items()
    assert {key[2] for key in together} == {"sam", "b0", "b1", "b2", "b3"}


@pytest.mark.parametrize(
    "sweep",
    [
        ["prompt=tight,expand,jitter,full,loose,point"],
        ["prompt=expand", "prompt.expand=0.05,0.3,0.7"],
    ],
)
def test_several_prompts_share_one_encoding(rbsam, settings, model_runs, sweep):
    folder = rbsam("evaluate", "-m", *settings, "repeat=b1", "examples=0", *sweep)
    assert len(model_runs) == 7 * WITH_B1
    assert list(counts_in(folder / "0").values()) != list(counts_in(folder / "2").values())


def test_two_processes_give_exactly_the_counts_of_one(rbsam, settings, tmp_path):
    one = rbsam("evaluate", *settings, "repeat=b1", "trainer=cpu")
    two = rbsam(
        "evaluate",
        *settings,
        "repeat=b1",
        "trainer=cpu",
        "trainer.devices=2",
        f"cache_dir={tmp_path}/other",
    )
    assert counts_in(two) == counts_in(one)


def test_an_edited_mask_is_scored_again(rbsam, settings, labelled):
    rbsam("evaluate", *settings, "repeat=none")
    Image.new("1", (90, 60), 1).save(labelled / "masks/0.png")
    tp, fp, fn = counts_in(rbsam("evaluate", *settings, "repeat=none"))[
        "0.png", "1", "sam", "tight", "best"
    ]
    assert (tp + fn, fp) == (90 * 60, 0)


def test_faulty_masks_are_named_before_any_work(refusal, settings, labelled, model_runs):
    write_png(labelled / "masks/5.png", np.ones((10, 10), np.uint8))
    assert "5.png is 10 x 10, but its image is 90 x 60" in refusal("evaluate", *settings)
    (labelled / "masks/5.png").unlink()
    assert "5.png has no mask" in refusal("evaluate", *settings)
    assert "needs sites" in refusal("evaluate", *settings, "data.folds=site")
    assert not model_runs


def test_masks_without_a_black_background_are_refused(refusal, settings, labelled):
    for path in (labelled / "masks").iterdir():
        write_png(path, (read_labels(path) == 0) * np.uint8(255))
    assert "look inverted" in refusal("evaluate", *settings)
    write_png(labelled / "masks/2.png", np.eye(60, 90, dtype=np.uint8) + 1)
    assert "2.png has several values but no background" in refusal("evaluate", *settings)


def test_overlays_use_the_papers_colours():
    truth, predicted = np.array([[1, 0, 1, 0]], bool), np.array([[0, 1, 1, 0]], bool)
    colours = overlay(np.zeros((1, 4), np.uint8), truth, predicted)[0] > 0
    assert colours.tolist() == [[0, 1, 1], [1, 0, 1], [1, 1, 1], [0, 0, 0]]


def test_the_other_measures_follow_from_the_saved_masks(rbsam, settings, labelled):
    folder = rbsam("evaluate", *settings, "repeat=b1", "prompt=loose", "save_masks=true")
    found = {"dice": [], "precision": [], "recall": [], "boundary_iou": []}
    for index in range(7):
        truth = read_labels(labelled / f"masks/{index}.png") > 0
        mask = read_labels(folder / f"predictions/b1/{index}.png_target1.png") > 0
        shared = (mask & truth).sum()
        found["dice"].append(2 * shared / (mask.sum() + truth.sum()))
        found["precision"].append(shared / max(mask.sum(), 1))
        found["recall"].append(shared / truth.sum())
        # 2% of the diagonal of 60 x 90 is two pixels.
        a, b = (m & ~ndimage.binary_erosion(m, np.ones((3, 3)), 2) for m in (mask, truth))
        found["boundary_iou"].append((a & b).sum() / (a | b).sum())
    metrics = json.loads((folder / "metrics.json").read_text())["models"]["b1"]["best"]
    for name, values in found.items():
        assert 0 < metrics[name]["target_mean"] == pytest.approx(100 * np.mean(values))


def test_a_click_agrees_with_segment_anythings_predictor(rbsam, settings, labelled, tiny_weights):
    write_png(labelled / "masks/4.png", np.pad(np.ones((11, 11), np.uint8), [(20, 29), (30, 49)]))
    settings += ["image_size=1024", "repeat=none", "fold=2", "prompt=point"]
    counts = counts_in(rbsam("evaluate", *settings))
    predictor = SamPredictor(load_sam(tiny_weights))
    predictor.set_image(np.dstack([read_grey(labelled / "images/4.png")] * 3))
    masks, _, _ = predictor.predict(np.array([[35, 25]]), np.array([1]))
    tp, fp, _ = counts["4.png", "1", "sam", "point", "token0"]
    assert [tp, tp + fp] == pytest.approx([masks[0, 20:31, 30:41].sum(), masks[0].sum()], abs=1)


@given(arrays(bool, (12, 16)).filter(np.any), st.integers(0, 9))
def test_a_click_is_on_its_target_and_a_loose_box_around_it(mask, seed):
    target = make_target(1, mask)
    [(x, y)] = PointPrompt().for_image(target, mask.shape, "ab").include
    assert mask[int(y), int(x)]
    loose = LoosePrompt(seed=seed).for_image(target, mask.shape, "ab")
    assert loose == LoosePrompt(seed=seed).for_image(target, mask.shape, "ab")
    low, high = np.reshape(target.box, (2, 2))
    moved_out = np.reshape(loose.box, (2, 2)) * [[-1], [1]] + [low, -high]
    assert ((moved_out >= 0) & (moved_out <= (high - low + 1) / 4)).all()
