"""Raw lines: the waterfall, positions on the seabed, and damage."""

import pickle

import numpy as np
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from survey.samples import bright, filled, lonlat, metres_from, model, run, write_xtf

import rbsam
from rbsam.data.boxes.annotation import Annotation
from rbsam.data.boxes.files import inline_box
from rbsam.data.geodesy import WGS84, reproject
from rbsam.data.source import Window
from rbsam.errors import UserError
from rbsam.outline.window import outline_box
from rbsam.sonar.line import SonarLine
from rbsam.sonar.options import SonarOptions
from rbsam.sonar.readers import xtf_packets as packets
from rbsam.survey.survey import Survey

BOXES = [inline_box((535, 70, 590, 130)), inline_box((160, 70, 210, 130))]
WRECKS = [lonlat(25, 14), lonlat(25, -20)]
PING_BYTES = 256 + 2 * (64 + 800)
TO_UTM = pyproj.Transformer.from_crs(4326, 32620, always_xy=True)  # 4 degrees off true north here
DUAL = ((1, 100), (2, 100), (1, 400), (2, 400))


def whole(line):
    return line.read(Window(0, 0, *line.shape), line.shape)


def lose_fixes(number, ping):
    if number < 20 or 90 < number < 110:
        ping.SensorXcoordinate = ping.SensorYcoordinate = 0
    if number == 120:
        ping.SensorXcoordinate = 12.3


def hold_fixes(number, ping):
    ping.SensorXcoordinate, ping.SensorYcoordinate = lonlat((number // 10 * 10 + 0.5) * 0.25, 0)


def lose_altitude(number, ping):
    ping.SensorPrimaryAltitude = 0 if 80 < number < 120 else 8


def tow(number, ping):
    ping.Layback = 15
    ping.SensorXcoordinate, ping.SensorYcoordinate = lonlat((number + 0.5) * 0.25 + 15, 0)


def tow_corrected(number, ping):
    ping.Layback = 15
    ping.ShipXcoordinate, ping.ShipYcoordinate = lonlat((number + 0.5) * 0.25 + 15, 0)


def ship_only(number, ping):
    tow_corrected(number, ping)
    ping.SensorXcoordinate = ping.SensorYcoordinate = 0


def project(number, ping):
    fix = TO_UTM.transform(ping.SensorXcoordinate, ping.SensorYcoordinate)
    ping.SensorXcoordinate, ping.SensorYcoordinate = fix


def fixing(**fields):
    return lambda number, ping: [setattr(ping, name, value) for name, value in fields.items()]


@pytest.mark.parametrize(
    ("recording", "options", "note"),
    [
        ({}, {}, None),
        ({}, {"xtf": SonarOptions(max_aspect=1)}, None),
        ({"dtype": "u1"}, {}, None),
        ({"dtype": "<f4"}, {}, None),
        ({"nav_units": 0}, {}, None),
        ({"channels": ((2, 400), (1, 400))}, {}, None),
        ({"packets": [[1, 0]]}, {}, None),
        ({"packets": [[0], [1]]}, {}, None),
        ({"channels": DUAL}, {}, "2 frequencies"),
        ({"channels": DUAL, "packets": [[0, 1], [2, 3]]}, {}, "2 frequencies"),
        ({"near_first": True}, {}, "mirrored"),
        ({"near_first": True}, {"xtf": SonarOptions(port_order="near_first")}, None),
        ({"ranges": lambda number: 40.0 if number < 110 else 30.0}, {}, "changes range"),
        ({"edit": lose_fixes}, {}, "wild fixes: 1 "),
        ({"edit": hold_fixes}, {}, None),
        ({"edit": lose_altitude}, {}, "no altitude for 39 "),
        ({"edit": fixing(SensorPrimaryAltitude=0)}, {"xtf": SonarOptions(altitude=8)}, None),
        ({"edit": fixing(SensorHeading=0)}, {}, "no heading"),
        ({"edit": fixing(SensorHeading=48)}, {"xtf": SonarOptions(declination=-18)}, None),
        ({"edit": fixing(SensorHeading=48)}, {"xtf": SonarOptions(heading="course")}, None),
        ({"edit": tow}, {}, "layback of 15.0 m"),
        ({"edit": tow_corrected}, {}, None),
        ({"edit": ship_only}, {}, "layback of 15.0 m"),
        ({"edit": project, "nav_units": 0}, {"crs": pyproj.CRS(32620)}, None),
    ],
)
def test_wrecks_are_found_where_they_lie(tmp_path, recording, options, note):
    targets, plan = run(write_xtf(tmp_path / "a.xtf", **recording), BOXES, tmp_path, **options)
    for target, wreck in zip(targets, WRECKS, strict=True):
        assert metres_from(target, wreck) < 0.1
        assert target.fields["length_m"] == pytest.approx(12, abs=0.3)
        assert target.fields["width_m"] == pytest.approx(4, abs=0.3)
        assert target.fields["heading_deg"] == pytest.approx(30, abs=1)
    assert [note in line for line in plan.notes] == ([True] if note else [])


@pytest.mark.parametrize(
    "recording",
    [{"edit": project, "nav_units": 0}, {"edit": fixing(SensorXcoordinate=0, SensorYcoordinate=0)}],
)
def test_metres_without_positions(tmp_path, recording):
    (target, _), plan = run(write_xtf(tmp_path / "a.xtf", **recording), BOXES, tmp_path)
    assert target.on_map is target.fields["longitude"] is target.fields["heading_deg"] is None
    assert target.fields["area_m2"] == pytest.approx(48, rel=0.05)
    assert "positions" in plan.notes[0]


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({"SensorHeading": 48}, "+18 degrees off its course"),
        ({"SensorPrimaryAltitude": 0}, "tracked the bottom"),
        ({"CableOut": 50}, "cable out but no layback"),
    ],
)
def test_doubts_are_stated(tmp_path, fields, note):
    assert note in SonarLine(write_xtf(tmp_path / "a.xtf", fixing(**fields))).notes[0]


def test_headings_either_side_of_north(tmp_path):
    def northward(number, ping):
        ping.SensorXcoordinate, ping.SensorYcoordinate = lonlat((number + 0.5) * 0.25, 0, 0)
        ping.SensorHeading = 359.9 if number % 2 else 0.1

    (target, _), _ = run(write_xtf(tmp_path / "a.xtf", northward), BOXES, tmp_path)
    assert metres_from(target, lonlat(25, 14, 0)) < 0.1


def test_map_boxes_find_their_pings(tmp_path):
    path = write_xtf(tmp_path / "a.xtf")
    corners = np.array([lonlat(along, across) for along in (19, 31) for across in (-18, -22)])
    (target,), _ = run(path, [Annotation("box", corners, crs=WGS84)], tmp_path)
    box = [target.fields[key] for key in ("x_min", "y_min", "x_max", "y_max")]
    assert box == pytest.approx(
        [400 - np.hypot(220, 80), 76, 400 - np.hypot(180, 80), 124], abs=0.1
    )
    for far in (lonlat(25, 90), lonlat(-40, 10)):
        with pytest.raises(UserError, match="outside"):
            run(path, [Annotation("box", np.array([far]), crs=WGS84)], tmp_path)


def test_the_waterfall(tmp_path):
    path = write_xtf(tmp_path / "a.xtf", pings=130, channels=DUAL)
    picture = whole(SonarLine(path))
    rows, columns = np.nonzero(picture > 200)
    assert (picture.shape, rows.min(), rows.max()) == ((130, 800), 76, 123)
    assert (columns.min(), columns.max()) == (166, 578)
    assert not np.ptp(whole(SonarLine(path, options=SonarOptions("low"))).mean(axis=1)) > 10


def test_a_single_side(tmp_path):
    (target,), _ = run(write_xtf(tmp_path / "a.xtf", channels=((2, 400),)), BOXES[:1], tmp_path)
    assert metres_from(target, WRECKS[0]) < 0.1


def test_damage_costs_only_the_damaged_pings(tmp_path):
    path = write_xtf(tmp_path / "a.xtf", pings=20, dtype="<u2")
    data = bytearray(path.read_bytes())
    path.write_bytes(data[:-100])
    line = SonarLine(path)
    assert line.shape == (19, 800)
    assert f"{PING_BYTES - 100:,} bytes" in line.notes[0]
    data[1024 + 5 * PING_BYTES + 10 : 1024 + 5 * PING_BYTES + 14] = bytes(4)  # a length of 0
    path.write_bytes(data)
    assert (10 * SonarLine(path).pings.seconds).round().tolist() == [*range(5), *range(6, 20)]


@pytest.fixture(scope="module")
def short_line(tmp_path_factory):
    path = write_xtf(tmp_path_factory.mktemp("xtf") / "a.xtf", pings=6)
    return path, path.read_bytes()


IN_HEADERS = st.integers(0, 520) | st.builds(
    lambda ping, byte: 1024 + ping * PING_BYTES + byte, st.integers(0, 5), st.integers(0, 320)
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    damage=st.lists(st.tuples(IN_HEADERS, st.binary(min_size=1, max_size=24)), max_size=30),
    cut=st.just(0) | st.integers(0, 1024 + 6 * PING_BYTES),
)
def test_any_damage_gives_an_outline_or_a_message(short_line, damage, cut):
    path, data = short_line[0], bytearray(short_line[1])
    for position, noise in damage:
        data[position : position + len(noise)] = noise
    path.write_bytes(data[: len(data) - cut])
    try:
        line = SonarLine(path)
    except UserError as error:
        assert "a.xtf" in str(error)
        return
    assert whole(line).shape == line.shape
    fields = rbsam.segment(path, [0, 0, 50, 1], model(filled))[0].fields
    assert np.isfinite([value for value in fields.values() if isinstance(value, float)]).all()


def test_an_index_beside_the_file_is_not_unpickled(tmp_path, monkeypatch):
    (tmp_path / "a.pyxtf_idx").write_bytes(pickle.dumps({}))
    monkeypatch.delattr(pickle, "load")
    assert SonarLine(write_xtf(tmp_path / "a.xtf", pings=5)).shape == (5, 800)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_PINGS", "MAX_SAMPLES", "MAX_CHANNELS"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(packets, limit, 1)
    with pytest.raises(UserError, match=r"a\.xtf.*limit"):
        SonarLine(write_xtf(tmp_path / "a.xtf", pings=5))


@pytest.mark.parametrize(
    ("max_aspect", "shape"), [(5, (120, 120)), (2, (150, 150)), (1, (300, 300))]
)
def test_rows_are_stretched_no_more_than_needed(tmp_path, max_aspect, shape):
    line = SonarLine(write_xtf(tmp_path / "a.xtf"), options=SonarOptions(max_aspect=max_aspect))
    outline = outline_box(line, np.array([550.0, 80, 570, 120]), bright)
    assert outline.window.height == pytest.approx(120, abs=1)
    assert outline.view.shape == pytest.approx(shape, abs=1)


def test_the_scotsman(shared, tmp_path):
    line = SonarLine(shared / "data/xtf/scotsman-iver2.xtf")
    assert line.shape == (461, 2048)
    corners = line.placement.to_ground(np.array([(1335.0, 165), (1335, 375)]))
    assert np.hypot(*(corners[1] - corners[0])) == pytest.approx(25, abs=1.5)
    (target,), _ = run(line.path, [1180, 165, 1490, 375], tmp_path, filled)
    assert metres_from(target, (-68.82806, 48.44572)) < 5
    wreck = reproject(np.array([(-68.82806, 48.44572)]), WGS84, line.placement.crs)
    assert line.placement.to_ground(line.placement.to_pixels(wreck)) == pytest.approx(
        wreck, abs=0.05
    )


def test_a_contact_near_the_track_stays_on_its_side(tmp_path):
    contact = Annotation("contact", np.array([lonlat(25, 10)]), crs=WGS84)
    plan = Survey(write_xtf(tmp_path / "a.xtf")).place([contact], point_size=30)
    [[prompt]] = plan.boxes.values()
    assert prompt.box[[0, 2]] == pytest.approx(400 + 10 * np.hypot([0, 25], 8), abs=1)


def test_a_frequency_that_was_switched_off_is_not_chosen(tmp_path):
    channels = ((1, 400), (2, 400), (1, 900), (2, 900))
    assert SonarLine(write_xtf(tmp_path / "a.xtf", channels=channels, packets=[(0, 1)])).shape == (
        200,
        800,
    )
