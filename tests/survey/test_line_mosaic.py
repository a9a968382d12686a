"""`rbsam mosaic`: simulated lines whose truth is known, and the Scotsman."""

import errno
import shutil
import signal

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio import features
from scipy import ndimage
from survey.samples import GEOD, lonlat, model, write_xtf

from rbsam import Survey, mosaic, segment
from rbsam.data import cog
from rbsam.data.geodesy import WGS84, reproject
from rbsam.data.rasters import Grid
from rbsam.data.source import Window
from rbsam.errors import UserError
from rbsam.sonar.line import SonarLine

BOX = [525, 70, 600, 130]  # of the starboard wreck, in the waterfall


@pytest.fixture
def day(tmp_path):
    (tmp_path / "day").mkdir()
    return tmp_path / "day"


def read(result):
    with rasterio.open(result.path) as raster:
        return raster.read(1), Grid(raster.transform, result.crs)


def in_pixels(shape, grid):
    return shapely.transform(shape, lambda xy: grid.to_pixels(reproject(xy, WGS84, grid.crs)))


def grey_at(result, along, across):
    with rasterio.open(result.path) as raster:
        place = reproject(np.array([lonlat(along, across)]), WGS84, result.crs)
        return int(next(raster.sample(place))[0])


def layer(result, name):
    meta, _, shapes, columns = pyogrio.raw.read(result.tracks, layer=name)
    return shapely.from_wkb(shapes), dict(zip(meta["fields"], columns))


def moved(along=0.0, across=0.0):
    def edit(number, ping):
        place = lonlat(along + (number + 0.5) / 4, across)
        ping.SensorXcoordinate, ping.SensorYcoordinate = place

    return edit


def turning(radius):
    def edit(number, ping):
        angle = number * 0.25 / radius
        place = lonlat(radius * np.sin(angle), radius * (1 - np.cos(angle)))
        ping.SensorXcoordinate, ping.SensorYcoordinate = place
        ping.SensorHeading = (30 + np.degrees(angle)) % 360

    return edit


def swinging(number, ping):
    ping.SensorHeading = 30 + 9 * np.sin(number / 6)


def unplaced(number, ping):
    ping.SensorXcoordinate = ping.SensorYcoordinate = 0


@pytest.mark.parametrize("output_crs", [None, "EPSG:3857", "EPSG:4326", "EPSG:2263"])
@pytest.mark.parametrize("edit", [moved(), turning(60)])
def test_an_outline_from_the_line_lies_on_its_wreck(day, tmp_path, edit, output_crs):
    path = write_xtf(day / "a.xtf", edit)
    (target,) = segment(path, BOX, model())
    result = mosaic(day, tmp_path / "out", output_crs=output_crs)
    grey, grid = read(result)
    outline = in_pixels(target.on_map, grid)
    is_wreck = grey > 160
    shapes = [shapely.geometry.shape(s) for s, _ in features.shapes(grey * 0, is_wreck)]
    (wreck,) = [shape for shape in shapes if shape.intersects(outline)]
    assert shapely.hausdorff_distance(wreck, outline) < 2
    assert wreck.centroid.distance(outline.centroid) < 0.5
    assert result.resolution == 0.25
    assert wreck.area * 0.25**2 == pytest.approx(target.area_m2, rel=0.1)


def test_the_files(day, tmp_path):
    write_xtf(day / "Line 01 (é).xtf")
    shares = []
    result = mosaic(day, tmp_path / "out", resolution=0.1, progress=shares.append)
    with rasterio.open(result.path) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (raster.crs.to_epsg(), raster.res, raster.nodata) == (32619, (0.1, 0.1), 0)
        assert raster.shape == result.shape and raster.overviews(1) == [2, 4]
        assert raster.tags()["format_version"] == "1"
        full = raster.read(1, masked=True)
    with rasterio.open(result.path, overview_level=1) as overview:
        quarter = overview.read(1, masked=True)
    assert quarter.mean() == pytest.approx(full.mean(), abs=0.5)
    assert quarter.count() * 16 == pytest.approx(full.count(), rel=0.03)
    (track,), columns = layer(result, "tracks")
    assert columns["image"].tolist() == result.lines == ["Line 01 (é).xtf"]
    assert GEOD.geometry_length(track) == pytest.approx(49.75, abs=0.05)
    assert layer(result, "coverage")[1]["area_m2"] == pytest.approx(full.count() / 100, rel=0.01)
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)
    with pytest.raises(UserError, match="already exists"):
        mosaic(day, tmp_path / "out")


@pytest.mark.parametrize("resolution", [0.07, 1])
@pytest.mark.parametrize("edit", [turning(10), turning(25), swinging])
def test_turns_leave_no_holes(day, tmp_path, edit, resolution):
    write_xtf(day / "a.xtf", edit)
    result = mosaic(day, tmp_path / "out", resolution=resolution)
    grey, grid = read(result)
    assert np.array_equal(ndimage.binary_fill_holes(grey > 0), grey > 0)
    (coverage,), _ = layer(result, "coverage")
    inside = in_pixels(coverage, grid).buffer(-1 / resolution)
    assert grey[features.geometry_mask([inside], grey.shape, Affine.identity(), invert=True)].all()


@pytest.mark.parametrize("name", ["0.xtf", "z.xtf"])
def test_the_better_look_wins_over_the_nadir(day, tmp_path, name):
    write_xtf(day / "a.xtf")  # it sees a wreck 14 m to starboard
    write_xtf(day / name, moved(across=14))  # which passes right over that place
    result = mosaic(day, tmp_path / "out")
    assert grey_at(result, 25, 14) > 160
    assert grey_at(result, 25, 28) > 160  # the second line's wreck, beyond the first's best range


def test_a_line_without_positions_and_a_broken_file_are_named(day, tmp_path, caplog):
    write_xtf(day / "lost.xtf", unplaced)
    (day / "broken.xtf").write_bytes(b"")
    with pytest.raises(UserError, match=r"broken\.xtf.*\n.*lost\.xtf is not on the map"):
        mosaic(day, tmp_path / "out")
    write_xtf(day / "a.xtf")
    result = mosaic(day, tmp_path / "out")
    assert result.lines == ["a.xtf"]
    assert "lost.xtf" in result.left_out[0] and "broken.xtf" in result.failures[0]
    assert caplog.messages == [*result.failures, *result.left_out]


def test_the_sea_between_distant_lines_is_not_stored(day, tmp_path):
    write_xtf(day / "a.xtf")
    write_xtf(day / "b.xtf", moved(along=40_000))
    result = mosaic(day, tmp_path / "out")
    assert min(result.shape) > 70_000 and result.path.stat().st_size < 2_000_000
    assert grey_at(result, 25, 14) > 160 and grey_at(result, 20_000, 0) == 0
    assert grey_at(result, 40_010, 14) > 0
    assert max(mosaic(day, tmp_path / "small", longest=300).shape) in (298, 299, 300)


def test_what_cannot_be_drawn_is_refused(day, tmp_path):
    write_xtf(day / "a.xtf")
    write_xtf(day / "b.xtf")
    with pytest.raises(UserError, match=r"Give at least 0\.025 metres"):
        mosaic(day, tmp_path / "out", resolution=0.001)
    with pytest.raises(UserError, match="does not reach"):
        mosaic(day, tmp_path / "out", output_crs="+proj=ortho +lon_0=110")
    write_xtf(day / "stray.xtf", moved(along=500_000))
    with pytest.raises(UserError, match=r"stray\.xtf, which lies 500\.0 km .* resolution=0\.5"):
        mosaic(day, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_disk_that_is_full_or_fills_up_names_the_mosaic(day, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    write_xtf(day / "a.xtf")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot write .*mosaic\.tif") as failure:
            mosaic(day, tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert failure.value.errno == errno.EFBIG and not list((tmp_path / "out").iterdir())
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(OSError, match=r"mosaic\.tif: it needs"):
        mosaic(day, tmp_path / "out")


def test_a_bigtiff_holds_the_same_pixels(day, tmp_path, monkeypatch):
    write_xtf(day / "a.xtf")
    classic = mosaic(day, tmp_path / "classic", resolution=0.1)
    monkeypatch.setattr(cog, "CLASSIC_TIFF_BYTES", 0)
    big = mosaic(day, tmp_path / "big", resolution=0.1)
    assert big.path.read_bytes().startswith(b"II+")
    assert np.array_equal(read(big)[0], read(classic)[0])


def test_the_command(rbsam, refusal, day, capsys):
    write_xtf(day / "a.xtf")
    write_xtf(day / "lost.xtf", unplaced)
    folder = rbsam("mosaic", f"input={day}", "resolution=0.5", "output_crs=EPSG:2949")
    with rasterio.open(folder / "mosaic.tif") as raster:
        assert (raster.crs.to_epsg(), raster.res) == (2949, (0.5, 0.5))
    printed = capsys.readouterr()
    assert "lost.xtf is not on the map" in printed.out and "100%" in printed.err
    assert Survey(folder).inputs == ["mosaic.tif"]
    assert Survey(day.parent).inputs == ["day/a.xtf", "day/lost.xtf"]  # no wreck is seen twice
    assert "resolution must be" in refusal("mosaic", f"input={day}", "resolution=0")


def test_the_scotsman_is_where_its_line_shows_it(shared, tmp_path):
    line = SonarLine(shared / "data/xtf/scotsman-iver2.xtf")
    result = mosaic(line.path, tmp_path)
    grey, grid = read(result)
    waterfall = line.read(Window(0, 0, *line.shape), line.shape)
    rows, columns = np.mgrid[165:375, 1230:1490].reshape(2, -1)
    on_seabed = line.placement.to_seabed(np.column_stack([columns, rows]) + 0.5)
    x, y = grid.to_pixels(reproject(on_seabed, line.placement.crs, grid.crs)).astype(int).T
    likeness = {
        (down, right): np.corrcoef(waterfall[rows, columns], grey[y + down, x + right])[0, 1]
        for down in range(-3, 4)
        for right in range(-3, 4)
    }
    assert max(likeness, key=likeness.get) == (0, 0) and likeness[0, 0] > 0.9


@pytest.mark.parametrize("output_crs", [None, "EPSG:4326"])
def test_a_line_across_the_antimeridian(day, tmp_path, monkeypatch, output_crs):
    monkeypatch.setattr("survey.samples.ORIGIN", (179.9999, -17.0))
    write_xtf(day / "a.xtf")
    grey, _ = read(mosaic(day, tmp_path / "out", output_crs=output_crs))
    assert max(grey.shape) < 400
    assert (grey > 160).sum() * 0.25**2 == pytest.approx(2 * 12 * 4, rel=0.1)
