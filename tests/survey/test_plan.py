"""Which input each box goes to, and what becomes of those that have none."""

import json
from pathlib import Path

import numpy as np
import pyproj
import pytest
from affine import Affine
from survey.samples import BOX, UTM, lonlat, run, seabed, write_tiff, write_xtf

from rbsam.data.boxes.annotation import NO_POINTS, Annotation, rectangle
from rbsam.data.boxes.files import read_boxes
from rbsam.data.boxes.properties import MEASURED, OF_CONTACTS, OF_SIGHTINGS
from rbsam.data.csvfile import read_rows
from rbsam.data.geodesy import WGS84, reproject
from rbsam.data.rasters import Grid
from rbsam.errors import UserError
from rbsam.survey.exports import OWN_COLUMNS
from rbsam.survey.footprints import locate_on_map
from rbsam.survey.input_files import InputFiles
from rbsam.survey.inputs import InputOptions, open_source
from rbsam.survey.matching import match_annotations
from rbsam.survey.plan import make_plan

CENTRE = reproject(np.array([[512_050, 5_364_962.5]]), pyproj.CRS(32619), WGS84)[0]  # of BOX


@pytest.fixture
def raster(tmp_path):
    return write_tiff(tmp_path / "a.tif", seabed())


def contact(position, **others):
    return Annotation("contact", np.array([position]), crs=WGS84, **others)


def placed_on(path, annotations, **options):
    plan = make_plan(InputFiles(path, InputOptions()), annotations, **options)
    (boxes,) = plan.boxes.values()
    return boxes, plan


def test_contacts_that_no_input_holds_are_kept(raster):
    far, blank = contact(CENTRE + 0.01), Annotation("line 4", NO_POINTS)
    boxes, plan = placed_on(raster, [far, contact(CENTRE), blank])
    assert (len(boxes), plan.uncovered, plan.failures) == (1, [far, blank], [])


@pytest.mark.parametrize(
    ("position", "cause"),
    [(CENTRE[::-1], "axes swapped"), (np.abs(CENTRE), "hemisphere"), (CENTRE + 1, "boxes_crs=")],
)
def test_when_no_contact_fits_the_likely_cause_is_named(raster, position, cause):
    with pytest.raises(UserError, match=cause):
        placed_on(raster, [contact((1, 1)), contact(position)])


def test_a_pixel_box_is_cut_to_its_picture_but_must_touch_it(raster):
    inside, past, outside = (
        Annotation("box", rectangle((left, 0, left + 60, 40))) for left in (340, 370, 400)
    )
    boxes, _ = placed_on(raster, [inside, past])
    assert [each.box[::2].tolist() for each in boxes] == [[340, 400], [370, 400]]
    with pytest.raises(UserError, match="outside"):
        placed_on(raster, [inside, outside])


def test_low_scores_are_left_out_and_counted(raster, tmp_path):
    results = [
        {"image_id": "a", "bbox": [70, 55, 60, 40], "score": s} for s in (0.93, 0.004, 0.001)
    ]
    (tmp_path / "b.json").write_text(json.dumps(results))
    annotations = read_boxes(tmp_path / "b.json")
    (box,), plan = placed_on(raster, annotations)
    assert (box.annotation.score, box.box.tolist()) == (0.93, [70, 55, 130, 95])
    assert plan.notes == ["Boxes left out because they score below min_score=0.25: 2."]
    assert len(placed_on(raster, annotations, min_score=0)[0]) == 3
    with pytest.raises(UserError, match=r"the best score is 0\.93"):
        placed_on(raster, annotations, min_score=0.95)


def test_a_contact_whose_image_is_a_thumbnail_goes_by_its_position(raster):
    boxes, plan = placed_on(raster, [contact(CENTRE, image="contact_001.jpg")])
    assert len(boxes) == 1
    assert "by position alone" in plan.notes[0]


def test_names_that_tools_have_changed():
    paths = [Path("a.png"), Path("b.png"), Path("c.png")]
    names = [("images/1a2b3c4d-a.png", ""), ("b", "old.png"), ("boxes", "c.png"), ("d", "b.png")]
    boxes = [Annotation("", rectangle(BOX), image=a, fallback_image=b) for a, b in names]
    found = [match.paths for match in match_annotations(boxes, paths)]
    assert found == [paths[:1], paths[1:2], paths[2:], []]


def test_the_index_misses_no_contact_on_a_bending_line(tmp_path):
    def bend(number, ping):
        ping.SensorXcoordinate, ping.SensorYcoordinate = lonlat(100, 0, heading=number / 4)
        ping.SensorHeading = 90 + number / 4

    line = open_source(write_xtf(tmp_path / "a.xtf", bend))
    pixels = np.random.default_rng(0).uniform(0, line.shape[::-1], (200, 2))
    positions = reproject(line.placement.to_ground(pixels), line.placement.crs, WGS84)
    assert all(locate_on_map([contact(position) for position in positions], [line], 0.1))


def test_only_nearby_inputs_are_tried_also_across_the_antimeridian(tmp_path, monkeypatch):
    grids = [Affine(1e-5, 0, 179.952 + 0.01 * number, 0, -1e-5, 10) for number in range(10)]
    paths = [write_tiff(tmp_path / f"{n}.tif", seabed(), g, WGS84) for n, g in enumerate(grids)]
    contacts = [contact(((grid.c + 180.002) % 360 - 180, 9.9985)) for grid in grids]
    tries, to_pixels = [], Grid.to_pixels
    monkeypatch.setattr(Grid, "to_pixels", lambda *given: tries.append(1) or to_pixels(*given))
    located = locate_on_map(contacts, [open_source(path) for path in paths], 30)
    assert [[source.path for source in views] for views in located] == [[path] for path in paths]
    assert len(tries) == 10


def test_our_own_table_serves_as_boxes_again(raster, tmp_path):
    (tmp_path / "b.csv").write_text(
        "Contact,lon,lat,quality,Depth,score\n"
        f"=A,{CENTRE[0]},{CENTRE[1]},average,-12.50,0.9\nfar,-68.7,48.3,good,007,\nblank,,,,,\n"
    )
    run(raster, tmp_path / "b.csv", tmp_path / "first")
    run(raster, tmp_path / "first/targets.csv", tmp_path / "second")
    first, second = (
        read_rows(tmp_path / f"{n}/targets.csv", ["name"]) for n in ("first", "second")
    )
    assert first == second
    assert [(row["name"], row["depth"], row["input_quality"], row["score"]) for row in second] == [
        ("=A", "-12.50", "average", "0.9"),
        ("far", "007", "good", ""),
        ("blank", "", "", ""),
    ]
    assert (second[1]["flags"], second[1]["longitude"]) == ("not_covered", "-68.7")
    assert OWN_COLUMNS.keys() - MEASURED - OF_CONTACTS - OF_SIGHTINGS == {"image", "name", "score"}


def test_boxes_reach_across_adjoining_tiles(tmp_path):
    write_tiff(tmp_path / "west.tif", seabed()[:, :200])
    write_tiff(tmp_path / "east.tif", seabed()[:, 200:], UTM @ Affine.translation(200, 0))
    on_east = Annotation("box", rectangle((-30, 130, 30, 170)), image="east")
    boxes, _ = placed_on(tmp_path, [on_east, contact(CENTRE)], point_size=10)
    assert [each.box.round().tolist() for each in boxes] == [list(BOX), [180, 130, 220, 170]]


def test_a_box_on_a_part_of_a_waterfall_lies_on_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr("rbsam.sonar.parts.MAX_PINGS_IN_PICTURE", 80)
    line = write_xtf(tmp_path / "line.xtf")  # 800 x 200, so that its last part has 40 rows
    for first_ping, expected in [(0, [20, 60]), (80, [100, 140]), (160, [170, 190])]:
        labels = tmp_path / f"line_from_ping_{first_ping}.txt"
        labels.write_text("0 0.5 0.5 0.1 0.5")
        (placed,), _ = placed_on(line, read_boxes(labels))
        assert placed.box[1::2].tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "fill", "profile"),
    [("u1", 7, {"nodata": 7}), ("u1", 0, {}), ("u1", 255, {}), ("f4", -9999, {})],
)
def test_a_contact_beside_the_swath_is_not_on_that_mosaic(tmp_path, dtype, fill, profile):
    (tmp_path / "in").mkdir()
    beside, saturated = seabed().astype(dtype), seabed().astype(dtype)
    beside[:, 100:], saturated[140:160, 180:220] = fill, 255
    write_tiff(tmp_path / "in/a.tif", beside, **profile)
    (target,), _ = run(tmp_path / "in", [contact(CENTRE)], tmp_path / "out")
    assert target.flags == ("not_covered",)
    write_tiff(tmp_path / "in/b.tif", saturated)
    plan = make_plan(InputFiles(tmp_path / "in", InputOptions()), [contact(CENTRE)], point_size=3)
    assert ([source.path.name for source in plan.boxes], plan.uncovered) == (["b.tif"], [])


def test_a_contact_beyond_a_shortened_range_is_not_covered(tmp_path):
    line = write_xtf(tmp_path / "a.xtf", ranges=lambda number: 20.0 if number < 80 else 40.0)
    near, far, later = (contact(lonlat(*place)) for place in [(8, 12), (8, -32), (40, -32)])
    boxes, plan = placed_on(line, [near, far, later], point_size=5)
    assert ([box.annotation for box in boxes], plan.uncovered) == ([near, later], [far])


def test_the_record_names_what_could_not_be_read(tmp_path):
    (tmp_path / "in").mkdir()
    write_tiff(tmp_path / "in/a.tif", seabed())
    for name in ("b.jsf", "c.sdf", "d.png"):
        (tmp_path / "in" / name).write_bytes(bytes(64))
    boxes = [Annotation(f"line {n}", rectangle(BOX), image=image) for n, image in enumerate("add")]
    run(tmp_path / "in", boxes, tmp_path / "out")
    assert json.loads((tmp_path / "out/segment.json").read_text())["notes"] == [
        "Recordings left out until they are exported as XTF: b.jsf, c.sdf.",
    ]
    assert (tmp_path / "out/targets.csv").read_text("utf-8-sig").count("unreadable") == 2
