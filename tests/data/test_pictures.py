"""Fill values, alpha, bands, depth, orientation and polarity: one rule, whoever reads the file."""

import struct

import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine
from PIL import Image, ImageOps
from rasterio.enums import ColorInterp

from rbsam.data.grey import Reading, to_grey
from rbsam.data.images import read_grey
from rbsam.data.rasters import Raster
from rbsam.data.source import ArraySource, Window
from rbsam.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

GREY = np.random.default_rng(0).permutation(np.arange(2400) % 256).astype(np.uint8).reshape(40, 60)
DECIBELS = GREY.astype(np.float32) / 8 - 45
WHOLE = Window(0, 0, 40, 60)
INVERTED = Reading(polarity="inverted")
UTM = pyproj.CRS(32619)


def write(path, *bands, driver="GTiff", roles=None, **profile):
    height, width = bands[0].shape
    profile |= {"dtype": bands[0].dtype}
    with rasterio.open(path, "w", driver, width, height, len(bands), **profile) as file:
        if roles:
            file.colorinterp = [ColorInterp[role] for role in roles]
        file.write(np.stack(bands))
    return path


def read(path, reading=None):
    """The picture, which the research jobs and a survey must read alike."""
    grey = read_grey(path, reading=reading)
    with Raster(path, reading=reading) as raster:
        assert np.array_equal(raster.read(Window(0, 0, *raster.shape), raster.shape), grey)
    return grey


def with_fill(pixels, fill):
    filled = pixels.copy()
    filled[:, :10] = fill
    return filled


@pytest.mark.parametrize("reading", [None, INVERTED])
@pytest.mark.parametrize(
    ("pixels", "fill"),
    [
        *[
            (DECIBELS, fill)
            for fill in (-9999, -8888, -999.25, 1e10, -99, 0, 255, 1.70141e38, -3.4e38, np.inf)
        ],
        (GREY.astype(np.float64) * 1000, -9999),
        (GREY.astype(np.int16), -32768),
        (GREY.astype(np.uint16) * 16, 65535),
        (GREY.astype(np.uint16) + 20_000, 0),
    ],
)
def test_an_undeclared_fill_is_no_data(tmp_path, pixels, fill, reading):
    filled = with_fill(pixels, fill)
    expected = np.pad(to_grey(pixels[:, 10:], reading), [(0, 0), (10, 0)])
    assert np.array_equal(read(write(tmp_path / "a.tif", filled), reading), expected)
    assert np.array_equal(to_grey(filled, reading), expected)
    assert np.array_equal(
        ArraySource(filled).has_data(WHOLE, (40, 60)), with_fill(GREY >= 0, False)
    )


def test_several_fills_in_one_file_and_a_window_of_fill_alone():
    filled = with_fill(DECIBELS, -9999)
    filled[:, :3], filled[:, 3:6] = np.nan, 0
    assert np.array_equal(to_grey(filled), to_grey(with_fill(DECIBELS, np.nan)))
    assert not to_grey(filled[:, 6:10]).any()


def test_a_saturated_wreck_and_a_black_shadow_are_data():
    pixels = GREY.astype(np.uint16) * 20 + 3000
    pixels[10:20, 20:30], pixels[10:20, 30:] = 65535, 0
    assert ArraySource(pixels[:, :50]).has_data(WHOLE, (40, 50))[:, :30].all()
    assert to_grey(pixels)[15, 25] == 255
    shadowed = GREY.copy()
    shadowed[10:20, 30:] = 0
    assert ArraySource(shadowed).has_data(WHOLE, (40, 60)).all()


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_alpha_hides_pixels_in_any_tiff(tmp_path, dtype):
    pixels, alpha = GREY.astype(dtype), np.full(GREY.shape, 255, dtype)
    bands = with_fill(pixels, 777), with_fill(alpha, 0)
    path = write(tmp_path / "a.tif", *bands, roles=["gray", "alpha"])
    assert np.array_equal(read(path), with_fill(GREY, 0))


def test_no_data_may_be_declared_beside_a_png(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    (tmp_path / "a.png.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>200</NoDataValue>'
        "</PAMRasterBand></PAMDataset>"
    )
    assert np.array_equal(read(tmp_path / "a.png"), GREY * (GREY != 200))


def test_bands_that_are_not_colours_are_not_mixed(tmp_path):
    path = write(tmp_path / "a.tif", DECIBELS, DECIBELS[::-1], np.ones_like(DECIBELS))
    assert np.array_equal(read(path), GREY)
    assert np.array_equal(read(path, Reading(band=2)), GREY[::-1])
    assert "band=" in Raster(path).notes[0]
    with pytest.raises(UserError, match=r"a\.tif has no band 4"):
        Raster(path, reading=Reading(band=4))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_band_of_a_colour_picture(tmp_path, name):
    colours = np.dstack([GREY // 2, GREY, GREY // 4])
    Image.fromarray(colours).save(tmp_path / name)
    assert np.array_equal(read(tmp_path / name, Reading(band=2)), GREY)
    assert np.array_equal(to_grey(colours, Reading(band=2)), GREY)


@pytest.mark.parametrize(
    ("name", "driver", "count"),
    [("a.png", "PNG", 1), ("a.png", "PNG", 2), ("a.png", "PNG", 3), ("a.ppm", "PNM", 3)],
)
def test_twelve_bits_use_the_grey_range(tmp_path, name, driver, count):
    deep = GREY.astype(np.uint16) * 16
    bands = [deep, np.full_like(deep, 65535)] if count == 2 else [deep] * count
    assert np.array_equal(read(write(tmp_path / name, *bands, driver=driver)), GREY)


@pytest.mark.parametrize("bits", [1, 4, 8])
@pytest.mark.parametrize("photometric", ["MINISWHITE", "MINISBLACK"])
def test_a_shallow_or_min_is_white_tiff_is_what_pillow_shows(tmp_path, bits, photometric):
    path = write(tmp_path / "a.tif", GREY >> (8 - bits), nbits=bits, photometric=photometric)
    assert np.array_equal(read(path), Image.open(path).convert("L"))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_a_turned_picture_is_shown_turned_and_stays_in_place(tmp_path, suffix, tag):
    exif, stored = Image.Exif(), Image.fromarray(GREY)
    exif[0x0112] = tag
    stored.save(tmp_path / f"a{suffix}", exif=exif)
    (tmp_path / "a.wld").write_text("0.25\n0\n0\n-0.25\n512000.125\n5364999.875\n")
    stored.info["exif"] = exif.tobytes()
    shown = np.asarray(ImageOps.exif_transpose(stored))
    assert np.array_equal(read(tmp_path / f"a{suffix}"), shown)
    with Raster(tmp_path / f"a{suffix}", UTM) as raster:
        window = Window(3, 5, 7, 11)
        assert np.array_equal(raster.read(window, (7, 11)), shown[window.slices])
        assert raster.read(window, (3, 5)).shape == (3, 5)
        [ground] = raster.placement.to_ground(np.array([[5.5, 3.5]]))
    x, y = ~Affine(0.25, 0, 512_000, 0, -0.25, 5_365_000) @ tuple(ground)
    assert GREY[int(y), int(x)] == shown[3, 5]


def test_a_format_is_told_by_content(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.tif", "PNG")
    Image.fromarray(GREY).save(tmp_path / "a.png", "TIFF")
    write(tmp_path / "big.tif", GREY, bigtiff="YES", endianness="BIG")
    for name in ("a.tif", "a.png", "big.tif"):
        assert np.array_equal(read(tmp_path / name), GREY)


@pytest.mark.parametrize("text", [b"Projection UTM\nDatum WGS84\nZone 19\n", b"", b"\xff\xfe?"])
def test_input_crs_stands_in_for_a_prj_that_cannot_be_read(tmp_path, text):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text("0.25\n0\n0\n-0.25\n512000.125\n5364999.875\n")
    (tmp_path / "a.prj").write_bytes(text)
    assert Raster(tmp_path / "a.png", UTM).placement.crs == UTM
    unplaced = Raster(tmp_path / "a.png")
    assert unplaced.placement is None and ".prj: set input_crs=" in unplaced.notes[0]


@pytest.mark.parametrize("nodata", [None, 0])
def test_dark_echoes_become_bright_and_a_black_margin_stays_black(tmp_path, nodata):
    echoes = GREY.clip(0, 254)
    path = write(tmp_path / "a.tif", with_fill(255 - echoes, 0), nodata=nodata)
    assert np.array_equal(read(path, INVERTED), with_fill(echoes, 0))
    assert np.array_equal(to_grey(-DECIBELS, INVERTED), GREY)


@pytest.mark.parametrize(("order", "mark"), [("<", b"II"), (">", b"MM")])
def test_a_bigtiff_is_turned_in_either_byte_order(tmp_path, order, mark):
    tags = {256: 60, 257: 40, 258: 8, 262: 1, 273: 16, 274: 3, 279: GREY.size}
    header = mark + struct.pack(f"{order}HHHQ", 43, 8, 0, 16 + GREY.size)
    entries = [struct.pack(f"{order}HHQH6x", tag, 3, 1, value) for tag, value in tags.items()]
    directory = struct.pack(f"{order}Q", len(tags)) + b"".join(entries) + bytes(8)
    (tmp_path / "a.tif").write_bytes(header + GREY.tobytes() + directory)
    assert np.array_equal(read(tmp_path / "a.tif"), GREY[::-1, ::-1])
