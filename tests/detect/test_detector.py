"""Training the detector on a tiny random DINOv2, and its three commands."""

import csv
import json
import re
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from rbsam import UserError, load_detector
from rbsam.data.images import write_png
from rbsam.data.source import ArraySource, Window
from rbsam.detection.boxes import BoxedSource
from rbsam.detection.detector import Detector
from rbsam.detection.features import Features
from rbsam.detection.head import SHIPPED, Head, decode, read_head, run_length, write_head
from rbsam.detection.windows import SIDE
from rbsam.jobs.configs import help_text
from rbsam.survey.inputs import InputOptions
from rbsam.survey.labelled import read_parts, training_parts
from rbsam.training.detector_effects import Effects
from rbsam.training.detector_windows import WindowDrawer
from rbsam.training.muon import orthogonalise

TINY = Features("none", "none", width=16, heads=2, blocks=(1,))


@pytest.fixture(scope="session")
def dino(tmp_path_factory):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=518, patch_size=14
    )
    path = tmp_path_factory.mktemp("dino") / "model.safetensors"
    save_file(Dinov2Model(config).state_dict(), path)
    return path


@pytest.fixture
def eager_head(tmp_path):
    """A random head that sees wrecks everywhere."""
    torch.manual_seed(0)
    head = Head(TINY, width=8)
    head.predict.bias.data = torch.tensor([2.0, 3.0, 3.0, 3.0, 3.0])
    write_head(tmp_path / "eager.safetensors", head, {})
    return tmp_path / "eager.safetensors"


def picture(number, has_wreck=True):
    random = np.random.default_rng(number)
    pixels = random.integers(20, 40, (100, 120), np.uint8)
    left, top = random.integers(10, 50, 2)
    if has_wreck:
        pixels[top : top + 30, left : left + 40] = 250
    return pixels, [int(left), int(top), int(left) + 40, int(top) + 30]


def write_labelled(folder, numbers, style="csv"):
    rows = ["image,x_min,y_min,x_max,y_max"]
    coco = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "ship"}]}
    for index, number in enumerate(numbers):
        pixels, box = picture(number)
        write_png(folder / f"images/{index}.png", pixels)
        rows.append(",".join(map(str, [f"{index}.png", *box])))
        if style == "yolo":
            (folder / "labels").mkdir(exist_ok=True)
            line = f"0 {(box[0] + 20) / 120} {(box[1] + 15) / 100} {40 / 120} 0.3"
            (folder / f"labels/{index}.txt").write_text(line)
        if style == "voc":
            edges = zip(("xmin", "ymin", "xmax", "ymax"), [box[0] + 1, box[1] + 1, *box[2:]])
            tags = "".join(f"<{name}>{value}</{name}>" for name, value in edges)
            ship = f"<object><name>ship</name><bndbox>{tags}</bndbox></object>"
            text = f"<annotation><filename>{index}.png</filename>{ship}</annotation>"
            (folder / f"images/{index}.xml").write_text(text)
        coco["images"].append({"id": index, "file_name": f"{index}.png"})
        coco["annotations"].append(
            {"image_id": index, "category_id": 1, "bbox": [*box[:2], 40, 30]}
        )
    if style == "coco":
        (folder / "_annotations.coco.json").write_text(json.dumps(coco))
    if style == "csv":
        (folder / "boxes.csv").write_text("\n".join(rows))


def rows_of(path):
    return list(csv.DictReader(path.open(encoding="utf-8-sig")))


@pytest.mark.parametrize("style", ["csv", "yolo", "voc", "coco"])
def test_parts_are_read_from_folders_and_test_is_never_trained_on(tmp_path, style):
    write_labelled(tmp_path / "set/train", range(7), style)
    write_labelled(tmp_path / "set/test", [7], style)
    write_png(tmp_path / "set/train/images/bare.png", picture(0, False)[0])
    write_png(tmp_path / "seabed/a.png", picture(1, False)[0])
    parts = read_parts(tmp_path / "set", InputOptions(), empty=tmp_path / "seabed")
    assert parts["test"][0].boxes == pytest.approx(np.array([picture(7)[1]]))
    train, val = training_parts(parts, seed=0)
    assert sorted(len(each.boxes) for each in train) == [0, 0, 1, 1, 1, 1, 1, 1] and len(val) == 1
    assert not any(each.name.startswith("test") for each in train + val)


def test_a_point_is_not_taken_for_a_wrecks_box(tmp_path):
    write_labelled(tmp_path, range(2))
    (tmp_path / "boxes.csv").write_text("image,x,y\n0.png,30,30\n")
    with pytest.raises(UserError, match="is a point"):
        read_parts(tmp_path, InputOptions())


def test_the_boxes_of_drawn_windows_follow_their_wrecks(monkeypatch):
    monkeypatch.setattr(Effects, "degrade", lambda self, grey: grey)
    pixels, box = picture(0)
    drawer = WindowDrawer([BoxedSource("a", ArraySource(pixels), np.array([box], float))], 0)
    drawn = [drawer.draw(number) for number in range(30)]
    assert {min(len(boxes), 2) for _, boxes in drawn} == {0, 1, 2}
    for grey, boxes in drawn:
        for left, top, right, bottom in (boxes * SIDE).round().astype(int):
            assert (grey[top:bottom, left:right] > 100).mean() > 0.7
    assert np.array_equal(drawer.draw(3)[0], drawn[3][0])


def test_a_run_ends_at_the_first_cell_that_stops_it():
    goes_on = torch.tensor([[30.0, 30, -30, 30, 30, 0]])
    assert run_length(goes_on, dim=1)[0].tolist() == pytest.approx([1, 2, 0, 1, 2, 1.5], abs=1e-4)


def test_a_lone_cell_scores_less_than_a_wreck_whose_cells_agree():
    logits, boxes = torch.full((16, 16), -9.0), torch.zeros(16, 16, 4)
    logits[2:6, 2:6], boxes[2:6, 2:6] = 3, torch.tensor([2, 2, 6, 6]) / 16
    logits[11, 11], boxes[11, 11] = 4, torch.tensor([8, 8, 15, 15]) / 16
    found = decode(logits.flatten(), boxes.flatten(0, 1), min_score=0.05)
    assert found.boxes * 16 == pytest.approx(np.array([[2, 2, 6, 6], [8, 8, 15, 15]]))
    assert found.scores[0] > 0.9 and found.scores[1] < 0.5


def test_orthogonalising_evens_out_the_singular_values():
    values = torch.linalg.svdvals(orthogonalise(torch.diag(torch.tensor([50.0, 5, 1]))))
    assert values.min() > 0.6 and values.max() < 1.3


def test_the_help_of_detect_lists_no_setting_for_boxes():
    listed = re.findall(r"^(\w+):", help_text("detect"), re.MULTILINE)
    assert listed.count("min_score") == 1 and {"input", "adapter", "min_size"} <= set(listed)
    assert not {"box", "boxes", "boxes_crs", "point", "point_size", "include"} & set(listed)


def test_a_negative_gives_the_same_finds_and_no_data_gives_none(dino, eager_head):
    window = np.random.default_rng(0).integers(0, 120, (SIDE, SIDE), np.uint8)
    detector = load_detector(eager_head, weights=dino, precision="fp32")
    normal, negative, blank = detector.find([window, 255 - window, np.zeros((9, 9), np.uint8)])
    assert len(normal.boxes) and np.allclose(normal.boxes, negative.boxes, atol=0.1)
    assert not len(blank.boxes)


def test_a_turned_look_gives_its_boxes_the_right_way_up(dino, eager_head):
    pixels, whole = picture(0)[0], [Window(0, 0, 100, 120)]
    detector = load_detector(eager_head, weights=dino, precision="fp32")
    [turned] = detector.look(ArraySource(pixels), whole, turned=True)
    [plain] = detector.look(ArraySource(pixels[::-1, ::-1]), whole)
    assert len(plain.boxes) > 1
    assert turned.boxes == pytest.approx((120, 100) * 2 - plain.boxes[:, [2, 3, 0, 1]], abs=0.5)


def test_the_shipped_head_opens_and_other_files_are_refused(dino, eager_head, monkeypatch):
    assert read_head(SHIPPED).features.repo == "facebook/dinov2-small"
    assert SHIPPED.stat().st_size < 5e6
    with pytest.raises(UserError, match="not a detector"):
        read_head(dino)
    with pytest.raises(UserError, match="does not hold the weights"):
        load_detector(eager_head, weights=eager_head)
    monkeypatch.setitem(read_head.__globals__, "FORMAT_VERSION", 0)
    with pytest.raises(UserError, match="newer rbsam"):
        read_head(eager_head)


def test_a_head_learns_is_adapted_and_is_scored(rbsam, dino, tmp_path, monkeypatch):
    write_labelled(tmp_path / "set", range(6))
    data = [f"data.root={tmp_path / 'set'}", f"features.weights={dino}"]
    sizes = ["features.repo=none", "features.revision=none", "features.width=16"]
    sizes += ["features.heads=2", "features.blocks=[1]", "model.width=16"]
    first = rbsam("train_detector", *data, *sizes, "windows=64", "epochs=6", "lr=0.02")
    scored = rbsam("evaluate_detector", *data, f"detector={first}", "min_score=0.99")
    assert json.loads((scored / "accuracy.json").read_text())["ap50"] > 50
    assert {"precision_recall.png", "misses.png"} <= {p.name for p in scored.glob("figures/*")}

    monkeypatch.setattr(WindowDrawer, "draw", None)  # the features are stored
    second = rbsam("train_detector", *data, f"start={first}", "windows=32", "epochs=1", "lr=1e-6")
    before, after = (read_head(run / "detector.safetensors") for run in (first, second))
    assert 0 < (before.narrow.weight - after.narrow.weight).abs().max() < 1e-4


def test_detect_resumes_and_writes_the_best_first(
    rbsam, refusal, tiny, dino, eager_head, tmp_path, monkeypatch
):
    for number in range(3):
        write_png(tmp_path / f"in/{number}.png", picture(number)[0])
    command = ["detect", *tiny, "image_size=32", f"input={tmp_path / 'in'}"]
    command += [f"detector={eager_head}", f"features.weights={dino}"]
    look = Detector.look

    def stop_at_the_last(self, source, windows, turned=False):
        if source.path.stem == "2":
            raise KeyboardInterrupt
        return look(self, source, windows, turned)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Detector, "look", stop_at_the_last)
        rbsam(*command)
    assert "rbsam detect" in refusal("segment", f"resume={tmp_path / 'run0'}")
    rbsam("detect", f"resume={tmp_path / 'run0'}")
    rows = rows_of(tmp_path / "run0/targets.csv")
    scores = [float(row["score"]) for row in rows]
    assert scores == sorted(scores, reverse=True) and len({row["image"] for row in rows}) == 3
    assert rows == rows_of(rbsam(*command, f"cache_dir={tmp_path / 'new'}") / "targets.csv")

    nothing = rbsam(*command, "min_score=1")
    assert rows_of(nothing / "targets.csv") == []
    assert json.loads((nothing / "segment.json").read_text())["complete"]
    assert "rbsam segment" in refusal(*command, "box=[1,1,9,9]")


def test_detect_resumes_after_a_stop_while_sam_is_downloaded(
    rbsam, refusal, tiny, dino, eager_head, tmp_path, monkeypatch
):
    write_png(tmp_path / "wreck.png", picture(0)[0])
    command = ["detect", *tiny, "image_size=32", f"input={tmp_path / 'wreck.png'}"]
    command += [f"detector={eager_head}", f"features.weights={dino}"]
    resume = "detect", f"resume={tmp_path / 'run0'}"
    download = Mock(side_effect=[KeyboardInterrupt, UserError("Cannot download.")])
    with monkeypatch.context() as patch:
        patch.setattr("rbsam.jobs.parts.find_checkpoint", download)
        with pytest.raises(SystemExit):
            rbsam(*command)
        assert "Cannot download." in refusal(*resume)
    rbsam(*resume)
    assert rows_of(tmp_path / "run0/targets.csv")
