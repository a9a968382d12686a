"""Reference tiles from survey files."""

import pickle

import numpy as np
import pytest
from PIL import Image
from survey.samples import seabed, write_tiff, write_xtf

from rbsam.sonar.options import SonarOptions
from rbsam.survey import tiles
from rbsam.survey.inputs import InputOptions
from rbsam.survey.tiles import is_survey_file, reference_tiles


@pytest.mark.parametrize(
    ("size", "expected"), [((4000, 3000), False), ((1728, 13), False), ((1728, 18_000), True)]
)
def test_which_pictures_are_cut(tmp_path, size, expected):
    Image.new("1", size).save(tmp_path / "a.png")
    assert is_survey_file(tmp_path / "a.png") is expected


def test_lines_are_and_unreadable_pictures_are_not(tmp_path):
    (tmp_path / "a.png").write_bytes(b"")
    assert is_survey_file(tmp_path / "a.XTF")
    assert not is_survey_file(tmp_path / "a.png")


def test_a_waterfall_is_cut_across_its_width(tmp_path, monkeypatch):
    pixels = seabed((5000, 400))
    pixels[1000:] = 255  # untagged no-data
    Image.fromarray(pixels).save(tmp_path / "a.png")
    found = dict(reference_tiles(tmp_path / "a.png"))
    assert list(found) == ["_y0_x0", "_y200_x0", "_y400_x0", "_y600_x0"]
    assert np.array_equal(found["_y200_x0"](), pixels[200:600])
    monkeypatch.setattr(tiles, "MAX_TILES", 2)
    assert len(reference_tiles(tmp_path / "a.png")) == 2


def test_a_sparse_mosaic_gives_the_tiles_that_hold_data(tmp_path):
    pixels = seabed((1024, 1536))
    path = write_tiff(tmp_path / "a.tif", pixels, shape=(9000, 9000), at=(5120, 1024), nodata=0)
    assert is_survey_file(path)
    (first, _), (second, read) = reference_tiles(path)
    assert (first, second) == ("_y5120_x1024", "_y5120_x1536")
    assert np.array_equal(pickle.loads(pickle.dumps(read))(), pixels[:, 512:])


def test_a_line_gives_tiles_as_wide_as_one_side(tmp_path):
    found = reference_tiles(write_xtf(tmp_path / "a.xtf", pings=450))
    assert [name for name, _ in found] == [f"_y{y}_x{x}" for y in (0, 50) for x in (0, 200, 400)]
    assert pickle.loads(pickle.dumps(found[0][1]))().shape == (400, 400)


def test_tiles_follow_the_xtf_settings_and_are_named_apart(tmp_path):
    line = write_xtf(tmp_path / "a.xtf")
    turned = InputOptions(xtf=SonarOptions(port_order="near_first"))
    usual, other = dict(reference_tiles(line)), dict(reference_tiles(line, turned))
    assert not set(usual) & set(other)
    assert not np.array_equal(usual[min(usual)](), other[min(other)]())
