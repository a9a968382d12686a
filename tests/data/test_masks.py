"""Masks with ignored pixels, no-data and JPEG's blur, and how the store remembers files."""

import hashlib
import io
import os

import numpy as np
import pytest
import rasterio
from PIL import Image

from rbsam.data.folder import folder_samples
from rbsam.data.grey import Reading
from rbsam.data.images import write_png
from rbsam.data.masks import read_labels
from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError
from rbsam.measure.identity import identify
from rbsam.measure.labelled import read_labelled
from rbsam.store import Store, file_state

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

ROWS, COLUMNS = np.indices((96, 96))
RADIUS = np.hypot(ROWS - 41, (COLUMNS - 45) / 2)
TARGET = RADIUS < 15
WITH_VOID = np.select([TARGET, RADIUS < 18], [1, 255]).astype(np.uint8)


def write_tiff(path, values, **profile):
    with rasterio.open(path, "w", "GTiff", 96, 96, 1, dtype=values.dtype, **profile) as tiff:
        tiff.write(values, 1)
    return path


def once_jpeg(pixels, quality=75):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=quality)
    return Image.open(content)


def iou(labels, target=TARGET):
    return np.sum((labels != 0) & target) / np.sum((labels != 0) | target)


def labelled(folder, masks, classes=False):
    for name, mask in masks.items():
        write_png(folder / "images" / name, ROWS.astype(np.uint8))
        write_png(folder / "masks" / name, mask)
    return read_labelled(Store(folder / ".cache"), Dataset("", folder_samples(folder), classes))


@pytest.mark.parametrize("name", ["m.png", "m.tif"])
@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_void_is_not_a_target(tmp_path, name, mode):
    image = Image.fromarray(WITH_VOID)
    if mode != "L":
        image.putpalette([0, 0, 0, 128, 0, 0, *[0] * 3 * 253, 224, 224, 192])
    image.convert(mode).save(tmp_path / name)
    assert np.array_equal(read_labels(tmp_path / name) != 0, TARGET)


def test_255_is_a_class_among_grey_levels_and_void_in_a_set_that_uses_it_so(tmp_path):
    levels = np.where(WITH_VOID == 1, 128, WITH_VOID)
    plain = labelled(tmp_path / "a", {"1.png": levels, "2.png": TARGET * np.uint8(255)}, True)
    assert [[target.label for target in image.targets] for image in plain] == [[128, 255], [255]]
    void = labelled(tmp_path / "b", {"1.png": WITH_VOID, "2.png": TARGET * np.uint8(255)})
    assert [len(image.targets) for image in void] == [1, 0]


@pytest.mark.parametrize(
    ("values", "profile"),
    [
        (TARGET * np.uint8(255), {"nodata": 255}),
        (TARGET * np.uint8(255), {"nodata": 0}),
        (WITH_VOID, {"nodata": 255}),
        (np.where(COLUMNS < 5, -9999, TARGET).astype("f4"), {}),
        (np.where(COLUMNS < 5, np.nan, TARGET).astype("f4"), {}),
        (TARGET.astype(np.uint8), {"photometric": "MINISWHITE", "nbits": 1}),
        (~TARGET * np.uint8(255), {"photometric": "MINISWHITE"}),
    ],
)
def test_a_tiff_mask_keeps_its_target(tmp_path, values, profile):
    path = write_tiff(tmp_path / "m.tif", values, **profile)
    assert np.array_equal(read_labels(path) != 0, TARGET)


@pytest.mark.parametrize("quality", [50, 75, 95, 100])
@pytest.mark.parametrize(
    "colour", [(255, 0, 0), (128, 0, 0), (0, 255, 0), (0, 0, 255), (255,) * 3, (128,) * 3]
)
def test_a_mask_that_was_once_a_jpeg(tmp_path, colour, quality):
    blurred = once_jpeg(TARGET[..., None] * np.uint8(colour), quality)
    for name, image in {"m.png": blurred, "palette.png": blurred.quantize(64)}.items():
        image.save(tmp_path / name)
        assert iou(read_labels(tmp_path / name)) > 0.97


def test_a_dark_colour_survives_beside_a_bright_one_but_not_as_a_class(tmp_path):
    colours = TARGET[..., None] * np.uint8([128, 0, 0])
    colours[70:90, 20:60] = 255, 255, 0
    blurred = np.asarray(once_jpeg(colours))
    with pytest.raises(UserError, match=r"m\.png: JPEG"):
        labelled(tmp_path, {"m.png": blurred}, classes=True)
    assert iou(read_labels(tmp_path / "masks/m.png"), colours.any(axis=2)) > 0.97


def test_many_small_classes_are_not_blur(tmp_path):
    classes = (ROWS // 10 * 10 + COLUMNS // 10) * (ROWS % 10 < 3) * (COLUMNS % 10 < 3)
    write_png(tmp_path / "m.png", classes.astype(np.uint8))
    assert np.array_equal(read_labels(tmp_path / "m.png"), classes)


def test_a_remembered_digest_follows_sidecars_and_settings(tmp_path):
    store, pixels = Store(tmp_path / "cache"), ROWS.astype(np.uint8)
    path = write_tiff(tmp_path / "a.tif", pixels)
    os.utime(path, (1e9, 1e9))  # long settled, so that it is remembered
    store.write(file_state(path), {"pixels, v1": ["read by an earlier rule", [96, 96]]})
    plain = identify(store, Sample("a", path))
    assert plain.digest == hashlib.sha256(b"(96, 96)" + pixels.tobytes()).hexdigest()[:32]
    assert identify(store, Sample("a", path, reading=Reading(polarity="inverted"))) != plain
    sidecar = tmp_path / "a.tif.aux.xml"
    sidecar.write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>9</NoDataValue>'
        "</PAMRasterBand></PAMDataset>"
    )
    assert identify(store, Sample("a", path)) != plain
    sidecar.unlink()
    assert identify(store, Sample("a", path)) == plain
