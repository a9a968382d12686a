"""Backbones as configs, their weights, and what the store's keys cover."""

from dataclasses import dataclass, fields, replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import SamConfig, SamModel

from rbsam.backbones.backbone import Backbone, as_backbone, backbone_names
from rbsam.backbones.checkpoints import find_checkpoint, known_checkpoints
from rbsam.backbones.vit import SamVit
from rbsam.outline import fusion_constants
from rbsam.outline.stand_in import StandIn
from rbsam.outline.views import View
from rbsam.store import Store, digest

GREY = np.random.default_rng(0).integers(256, size=(90, 140), dtype=np.uint8)


def test_every_backbone_is_built_without_torch(python):
    script = """
import sys
from rbsam.backbones.backbone import Backbone, as_backbone, backbone_names
for name in backbone_names():
    assert as_backbone(name).name == name and as_backbone(name).candidates
print(sorted({"torch", "transformers"} & set(sys.modules)))
"""
    assert python("-c", script).stdout.strip() == "[]"


@pytest.mark.parametrize("name", backbone_names())
def test_the_download_is_pinned_and_sends_no_telemetry(name, monkeypatch, tmp_path):
    backbone, asked = as_backbone(name), []

    def download(repo, file, revision):
        asked.append((revision, huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY))
        (tmp_path / file).touch()
        return tmp_path / file

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(type(backbone), "identify", lambda *_: "digest")
    find_checkpoint(Store(tmp_path), backbone)
    assert asked == [(backbone.revision, True)] and len(backbone.revision) == 40

    # An earlier download of that commit, pinned or not, is found without the network.
    folder = f"models--{backbone.repo.replace('/', '--')}/snapshots/{backbone.revision}"
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "model.safetensors").touch()
    assert find_checkpoint(Store(tmp_path), backbone).path.parent == tmp_path / folder
    assert len(asked) == 1


@pytest.mark.parametrize("setting", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_an_endless_timeout_does_not_fail_the_download(setting, python, tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", "1" * 64)
            self.send_header("Content-Length", "7")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"weights")

    script = """
from rbsam.backbones.checkpoints import download_weights
print(download_weights("some/model", "0" * 40).read_text())
"""
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
            setting: str(10**9),
        }
        done = python("-c", script, check=False, **environment)
        hub.shutdown()
    assert done.stdout.strip() == "weights", done.stderr


def test_weights_under_the_names_of_transformers_give_its_masks(tmp_path):
    vision = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_dim": 128}
    vision |= {"output_channels": 32, "num_pos_feats": 16, "global_attn_indexes": [1]}
    torch.manual_seed(0)
    config = SamConfig(
        vision_config=vision,
        prompt_encoder_config={"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 256},
    )
    library = SamModel(config).eval().requires_grad_(False)
    for parameter in library.parameters():  # so that no two layers could be swapped unseen
        parameter.data = 0.2 * torch.randn_like(parameter)
    state = {name: tensor.clone() for name, tensor in library.state_dict().items()}
    save_file(state, tmp_path / "model.safetensors")
    backbone = SamVit(name="renamed", depth=2, width=32, weights=tmp_path)
    predictor = StandIn.load(find_checkpoint(Store(tmp_path), backbone), (), device="cpu")

    image = torch.randint(256, (1, 3, 1024, 1024))
    box, earlier = torch.tensor([[100.0, 200, 700, 600]]), torch.randn(1, 1, 256, 256)
    point, label = torch.tensor([[[300.0, 400]]]), torch.tensor([[1]])
    predictor.set_torch_image(image, (1024, 1024))
    _, quality, logits = predictor.predict_torch(point, label, box, earlier)
    pixels = predictor.model.inputs(image, 1024)
    expected = library(pixels, point[None], label[None], box[None], earlier)
    torch.testing.assert_close(logits, expected.pred_masks[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(quality, expected.iou_scores[0], atol=1e-4, rtol=0)


def test_a_subclass_does_not_share_the_rows_of_its_parent(context):
    @dataclass(frozen=True, kw_only=True)
    class Damped(SamVit):
        damping: float = 0.5

    parent = context.checkpoint.backbone
    child = Damped(name="damped", depth=4, width=32, weights=parent.weights)
    backbones = [parent, child, replace(child, damping=0.25), replace(child, eps=1, name="other")]
    digests = [find_checkpoint(context.store, backbone).digest for backbone in backbones]
    assert len(set(digests[:3])) == 3 and digests[3] == digests[1]


def test_the_key_of_stored_sam2_rows_does_not_drift(tmp_path):
    """It covers the class's name and fields, so renaming them would orphan users' rows."""
    (tmp_path / "weights").touch()
    key = Backbone.identify(as_backbone("sam2_tiny"), Store(tmp_path), tmp_path / "weights")
    assert key == "f9584ead0892efc449d6d3937dfee12f"


def test_the_weights_that_an_earlier_release_met_are_known(tmp_path):
    store = Store(tmp_path)
    store.write(digest("checkpoints", 2, "vit_l"), {"abc": [24, 1024]})
    [known] = known_checkpoints(store, as_backbone("vit_l"))
    assert (known.digest, known.backbone) == ("abc", as_backbone("vit_l"))


def test_the_key_of_fused_rows_covers_every_constant(monkeypatch):
    views, constants = (View(448, 0.7),), fusion_constants.CONSTANTS
    keys = [fusion_constants.fusion_key(views)]
    assert keys == [[1, [(448, 0.7, True, False)]]]  # as release 0.1.0 stored them
    for field in fields(constants):
        monkeypatch.setattr(fusion_constants, "CONSTANTS", replace(constants, **{field.name: 2}))
        keys.append(fusion_constants.fusion_key(views))
    assert len({digest(key) for key in keys}) == len(keys)


def test_an_image_resized_in_torch_keeps_its_proportions(tiny_checkpoint):
    transform = StandIn.load(tiny_checkpoint, (), 256, device="cpu").transform
    colour = np.dstack([GREY, GREY // 2, GREY // 3])
    resized = transform.apply_image_torch(torch.from_numpy(colour).permute(2, 0, 1)[None])
    assert resized.shape == (1, 3, 165, 256)
    np.testing.assert_allclose(resized[0].permute(1, 2, 0), transform.apply_image(colour), atol=1.1)


@pytest.mark.parametrize("views", [(), (View(64, 0.7),)])
def test_masks_that_are_not_finite_give_a_score_that_is_not(tiny_checkpoint, views):
    predictor = StandIn.load(tiny_checkpoint, (), 64, device="cpu")
    predictor.views = views
    last_layer = predictor.model.mask_decoder.output_upscaling[3]
    last_layer.bias = torch.nn.Parameter(last_layer.bias * torch.nan)
    mask, quality = predictor.outline(GREY, np.array([20, 10, 100, 70]))
    assert np.isnan(quality) and not mask.any()
