"""The SAM 2 modules of transformers as a `Model`."""

import copy
from pathlib import Path
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor
from transformers import Sam2Config, Sam2HieraDetConfig, Sam2Model
from transformers.models.sam2.modeling_sam2 import Sam2MaskDecoder

from rbsam.backbones import hiera_block
from rbsam.backbones.backbone import Shape
from rbsam.backbones.encoder import Embedding, Encoder, Stages
from rbsam.backbones.kernels import accelerate
from rbsam.backbones.model import PATCH, Decoded, Model, PromptBatch, resize_logits
from rbsam.errors import UserError

if TYPE_CHECKING:
    from rbsam.backbones.sam2 import Sam2


class HieraEncoder(Encoder):
    """Runs the encoder of `sam2` and its neck, a feature pyramid. It adds no parameters."""

    def __init__(self, backbone: "Sam2", sam2: Sam2Model) -> None:
        super().__init__(backbone.depth, backbone.stage_starts)
        self.hiera = sam2.vision_encoder.backbone
        self.laterals = sam2.vision_encoder.neck.convs[::-1]  # one for each stage, in their order
        # These belong to the decoder, but run here so that further prompts need not repeat them.
        self.narrow_first = sam2.mask_decoder.conv_s0
        self.narrow_second = sam2.mask_decoder.conv_s1
        self.no_memory = sam2.no_memory_embedding  # marks an image that is not a video's frame

    def embed_patches(self, images: Tensor) -> Tensor:
        """Return the tokens (B, size / 4, size / 4, C), with their position embedding."""
        tokens = self.hiera.patch_embed(images)
        return tokens + self.hiera._get_pos_embed(tokens.shape[1:3])

    def run_block(self, index: int, tokens: Tensor) -> Tensor:
        """Run block `index` once on tokens (B, S, S, C)."""
        return hiera_block.run_block(self.hiera.blocks[index], tokens)

    def run_neck(self, stages: Stages) -> Embedding:
        """Return the terminal map, from the last two stages, and a finer map from each other one.

        The library's own neck gives the same, but also builds encodings that only video needs.
        """
        first, second, third, fourth = (
            lateral(tokens.permute(0, 3, 1, 2)) for lateral, tokens in zip(self.laterals, stages)
        )
        terminal = third + F.interpolate(fourth, scale_factor=2.0, mode="nearest")
        finer = self.narrow_first(first), self.narrow_second(second)
        return Embedding(terminal + self.no_memory.view(1, -1, 1, 1), finer)


class Sam2ImageModel(Model):
    """The model that shares the parameters of `sam2`."""

    def __init__(self, backbone: "Sam2", sam2: Sam2Model) -> None:
        super().__init__(backbone, HieraEncoder(backbone, sam2))
        self.position_embedding = sam2.shared_image_embedding
        self.prompt_encoder = sam2.prompt_encoder
        self.mask_decoder = accelerate(sam2.mask_decoder)

    def predict_masks(self, embedding: Embedding, prompts: PromptBatch) -> Decoded:
        """Decode four masks for each prompt, from one image and prompts in its input's pixels."""
        side = embedding.terminal.shape[-1]
        sparse, dense = self._embed_prompts(prompts, side)
        centres = (torch.arange(side, device=self.device) + 0.5) / side
        cells = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), dim=-1)
        position = self.position_embedding(cells).permute(2, 0, 1)

        # The decoder returns all four masks only to the step that would choose one of them, so a
        # shallow copy of it gets a step that keeps them all.
        decoder = copy.copy(self.mask_decoder)
        decoder._dynamic_multimask_via_stability = Decoded  # type: ignore[method-assign]
        # Each prompt counts as an image of its own, because it may bring its own earlier mask.
        count = len(sparse)
        logits, quality, *_ = decoder(
            image_embeddings=embedding.terminal.expand(count, -1, -1, -1),
            image_positional_embeddings=position.expand(count, -1, -1, -1),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=False,
            high_resolution_features=list(embedding.finer),
        )
        return Decoded(logits[:, 0], quality[:, 0])

    def _embed_prompts(self, prompts: PromptBatch, side: int) -> tuple[Tensor, Tensor]:
        """The prompts' tokens (N, 1, T, C), and their maps (N, C, side, side)."""
        points, labels = prompts.points, prompts.labels
        if points is None and prompts.boxes is None:  # the decoder needs a token, if an unused one
            count = 1 if prompts.logits is None else len(prompts.logits)
            points = torch.zeros(count, 1, 2, device=self.device)
            labels = torch.full((count, 1), -1, device=self.device)
        # A shallow copy takes this call's sizes, so that threads can share the model.
        prompt_encoder = copy.copy(self.prompt_encoder)
        prompt_encoder.image_embedding_size = (side, side)
        prompt_encoder.input_image_size = side * PATCH
        sparse = [
            None if part is None else part[:, None] for part in (points, labels, prompts.boxes)
        ]
        return prompt_encoder(*sparse, prompts.logits)

    def single_mask(self, decoded: Decoded) -> Decoded:
        """Keep the first mask, or the best alternative where the first is unstable."""
        choose = Sam2MaskDecoder._dynamic_multimask_via_stability
        logits, quality = choose(self.mask_decoder, decoded.logits[None], decoded.quality[None])
        return Decoded(logits[0], quality[0])

    def restore(self, logits: Tensor, shape: Shape) -> Tensor:
        """Bring logits (..., size / 4, size / 4) to the image's grid (..., H, W), in one step."""
        return resize_logits(logits, shape)


def sam2_config(backbone: "Sam2") -> Sam2Config:
    """Describe a backbone to transformers."""
    widths = [backbone.width * 2**stage for stage in range(len(backbone.stages))]
    hiera = Sam2HieraDetConfig(
        hidden_size=backbone.width,
        blocks_per_stage=list(backbone.stages),
        embed_dim_per_stage=widths,
        num_attention_heads_per_stage=[backbone.heads * w // backbone.width for w in widths],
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


def load_sam2(backbone: "Sam2", path: Path) -> Sam2Model:
    """Return the library's model with the tensors of a safetensors file, less those for video."""
    with torch.device("meta"):  # no time is spent on a random initialisation
        sam2 = Sam2Model(sam2_config(backbone))
    tensors = load_file(path)
    try:
        needed = {name: tensors[name].float() for name in sam2.state_dict()}
        sam2.load_state_dict(needed, assign=True)
    except (KeyError, RuntimeError) as error:
        raise UserError(f"{path} does not hold the weights of backbone={backbone.name}.") from error
    return sam2
