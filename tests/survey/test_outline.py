"""Windows, and outlines that depend on nothing outside them."""

import numpy as np
import pytest
from PIL import Image
from survey.samples import BOX, bright, filled, model, seabed, write_tiff, write_xtf

import rbsam
from rbsam.data.source import ArraySource
from rbsam.errors import UserError
from rbsam.outline.window import MAX_VIEW, outline_box, window_around
from rbsam.survey.inputs import open_source


def outline_array(pixels, boxes, outliner):
    return rbsam.segment(pixels, boxes, model(outliner))


def test_the_mask_is_on_the_images_grid():
    (outline,) = outline_array(seabed(), np.array([BOX]), bright)
    assert np.array_equal(outline.mask, seabed() > 150)
    assert (outline.box.tolist(), outline.quality) == (list(BOX), 0.9)


def test_the_model_gets_inclusive_indices():
    given = []
    outline_array(seabed(), BOX, lambda view, box: given.append(box.tolist()) or bright(view, box))
    assert given == [[60, 70, 119, 109]]


@pytest.mark.parametrize("shift", [0, 0.3, 0.5, -0.5, 1.5])
def test_a_box_of_20_by_8_gives_at_most_20_by_8(shift, tmp_path):
    def everything(view, box):
        return np.ones(view.shape, bool), 0.5

    box = np.add((190, 140, 210, 148), shift)
    line = write_xtf(tmp_path / "a.xtf")
    for outliner in (filled, everything):
        (on_picture,) = outline_array(seabed(), box, outliner)
        (stretched,) = rbsam.segment(line, box, model(outliner), xtf={"max_aspect": 1})
        for target in (on_picture, stretched):
            assert (target.length_px, target.width_px) == pytest.approx((20, 8))
            assert target.mask.sum() == 160


@pytest.mark.parametrize(
    ("box", "stretch", "window"),
    [
        (BOX, 1, (90, 140, 120, 120)),
        ((0, 0, 60, 40), 1, (0, 0, 120, 120)),
        ((0, 0, 400, 300), 1, (0, 0, 300, 400)),
        ((200, 150, 202, 150), 1, (118, 169, 64, 64)),
        ((190, 140, 210, 160), 4, (130, 120, 40, 160)),
    ],
)
def test_windows(box, stretch, window):
    assert window_around(np.array(box, float), (300, 400), 0.5, stretch) == window


def test_swapped_and_overhanging_corners():
    swapped, overhanging = outline_array(
        seabed(), [(230, 170, 170, 130), (170, -9, 500, 170)], bright
    )
    assert swapped.box.tolist() == list(BOX)
    assert overhanging.box.tolist() == [170, 0, 400, 170]


@pytest.mark.parametrize("box", [(400, 0, 450, 50), (0, 0, np.nan, 5)])
def test_a_box_outside_is_named(box):
    with pytest.raises(UserError, match="Box 2"):
        outline_array(seabed(), [BOX, box], bright)


def test_specks_away_from_the_box_are_dropped():
    pixels = seabed()
    pixels[100, 150] = 255
    assert outline_array(pixels, [BOX], bright)[0].mask.sum() == 800


def test_no_data_never_reaches_the_model():
    (outline,) = outline_array(np.zeros((300, 400), np.uint8), [BOX], None)
    assert not outline.mask.any()


def test_a_large_window_is_reduced():
    pixels = np.full((3000, 3000), 20, np.uint8)
    pixels[1000:2000, 700:2300] = 255
    (outline,) = outline_array(pixels, [(700, 1000, 2300, 2000)], bright)
    view = outline_box(ArraySource(pixels), outline.box, bright).view
    assert view.shape == (MAX_VIEW, MAX_VIEW)
    assert (outline.mask != (pixels > 150)).sum() < 0.004 * 1600 * 1000


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_geotiff_and_mosaic_show_the_model_the_same(tmp_path, dtype):
    pixels = seabed().astype(dtype)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    pixels[0, 0] = np.iinfo(dtype).max  # outside the window
    write_tiff(tmp_path / "a.tif", pixels)
    write_tiff(tmp_path / "mosaic.tif", pixels, shape=(40_000, 40_000), at=(20_330, 30_000))
    outlines = []
    for name, shift in (("a.png", (0, 0)), ("a.tif", (0, 0)), ("mosaic.tif", (30_000, 20_330))):
        with open_source(tmp_path / name) as source:
            outlines.append(outline_box(source, np.add(BOX, shift * 2), bright))
    for outline in outlines:
        assert np.array_equal(outline.view, outlines[0].view)
        assert np.array_equal(outline.view_box, outlines[0].view_box)
        assert outline.view_mask.sum() == 800
