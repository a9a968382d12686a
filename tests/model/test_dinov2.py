"""DINOv2 against transformers' own model, with small random weights."""

import pytest
import torch
from safetensors.torch import save_file
from transformers import Dinov2Config, Dinov2Model

from rbsam.backbones.dinov2 import load_dinov2
from rbsam.detection.features import Extractor, Features
from rbsam.errors import UserError


@pytest.fixture(scope="module")
def library():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    model = Dinov2Model(Dinov2Config(**sizes, image_size=518, patch_size=14))
    for parameter in model.parameters():  # some start at zero or one, which would hide mistakes
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model.eval().requires_grad_(False)


@pytest.mark.parametrize("names", ["published", "in memory"])
def test_each_blocks_tokens_are_the_librarys(library, tmp_path, names):
    if names == "published":
        library.save_pretrained(tmp_path)
    else:
        save_file(library.state_dict(), tmp_path / "model.safetensors")
    grey = torch.randn(2, 42, 70)
    expected = library(grey[:, None].expand(-1, 3, -1, -1), output_hidden_states=True).hidden_states
    model = load_dinov2(tmp_path / "model.safetensors", width=16, heads=2, depth=2)
    outputs = list(model.requires_grad_(False)(grey))
    assert [tokens.shape for tokens in outputs] == [(2, 3, 5, 16)] * 2
    for ours, theirs in zip(outputs, expected[1:]):
        torch.testing.assert_close(ours.flatten(1, 2), theirs[:, 1:], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("width", "last_block"), [(32, 3), (16, 4)])
def test_weights_of_another_size_are_refused(library, tmp_path, width, last_block):
    library.save_pretrained(tmp_path)
    features = Features("a/dino", "main", width=width, heads=2, blocks=(last_block,))
    with pytest.raises(UserError, match="does not hold the weights of a/dino"):
        Extractor(features, tmp_path / "model.safetensors")
