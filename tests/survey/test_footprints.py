"""The track and the coverage of lines and pictures, and the choice of a UTM zone."""

import numpy as np
import pytest
import shapely
from survey.samples import GEOD, lonlat, seabed, write_tiff, write_xtf

from rbsam.data.geodesy import utm_crs
from rbsam.survey.footprints import footprint_of
from rbsam.survey.inputs import open_source

REACH = np.sqrt(40**2 - 8**2)  # of the simulated line, over the ground
LENGTH = 199 * 0.25


def area(footprint):
    return GEOD.geometry_area_perimeter(footprint.coverage)[0]


def covers(footprint, along, across):
    return footprint.coverage.contains(shapely.Point(lonlat(along, across)))


def test_a_straight_line(tmp_path):
    footprint = footprint_of(open_source(write_xtf(tmp_path / "a.xtf")))
    assert GEOD.geometry_length(footprint.track) == pytest.approx(LENGTH, abs=0.05)
    assert area(footprint) == pytest.approx(2 * REACH * LENGTH, rel=0.005)
    assert covers(footprint, 25, 0) and covers(footprint, 25, -39) and not covers(footprint, 25, 40)


def test_coverage_follows_the_range_and_the_sides_that_were_recorded(tmp_path):
    path = write_xtf(
        tmp_path / "a.xtf", channels=[(2, 400)], ranges=lambda n: 40 if n < 120 else 20
    )
    footprint = footprint_of(open_source(path))
    assert covers(footprint, 10, 35) and covers(footprint, 45, 15)
    assert not covers(footprint, 45, 25) and not covers(footprint, 10, -5)


def test_a_pause_in_the_recording_is_not_covered(tmp_path):
    def pause(number, ping):
        if number >= 100:
            ping.Minute = 1
            ping.SensorXcoordinate, ping.SensorYcoordinate = lonlat(150 + (number + 0.5) / 4, 0)

    footprint = footprint_of(open_source(write_xtf(tmp_path / "a.xtf", pause)))
    assert len(footprint.track.geoms) == len(footprint.coverage.geoms) == 2
    assert covers(footprint, 190, 10) and not covers(footprint, 100, 10)


def test_a_picture_covers_its_rectangle_if_it_is_on_the_map(tmp_path):
    footprint = footprint_of(open_source(write_tiff(tmp_path / "a.tif", seabed())))
    assert footprint.track.is_empty
    assert area(footprint) == pytest.approx(100 * 75, rel=0.002)
    assert footprint_of(open_source(write_tiff(tmp_path / "b.tif", seabed(), crs=None))) is None


@pytest.mark.parametrize(
    ("points", "code"),
    [
        ([(-68.8, 48.4)], 32619),
        ([(151.2, -33.9), (151.3, -33.9), (0, 0)], 32756),
        ([(179.9, 10), (-179.9, 10), (180.1, 10)], 32660),
        ([(180.1, 10)], 32601),
        ([(20, 86)], 32661),
    ],
)
def test_the_utm_zone(points, code):
    assert utm_crs(np.array(points)).to_epsg() == code
