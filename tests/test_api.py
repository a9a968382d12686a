import numpy as np
import pytest
from survey.samples import BOX, model, seabed, write_tiff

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
