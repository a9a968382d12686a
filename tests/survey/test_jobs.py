"""The segment and waterfall commands, with the tiny SAM."""

import json

import numpy as np
import pytest
from PIL import Image
from survey.samples import BOX, seabed, write_tiff, write_xtf

INLINE = f"box={list(BOX)}"


@pytest.fixture
def segment(tiny):
    return ["segment", *tiny, "image_size=64"]


def properties(folder):
    features = json.loads((folder / "outlines.geojson").read_text())["features"]
    return [feature["properties"] for feature in features]


def test_a_line_and_its_waterfall_take_the_same_boxes(rbsam, segment, tmp_path, model_runs, capsys):
    line = write_xtf(tmp_path / "Line 01 (port).xtf")
    picture = rbsam("waterfall", f"input={line}") / "Line 01 (port).png"
    assert (
        np.asarray(Image.open(picture))[100, [100, 185, 400, 561]].clip(90, 91).tolist()
        == [90, 91] * 2
    )
    (tmp_path / "b.csv").write_text(f"image,x_min,y_min,x_max,y_max\n{picture.name},535,70,590,130")

    folder = rbsam(*segment, f"input={line}", f"boxes={tmp_path / 'b.csv'}")

    assert model_runs == [0, 1, 1, 2, 3]
    (target,) = properties(folder)
    assert (target["image"], target["x_min"]) == (line.name, 535)
    assert str(target["longitude"]) in capsys.readouterr().out
    assert target["latitude"] == pytest.approx(48.4001, abs=2e-4)
    assert Image.open(folder / "masks" / picture.name).size == (800, 200)


def test_png_geotiff_and_mosaic_give_the_same_outline(rbsam, segment, tmp_path):
    (survey := tmp_path / "survey").mkdir()
    Image.fromarray(seabed()).save(survey / "a.png")
    write_tiff(survey / "b.tif", seabed())
    write_tiff(survey / "c.tif", seabed(), shape=(40_000, 40_000), at=(20_000, 20_000))
    rows = [("image", "x_min", "y_min", "x_max", "y_max"), ("a", *BOX), ("b", *BOX)]
    rows.append(("c", *np.add(BOX, 20_000)))
    (tmp_path / "b.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))

    found = properties(rbsam(*segment, f"input={survey}", f"boxes={tmp_path / 'b.csv'}"))

    keys = ("area_px", "length_px", "angle_deg", "quality")
    assert len({tuple(target[key] for key in keys) for target in found}) == 1
    assert found[0]["area_px"] > 0
    assert found[2]["x_px"] == pytest.approx(found[0]["x_px"] + 20_000)


def test_selection_and_results_survive_an_unreadable_file(refusal, segment, tmp_path):
    (survey := tmp_path / "survey").mkdir()
    write_xtf(survey / "a.xtf")
    (survey / "b.xtf").write_text("not sonar")
    (tmp_path / "b.csv").write_text("latitude,longitude\n48.40013,-68.79967\n")
    boxes = f"boxes={tmp_path / 'b.csv'}"

    message = refusal(*segment, f"input={survey}", boxes, "repeat=selected", "point_size=14")

    assert "b.xtf: it is not an XTF file" in message
    folder = tmp_path / "run0"
    block = json.loads((folder / "selection.json").read_text())["block"]
    assert json.loads((folder / "segment.json").read_text())["model"] == f"b{block}"
    assert [target["image"] for target in properties(folder)] == ["a.xtf"]
    assert "b.xtf" in refusal("waterfall", f"input={survey}")
    assert (tmp_path / "run1/a.png").exists()


def test_settings_reach_the_model_and_the_sizes(rbsam, segment, tmp_path, model_runs):
    Image.fromarray(seabed()).save(path := tmp_path / "a.png")
    folder = rbsam(*segment, f"input={path}", INLINE, "repeat.blocks=[0,3]", "pixel_size=[0.5,1]")
    assert model_runs == [0, 0, 1, 2, 3, 3]
    (target,) = properties(folder)
    assert target["area_m2"] == target["area_px"] / 2


def test_an_adapter_brings_its_repeat(rbsam, refusal, segment, context, tmp_path, model_runs):
    from rbsam.backbones.adapter import Provenance, write_adapter
    from rbsam.backbones.loading import load_model
    from rbsam.backbones.lora import add_lora, trained_parameters

    add_lora(model := load_model(context.checkpoint), rank=2)
    tensors = {name: value.detach().numpy() for name, value in trained_parameters(model).items()}
    provenance = Provenance("tiny", context.checkpoint.digest, 64, (2,), 2, [], [])
    write_adapter(adapter := tmp_path / "adapter.safetensors", tensors, provenance)
    settings = [f"input={write_tiff(tmp_path / 'a.tif', seabed())}", INLINE, f"adapter={adapter}"]
    rbsam(*segment, *settings)
    assert model_runs == [0, 1, 2, 2, 3]
    assert "trained as b2" in refusal(*segment, *settings, "repeat=b1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([], "Give either box="),
        ([INLINE, "boxes=b.csv"], "Give either box="),
        (["box=[1,2,3]"], "must be [x_min"),
        (["box=[500,0,600,50]"], "box=[500, 0, 600, 50] is outside"),
        ([INLINE, "input=null"], "input must be a file or a folder"),
        ([INLINE, "repeat=all"], "segment takes one"),
        ([INLINE, "margin=-1"], "margin must be"),
        ([INLINE, "pixel_size=[1,0]"], "pixel_size must be"),
        ([INLINE, "xtf.frequency=400"], "xtf.frequency must be one of high, low"),
        ([INLINE, "input_crs=utm"], "input_crs: utm is not"),
    ],
)
def test_refusals(refusal, segment, tmp_path, settings, message):
    assert message in refusal(
        *segment, f"input={write_tiff(tmp_path / 'a.tif', seabed())}", *settings
    )
