"""True metres and true north, and the files that a run writes."""

import csv
import json
import shutil
import subprocess

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image
from survey.samples import BOX, GEOD, UTM, filled, metres_from, run, seabed, write_tiff

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.boxes.files import inline_box

BOXES = [inline_box(BOX)]


def on(image, box=BOX, name=""):
    return Annotation("box", np.reshape(box, (2, 2)), name, image)


@pytest.mark.parametrize(
    ("crs", "centre", "pixel", "turn"),
    [
        ("EPSG:32619", (-66.1, 60.0), 0.1, 0),  # grid north is 2.5 degrees off
        ("EPSG:32619", (-68.8, 48.4), 0.1, 40),
        ("EPSG:3857", (10.0, 60.0), 0.2, 0),
        ("EPSG:2263", (-73.9, 40.6), 0.33, 0),  # feet
        ("EPSG:4326", (10.0, 60.0), 1.5e-6, 0),
        ("EPSG:3006", (18.0, 59.0), 0.1, 0),  # declares northing first
        ("EPSG:3413", (100.0, 80.0), 0.1, 0),
        ("EPSG:32760", (180.0, -17.0), 0.1, 0),
    ],
)
def test_a_known_hull_in_any_crs(tmp_path, crs, centre, pixel, turn):
    to_map = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    x, y = to_map.transform(*centre)
    cos, sin = pixel * np.cos(np.radians(turn)), pixel * np.sin(np.radians(turn))
    transform = Affine(cos, sin, x - 250 * (cos + sin), sin, -cos, y - 250 * (sin - cos))
    rows, columns = np.indices((500, 500)).reshape(2, -1)
    lon, lat = to_map.transform(
        *rasterio.transform.xy(transform, rows, columns), direction="INVERSE"
    )
    azimuth, _, distance = GEOD.inv(*np.broadcast_to(centre, (len(lon), 2)).T, lon, lat)
    angle = np.radians(azimuth - 70)
    hull = (abs(distance * np.cos(angle)) < 12) & (abs(distance * np.sin(angle)) < 3)
    pixels = np.where(hull, 255, 30).reshape(500, 500).astype(np.uint8)
    contact = Annotation("contact", np.array([centre]), crs=pyproj.CRS(4326))

    (target,), _ = run(
        write_tiff(tmp_path / "a.tif", pixels, transform, crs), [contact], tmp_path, point_size=30
    )

    assert metres_from(target, centre) < 0.03
    assert target.fields["length_m"] == pytest.approx(24, abs=0.25)
    assert target.fields["width_m"] == pytest.approx(6, abs=0.25)
    assert target.fields["area_m2"] == pytest.approx(144, rel=0.005)
    assert target.fields["heading_deg"] == pytest.approx(70, abs=0.3)
    assert target.on_map.is_valid
    assert GEOD.geometry_area_perimeter(target.on_map)[0] == pytest.approx(144, rel=0.005)


def test_world_file_with_prj_setting_or_no_crs(tmp_path):
    (expected,), _ = run(write_tiff(tmp_path / "b.tif", seabed()), BOXES, tmp_path / "out")
    Image.fromarray(seabed()).save(png := tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text("0.25\n0\n0\n-0.25\n512000.125\n5364999.875\n")

    (target,), plan = run(png, BOXES, tmp_path / "out")
    assert target.on_map is target.fields["length_m"] is None
    assert "input_crs=" in plan.notes[0]
    assert run(png, BOXES, tmp_path / "out", crs=pyproj.CRS(32619))[0][0].on_map == expected.on_map
    (tmp_path / "a.prj").write_text(pyproj.CRS(32619).to_wkt("WKT1_ESRI"))
    assert run(png, BOXES, tmp_path / "out")[0][0].on_map == expected.on_map
    with rasterio.open(tmp_path / "out/masks/a.tif") as mask:
        assert (mask.transform, mask.crs.to_epsg()) == (UTM, 32619)


def test_pixels_are_never_passed_off_as_a_map(tmp_path):
    Image.fromarray(seabed()).save(tmp_path / "=a.png")
    run(tmp_path / "=a.png", BOXES, tmp_path / "out", pixel_size=(0.5, 0.1))
    (feature,) = json.loads((tmp_path / "out/outlines.geojson").read_text())["features"]
    fields = feature["properties"]
    assert feature["geometry"] is fields["longitude"] is fields["heading_deg"] is None
    assert shapely.from_wkt(fields["pixel_outline"]).bounds == (180, 140, 220, 160)
    assert [fields[key] for key in ("length_m", "width_m", "area_m2")] == [20, 2, 40]
    assert [fields[key] for key in ("x_px", "y_px", "length_px", "angle_deg")] == [200, 150, 40, 90]
    assert pyogrio.raw.read(tmp_path / "out/outlines.gpkg")[2].tolist() == [None]
    assert "\n=a.png" not in (tmp_path / "out/targets.csv").read_text()
    assert np.array_equal(Image.open(tmp_path / "out/masks/=a.png"), seabed() > 150)


def test_a_photo_is_measured_as_it_is_displayed(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(seabed())).save(tmp_path / "a.jpg", exif=exif, quality=95)
    (target,), _ = run(tmp_path / "a.jpg", BOXES, tmp_path / "out")
    assert target.in_pixels.bounds == (180, 140, 220, 160)


def test_a_mosaics_mask_is_sparse_and_seamless(tmp_path):
    path = write_tiff(tmp_path / "a.tif", seabed(), shape=(40_000, 40_000), at=(20_330, 30_000))
    (target,), _ = run(path, [inline_box(np.add(BOX, (30_000, 20_330) * 2))], tmp_path)
    assert len(target.on_map.geoms) == 1
    assert not list(tmp_path.rglob("*.xml"))
    assert (tmp_path / "masks/a.tif").stat().st_size < 200_000
    with rasterio.open(tmp_path / "masks/a.tif") as mask:
        assert (mask.shape, mask.transform, mask.crs) == ((40_000, 40_000), UTM, "EPSG:32619")
        window = ((20_330, 20_630), (30_000, 30_400))
        assert np.array_equal(mask.read(1, window=window), seabed() > 150)


def test_overlapping_boxes_each_keep_their_outline(tmp_path):
    Image.fromarray(seabed()).save(tmp_path / "a.png")
    boxes = [inline_box((180, 140, 200, 150)), *BOXES]
    targets, _ = run(tmp_path / "a.png", boxes, tmp_path, filled)
    assert [target.fields["area_px"] for target in targets] == [200, 2400]
    assert np.bincount(np.ravel(Image.open(tmp_path / "masks/a.png")))[1:].tolist() == [200, 2200]
    assert sorted(path.name for path in tmp_path.glob("overlays/*")) == ["a-1.png", "a-2.png"]


def test_specks_count_in_the_area_but_not_in_the_width(tmp_path):
    pixels = seabed()
    pixels[131:133, 200:202] = 255
    (target,), _ = run(write_tiff(tmp_path / "a.tif", pixels), BOXES, tmp_path)
    assert (target.fields["width_px"], target.fields["area_px"]) == (20, 804)


def test_an_empty_outline_keeps_its_row(tmp_path):
    run(write_tiff(tmp_path / "a.tif", seabed()), [inline_box((0, 0, 30, 30))], tmp_path)
    (row,) = csv.DictReader((tmp_path / "targets.csv").read_text("utf-8-sig").splitlines())
    assert (row["image"], row["length_m"], float(row["x_max"])) == ("a.tif", "", 30)


def test_namesakes_keep_apart_and_unreadable_files_lose_nothing_else(tmp_path):
    names = ["cut.png", "day1/a.png", "day1/a.bmp", "day2/a.png", "empty.png"]
    for name in names:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(seabed()).save(tmp_path / "in" / name)
    (tmp_path / "in/empty.png").write_bytes(b"")
    (tmp_path / "in/cut.png").write_bytes((tmp_path / "in/cut.png").read_bytes()[:5000])

    targets, plan = run(tmp_path / "in", [on(name) for name in names], tmp_path / "out")

    assert [target.fields["image"] for target in targets] == sorted(names[1:4])
    assert "empty.png" in plan.failures[0]
    assert "cut.png" in plan.failures[1]
    masks = tmp_path / "out/masks"
    written = sorted(path.relative_to(masks).as_posix() for path in masks.rglob("*.png"))
    assert written == ["day1/a.bmp.png", "day1/a.png.png", "day2/a.png"]


def test_a_raster_past_the_limit_is_refused(tmp_path):
    path = write_tiff(tmp_path / "a.tif", seabed(), shape=(1_000_001, 400))
    assert "over 1,000,000" in run(path, BOXES, tmp_path)[1].failures[0]


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="GDAL's tools are not installed")
def test_gdals_tools_read_every_output(tmp_path):
    run(write_tiff(tmp_path / "a.tif", seabed()), BOXES, tmp_path)
    for command, expected in (
        (["ogrinfo", "-al", "outlines.geojson"], ["MULTIPOLYGON (((-68.83", "(Real) = 50.04"]),
        (["ogrinfo", "-al", "outlines.gpkg"], ["MULTIPOLYGON (((-68.83", "(Real) = 50.04"]),
        (["gdalinfo", "masks/a.tif"], ["UTM zone 19N", "Size is 400, 300"]),
    ):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert result.stderr == ""
        assert all(text in result.stdout for text in expected)
