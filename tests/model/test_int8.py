"""precision=int8, and the private operators behind it."""

import json
import platform

import pytest
import torch

from rbsam.backbones.int8 import Int8Linear

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86")


@torch.no_grad()
def test_smoothing_keeps_an_outlying_channel_from_taking_all_the_levels():
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(256, 96), torch.randn(2, 40, 256)
    x[..., 7] *= 300
    layer.weight[:, 7] /= 300

    def error(peaks):
        return (Int8Linear(layer, peaks)(x) - layer(x)).norm() / layer(x).norm()

    assert (
        error(x.abs().amax(dim=(0, 1))) < 0.02 < 0.2 < error(layer.weight.abs().amax(0) ** (3 / 7))
    )


def test_int8_is_close_to_fp32_and_has_rows_of_its_own(rbsam, refusal, tiny):
    settings = [*tiny, "data.sites=2", "data.tile_size=64", "reference.image_size=64"]
    integers, full = (
        json.loads((rbsam("select", *settings, precision) / "selection.json").read_text())
        for precision in ("precision=int8", "precision=fastest")
    )
    assert (integers["precision"], full["precision"]) == ("int8", "fp32")
    assert full["scores"] != integers["scores"] == pytest.approx(full["scores"], abs=0.05)
    assert "cannot train" in refusal("train_lora", *tiny, "precision=int8")
