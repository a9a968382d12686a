"""Low-rank updates to SAM's queries and values, as in SonarSAM (Wang et al., 2023)."""

import math

import torch
from safetensors.torch import load_file
from segment_anything.modeling.transformer import Attention as DecoderAttention
from torch import Tensor, nn

from rbsam.backbones.adapter import Adapter
from rbsam.backbones.kernels import linear
from rbsam.backbones.model import Model
from rbsam.backbones.vit_model import VitModel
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
        return linear(x, self.weight, self.bias, residual=linear(linear(x, self.A), self.up()))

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


def add_lora(model: Model, rank: int, quality_head: bool = False) -> None:
    """Add the low-rank updates in place, and make the recipe's parameters alone trainable.

    Args:
        model: A model from `load_model`, of a family that supports LoRA.
        rank: The rank of each update.
        quality_head: Whether the head that predicts a mask's IoU is trained too.
    """
    model.backbone.check_lora()
    assert isinstance(model, VitModel)
    decoder = model.mask_decoder
    model.requires_grad_(False)
    model.prompt_encoder.requires_grad_(True)
    decoder.requires_grad_(True)
    decoder.transformer.requires_grad_(False)
    # Only the first returned mask has a loss. Under Adam, weight decay would erase the other heads.
    decoder.output_hypernetworks_mlps.requires_grad_(False)[1].requires_grad_(True)
    decoder.iou_prediction_head.requires_grad_(quality_head)
    # The quality loss ends at its head, so that it cannot change the masks.
    decoder.iou_prediction_head.register_forward_pre_hook(lambda _, token: token[0].detach())
    for block in model.image_encoder.vit.blocks:
        block.attn.qkv = LoRALinear(block.attn.qkv, rank, adapted=(True, False, True))
    for module in list(decoder.transformer.modules()):
        if isinstance(module, DecoderAttention):
            module.q_proj = LoRALinear(module.q_proj, rank)
            module.v_proj = LoRALinear(module.v_proj, rank)


def trained_parameters(model: Model) -> dict[str, nn.Parameter]:
    """Return the trainable parameters by name, which are what an adapter file holds."""
    return {name: value for name, value in model.named_parameters() if value.requires_grad}


def merge_adapter(model: Model, adapter: Adapter) -> None:
    """Fold an adapter into the weights, so that inference costs what SAM's does."""
    add_lora(model, adapter.provenance.rank)
    tensors = load_file(adapter.path)
    try:
        if not set(trained_parameters(model)) <= set(tensors) <= set(model.state_dict()):
            raise RuntimeError("other parameters than the recipe's")
        model.load_state_dict(tensors, strict=False, assign=True)
    except RuntimeError as error:
        raise UserError(f"adapter: the tensors in {adapter.path} do not fit this SAM.") from error
    model.requires_grad_(False)
    for name, module in list(model.named_modules()):
        if isinstance(module, LoRALinear):
            model.set_submodule(name, module.merged())
