"""SAM 2 against transformers' own model and processor, with small random weights."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from transformers import (
    Sam2Config,
    Sam2HieraDetConfig,
    Sam2ImageProcessor,
    Sam2Model,
    Sam2Processor,
)

import rbsam as api
from rbsam.backbones.backbone import as_backbone
from rbsam.backbones.checkpoints import find_checkpoint
from rbsam.backbones.loading import load_model
from rbsam.backbones.model import PromptBatch
from rbsam.errors import UserError
from rbsam.gtee.energy import Graphs, components, drift, energy, gain, intensity_graph
from rbsam.store import Store

SIZES = {"depth": 7, "stages": [1, 2, 2, 2], "width": 8, "global_blocks": [4], "decoder_width": 32}
GREY = np.random.default_rng(0).integers(256, size=(90, 140), dtype=np.uint8)
BOX, POINTS, LABELS = [20, 10, 100, 70], [[50, 40], [90, 20]], [1, 0]


def sam2_config(backbone):
    widths = [backbone.width * 2**stage for stage in range(4)]
    hiera = Sam2HieraDetConfig(
        hidden_size=backbone.width,
        blocks_per_stage=list(backbone.stages),
        embed_dim_per_stage=widths,
        num_attention_heads_per_stage=[backbone.heads * 2**stage for stage in range(4)],
        window_size_per_stage=list(backbone.windows),
        global_attention_blocks=list(backbone.global_blocks),
        window_positional_embedding_background_size=[backbone.position_side] * 2,
    )
    width = backbone.decoder_width
    return Sam2Config(
        vision_config={
            "backbone_config": hiera,
            "backbone_channel_list": widths[::-1],
            "fpn_hidden_size": width,
        },
        prompt_encoder_config={"hidden_size": width},
        mask_decoder_config={
            "hidden_size": width,
            "mlp_dim": 8 * width,
            "iou_head_hidden_dim": width,
        },
    )


@pytest.fixture(scope="module")
def library():
    torch.manual_seed(0)
    model = Sam2Model(sam2_config(replace(as_backbone("sam2_tiny"), **SIZES)))
    for parameter in model.parameters():  # some start at zero, which would hide mistakes
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def backbone(library, tmp_path_factory):
    path = tmp_path_factory.mktemp("sam2") / "model.safetensors"
    save_file(library.state_dict() | {"memory_encoder.weight": torch.zeros(1)}, path)
    return replace(as_backbone("sam2_tiny", path), **SIZES)


@pytest.fixture(scope="module")
def model(backbone):
    return load_model(find_checkpoint(Store(backbone.weights.parent), backbone))


@pytest.fixture
def settings(backbone):
    sizes = [f"backbone.{key}={value}".replace(" ", "") for key, value in SIZES.items()]
    return ["backbone=sam2_tiny", f"backbone.weights={backbone.weights}", *sizes]


def test_without_a_repeat_masks_are_the_librarys(library, backbone):
    processor, colour = Sam2Processor(Sam2ImageProcessor()), np.dstack([GREY] * 3)
    inputs = processor(
        colour,
        input_boxes=[[BOX]],
        input_points=[[POINTS]],
        input_labels=[[LABELS]],
        return_tensors="pt",
    )
    embeddings = library.get_image_embeddings(inputs["pixel_values"])
    predictor = api.load_predictor(backbone, None, image_size=1024, device="cpu")
    predictor.set_image(GREY)
    earlier = torch.randn(1, 1, 256, 256)
    box = {"box": np.array(BOX)}, {"input_boxes": inputs["input_boxes"]}
    clicks = (
        {"point_coords": np.array(POINTS), "point_labels": np.array(LABELS)},
        {"input_points": inputs["input_points"], "input_labels": inputs["input_labels"]},
    )
    refined = {"mask_input": earlier[0].numpy()}, {"input_masks": earlier}
    everything = box[0] | clicks[0] | refined[0], box[1] | clicks[1] | refined[1]
    for ours, theirs in (clicks, refined, everything, box):
        for multimask in (False, True):
            masks, quality, logits = predictor.predict(**ours, multimask_output=multimask)
            output = library(image_embeddings=embeddings, **theirs, multimask_output=multimask)
            [[expected]] = processor.post_process_masks(output.pred_masks, inputs["original_sizes"])
            np.testing.assert_allclose(logits, output.pred_masks[0, 0], atol=1e-4)
            np.testing.assert_allclose(quality, output.iou_scores[0, 0], atol=1e-5)
            assert (masks != expected.numpy()).sum() <= 2
    mask, _ = predictor.outline(GREY, np.array(BOX))
    assert mask.any() and (mask != expected[quality.argmax()].numpy()).sum() <= 2


def test_a_batch_of_prompts_gives_what_each_gives_alone(model):
    embedding = model.image_encoder(torch.randn(1, 3, 96, 96))
    parts = 90 * torch.rand(3, 4), 90 * torch.rand(3, 1, 2), torch.tensor([[1], [0], [-1]])
    parts += (torch.randn(3, 1, 24, 24),)
    together = model.decode(embedding, PromptBatch(*parts), GREY.shape)
    assert together.logits.shape == (3, 4, 24, 24)
    alone = model.decode(embedding, PromptBatch(*(part[1:2] for part in parts)), GREY.shape)
    torch.testing.assert_close(alone.logits[0], together.logits[1], atol=1e-4, rtol=0)


def test_each_candidate_is_measured_on_its_own_grid(library, model):
    images, grey = torch.randn(2, 3, 64, 64), torch.randint(256, (2, 64, 64))

    def E(X):
        return energy(X, intensity_graph(grey, X.shape[1]))

    def terminal(features):
        return E(features.fpn_hidden_states[-1].permute(0, 2, 3, 1))

    tokens = []

    def run_again(block, _, U):
        tokens[:] = U, block.forward(U)
        return tokens[1]

    candidates = model.backbone.candidates
    assert candidates == (0, 2, 4, 6)  # each ends a stage, and so feeds the neck
    measured = components(model.image_encoder, images, Graphs(grey), candidates)
    plain = library.vision_encoder(images)
    for column, block in enumerate(candidates):
        with library.vision_encoder.backbone.blocks[block].register_forward_hook(run_again):
            repeated = library.vision_encoder(images)
        U, R = tokens
        expected = [gain(E(U), E(R)), gain(terminal(plain), terminal(repeated)), drift(U, R)]
        torch.testing.assert_close(measured[:, column].T, torch.stack(expected), atol=1e-4, rtol=0)
        finest = library.mask_decoder.conv_s0(repeated.fpn_hidden_states[0])
        torch.testing.assert_close(model.image_encoder(images, (block,)).finer[0], finest)


def test_blocks_that_change_their_shape_are_not_repeated():
    tiny = as_backbone("sam2_tiny")
    assert tiny.candidates == (0, 2, 4, 5, 6, 7, 8, 9, 11)
    assert tiny.extras(2)[9:] == [(4, 5), (5, 6), (6, 7), (7, 8), (8, 9)]
    assert tiny.as_repeat("b4-5+b0") == (0, (4, 5))
    for wrong in (1, "b2-4", [0, 10]):
        with pytest.raises(UserError, match="keep their shape are 0, 2, 4"):
            tiny.as_repeat(wrong)


def test_segment_fuses_views_and_says_that_nothing_is_repeated(rbsam, settings, tmp_path, capfd):
    Image.fromarray(GREY).save(tmp_path / "wreck.png")
    folder = rbsam(
        "segment",
        *settings,
        f"input={tmp_path / 'wreck.png'}",
        "box=[20,10,100,70]",
        "tighten=false",
        "repeat=paper",
    )
    result = json.loads((folder / "segment.json").read_text())
    assert (result["model"], result["fused"], result["targets"]) == ("sam", True, 1)
    assert "".join(capfd.readouterr()).count("none is repeated") == 1


def test_segment_imports_no_library_that_it_can_do_without(python, settings, tmp_path):
    Image.fromarray(GREY).save(tmp_path / "wreck.png")
    script = """
import sys, rbsam.cli, rbsam.outline.locator
rbsam.cli.main("segment")
slow = "lightning matplotlib segment_anything sympy torch._dynamo torchvision transformers"
print([name for name in slow.split() if name in sys.modules])
"""
    box = f"input={tmp_path / 'wreck.png'}", "box=[20,10,100,70]", "tighten=false"
    assert python("-c", script, *settings, *box).stdout.splitlines()[-1] == "[]"


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_a_lower_precision_gives_nearly_the_same_embedding(backbone, precision):
    embeddings = []
    for name in ("fp32", precision):
        predictor = api.load_predictor(backbone, None, image_size=64, device="cpu", precision=name)
        predictor.set_image(GREY)
        embeddings.append(predictor.features)
    exact, rounded = embeddings
    assert 0 < (rounded - exact).norm() / exact.norm() < 0.05


def test_evaluate_scores_every_candidate(rbsam, settings):
    demo = ["data.sites=1", "data.lines=1", "data.tiles=1", "data.tile_size=128"]
    folder = rbsam("evaluate", *settings, *demo, "image_size=64", "repeat=all", "examples=0")
    models = json.loads((folder / "metrics.json").read_text())["models"]
    assert list(models) == ["sam", "b0", "b2", "b4", "b6"]


def test_what_sam2_cannot_do_is_named(backbone, tiny_weights, tmp_path):
    with pytest.raises(UserError, match="multiple of 32 from 64 to 1024; got 80"):
        api.load_predictor(backbone, None, image_size=80)
    with pytest.raises(UserError, match="sam2_tiny takes no LoRA adapter"):
        api.load_predictor(backbone, adapter=tmp_path)
    with pytest.raises(UserError, match="has 7 blocks and a width of 8, but backbone=sam2_small"):
        api.load_predictor("sam2_small", weights=backbone.weights)
    with pytest.raises(UserError, match="does not hold the weights of a SAM"):
        api.load_predictor("vit_b", weights=backbone.weights)
    torch.save({"model": {}}, tmp_path / "sam2.pt")
    for weights in (tiny_weights, tmp_path / "sam2.pt"):
        with pytest.raises(UserError, match="does not hold SAM 2"):
            api.load_predictor("sam2_tiny", weights=weights)


def test_the_report_names_the_candidates_by_their_blocks(rbsam, settings, backbone, monkeypatch):
    monkeypatch.setattr("rbsam.report.page._write_figure", lambda folder, plot: "")
    demo = ["data.sites=2", "data.lines=1", "data.tiles=2", "data.tile_size=64"]
    folder = rbsam("report", *settings, *demo, "image_size=64", "reference.image_size=64")
    rows = (folder / "tables" / "candidates.csv").read_text(encoding="utf-8").splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == [f"B{block}" for block in backbone.candidates]
    assert (folder / "tables" / "inference.csv").exists()
