import csv

import numpy as np
import pytest
from survey.samples import BOX, model, run, seabed, write_tiff

import rbsam


def test_a_deep_image_is_scaled_within_each_window(tmp_path):
    pixels = seabed().astype(np.uint16)
    pixels[:20] = 60_000  # far from the box
    for image in (pixels, np.ma.masked_equal(pixels, 20), write_tiff(tmp_path / "a.tif", pixels)):
        [outline] = rbsam.segment(image, BOX, model())
        assert outline.mask.sum() == 800


def test_wrong_arguments_are_named():
    colour = np.zeros((30, 40, 3), np.uint8)
    for call, message in [
        (lambda: rbsam.select_block(colour), "a list of images"),
        (lambda: rbsam.select_block([]), "at least one"),
        (lambda: rbsam.segment(colour.T, BOX), r"got shape \(3, 40, 30\)"),
        (lambda: rbsam.segment(colour, [1, 2, 3]), "boxes must have shape"),
        (lambda: rbsam.segment("absent.png", BOX), "absent.png"),
        (lambda: rbsam.load_predictor("vit_x"), "vit_b, vit_h, vit_l"),
    ]:
        with pytest.raises(rbsam.UserError, match=message):
            call()


def test_what_is_assumed_of_an_input_is_logged(tmp_path, caplog):
    rbsam.segment(write_tiff(tmp_path / "a.tif", seabed(), crs=None), BOX, model())
    assert "has a map grid but no CRS" in caplog.text


def test_a_box_that_fails_keeps_its_row_and_says_why(tmp_path):
    path = write_tiff(tmp_path / "a.tif", seabed())
    wider = (*BOX[:2], BOX[2] + 20, BOX[3])

    def fails_on_the_wider(view, box):
        return view > 150, np.nan if box[2] - box[0] > 70 else 0.5

    run(path, [wider, BOX], tmp_path, fails_on_the_wider)
    rows = csv.DictReader((tmp_path / "targets.csv").read_text("utf-8-sig").splitlines())
    cells = [(row["image"], row["target"], row["x_min"], row["flags"]) for row in rows]
    assert cells == [("a.tif", "2", "170.0", ""), ("a.tif", "", "170.0", "not_finite")]
    assert [target.number for target in rbsam.Survey(path).read(tmp_path)] == [2]
