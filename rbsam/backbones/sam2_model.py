"""SAM 2's model for single pictures (Ravi et al., 2024), and how it is read from its file."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from rbsam.backbones.backbone import Shape
from rbsam.backbones.encoder import Embedding
from rbsam.backbones.hiera import HieraEncoder
from rbsam.backbones.kernels import accelerate
from rbsam.backbones.model import PATCH, Decoded, Model, PromptBatch, resize_logits
from rbsam.backbones.sam2_decoder import MaskDecoder
from rbsam.backbones.sam2_prompts import PromptEncoder
from rbsam.backbones.tensors import fill, renamed, without_values
from rbsam.errors import UserError
lazy from rbsam.backbones.sam2 import Sam2

# A mask is stable if moving its threshold by the shift, up and down, keeps this share of its area.
STABILITY_SHIFT, STABLE_SHARE = 0.05, 0.98

# The names in the files of transformers, to ours.
BLOCK_RENAMES = [
    (r"(blocks\.\d+)\.layer_norm", r"\1.norm"),
    (r"(blocks\.\d+)\.proj", r"\1.widen"),
    (r"(blocks\.\d+)\.attn\.qkv", r"\1.qkv"),
    (r"(blocks\.\d+)\.attn\.proj", r"\1.mix_heads"),
    (r"(blocks\.\d+)\.mlp\.proj_in", r"\1.expand"),
    (r"(blocks\.\d+)\.mlp\.proj_out", r"\1.contract"),
]
RENAMES = [
    *BLOCK_RENAMES,
    (r"^vision_encoder\.backbone", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed"),
    (r"pos_embed$", "picture_positions"),
    (r"pos_embed_window$", "window_positions"),
    (r"^vision_encoder\.neck\.convs", "image_encoder.laterals"),
    (r"^mask_decoder\.conv_s0", "image_encoder.narrow_first"),
    (r"^mask_decoder\.conv_s1", "image_encoder.narrow_second"),
    (r"^no_memory_embedding", "image_encoder.no_memory"),
    (r"^prompt_encoder\.shared_embedding\..*", "prompt_encoder.frequencies"),
    (r"^(prompt_encoder\.\w+_embed)\.weight", r"\1"),
    (r"^shared_image_embedding\..*", "mask_decoder.frequencies"),
    (r"^(mask_decoder\.\w+_tokens?)\.weight", r"\1"),
    (r"^mask_decoder\.transformer", "mask_decoder"),
]


class Sam2ImageModel(Model):
    """The model of the sizes that `backbone` gives. `load_sam2` gives its parameters values."""

    def __init__(self, backbone: Sam2) -> None:
        with without_values():
            image_encoder = HieraEncoder(backbone)
            prompt_encoder = PromptEncoder(backbone.decoder_width)
            mask_decoder = MaskDecoder(backbone.decoder_width)
        super().__init__(backbone, image_encoder)
        self.prompt_encoder = prompt_encoder
        self.mask_decoder = accelerate(mask_decoder)

    def predict_masks(self, embedding: Embedding, prompts: PromptBatch) -> Decoded:
        """Decode four masks for each prompt, from one image and prompts in its input's pixels."""
        tokens = self.prompt_encoder.tokens(prompts, size=embedding.terminal.shape[-1] * PATCH)
        terminal = embedding.terminal + self.prompt_encoder.earlier_masks(prompts.logits)
        return self.mask_decoder(terminal, embedding.finer, tokens)

    def single_mask(self, decoded: Decoded) -> Decoded:
        """Keep the first mask, or the best alternative where the first is unstable."""
        first = decoded.logits[:, 0]
        inner_area = (first > STABILITY_SHIFT).sum(dim=(1, 2))
        outer_area = (first > -STABILITY_SHIFT).sum(dim=(1, 2))
        is_stable = inner_area >= STABLE_SHARE * outer_area
        best_alternative = 1 + decoded.alternatives().quality.argmax(dim=1)
        return decoded.pick(torch.where(is_stable, 0, best_alternative)[:, None])

    def restore(self, logits: Tensor, shape: Shape) -> Tensor:
        """Bring logits (..., size / 4, size / 4) to the image's grid (..., H, W), in one step."""
        return resize_logits(logits, shape)


def load_sam2(backbone: Sam2, path: Path) -> Sam2ImageModel:
    """Return the model with the tensors of a safetensors file, less those for video."""
    model = Sam2ImageModel(backbone)
    try:
        fill(model, renamed(load_file(path), RENAMES))
    except (KeyError, RuntimeError) as error:
        raise UserError(f"{path} does not hold the weights of backbone={backbone.name}.") from error
    return model
