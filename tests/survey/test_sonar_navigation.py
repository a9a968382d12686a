"""Lines whose fixes, headings, clocks or towing are faulty: each is repaired, or is a doubt."""

import numpy as np
import pyproj
import pytest
import pyxtf
from survey.faulty_lines import (
    CORNERS,
    assert_is_the_wreck,
    fix_at,
    rewrite,
    setting,
)
from survey.samples import lonlat, write_xtf

from rbsam.sonar.line import SonarLine


def wild_fixes(pings, along=0, across=0, held=10):
    """Each fix is held for some pings, and those in `pings` are so many metres off."""

    def edit(number, ping):
        true = (number // held * held + 0.5) * 0.25
        fix_at(ping, *((true + along, across) if number in pings else (true, 0)))

    return edit


def scattered(number, ping):
    if 90 <= number < 120:
        fix_at(ping, *np.random.default_rng(number).uniform(-500, 500, 2))


def towed(number, ping):
    fix_at(ping, (number + 0.5) * 0.25 + 50)
    ping.ShipXcoordinate, ping.ShipYcoordinate = lonlat((number + 0.5) * 0.25 + 50.05, 0)
    ping.Layback = 900 if number == 100 else 50


def tracked_fish(number, ping):
    fix_at(ping, (number + 0.5) * 0.25 + 50)
    ping.FishPositionDeltaX, ping.FishPositionDeltaY = -75, -130


def wild_offsets(number, ping):
    tracked_fish(number, ping)
    if 80 < number < 130:
        ping.FishPositionDeltaX = 500


def past_midnight(number, ping):
    seconds, ping.HSeconds = divmod(8_639_000 + 10 * number, 100)
    ping.Hour, ping.Minute, ping.Second = seconds // 3600 % 24, seconds // 60 % 60, seconds % 60


HEADER_FAULTS = {
    "a fix 5 km off": wild_fixes(range(100, 110), across=5000),
    "a fix 20 m off": wild_fixes(range(100, 110), across=20),
    "a fix 6 m ahead": wild_fixes(range(100, 110), along=6),
    "one ping of a held fix": wild_fixes([104], across=30),
    "the first fixes": wild_fixes(range(30), across=40),
    "the last fixes": wild_fixes(range(160, 200), along=-3000),
    "a run of fixes": wild_fixes(range(90, 120), across=20),
    "three apart": wild_fixes([*range(40, 50), *range(90, 100), *range(130, 140)], across=20),
    "a run of unheld fixes": wild_fixes(range(90, 120), across=5, held=1),
    "scattered fixes": scattered,
    "a latitude off the Earth": setting([100], SensorYcoordinate=999),
    "a clock that is set": setting(range(100, 200), Hour=1),
    "a wild time": setting([100], Minute=30),
    "no clock": setting(Second=0, HSeconds=0),
    "a clock without hundredths": setting(HSeconds=0),
    "midnight": past_midnight,
    "layback, and a ship's fix 5 cm away": towed,
    "one stray layback": setting([100], Layback=70),
    "the fish's offset": tracked_fish,
    "a run of wild offsets": wild_offsets,
    "a wild heading": setting([100], SensorHeading=210),
    "wild headings": setting(range(70, 130), SensorHeading=75),
    "a reversed compass": setting(SensorHeading=210),
    "no altitude": setting(SensorPrimaryAltitude=0),
    "altitude in feet": setting(SensorPrimaryAltitude=26.2),
    "an altimeter that is stuck": setting(SensorPrimaryAltitude=1),
    "a wild altitude": setting([100], SensorPrimaryAltitude=15),
    "wild altitudes": setting(range(70, 130), SensorPrimaryAltitude=14),
}


@pytest.mark.parametrize("fault", HEADER_FAULTS)
def test_faults_in_the_pings_headers(tmp_path, fault):
    assert_is_the_wreck(write_xtf(tmp_path / "a.xtf", HEADER_FAULTS[fault]))


@pytest.mark.parametrize(("ship_ahead", "doubts"), [(0, {"navigation"}), (45, set())])
def test_a_sonar_on_a_cable_at_the_ships_position_is_a_doubt(tmp_path, ship_ahead, doubts):
    def on_cable(number, ping):
        ping.ShipXcoordinate, ping.ShipYcoordinate = lonlat((number + 0.5) * 0.25 + ship_ahead, 0)
        ping.CableOut = 50

    assert_is_the_wreck(write_xtf(tmp_path / "a.xtf", on_cable), doubts=doubts)


def test_a_yawing_sonar_stays_behind_its_ship(tmp_path):
    def yaw(number, ping):
        towed(number, ping)
        ping.SensorHeading = 30 + 3 * np.sin(number / 199 * 4 * np.pi)

    line = SonarLine(write_xtf(tmp_path / "a.xtf", yaw))
    starboard = line.placement.navigation.position @ (np.cos(np.pi / 6), -0.5)
    assert np.ptp(starboard) < 0.5  # a cable that swung with it would give 5 m


@pytest.mark.parametrize(
    "edit",
    [
        setting(SensorHeading=70),
        setting(Layback=-50),
        lambda number, ping: setattr(ping, "Layback", 50 if number < 100 else 70),
    ],
    ids=["40 degrees off the course", "a sonar far ahead", "a layback that is reset"],
)
def test_doubtful_towing_is_flagged(tmp_path, edit):
    assert SonarLine(write_xtf(tmp_path / "a.xtf", edit)).doubts(CORNERS) == {"navigation"}


@pytest.mark.parametrize(
    ("layout", "kind", "ticks", "hour"),
    [
        (pyxtf.XTFHeaderNavigation, 42, 1e6, 0),
        (pyxtf.XTFPosRawNavigation, 107, 1e4, 0),
        (pyxtf.XTFHeaderNavigation, 42, 1e6, 5),  # on a clock of their own
    ],
)
def test_positions_in_packets_between_the_pings(tmp_path, layout, kind, ticks, hour):
    def add_fix(number, packet):
        if number % 5:
            return packet
        taken = number if hour else max(number - 3, 0)  # it is written some time after
        fix = layout()
        fix.HeaderType, fix.NumBytesThisRecord, fix.Hour = kind, 64, hour
        fix.Second, fix.Microsecond = taken // 10, round(taken % 10 / 10 * ticks)
        fix.RawXcoordinate, fix.RawYcoordinate = lonlat((taken + 0.5) * 0.25, 0)
        return bytes(fix) + packet

    no_fix = setting(SensorXcoordinate=0, SensorYcoordinate=0)
    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", None, add_fix, edit=no_fix))


def test_headings_in_packets_between_the_pings(tmp_path):
    def add_heading(number, packet):
        gyro = pyxtf.XTFHeaderGyro()
        gyro.HeaderType, gyro.NumBytesThisRecord, gyro.Gyro = 84, 64, 35
        return bytes(gyro) + packet

    line = SonarLine(rewrite(tmp_path / "a.xtf", None, add_heading, edit=setting(SensorHeading=0)))
    assert line.placement.navigation.heading == pytest.approx(35, abs=0.01)


def test_pings_tell_their_time_depth_and_speed(tmp_path):
    edit = setting(Year=2024, Month=2, Day=29, Hour=10, SensorDepth=12)
    pings = SonarLine(write_xtf(tmp_path / "a.xtf", edit)).pings
    assert pings.time[15] == np.datetime64("2024-02-29T10:00:01.500")
    assert [pings.depth[15], pings.altitude[15], pings.speed[15]] == pytest.approx([12, 8, 2.5])
    assert np.isnat(SonarLine(write_xtf(tmp_path / "b.xtf", pings=3)).pings.time).all()


def test_a_long_gap_in_the_fixes_is_a_doubt_only_there(tmp_path):
    path = write_xtf(tmp_path / "a.xtf", wild_fixes(range(70, 140), across=300))
    assert_is_the_wreck(path, doubts={"navigation"})
    assert SonarLine(path).doubts(CORNERS / (1, 3)) == set()


def test_a_track_that_shifts_for_good_is_followed(tmp_path):
    edit = wild_fixes(range(500, 900), across=20)
    line = SonarLine(write_xtf(tmp_path / "a.xtf", edit, pings=900))
    before, after = line.placement.navigation.position[[100, 800]]
    assert np.hypot(*(after - before)) == pytest.approx(np.hypot(175, 20), abs=0.1)
    assert [line.doubts(CORNERS - (0, up)) for up in (-400, -600)] == [{"navigation"}, set()]


def test_pings_cross_on_the_inside_of_a_turn(tmp_path):
    def turn(number, ping):  # to starboard, on a radius of 12 m
        angle = (number + 0.5) * 0.25 / 12
        fix_at(ping, 12 * np.sin(angle), 12 * (1 - np.cos(angle)))
        ping.SensorHeading = 30 + np.degrees(angle)

    line = SonarLine(write_xtf(tmp_path / "a.xtf", turn))
    assert line.notes == ()
    assert [line.doubts(CORNERS - (x, 0)) for x in (0, 325)] == [{"navigation"}, set()]


def test_a_size_does_not_depend_on_knowing_the_zone(shared):
    corners = np.array([(1385.0, 485), (1590, 705)])
    lengths = []
    for crs in (None, pyproj.CRS(32610)):
        ground = SonarLine(shared / "data/xtf/demowreck.xtf", crs).placement.to_ground(corners)
        lengths.append(np.hypot(*(ground[1] - ground[0])))
    assert lengths[0] == pytest.approx(lengths[1], rel=0.01)
