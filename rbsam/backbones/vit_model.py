"""segment-anything's modules as a `Model`."""

import copy

import torch.nn.functional as F
from segment_anything.modeling import ImageEncoderViT, Sam
from torch import Tensor

from rbsam.backbones import vit_block
from rbsam.backbones.backbone import Backbone
from rbsam.backbones.encoder import Embedding, Encoder, Stages
from rbsam.backbones.kernels import accelerate
from rbsam.backbones.model import PATCH, Decoded, Model, PromptBatch


class VitEncoder(Encoder):
    """Runs the pretrained modules of `vit` at any input size. It adds no parameters."""

    def __init__(self, vit: ImageEncoderViT) -> None:
        super().__init__(depth=len(vit.blocks))
        self.vit = vit

    def embed_patches(self, images: Tensor) -> Tensor:
        """Return patch tokens (B, S, S, C), with the position embedding resized to their grid."""
        tokens = self.vit.patch_embed(images)
        position = self.vit.pos_embed
        grid = tokens.shape[1:3]
        if position.shape[1:3] != grid:
            position = F.interpolate(position.permute(0, 3, 1, 2), grid, mode="bicubic")
            position = position.permute(0, 2, 3, 1)
        return (tokens + position).contiguous()

    def run_block(self, index: int, tokens: Tensor) -> Tensor:
        """Run block `index` once on tokens (B, S, S, C)."""
        return vit_block.run_block(self.vit.blocks[index], tokens)

    def run_neck(self, stages: Stages) -> Embedding:
        """Return the one feature map (B, 256, S, S)."""
        return Embedding(self.vit.neck(stages[-1].permute(0, 3, 1, 2)))


class VitModel(Model):
    """The model that shares the parameters of `sam`. Adapter files hold its parameters' names."""

    image_encoder: VitEncoder

    def __init__(self, backbone: Backbone, sam: Sam) -> None:
        super().__init__(backbone, VitEncoder(sam.image_encoder))
        self.prompt_encoder = sam.prompt_encoder
        self.mask_decoder = accelerate(sam.mask_decoder)

    def predict_masks(self, embedding: Embedding, prompts: PromptBatch) -> Decoded:
        """Decode four masks for each prompt, from one image and prompts in its input's pixels."""
        side = embedding.terminal.shape[-1]
        # A shallow copy takes this call's sizes, so that threads can share the model.
        prompt_encoder = copy.copy(self.prompt_encoder)
        prompt_encoder.image_embedding_size = (side, side)
        prompt_encoder.input_image_size = (side * PATCH, side * PATCH)
        points = None if prompts.points is None else (prompts.points, prompts.labels)
        sparse, dense = prompt_encoder(points, prompts.boxes, prompts.logits)
        position = prompt_encoder.get_dense_pe()
        logits, quality = self.mask_decoder.predict_masks(
            embedding.terminal, position, sparse, dense
        )
        return Decoded(logits, quality)
