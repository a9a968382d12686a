"""Sightings merge into contacts, and a result folder can be read, edited and written again."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from affine import Affine
from survey.samples import BOX, ORIGIN, UTM, filled, lonlat, run, seabed, write_tiff, write_xtf

import rbsam
from rbsam.data.boxes.annotation import Annotation, rectangle
from rbsam.data.geodesy import WGS84, from_metres
from rbsam.survey.contact_report.wording import contact_figures
from rbsam.survey.eastings import with_eastings
from rbsam.survey.flags import END_ON, HEIGHT_LOWER_BOUND
from rbsam.survey.merging import number_contacts

STARBOARD_BOX, PORT_BOX = (530, 65, 600, 135), (150, 65, 220, 135)


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def sighting(line, east, north=0.0, length=6.0, origin=ORIGIN, **attributes):
    """A target that lies north to south, so many metres from the origin."""
    hull = shapely.box(east - 1, north - length / 2, east + 1, north + length / 2)
    on_map = shapely.transform(hull, lambda xy: from_metres(xy, np.array(origin)))
    [(longitude, latitude)] = from_metres(np.array([[east, north]], float), np.array(origin))
    sizes = {"length_m": length, "width_m": 2.0, "on_map": on_map, **attributes}
    return rbsam.Target(line, longitude=longitude, latitude=latitude, **sizes)


def numbers(*targets):
    merged = number_contacts(targets, [target.image for target in targets])
    return [target.contact for target in merged]


def two_lines(folder):
    """Two passes over the same two wrecks. The second's navigation is 10 m out."""

    def first(number, ping):
        ping.Year, ping.Month, ping.Day, ping.Hour, ping.SensorDepth = 2025, 6, 1, 9, 12.5

    def second(number, ping):
        ping.SensorXcoordinate, ping.SensorYcoordinate = lonlat((number + 0.5) * 0.25, 10)

    folder.mkdir()
    write_xtf(folder / "a.xtf", first)
    write_xtf(folder / "b.xtf", second)
    return [
        Annotation("", rectangle(box), name, image, columns={"seen by": image})
        for image in "ab"
        for name, box in (("S", STARBOARD_BOX), ("P", PORT_BOX))
    ]


@pytest.mark.parametrize("origin", [ORIGIN, (179.99995, -17), (-66.00005, 48), (0, 89.9999)])
def test_lines_that_differ_by_ten_metres_merge_and_one_line_never_does(origin):
    places = [("a", 0), ("a", 3), ("b", 10), ("b", 13), ("b", 60)]
    assert numbers(*(sighting(*place, origin=origin) for place in places)) == [1, 2, 1, 2, 3]


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ([("a", 0), ("a", 12), ("a", 24), ("b", 10), ("b", 22), ("b", 34)], [1, 2, 3, 1, 2, 3]),
        ([("a", 0), ("a", 15), ("b", 15), ("b", 30)], [1, 2, 2, 3]),  # each line misses one
        ([("a", 0), ("a", 8), ("b", 3), ("c", 4.5)], [1, 2, 1, 1]),  # no chain joins a's two
        ([("a", 0, 0, 40), ("b", 5, 0, 2)], [1, 2]),  # a wreck, and a rock beside it
        ([("a", 0, 0, 80), ("b", 10, 20, 60)], [1, 1]),
        ([("a", 0, 0, 80), ("b", 30, 0, 80)], [1, 2]),  # side by side
    ],
)
def test_pairing(targets, expected):
    assert numbers(*(sighting(*target) for target in targets)) == expected


def test_a_part_merges_with_the_whole_and_a_given_contact_stays_one():
    assert numbers(sighting("a", 0, 0, 80), sighting("b", 5, 38, 8, flags=("cut",))) == [1, 1]
    nothing_found = rbsam.Target("b", given_at=ORIGIN)
    assert numbers(sighting("a", 0, given_at=ORIGIN), nothing_found) == [1, 1]


def test_a_dense_field_of_like_wrecks_on_three_lines_merges_rightly():
    rng = np.random.default_rng(0)
    places = np.mgrid[:15, :15].reshape(2, -1).T * 18 + rng.uniform(-3, 3, (225, 2))
    shifts = {"a": (0, 0), "b": (10, 0), "c": (5, 8)}
    targets = [sighting(line, *place) for line in shifts for place in places + shifts[line]]
    assert numbers(*targets) == [*range(1, 226)] * 3


def test_the_best_sighting_is_sound_and_then_highest():
    seen = {"in_pixels": shapely.box(0, 0, 1, 1), "quality": 0.9}
    worst_first = [
        rbsam.Target("e", given_at=ORIGIN),
        sighting("d", 9, flags=("cut",), height_m=2.0, **seen),
        sighting("c", 0, **seen),
        sighting("b", 0, height_m=2.0, **seen),
        sighting("a", 0, flags=(HEIGHT_LOWER_BOUND,), height_m=3.0, **seen | {"quality": 0.5}),
    ]
    contact = rbsam.Contact(1, worst_first)
    assert [target.image for target in contact.sightings] == [*"abcde"]
    assert contact.position == pytest.approx(ORIGIN, abs=1e-8)
    assert (contact.fields["height_m"], contact.fields["spread_m"]) == (3, 9)


@pytest.mark.parametrize(
    ("other_flags", "other_height", "height", "flags"),
    [
        ((END_ON,), 2.1, 2.0, ""),
        ((END_ON,), 4.0, 4.0, "end_on"),
        ((END_ON, HEIGHT_LOWER_BOUND), 4.0, 4.0, "end_on height_lower_bound"),
        ((HEIGHT_LOWER_BOUND,), 1.0, 2.0, ""),
        (("cut",), 2.1, 2.0, ""),
        (("cut",), 4.0, 2.0, "higher_sighting"),
    ],
)
def test_a_contact_hides_no_greater_height(other_flags, other_height, height, flags):
    seen = {"in_pixels": shapely.box(0, 0, 1, 1), "quality": 0.9, "height_error_m": 0.3}
    other = sighting("a", 0, flags=other_flags, height_m=other_height, **seen)
    contact = rbsam.Contact(1, [other, sighting("b", 0, height_m=2.0, **seen)])
    assert (contact.fields["height_m"], contact.fields["flags"]) == (height, flags)
    _, sizes = contact_figures(contact)
    assert ("Greatest height" in dict(sizes)) == (flags == "higher_sighting")


def test_a_survey_across_a_zone_edge_keeps_one_grid_and_a_far_site_has_its_own():
    origins = [(-66.1, 48), (-66.2, 48), (-65.9, 48), (151, -34)]
    targets = with_eastings([sighting("a", 0, origin=origin) for origin in origins], None)
    assert [target.crs for target in targets] == [*["EPSG:32619"] * 3, "EPSG:32756"]
    for target, origin in zip(targets, origins):
        to_grid = pyproj.Transformer.from_crs(WGS84, target.crs, always_xy=True)
        assert (target.easting, target.northing) == pytest.approx(to_grid.transform(*origin))
    with pytest.raises(rbsam.UserError, match="output_crs"):
        rbsam.Survey(seabed(), output_crs="EPSG:4326")


def test_the_tables_of_two_lines(tmp_path):
    boxes, out = two_lines(tmp_path / "in"), tmp_path / "out"
    targets, _ = run(tmp_path / "in", boxes, out, output_crs="EPSG:32620")
    rows, contacts = table(out / "targets.csv"), table(out / "contacts.csv")
    assert [row["contact"] for row in rows] == [str(t.contact) for t in targets] == [*"1212"]
    facts = ("time", "side", "altitude_m", "depth_m", "water_depth_m", "crs")
    expected = ["2025-06-01T09:00:10", "starboard", "8.0", "12.5", "20.5", "EPSG:32620"]
    assert [rows[0][key] for key in facts] == expected
    assert [rows[3][key] for key in facts[:4]] == ["", "port", "8.0", ""]
    assert float(rows[0]["range_m"]) == pytest.approx(np.hypot(14, 8), abs=0.2)
    assert [(c["name"], c["sightings"], c["seen by"]) for c in contacts] == [
        ("S", "2", "a; b"),
        ("P", "2", "a; b"),
    ]
    position = float(contacts[0]["longitude"]), float(contacts[0]["latitude"])
    assert position == pytest.approx(lonlat(25, 19), abs=3e-6)
    sizes = [float(contacts[0][key]) for key in ("spread_m", "length_m", "width_m")]
    assert sizes == pytest.approx([5, 12, 4], abs=0.3)
    _, _, shapes, _ = pyogrio.raw.read(out / "outlines.kml")
    assert shapely.from_wkb(shapes[0]).bounds == pytest.approx(targets[0].on_map.bounds, abs=1e-7)

    header, body = (out / "contacts.csv").read_text().split("seen by", 1)
    (out / "tidied.csv").write_text(header.replace("_", " ").title() + "seen by" + body)
    for name in ("targets.csv", "contacts.csv", "tidied.csv", "outlines.kml"):
        again, _ = run(tmp_path / "in", out / name, tmp_path / "again")
        assert [(t.name, t.contact, list(t.columns)) for t in again] == [
            (t.name, t.contact, ["seen by"]) for t in targets
        ]
        assert [t.length_m for t in again] == pytest.approx([12] * 4, abs=0.3)


def test_pictures_give_a_contact_for_each_sighting_and_tiles_are_one_input(tmp_path):
    (tmp_path / "in").mkdir()
    write_tiff(tmp_path / "in/left.tif", seabed()[:, :200])
    write_tiff(tmp_path / "in/right.tif", seabed()[:, 200:], UTM @ Affine.translation(200, 0))
    write_tiff(tmp_path / "in/plain.tif", seabed(), crs=None)
    places = [("left", (180, 140, 199, 160)), ("right", (1, 140, 20, 160)), ("plain", BOX)]
    boxes = [Annotation("", rectangle(box), image=image) for image, box in places]
    boxes.append(Annotation("", np.array([(10.0, 50.0)]), "far", crs=WGS84))
    run(tmp_path / "in", boxes, tmp_path / "out")
    rows = table(tmp_path / "out/contacts.csv")
    assert [(row["sightings"], row["image"]) for row in rows] == [
        *[("1", ""), ("1", "plain.tif"), ("1", ""), ("0", "")]
    ]
    again, _ = run(tmp_path / "in", tmp_path / "out/contacts.csv", tmp_path / "again")
    assert len(again) == 4 and again[-1].flags == ("not_covered",)
    assert [t.box.tolist() for t in again if t.image == "plain.tif"] == [list(BOX)]


def test_a_person_edits_an_earlier_run(tmp_path):
    boxes, out = two_lines(tmp_path / "in"), tmp_path / "edited"
    targets, _ = run(tmp_path / "in", boxes, tmp_path / "out")
    with rbsam.Survey(tmp_path / "in") as survey:
        read = survey.read(tmp_path / "out")
        assert [(t.fields, t.columns, t.in_pixels, t.on_map) for t in read] == [
            (t.fields, t.columns, t.in_pixels, t.on_map) for t in targets
        ]
        same = survey.measure(read[0].in_pixels, read[0])
        box = dict.fromkeys(("x_min", "y_min", "x_max", "y_max", "quality"))
        assert same.fields | box == read[0].fields | box
        half = survey.measure(read[0].in_pixels & shapely.box(0, 0, 800, 100), read[0])
        assert half.length_m == pytest.approx(6, abs=0.2) and "cut" in half.flags
        bow_tie = survey.measure([(-20, 0), (20, 20), (20, 0), (-20, 20)], "b.xtf")
        assert bow_tie.area_px == 200
        for bad in ([(0, 0), (1, 1)], [(0, 0), (5, np.inf), (9, 9)], shapely.box(-9, -9, -1, -1)):
            with pytest.raises(rbsam.UserError, match="outline"):
                survey.measure(bad, "b.xtf")
        words = {"class": "wreck", "notes": "=1+1 <b>\x01"}
        mine = rbsam.Contact(7, [half, read[1]]).described("Anna & Co", words)
        survey.write([mine, rbsam.Contact(2, [read[2], bow_tie])], out)
        kept = survey.contacts(survey.read(out), merge=False)
    assert [(c.number, c.name, len(c.sightings)) for c in kept] == [
        (2, "S", 2),
        (7, "Anna & Co", 2),
    ]
    assert table(out / "contacts.csv")[1]["notes"] == "'=1+1 <b>\x01"
    assert [row["contact"] for row in table(out / "targets.csv")] == [*"7722"]
    balloon = ElementTree.parse(out / "outlines.kml").findtext(".//{*}BalloonStyle/{*}text")
    assert "=1+1 &lt;b&gt;" in balloon


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(tmp_path / "day1", two_lines(tmp_path / "day1")[:2], tmp_path / "results")
    page = (Path(__file__).parents[2] / "docs/contacts.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0], {})
    [row] = table(tmp_path / "checked/contacts.csv")
    assert (row["name"], row["class"], row["sightings"]) == ("Anna", "wreck", "2")


def test_a_folder_of_release_0_1_0_is_read_whole(tmp_path):
    path, out = write_tiff(tmp_path / "m.tif", seabed()), tmp_path / "out"
    targets, _ = run(path, [BOX, (180, 140, 200, 160)], out, filled)  # one hides the other
    collection = json.loads((out / "outlines.geojson").read_text())
    for feature in collection["features"]:
        row = feature["properties"]
        feature["properties"] = dict(list(row.items())[:20]) | {"pixel_outline": None}
        feature["properties"]["x_max"] -= 10  # its outlines could pass their boxes
    (out / "outlines.geojson").write_text(json.dumps(collection))
    (out / "segment.json").write_text('{"format_version": 1}')
    (out / "targets.jsonl").unlink()
    with rbsam.Survey(path) as survey:
        for old, target in zip(survey.read(out), targets, strict=True):
            assert old.in_pixels.equals(target.in_pixels) and old.on_map.equals(target.on_map)
            assert (old.contact, old.length_m) == (target.contact, target.fields["length_m"])
        with pytest.raises(rbsam.UserError, match="Cannot read the results"):
            survey.read(tmp_path)
