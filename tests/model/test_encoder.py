from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from segment_anything import SamPredictor

from rbsam.backbones import chunked_attention
from rbsam.backbones.backbone import as_backbone
from rbsam.backbones.checkpoints import find_checkpoint
from rbsam.backbones.repeats import as_repeat, label, route
from rbsam.backbones.vit_model import VitEncoder
from rbsam.backbones.weights import load_sam
from rbsam.errors import UserError
from rbsam.outline.stand_in import StandIn


@pytest.fixture(scope="module")
def sam(tiny_weights):
    return load_sam(tiny_weights)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def stock(vit, images, repeat=()):
    x = VitEncoder(vit).embed_patches(images)
    for index, block in enumerate(vit.blocks):
        for _ in range(1 + repeat.count(index)):
            x = block(x)
    return vit.neck(x.permute(0, 3, 1, 2))


def test_without_a_repeat_the_embedding_is_stock_sams(sam):
    image = noise(1, 3, 1024, 1024)
    expected = sam.image_encoder(image)
    torch.testing.assert_close(
        VitEncoder(sam.image_encoder)(image).terminal, expected, atol=1e-4, rtol=0
    )


@given(st.integers(2, 30), st.lists(st.integers(0, 3), max_size=3))
def test_any_size_and_repeat_equals_stock_blocks(sam, side, blocks):
    images, repeat = noise(2, 3, 16 * side, 16 * side), tuple(sorted(blocks))
    ours = VitEncoder(sam.image_encoder)(images, repeat).terminal
    torch.testing.assert_close(ours, stock(sam.image_encoder, images, repeat), atol=1e-4, rtol=0)


@pytest.mark.parametrize("side", [9, 14, 31])
def test_the_gpu_path_equals_stock_blocks(sam, gpu_path, side):
    images = noise(2, 3, 16 * side, 16 * side)
    ours = VitEncoder(sam.image_encoder)(images, (1,)).terminal
    torch.testing.assert_close(ours, stock(sam.image_encoder, images, (1,)), atol=1e-4, rtol=0)


@pytest.mark.parametrize("variant", ["plain", "checkpointing", "gpu_path"])
def test_gradients_equal_those_through_stock_blocks(tiny_weights, monkeypatch, request, variant):
    if variant == "gpu_path":
        request.getfixturevalue(variant)
    for budget in ("FUSED_ELEMENTS", "SEPARATE_ELEMENTS"):
        monkeypatch.setattr(chunked_attention, budget, 20_000)  # several chunks, even here
    vit = load_sam(tiny_weights).image_encoder.requires_grad_(True)
    encoder = VitEncoder(vit)
    encoder.checkpointing = variant == "checkpointing"
    images, weight = noise(1, 3, 256, 256), noise(1, 32, 16, 16)
    ours, expected = (
        torch.autograd.grad((embedding * weight).mean(), list(vit.parameters()))
        for embedding in (encoder(images, (1,)).terminal, stock(vit, images, (1,)))
    )
    torch.testing.assert_close(ours, expected, atol=1e-6, rtol=1e-3)


def test_branches_share_their_prefix(sam, model_runs):
    encoder, images = VitEncoder(sam.image_encoder), noise(1, 3, 64, 64)
    routes = {route(repeat, 4): repeat for repeat in [(), (0,), (1,), (2,), (3,)]}
    tokens = dict(encoder.branches(images, routes))
    assert len(model_runs) == 4 + (4 + 3 + 2 + 1)
    for ending, repeat in routes.items():
        alone = VitEncoder(sam.image_encoder)(images, repeat).terminal
        torch.testing.assert_close(encoder.neck(tokens[ending]).terminal, alone)


def test_the_neck_stays_in_fp32_under_half_precision(sam):
    encoder, images = VitEncoder(sam.image_encoder), noise(1, 3, 256, 256)
    with torch.autocast("cpu", torch.bfloat16):
        half = encoder(images).terminal
    assert half.dtype == torch.float32
    assert 0 < (half - encoder(images).terminal).abs().mean() < 0.05


def test_the_predictor_stands_in_for_segment_anythings(sam, tiny_checkpoint):
    grey = np.random.default_rng(0).integers(256, size=(90, 140), dtype=np.uint8)
    box = np.array([20, 10, 100, 70])
    theirs, ours = SamPredictor(sam), StandIn.load(tiny_checkpoint, (), device="cpu")
    theirs.set_image(np.dstack([grey] * 3))
    ours.set_image(grey)
    prompts = {"box": box, "point_coords": np.array([[50, 40]]), "point_labels": np.array([1])}
    np.testing.assert_allclose(ours.predict(**prompts)[2], theirs.predict(**prompts)[2], atol=1e-4)
    masks, quality, _ = theirs.predict(box=box)
    mask, score = ours.outline(grey, box)
    assert (mask != masks[quality.argmax()]).sum() <= 2
    assert score == pytest.approx(quality.max(), abs=1e-4)


def test_repeats_have_one_name():
    assert label(as_repeat([4, 1], 12)) == "b1+b4"
    assert as_repeat("b1+b1", 12) == as_repeat([1, 1], 12) == (1, 1)
    assert as_repeat("b3+b1-2", 12) == as_repeat([[1, 2], 3], 12) == ((1, 2), 3)
    assert route(as_repeat("b1-2+b2+b0", 4), 4) == (0, 0, 1, 2, 2, 1, 2, 3)
    assert as_repeat("none", 12) == as_repeat([], 12) == ()
    for wrong in (12, -1, [1.5], "one", True, [[2, 1]], [[1, 2, 3]], "b1-12", "b1+"):
        with pytest.raises(UserError, match="0 to 11"):
            as_repeat(wrong, 12)


def test_a_pth_file_is_the_same_checkpoint(context, tiny_weights, tmp_path):
    torch.save(load_file(tiny_weights), tmp_path / "sam.pth")
    found = find_checkpoint(
        context.store, replace(context.checkpoint.backbone, weights=tmp_path / "sam.pth")
    )
    assert found.digest == context.checkpoint.digest


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickled_object_is_never_run(tmp_path):
    torch.save({"x": Trap(tmp_path / "sprung")}, tmp_path / "sam.pth")
    with pytest.raises(UserError, match=r"sam\.pth"):
        load_sam(tmp_path / "sam.pth")
    assert not (tmp_path / "sprung").exists()


def test_wrong_weights_are_named(context, tiny_weights, tmp_path):
    with pytest.raises(UserError, match="4 blocks of width 32, but backbone=vit_b has 12"):
        find_checkpoint(context.store, as_backbone("vit_b", tiny_weights))
    (tmp_path / "cut.safetensors").write_bytes(tiny_weights.read_bytes()[:5000])
    save_file({"w": torch.zeros(1)}, tmp_path / "other.safetensors")
    for name in ("cut.safetensors", "other.safetensors", "absent.pth"):
        with pytest.raises(UserError, match=name):
            find_checkpoint(
                context.store, replace(context.checkpoint.backbone, weights=tmp_path / name)
            )
