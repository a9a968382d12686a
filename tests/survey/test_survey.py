"""An open survey from Python: flags, the user's own columns, and the files of a run."""

import csv
import errno
import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio
from affine import Affine
from PIL import Image
from survey.samples import BOX, UTM, bright, filled, model, run, seabed, write_tiff, write_xtf

import rbsam
from rbsam.data.boxes.annotation import Annotation, rectangle
from rbsam.data.source import Window
from rbsam.survey import input_files

WRECK = (180, 140, 220, 160)


def rows(folder):
    with (folder / "targets.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def layer(folder):
    meta, _, _, values = pyogrio.raw.read(folder / "outlines.gpkg")
    return {name: column.tolist() for name, column in zip(meta["fields"], values)}


def properties(folder):
    features = json.loads((folder / "outlines.geojson").read_text())["features"]
    return [feature["properties"] for feature in features]


@pytest.mark.parametrize(
    ("pixels", "box", "outliner", "flags"),
    [
        (seabed(), BOX, bright, ()),
        (seabed(), WRECK, bright, ()),  # a barge that fills its box
        (255 - seabed(), WRECK, filled, ()),
        (seabed(), (180, 140, 200, 160), bright, ("cut",)),
        (seabed(), (180, 140, 214, 160), bright, ("cut",)),
        (seabed(), (170, 148, 230, 170), bright, ("cut",)),
        (255 - seabed(), (195, 140, 220, 160), filled, ("cut",)),
        (seabed()[:, :205], BOX, bright, ("cut",)),
        (seabed()[:, :225], BOX, bright, ()),  # only the box runs past the file
        (seabed(), (20, 20, 80, 60), bright, ("no_contrast",)),
        (seabed(), (20, 20, 80, 60), filled, ("no_contrast",)),
        (np.full((300, 400), 90, np.uint8), BOX, filled, ("no_contrast",)),
        (np.zeros((300, 400), np.uint8), BOX, filled, ("no_contrast",)),
    ],
)
def test_flags(pixels, box, outliner, flags):
    assert rbsam.segment(pixels, box, model(outliner))[0].flags == flags


@pytest.mark.parametrize(
    ("missing", "flags"), [(np.s_[:, 205:], ("cut",)), (np.s_[140:160, 220:250], ())]
)
def test_a_swaths_edge_cuts_and_a_black_shadow_does_not(tmp_path, missing, flags):
    pixels = seabed()
    pixels[missing] = 0
    path = write_tiff(tmp_path / "a.tif", pixels, nodata=0)
    assert rbsam.segment(path, BOX, model())[0].flags == flags


def test_a_shadow_beside_a_tight_box_is_no_cut():
    pixels = seabed()
    pixels[140:160, 220:270] = 2
    assert rbsam.segment(pixels, WRECK, model())[0].flags == ()


@pytest.mark.parametrize("box", [(0, 0, 1, 1), (0, 0, 400, 300), (5, 5, 300, 6), (399, 0, 400, 9)])
def test_any_box_is_measured(box):
    (target,) = rbsam.segment(seabed(), box, model(filled))
    assert target.area_px == target.mask.sum() == (box[2] - box[0]) * (box[3] - box[1])


def test_a_contact_that_no_input_holds_keeps_its_row(tmp_path):
    far = Annotation("far", np.array([(10.0, 50.0)]), "B", crs=pyproj.CRS(4326), columns={"a": "x"})
    near = Annotation("near", rectangle(BOX), "A")
    run(write_tiff(tmp_path / "a.tif", seabed()), [far, near], tmp_path)
    keys = ("name", "image", "target", "longitude", "length_m", "flags", "a")
    assert [rows(tmp_path)[1][key] for key in keys] == ["B", "", "", "10.0", "", "not_covered", "x"]
    assert [row["flags"] for row in properties(tmp_path)] == layer(tmp_path)["flags"]
    assert layer(tmp_path)["flags"] == ["", "not_covered"]


def test_the_users_columns_reach_every_output(tmp_path):
    columns = {"Quality": "good", "input_Quality": "x", "FID": "007", "geom": "=1+1", "": "y"}
    columns |= {"Depth": 12.5, "depth": 3, 'a "b"; c': "é", "tags": ["p"], "seen": True}
    boxes = [
        Annotation("1", rectangle(BOX), score=0.93, columns=columns),
        Annotation("2", rectangle(WRECK), columns={"Depth": float("nan"), "late": 2**60 + 1}),
    ]
    run(write_tiff(tmp_path / "a.tif", seabed()), boxes, tmp_path)

    expected = {"quality": 0.9, "score": 0.93, "input_input_Quality": "good", "input_Quality": "x"}
    expected |= {"input_FID": "007", "input_geom": "=1+1", "input_": "y", "Depth": 12.5}
    expected |= {"input_depth": 3, 'a "b"; c': "é", "tags": '["p"]', "seen": True}
    assert expected.items() <= properties(tmp_path)[0].items()
    assert {key: layer(tmp_path)[key][0] for key in expected} == expected
    as_text = {key: str(value) for key, value in expected.items()} | {"input_geom": "'=1+1"}
    assert as_text.items() <= rows(tmp_path)[0].items()
    assert (properties(tmp_path)[1]["Depth"], rows(tmp_path)[1]["late"]) == (None, str(2**60 + 1))


def test_a_result_that_is_not_finite_fails_alone_and_by_name():
    by_width = {20: (True, np.nan), 40: (np.nan, 0.5), 60: (True, 0.5)}
    boxes = [(170, 130, 170 + width, 170) for width in by_width]

    def unsteady(view, box):
        value, quality = by_width[round(box[2] - box[0] + 1)]
        return np.full(view.shape, value), quality

    with pytest.raises(rbsam.IncompleteError, match=r"Box 1.*finite.*\nBox 2.*finite") as failed:
        rbsam.segment(seabed(), boxes, model(unsteady))
    assert [target.number for target in failed.value.targets] == [3]


def test_a_survey_opens_each_input_once(tmp_path, monkeypatch):
    (tmp_path / "in/day 1").mkdir(parents=True)
    write_xtf(tmp_path / "in/day 1/line.xtf")
    write_tiff(tmp_path / "in/mosaic.tif", seabed())
    opened, open_inputs = [], input_files.open_inputs

    def counted(paths, options, wanted):
        opened.extend(path.name for path in wanted)
        return open_inputs(paths, options, wanted)

    monkeypatch.setattr(input_files, "open_inputs", counted)
    with rbsam.Survey(tmp_path / "in") as survey:
        assert sorted(survey.inputs) == ["day 1/line.xtf", "mosaic.tif"]
        assert survey.picture("day 1/line.xtf", longest=400).shape == (100, 400)
        assert np.array_equal(survey.picture("mosaic.tif", BOX), seabed()[130:170, 170:230])
        (drawn,) = survey.outline(survey.place(BOX, "mosaic.tif"), model())
        contact = survey.place([drawn.longitude, drawn.latitude], boxes_crs=4326, point_size=14)
        (again,) = survey.outline(contact, model())
        survey.write([drawn, again], tmp_path / "out")
        with pytest.raises(rbsam.UserError, match="must name an input"):
            survey.picture()

    assert sorted(opened) == ["line.xtf", "mosaic.tif"]
    assert (drawn.length_m, again.length_m) == pytest.approx((10, 10), abs=0.01)
    assert drawn.mask_in(Window(140, 180, 20, 40)).all()
    assert [row["target"] for row in rows(tmp_path / "out")] == ["1", "2"]
    assert len(list(tmp_path.glob("out/overlays/mosaic-[12].png"))) == 2


def test_segment_takes_the_input_settings():
    (target,) = rbsam.segment(seabed(), BOX, model(), pixel_size=(0.5, 0.1))
    assert (target.length_m, target.width_m, target.longitude) == (20, 2, None)
    assert rbsam.segment(seabed(), [], model()) == []
    assert rbsam.segment(255 - seabed(), BOX, model(), polarity="inverted")[0].area_px == 800
    for settings in (
        {"pixel_size": 0},
        {"xtf": {"laybak": 5}},
        {"xtf": {"frequency": 400}},
        {"input_crs": "utm"},
        {"polarity": "dark"},
    ):
        with pytest.raises(rbsam.UserError, match=next(iter(settings))):
            rbsam.segment(seabed(), BOX, model(), **settings)


def test_importing_rbsam_loads_neither_gdal_nor_torch(python):
    script = "import sys, rbsam; print({'rasterio', 'pyogrio', 'torch'} & set(sys.modules))"
    assert python("-c", script).stdout.strip() == "set()"


@pytest.mark.parametrize("name", ["targets.csv", "outlines.gpkg", "masks/b.png", "overlays/b.png"])
def test_a_users_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(rbsam.UserError, match=f"{name.split('/')[0]} exists"):
        rbsam.Survey(seabed()).write([], tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "name", ["masks/a.tif", "overlays/a-1.png", "outlines.gpkg", "targets.csv"]
)
def test_a_full_disk_names_the_file(tmp_path, monkeypatch, name):
    path, with_name = write_tiff(tmp_path / "a.tif", seabed()), Path.with_name

    def full_scratch(self, scratch_name):
        scratch = with_name(self, scratch_name)
        if self == tmp_path / name:
            scratch.symlink_to("/dev/full")
        return scratch

    monkeypatch.setattr(Path, "with_name", full_scratch)
    with pytest.raises(OSError) as failed:
        run(path, BOX, tmp_path)
    assert failed.value.errno == errno.ENOSPC
    assert str(failed.value) == f"Cannot write {tmp_path / name}: No space left on device."
    assert not list(tmp_path.rglob("*.tmp"))


def test_a_wreck_across_two_tiles_is_in_the_mask_of_each(tmp_path):
    (tmp_path / "in").mkdir()
    write_tiff(tmp_path / "in/west.tif", seabed()[:, :190])
    east = Affine(*UTM[:2], UTM.c + 190 * UTM.a, *UTM[3:6])
    write_tiff(tmp_path / "in/east.tif", seabed()[:, 190:], east)
    with rbsam.Survey(tmp_path / "in") as survey:
        targets = survey.outline(survey.place(BOX, "west.tif"), model())
        survey.write(targets, tmp_path / "out")

    (target,) = targets
    assert (target.image, target.area_px, target.x_px, target.flags) == ("east.tif", 800, 10, ())
    masks = []
    for name in ("west", "east"):
        with rasterio.open(tmp_path / f"out/masks/{name}.tif") as mask:
            masks.append(mask.read(1))
    assert np.array_equal(np.hstack(masks), seabed() > 150)


def test_the_table_of_the_first_release_serves_as_boxes(tmp_path):
    Image.fromarray(seabed()).save(tmp_path / "a.png")
    (tmp_path / "old.csv").write_text(
        "image,target,name,longitude,latitude,length_m,width_m,area_m2,heading_deg,quality,x_px,"
        "y_px,length_px,width_px,area_px,angle_deg,x_min,y_min,x_max,y_max\n"
        "a.png,1,A,,,,,,,0.9,200.0,150.0,40.0,20.0,800.0,90.0,170.0,130.0,230.0,170.0\n"
    )
    run(tmp_path / "a.png", tmp_path / "old.csv", tmp_path / "second")
    (target,), _ = run(tmp_path / "a.png", tmp_path / "second/targets.csv", tmp_path / "third")
    assert (target.name, target.box.tolist(), target.area_px) == ("A", list(BOX), 800)
