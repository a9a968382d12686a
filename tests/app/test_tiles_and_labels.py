"""What the library does for the app: tiles, pointing, and the labelled folder."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from app.stand_ins import setup_for, write_tiny_dino
from PIL import Image
from survey.samples import lonlat, seabed, write_tiff, write_xtf

from rbsam import Survey, UserError
from rbsam.app.inputs import Inputs
from rbsam.app.pictures import Pictures
from rbsam.data.images import Picture, write_png
from rbsam.data.rasters import Raster
from rbsam.sonar.line import SonarLine
from rbsam.survey.inputs import InputOptions
from rbsam.survey.labelled import read_parts
from rbsam.survey.labels import write_labels
from rbsam.survey.map_tiles import map_tile, tile_bounds
from rbsam.survey.pointing import ground_distance, point_facts
from rbsam.survey.pyramid import TILE, Pyramid


def stitched(pyramid, zoom):
    """(H, W, 2) all the tiles of one zoom."""
    size = np.array([pyramid.sheet_y[-1], pyramid.source.shape[1]]) * 2.0**zoom
    rows, columns = np.ceil(size / TILE).astype(int)
    strips = [[pyramid.tile(zoom, x, y) for x in range(columns)] for y in range(rows)]
    return np.concatenate([np.concatenate(strip, axis=1) for strip in strips])


def test_tiles_at_full_size_are_the_picture_itself(tmp_path):
    write_png(tmp_path / "a.png", seabed())
    tiles = stitched(Pyramid(Raster(tmp_path / "a.png")), 0)
    assert (tiles[:300, :400, 0] == seabed()).all()
    assert tiles[:300, :400, 1].all() and tiles[..., 1].sum() == 255 * 300 * 400


def test_pictures_in_several_tabs_are_decoded_once_and_a_damaged_one_is_refused(
    tmp_path, monkeypatch
):
    for name in "abcd":
        write_png(tmp_path / f"{name}.png", seabed())
    (tmp_path / "d.png").write_bytes((tmp_path / "d.png").read_bytes()[:3000])
    decoded, decode = [], Picture._decode
    monkeypatch.setattr(
        Picture, "_decode", lambda picture: decoded.append(picture.path.stem) or decode(picture)
    )
    pictures = Pictures(Inputs(setup_for(tmp_path, tmp_path / "project")))
    for column in (0, 1):
        for name in "abc":
            pictures.input_tile(f"{name}.png", 0, column, 0)
    with pytest.raises(UserError, match=r"d\.png.*truncated"):
        pictures.open("d.png")
    pictures.input_tile("a.png", 0, 0, 1)  # it has made room for the fourth
    assert decoded == list("abcda")


@pytest.mark.parametrize("zoom", [-2, 0, 1])
def test_a_wreck_has_its_true_proportions_whatever_the_speed(tmp_path, zoom):
    def speed_up(number, ping):  # twice as fast from ping 50 on, so the wreck is 24 m long
        along = 0.25 * (number + max(number - 50, 0))
        ping.SensorXcoordinate, ping.SensorYcoordinate = lonlat(along, 0)

    pyramid = Pyramid(SonarLine(write_xtf(tmp_path / "a.xtf", speed_up)))
    metres = pyramid.metres_per_unit / 2.0**zoom
    rows, columns = np.nonzero(stitched(pyramid, zoom)[..., 0] > 165)
    assert (np.ptp(rows) + 1) * metres == pytest.approx(24, abs=0.8)
    assert (columns.max() + 1) * metres == pytest.approx(40 + np.hypot(16, 8), abs=0.5)


def test_a_value_has_one_grey_in_all_tiles_and_a_fill_is_clear(tmp_path):
    ramp = np.tile(np.linspace(0.1, 0.9, 700, dtype=np.float32), (100, 1))
    ramp[:20] = -9999
    tiles = stitched(Pyramid(Raster(write_tiff(tmp_path / "a.tif", ramp))), 0)
    assert tiles[50, :700, 0] == pytest.approx(np.linspace(0, 255, 700), abs=1.5)
    assert not tiles[:19, :, 1].any() and tiles[21:99, :700, 1].all()


def test_a_map_tile_shows_the_wreck_where_it_lies(tmp_path):
    raster = Raster(write_tiff(tmp_path / "a.tif", seabed()))
    facts, zoom = point_facts(raster, 200, 150), 17
    northing = np.arcsinh(np.tan(np.radians(facts["latitude"]))) / np.pi
    place = (np.array([facts["longitude"] / 180, -northing]) + 1) * 2 ** (zoom - 1)
    column, row = place.astype(int)
    west, south, east, north = tile_bounds(zoom, column, row)
    assert west < facts["longitude"] < east and south < facts["latitude"] < north
    rows, columns = np.nonzero(map_tile([Pyramid(raster)], zoom, column, row)[..., 0] > 150)
    assert [columns.mean() + 0.5, rows.mean() + 0.5] == pytest.approx(place % 1 * TILE, abs=0.6)


def test_the_ruler_and_the_cursor_allow_for_slant_range(tmp_path):
    line = SonarLine(write_xtf(tmp_path / "a.xtf"))
    ends = np.array([[400 - 100, 40], [400 + 170, 40]])  # 10 and 17 m of range, from 8 m up
    assert ground_distance(line, ends) == pytest.approx(6 + 15, abs=0.05)
    facts = point_facts(line, 570, 40)
    assert (facts["longitude"], facts["latitude"]) == pytest.approx(lonlat(10, 15), abs=2e-6)


@pytest.fixture
def labels(tmp_path):
    """Four accepted wrecks, one beside an undecided one and one under one; and two rejections."""
    pixels = np.random.default_rng(0).integers(20, 80, (300, 900), np.uint8)
    lefts = {"accepted": [50, 250, 450, 650], "undecided": [100, 660], "rejected": [350, 800]}
    for left in lefts["accepted"] + lefts["undecided"]:
        pixels[140:160, left : left + 40] = 230
    write_png(tmp_path / "a.png", pixels)
    with Survey(tmp_path / "a.png") as survey:
        targets = {
            verdict: [
                replace(survey.measure(shapely.box(x, 140, x + 40, 160)), contact=x) for x in places
            ]
            for verdict, places in lefts.items()
        }
        assert write_labels(tmp_path / "labels", survey.files, **targets) == (3, 2, 1)
    return tmp_path / "labels"


def test_labels_teach_no_unreviewed_wreck_as_seabed(labels):
    pictures = json.loads((labels / "labels.json").read_bytes())["pictures"]
    for picture in pictures:
        grey = np.asarray(Image.open(labels / picture["image"]))
        mask = np.asarray(Image.open(labels / picture["image"].replace("images", "masks")))
        assert ((grey > 150) == (mask > 0)).all()
        assert np.count_nonzero(mask) == (800 if picture["verdict"] == "accepted" else 0)
    parts = read_parts(labels, InputOptions())
    boxes = {part: [each.boxes.tolist() for each in found] for part, found in parts.items()}
    whole = [[40, 50, 80, 70]]
    assert boxes == {"train": [whole, []], "test": [whole, []], "val": [whole]}


def test_the_three_commands_read_the_labels(labels, rbsam, tiny, tmp_path):
    data = ["data=folder", f"data.root={labels}", *tiny, "image_size=64", "examples=0"]
    scored = rbsam("evaluate", *data, "repeat=b1")
    counted = csv.DictReader((scored / "counts.csv").open(encoding="utf-8-sig"))
    assert len({row["image"] for row in counted}) >= 3
    trained = rbsam("train_lora", *data, "epochs=1", "trainer=cpu")
    assert (trained / "adapter.safetensors").exists()
    weights, head = write_tiny_dino(tmp_path)
    settings = [f"features.weights={weights}", f"start={head}", "windows=16", "epochs=1"]
    assert (
        rbsam("train_detector", f"data.root={labels}", *settings) / "detector.safetensors"
    ).exists()
