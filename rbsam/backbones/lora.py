"""Low-rank updates to SAM's queries and values, as in SonarSAM (Wang et al., 2023)."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from segment_anything.modeling.transformer import Attention as DecoderAttention
from torch import Tensor, nn

from rbsam.backbones.adapter import Adapter
from rbsam.backbones.rbsam import RBSam
from rbsam.backbones.repeats import Repeat
from rbsam.backbones.weights import load_sam
from rbsam.errors import UserError


class LoRALinear(nn.Module):
    """A frozen linear layer plus B A on some of the equal slices of its output."""

    def __init__(self, base: nn.Linear, rank: int, adapted: tuple[bool, ...] = (True,)) -> None:
        super().__init__()
        self.weight, self.bias, self.adapted = base.weight, base.bias, adapted
        slices, rows = sum(adapted), base.out_features // len(adapted)
        bound = 1 / math.sqrt(base.in_features)  # as nn.Linear starts
        self.A = nn.Parameter(torch.empty(slices * rank, base.in_features).uniform_(-bound, bound))
        self.B = nn.Parameter(torch.zeros(slices, rows, rank))  # zero, so training starts at SAM

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias) + F.linear(F.linear(x, self.A), self.up())

    def up(self) -> Tensor:
        """The B of every slice as one matrix, (out, slices rank); zero where not adapted."""
        trained = iter(self.B)
        untouched = self.B.new_zeros(self.B.shape[1], 0)
        return torch.block_diag(*(next(trained) if on else untouched for on in self.adapted))

    def merged(self) -> nn.Linear:
        """The plain layer that computes the same."""
        layer = nn.Linear(self.weight.shape[1], self.weight.shape[0], device="meta")
        layer.weight = nn.Parameter(self.weight + self.up() @ self.A, requires_grad=False)
        layer.bias = self.bias
        return layer


def add_lora(sam: RBSam, rank: int, quality_head: bool = False) -> None:
    """Make the recipe's parameters trainable, and no others."""
    decoder = sam.mask_decoder
    sam.requires_grad_(False)
    sam.prompt_encoder.requires_grad_(True)
    decoder.requires_grad_(True)
    decoder.transformer.requires_grad_(False)
    # Only the first returned mask has a loss. Under Adam, weight decay would erase the other heads.
    decoder.output_hypernetworks_mlps.requires_grad_(False)[1].requires_grad_(True)
    decoder.iou_prediction_head.requires_grad_(quality_head)
    # The quality loss ends at its head, so that it cannot change the masks.
    decoder.iou_prediction_head.register_forward_pre_hook(lambda _, token: token[0].detach())
    for block in sam.image_encoder.vit.blocks:
        block.attn.qkv = LoRALinear(block.attn.qkv, rank, adapted=(True, False, True))
    for module in list(decoder.transformer.modules()):
        if isinstance(module, DecoderAttention):
            module.q_proj = LoRALinear(module.q_proj, rank)
            module.v_proj = LoRALinear(module.v_proj, rank)


def trained_parameters(sam: RBSam) -> dict[str, nn.Parameter]:
    """What an adapter file holds."""
    return {name: value for name, value in sam.named_parameters() if value.requires_grad}


def merge_adapter(sam: RBSam, adapter: Adapter) -> None:
    """Fold an adapter into the weights, so that inference costs what SAM's does."""
    add_lora(sam, adapter.provenance.rank)
    tensors = load_file(adapter.path)
    try:
        if not set(trained_parameters(sam)) <= set(tensors) <= set(sam.state_dict()):
            raise RuntimeError("other parameters than the recipe's")
        sam.load_state_dict(tensors, strict=False, assign=True)
    except RuntimeError as error:
        raise UserError(f"adapter: the tensors in {adapter.path} do not fit this SAM.") from error
    sam.requires_grad_(False)
    for name, module in list(sam.named_modules()):
        if isinstance(module, LoRALinear):
            sam.set_submodule(name, module.merged())


def load_rbsam(
    weights: Path, image_size: int, repeat: Repeat = (), adapter: Adapter | None = None
) -> RBSam:
    """A frozen model for inference, with `adapter` merged in if there is one."""
    sam = RBSam(load_sam(weights), image_size, repeat)
    if adapter:
        merge_adapter(sam, adapter)
    return sam
