import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from rbsam.data import images, rle
from rbsam.data.images import read_grey, to_grey
from rbsam.data.masks import foreground, read_labels
from rbsam.errors import UserError

GREY = np.random.default_rng(0).permutation(np.arange(1200) % 256).astype(np.uint8).reshape(30, 40)
MASK = GREY > 200


def saved(tmp_path, image, name, **options):
    image.save(tmp_path / name, **options)
    return tmp_path / name


def renumbered(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8)).convert("P")
    image.putpalette(np.ravel(colours).tolist())
    return image


@pytest.mark.parametrize("name", ["a.png", "Épave 1.PNG", "a.tif", "a.bmp"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_a_grey_picture_reads_alike_in_every_form(tmp_path, name, mode):
    assert np.array_equal(
        read_grey(saved(tmp_path, Image.fromarray(GREY).convert(mode), name)), GREY
    )


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_false_colour_gives_its_luminance(tmp_path, name):
    amber = Image.fromarray(np.dstack([GREY, GREY // 2, GREY // 8]))
    assert np.array_equal(read_grey(saved(tmp_path, amber, name)), amber.convert("L"))


@pytest.mark.parametrize(
    ("pixels", "name"),
    [
        (GREY.astype(np.uint16) * 257, "a.png"),
        (GREY.astype(np.uint16) * 16, "a.tif"),
        (GREY.astype(np.float32) / 255, "a.tif"),
        (GREY.astype(np.float32) / 4 - 80, "decibels.tif"),
    ],
)
def test_deep_images_are_scaled_not_clipped(tmp_path, pixels, name):
    assert np.array_equal(read_grey(saved(tmp_path, Image.fromarray(pixels), name)), GREY)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_no_data_and_nan_take_no_part_in_scaling(tmp_path):
    pixels = GREY.astype(float)
    pixels[0], pixels[1] = -9999, np.nan
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 40, 30, 1, dtype="float64", nodata=-9999
    ) as f:
        f.write(pixels, 1)
    grey = read_grey(tmp_path / "a.tif")
    assert np.array_equal(grey[2:], GREY[2:]) and not grey[:2].any()


def test_one_hot_pixel_does_not_black_out_the_rest():
    pixels = GREY.astype(np.uint16)
    pixels[0, 0] = 65535
    grey = to_grey(pixels)
    assert grey[0, 0] == 255 and np.abs(grey[1:] - GREY[1:] / 2).max() < 2


def test_a_turned_photo_is_read_as_it_is_shown(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = saved(tmp_path, Image.fromarray(GREY), "a.png", exif=exif)
    assert np.array_equal(read_grey(path), np.rot90(GREY, -1))


@pytest.mark.parametrize("name", ["m.png", "m.tif"])
@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(MASK.astype(np.uint8)),
        Image.fromarray(MASK * np.uint8(255)),
        Image.fromarray(MASK),
        Image.fromarray(MASK * np.uint16(65535)),
        Image.fromarray(MASK * np.uint8(255)).convert("RGBA"),
        Image.fromarray(MASK[..., None] * np.uint8([0, 0, 1])),
        Image.fromarray(MASK[..., None] * np.uint8([0, 0, 0, 255])),
        renumbered(MASK, [(0, 0, 0), (128, 0, 0)]),
        renumbered(MASK, [(68, 1, 84), (253, 231, 36)]),
        renumbered(~MASK, [(255, 255, 255), (0, 0, 0)]),
        renumbered(~MASK, [(255, 0, 0), (0, 0, 0)]),
    ],
)
def test_a_binary_mask_reads_alike_in_every_form(tmp_path, image, name):
    assert np.array_equal(read_labels(saved(tmp_path, image, name)) != 0, MASK)


def test_awkward_palettes_and_lossy_masks(tmp_path):
    clear = saved(tmp_path, renumbered(~MASK, [(200, 0, 0), (9, 9, 9)]), "a.png", transparency=1)
    assert np.array_equal(read_labels(clear) != 0, MASK)
    empty = renumbered(MASK & False, [(255, 255, 255), (255, 0, 0)])
    assert not read_labels(saved(tmp_path, empty, "b.png")).any()
    square = np.pad(np.ones((20, 20), bool), 13)
    lossy = saved(tmp_path, Image.fromarray(square * np.uint8(255)), "c.jpg")
    for path in (lossy, saved(tmp_path, Image.open(lossy), "c.png")):
        assert np.array_equal(foreground(read_labels(path), path), square)


def test_classes_keep_their_values(tmp_path):
    classes = GREY % 3
    for image in (
        Image.fromarray(classes).convert("RGB"),
        renumbered(classes, np.tri(3, k=-1, dtype=int) * 99),
    ):
        assert np.array_equal(read_labels(saved(tmp_path, image, "m.png")), classes)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    path = saved(tmp_path, Image.fromarray(GREY), name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=name):
        read_grey(path)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_an_image_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)  # restored afterwards
    with pytest.raises(UserError, match="limit is 1,000"):
        read_grey(saved(tmp_path, Image.fromarray(GREY), name))


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2)))
def test_run_length_coding_is_lossless(mask):
    assert np.array_equal(rle.decode(rle.encode(mask), mask.shape), mask)
