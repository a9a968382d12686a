"""The water column, the bottom and the gain, on simulated lines and on real ones."""

import numpy as np
import pytest
from survey.faulty_lines import CORNERS, assert_is_the_wreck, rewrite, setting, traces, whole
from survey.samples import write_xtf

from rbsam.data.source import Window
from rbsam.sonar.bottom import track_bottom
from rbsam.sonar.line import SonarLine
from rbsam.sonar.options import SonarOptions


def test_a_late_recording_without_any_altitude_is_a_doubt(tmp_path):
    def delay(number, packet):
        for header, samples in traces(packet):
            header.TimeDelay, samples[samples == 1] = 0.016, 65
        return packet

    path = rewrite(tmp_path / "a.xtf", None, delay, edit=setting(SensorPrimaryAltitude=0))
    assert SonarLine(path).doubts(CORNERS) == {"navigation"}


def test_echoes_that_are_recorded_dark(tmp_path):
    def invert(number, packet):
        for _, samples in traces(packet):
            samples[:] = 255 - samples
        return packet

    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", None, invert), polarity="inverted")


@pytest.mark.parametrize("slant_range", [40, 47.5])
def test_recording_that_starts_late(tmp_path, slant_range):
    def delay(number, packet):
        for header, samples in traces(packet):
            header.TimeDelay, header.TimeDuration, header.SlantRange = 0.01, 40 / 750, slant_range
            near_first = samples if header.ChannelNumber else samples[::-1]
            near_first[:-75] = near_first[75:].copy()
        return packet

    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", None, delay), box=[450, 70, 525, 130])


def test_a_target_in_the_water_keeps_its_size(tmp_path):
    line = SonarLine(write_xtf(tmp_path / "a.xtf"))
    corners = np.array([(430.0, 70), (485, 70), (485, 130), (430, 130)])
    sides = np.diff(line.placement.to_ground(corners)[:3], axis=0)
    assert np.hypot(*sides.T) == pytest.approx([5.5, 15], abs=0.01)
    assert line.doubts(corners) == {"water_column"}


def test_no_bottom_is_made_up_without_a_water_column(tmp_path):
    def no_water(number, packet):
        for _, samples in traces(packet):
            samples[samples == 1] = 65
        return packet

    path = rewrite(tmp_path / "a.xtf", None, no_water, edit=setting(SensorPrimaryAltitude=0))
    assert "slant range is not corrected" in SonarLine(path).notes[0]
    wild = setting([100], SensorPrimaryAltitude=15)
    assert_is_the_wreck(rewrite(tmp_path / "b.xtf", None, no_water, edit=wild))


def test_gain_is_even_across_the_range_and_the_same_in_every_window(tmp_path):
    def fade(number, packet):
        for header, samples in traces(packet):
            near_first = samples if header.ChannelNumber else samples[::-1]
            near_first[:] = near_first * np.geomspace(100, 2, 400)
        return packet

    path = rewrite(tmp_path / "a.xtf", None, fade)
    assert_is_the_wreck(path)
    picture = whole(SonarLine(path))
    assert np.median(picture[:70, 490:790], axis=0) == pytest.approx(90, abs=12)
    window = Window(90, 380, 30, 200)
    other = SonarLine(path, options=SonarOptions(altitude=3))
    assert np.array_equal(other.read(window, (30, 200)), picture[window.slices])


@pytest.mark.parametrize(("name", "error"), [("demowreck", 0.02), ("scotsman-iver2", 0.2)])
def test_the_tracked_bottom_is_near_the_recorded_altitude(shared, name, error):
    line = SonarLine(shared / f"data/xtf/{name}.xtf")
    ratio = track_bottom(line.pings, line.grid) / line.pings.altitude
    assert np.nanmedian(np.abs(ratio - 1)) < error
    assert 60 < np.median(whole(line)) < 110


@pytest.mark.parametrize("altitude", [None, 7])
def test_hudsons_echoes_in_the_water(shared, altitude):
    line = SonarLine(shared / "data/xtf/hudson.xtf", options=SonarOptions(altitude=altitude))
    corners = np.array([(540.0, 152), (622, 152), (622, 605), (540, 605)])
    ground = line.placement.to_ground(corners)
    assert np.hypot(*(ground[3] - ground[0])) == pytest.approx(110, rel=0.05)
    assert line.doubts(corners) == {"water_column"}
