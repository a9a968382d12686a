"""Adjoining tiles act as one raster; files that only overlap do not."""

import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine
from PIL import Image
from survey.samples import BOX, UTM, run, seabed, write_tiff

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.images import Picture
from rbsam.data.source import Window
from rbsam.survey.inputs import InputOptions, open_inputs, open_source
from rbsam.survey.tiles import reference_tiles

ON_MAP = Annotation("box", np.array([UTM @ BOX[:2], UTM @ BOX[2:]]), crs=pyproj.CRS(32619))
HALVES = {"west": Window(0, 0, 300, 205), "east": Window(0, 205, 300, 195)}
QUARTERS = {
    "a": Window(0, 0, 145, 205),
    "b": Window(0, 205, 145, 195),
    "c": Window(145, 0, 155, 205),
    "d": Window(145, 205, 155, 195),
}
OVERLAPPING = {"west": Window(0, 0, 300, 215), "east": Window(0, 190, 300, 210)}


def cut(folder, pixels, windows, grid=UTM, name="{}.tif"):
    paths = [folder / name.format(tile) for tile in windows]
    for path, window in zip(paths, windows.values()):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_tiff(path, pixels[window.slices], grid @ Affine.translation(window.left, window.top))
    return paths


def groups(paths):
    opened, _ = open_inputs(paths, InputOptions())
    sources = {entry.source for entry in opened.values()}
    found = [sorted(path for path in paths if opened[path].source is source) for source in sources]
    return sorted(found)


@pytest.mark.parametrize("windows", [HALVES, QUARTERS, OVERLAPPING])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_wreck_across_tiles_has_one_outline(tmp_path, windows, dtype):
    pixels = seabed().astype(dtype)
    (expected,), _ = run(write_tiff(tmp_path / "whole.tif", pixels), [ON_MAP], tmp_path / "one")
    paths = cut(tmp_path / "tiles", pixels, windows)

    (target,), _ = run(tmp_path / "tiles", [ON_MAP], tmp_path / "out")

    assert target.on_map.equals_exact(expected.on_map, 1e-9)
    assert (
        target.fields["image"] in ("west.tif", "east.tif", "c.tif") and not target.fields["flags"]
    )
    for path, window in zip(paths, windows.values()):
        with rasterio.open(tmp_path / "out/masks" / path.name) as mask, rasterio.open(path) as tile:
            assert mask.transform == tile.transform
            assert np.array_equal(mask.read(1), (pixels > 150)[window.slices])


def test_a_pixel_box_on_one_tile_reaches_into_the_next(tmp_path):
    cut(tmp_path / "tiles", seabed(), HALVES)
    box = Annotation("box", np.array([[-35.0, 130], [45, 170]]), image="east.tif")
    (target,), _ = run(tmp_path / "tiles", [box], tmp_path / "out")
    assert [target.fields[key] for key in ("image", "x_min", "area_px")] == ["east.tif", -35, 800]


def test_a_turned_mosaic_with_a_hole_reads_as_the_whole_would(tmp_path):
    grid = UTM @ Affine.rotation(30)
    paths = cut(tmp_path, seabed(), QUARTERS, grid)[1:]
    with open_inputs(paths, InputOptions())[0][paths[0]].source as mosaic:
        whole, expected = Window(0, 0, 300, 400), seabed()
        expected[QUARTERS["a"].slices] = 0
        assert np.array_equal(mosaic.read(whole, (300, 400)), expected)
        assert np.array_equal(mosaic.has_data(whole, (60, 80)), expected[::5, ::5] > 0)
        assert not mosaic.covers(QUARTERS["a"]) and mosaic.covers(Window(0, 0, 1, 206))
        assert mosaic.placement.transform.almost_equals(grid)


@pytest.mark.parametrize("name", ["day%d/{}.tif", "{}_day%d.tif", "202%d-{}.tif"])
def test_two_days_on_one_grid_are_two_mosaics(tmp_path, name):
    days = [cut(tmp_path, seabed() + day, QUARTERS, name=name % day) for day in (1, 2)]
    assert groups([*days[0], *days[1]]) == days


def test_files_that_overlap_or_differ_stay_apart(tmp_path):
    [west] = cut(tmp_path, seabed(), {"west": OVERLAPPING["west"]})
    beside = UTM @ Affine.translation(215, 0)
    others = [
        *cut(tmp_path, seabed()[::-1], {"other_day": OVERLAPPING["east"]}),
        *cut(tmp_path, seabed(), {"copy": OVERLAPPING["west"]}),
        write_tiff(tmp_path / "coarse.tif", seabed(), beside @ Affine.scale(2)),
        write_tiff(tmp_path / "other_zone.tif", seabed(), beside, "EPSG:32620"),
        write_tiff(tmp_path / "apart.tif", seabed(), beside @ Affine.translation(10, 0)),
    ]
    for other in others:
        assert len(groups([west, other])) == 2


def test_a_png_is_decoded_once_for_all_its_tiles(tmp_path, monkeypatch):
    decoded, decode = [], Picture._decode
    monkeypatch.setattr(Picture, "_decode", lambda self: decoded.append(self.path) or decode(self))
    paths = [tmp_path / "bytes.png", tmp_path / "deep.png"]
    for path, dtype in zip(paths, [np.uint8, np.uint16]):
        Image.fromarray(seabed((1000, 300)).astype(dtype)).save(path)
    for tiles in zip(*map(reference_tiles, paths)):
        assert [read().shape for _, read in tiles] == [(300, 300)] * 2
    assert decoded == paths


def test_tiles_follow_the_polarity(tmp_path):
    path = write_tiff(tmp_path / "a.tif", 255 - seabed())
    options = InputOptions(polarity="inverted")
    assert np.array_equal(reference_tiles(path, options)[0][1](), seabed()[:, :300])
    with open_source(path, options) as source:
        assert source.has_data(Window(0, 0, 300, 400), (300, 400)).all()
