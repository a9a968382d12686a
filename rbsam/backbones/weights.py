"""A checkpoint file to segment-anything's modules, sized by what the file holds."""

import hashlib
import pickle
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from segment_anything import modeling
from segment_anything.modeling import Sam
from torch import Tensor, nn

from rbsam.backbones.tensors import renamed, without_values
from rbsam.errors import UserError

# Hugging Face's parameter names to segment-anything's, applied in order.
RENAMES = [
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"\.layer_norm", ".norm"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r"(mlps\.\d|iou_prediction_head)\.layers\.0", r"\1.layers.1"),
    (r"\.proj_in\.", ".layers.0."),
    (r"\.proj_out\.", ".layers.2."),
    (
        r"^(shared_image_embedding|prompt_encoder\.shared_embedding)\.positional_embedding",
        "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix",
    ),
]


def read_weights(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors or .pth file, in fp32, under segment-anything's names."""
    try:
        if path.suffix.lower() == ".safetensors":
            state = load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except (
        OSError,
        EOFError,
        RuntimeError,
        KeyError,
        IndexError,
        SafetensorError,
        pickle.UnpicklingError,
    ) as error:
        raise UserError(
            f"Cannot read {path}: it is damaged, or holds more than tensors."
        ) from error
    if not isinstance(state, Mapping) or not all(isinstance(t, Tensor) for t in state.values()):
        raise UserError(f"{path} does not hold the weights of a SAM.")
    if "vision_encoder.pos_embed" in state:
        state = renamed(state, RENAMES)
    if "image_encoder.pos_embed" not in state:
        raise UserError(f"{path} does not hold the weights of a SAM.")
    return {name: tensor.float() for name, tensor in state.items()}


def describe(state: Mapping[str, Tensor]) -> tuple[str, int, int]:
    """A digest of the values, whatever file they came in; the encoder's depth; its width."""
    digest = hashlib.sha256()
    for name in sorted(state):
        digest.update(name.encode())
        digest.update(state[name].contiguous().numpy().data)
    return digest.hexdigest(), _depth(state), state["image_encoder.pos_embed"].shape[-1]


def _depth(state: Mapping[str, Tensor]) -> int:
    return sum(name.endswith(".attn.rel_pos_h") for name in state)


def load_sam(path: Path) -> Sam:
    """A frozen SAM that holds the file's tensors, without a random initialisation first."""
    state = read_weights(path)
    try:
        tables = [state[f"image_encoder.blocks.{i}.attn.rel_pos_h"] for i in range(_depth(state))]
        width = state["image_encoder.pos_embed"].shape[-1]
        with without_values():
            parts = sam_parts(
                width=width,
                depth=len(tables),
                heads=width // tables[0].shape[1],
                global_blocks=[i for i, table in enumerate(tables) if len(table) == 2 * 64 - 1],
                decoder_width=state["image_encoder.neck.0.weight"].shape[0],
            )
        sam = Sam(*parts)
        sam.load_state_dict(state, assign=True)
    except (KeyError, IndexError, RuntimeError) as error:
        raise UserError(f"{path} does not hold exactly the weights of a SAM.") from error
    return sam.eval().requires_grad_(False)


def sam_parts(
    width: int, depth: int, heads: int, global_blocks: list[int], decoder_width: int = 256
) -> tuple[nn.Module, nn.Module, nn.Module]:
    """The image encoder, prompt encoder and mask decoder that `Sam(...)` takes."""
    image_encoder = modeling.ImageEncoderViT(
        embed_dim=width,
        depth=depth,
        num_heads=heads,
        out_chans=decoder_width,
        norm_layer=partial(nn.LayerNorm, eps=1e-6),
        use_rel_pos=True,
        window_size=14,
        global_attn_indexes=global_blocks,
    )
    prompt_encoder = modeling.PromptEncoder(decoder_width, (64, 64), (1024, 1024), mask_in_chans=16)
    transformer = modeling.TwoWayTransformer(2, decoder_width, 8, mlp_dim=8 * decoder_width)
    mask_decoder = modeling.MaskDecoder(transformer_dim=decoder_width, transformer=transformer)
    return image_encoder, prompt_encoder, mask_decoder
