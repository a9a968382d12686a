"""Shadows and heights, on simulated lines whose truth is known."""

import csv
import json
from dataclasses import replace

import numpy as np
import pyogrio.raw
import pytest
import shapely
from survey.samples import seabed, write_xtf

from rbsam import Survey, UserError
from rbsam.data.scene import Surface
from rbsam.data.source import ArraySource
from rbsam.sonar.line import SonarLine
from rbsam.sonar.simulator.lines import SimulatedLine, record_line
from rbsam.survey.heights import measure_height

LINE = SimulatedLine((0, -12), 0, 24, altitude=10, slant_range=40, samples=512)


class Blocks:
    """A flat seabed with upright blocks on it, each as west, south, east, north and height."""

    def __init__(self, *blocks):
        self.blocks = blocks

    def surface_at(self, east, north):
        height = np.zeros(east.shape, np.float32)
        for west_side, south_side, east_side, north_side, top in self.blocks:
            is_between = (east > west_side) & (east < east_side)
            height[is_between & (north > south_side) & (north < north_side)] = top
        return Surface(height, 1 + 1.5 * (height > 0)), (height > 0).astype(np.uint8)


def passing(tmp_path, *blocks, line=LINE):
    """The path of a line over some blocks, and the box in which they show."""
    recording = record_line(Blocks(*blocks), line)
    recording.write_xtf(tmp_path / "line.xtf")
    return tmp_path / "line.xtf", shapely.box(*recording.box_around(1))


@pytest.mark.parametrize(("west", "top"), [(8, 2.5), (-16, 0.6), (20, 3), (-33, 1)])
def test_a_block_has_its_height_at_any_range_and_on_either_side(tmp_path, west, top):
    path, outline = passing(tmp_path, (west, -5, west + 4, 5, top))
    found = measure_height(SonarLine(path), outline)
    assert found.height_m == pytest.approx(top, abs=0.12)
    assert not found.is_lower_bound and not found.is_end_on
    assert abs(found.height_m - top) < found.error_m < 0.2 + 0.25 * top
    assert abs(found.shadow.centroid.x - 512) > abs(outline.centroid.x - 512)


def test_the_profile_shows_where_a_mast_stands(tmp_path):
    path, outline = passing(tmp_path, (18, -6, 22, 6, 1), (19.8, 2.8, 20.2, 3.3, 3))
    found = measure_height(SonarLine(path), outline)
    along, heights = np.array(found.profile)[:, :2].T
    assert found.height_m == pytest.approx(3, rel=0.1)
    assert along[heights.argmax()] == pytest.approx(9, abs=0.5)
    assert np.median(heights) == pytest.approx(1, abs=0.1)


def test_a_shadow_that_runs_out_of_range_gives_a_lower_bound_in_every_output(tmp_path):
    path, outline = passing(tmp_path, (28, -5, 32, 5, 4))
    with Survey(path) as survey:
        target = survey.measure(outline)
        survey.write([target], tmp_path / "out")
        (stored,) = survey.read(tmp_path / "out")
    assert 1.5 < target.height_m < 4 and "height_lower_bound" in target.flags
    assert (stored.profile, stored.shadow_on_map) == (target.profile, target.shadow_on_map)

    def rows(name):
        return list(csv.DictReader((tmp_path / "out" / name).read_text("utf-8-sig").splitlines()))

    for row in rows("targets.csv") + rows("contacts.csv"):
        assert float(row["height_m"]) == round(target.height_m, 2)
        assert "height_lower_bound" in row["flags"]
    assert "True" in {row["is_lower_bound"] for row in rows("profiles.csv")}
    rounded_down = int(10 * target.height_m) / 10
    assert f"≥ {rounded_down:.1f}" in (tmp_path / "out/contacts.html").read_text("utf-8")
    (feature,) = json.loads((tmp_path / "out/shadows.geojson").read_text())["features"]
    assert shapely.geometry.shape(feature["geometry"]).centroid.x > target.longitude
    assert len(pyogrio.raw.read(tmp_path / "out/shadows.gpkg")[2]) == 1


@pytest.mark.parametrize("height", [0.8, 3.0])
def test_the_height_follows_a_shadows_end_that_a_person_moves(tmp_path, height):
    path, outline = passing(tmp_path, (-22, -5, -18, 5, 2))
    end = 512 - np.hypot(22, 8) * 10 / (10 - height) * 512 / 40
    with Survey(path) as survey:
        target = survey.measure(outline, shadow_end=(end, 96))
        assert target.height_m == pytest.approx(height, abs=0.1)
        with pytest.raises(UserError, match="behind its target"):
            survey.measure(outline, shadow_end=(500, 96))


def test_a_person_can_give_a_shadow_where_none_was_found(tmp_path):
    line, outline = SonarLine(write_xtf(tmp_path / "line.xtf")), shapely.box(544, 76, 579, 124)
    assert measure_height(line, outline).height_m is None
    assert measure_height(line, outline, (600, 100)).height_m == pytest.approx(8 * 21 / 200)


def test_a_low_target_that_points_at_the_track_is_flagged(tmp_path):
    path, outline = passing(tmp_path, (14, -2, 28, 2, 1))
    with Survey(path) as survey:
        assert survey.measure(outline).flags == ("end_on",)


def test_lost_pings_are_no_shadow(tmp_path):
    recording = record_line(Blocks((18, -5, 22, 5, 1)), LINE)
    recording.echoes[90:94] //= 20
    recording.write_xtf(tmp_path / "line.xtf")
    found = measure_height(SonarLine(tmp_path / "line.xtf"), shapely.box(*recording.box_around(1)))
    assert found.height_m == pytest.approx(1, abs=0.12) and not found.is_lower_bound


def test_bare_seabed_has_no_height(tmp_path):
    path, _ = passing(tmp_path, (18, -5, 22, 5, 2), line=replace(LINE, seed=1))
    assert measure_height(SonarLine(path), shapely.box(200, 50, 260, 140)).height_m is None


@pytest.mark.parametrize("turns", range(4))
def test_a_picture_gives_a_shadow_in_any_direction_but_no_height(turns):
    pixels = seabed()
    pixels[140:160, 220:260] = 5
    pixels = np.rot90(pixels, turns)

    def box_of(mask):
        rows, columns = np.nonzero(mask)
        return shapely.box(columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)

    found = measure_height(ArraySource(pixels), box_of(pixels == 230))
    truth = box_of(pixels == 5)
    assert found.height_m is None and not found.profile
    assert (found.shadow & truth).area / (found.shadow | truth).area > 0.8
