"""The encoder's linear layers in 8-bit integers, for `precision=int8` on x86 CPUs.

A few channels of SAM's activations are far larger than the rest, and would take all the levels.
Smoothing (Xiao et al., ICML 2023) moves part of each channel's size into the weights. The sizes
come from one simulated tile, so a result depends on no other image of the user's.
"""

import torch
from torch import Tensor, nn

from rbsam.backbones.model import Model
from rbsam.data.simulate import simulate_tile
from rbsam.errors import UserError

CALIBRATION_SIZE = 256  # pixels
SMOOTHING = 0.7  # the share of a channel's size, in the exponent, that moves into the weights
WEIGHT_LEVELS = 63  # each way. With 127, the sums of a CPU without VNNI instructions overflow
INPUT_LEVELS, INPUT_ZERO = 127, 128


class Int8Linear(nn.Module):
    """Computes `layer` with a scale for each token and for each output channel.

    `peaks` (in,) are the largest sizes that the layer's input channels usually reach.
    """

    def __init__(self, layer: nn.Linear, peaks: Tensor) -> None:
        super().__init__()
        weight_peaks = layer.weight.abs().amax(dim=0).clamp(min=1e-5)
        smoothing = peaks.clamp(min=1e-3) ** SMOOTHING / weight_peaks ** (1 - SMOOTHING)
        weight = layer.weight * smoothing
        self.input_scale = 1 / smoothing
        self.weight_scale = weight.abs().amax(dim=1).clamp(min=1e-12) / WEIGHT_LEVELS
        self.weight_zero = torch.zeros(len(weight), dtype=torch.long)
        levels = (weight / self.weight_scale[:, None]).round().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(levels, None)
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        """Return the output (..., out) for the fp32 input (..., in)."""
        tokens = x.flatten(0, -2) * self.input_scale
        token_scale = tokens.abs().amax(dim=1, keepdim=True).clamp(min=1e-9) / INPUT_LEVELS
        levels = tokens.div_(token_scale).add_(INPUT_ZERO + 0.5).to(torch.uint8)
        inputs = levels, 1.0, INPUT_ZERO
        weights = self.packed, self.weight_scale, self.weight_zero, None
        output: tuple = 1.0, 0, torch.float32, "none", [], ""  # unscaled, and with nothing fused
        y = torch.ops.onednn.qlinear_pointwise(*inputs, *weights, *output)
        return torch.addcmul(self.bias, y, token_scale, out=y).view(*x.shape[:-1], -1)


@torch.no_grad()
def quantise(model: Model) -> None:
    """Replace the linear layers of the model's encoder, in place, by Int8Linear layers."""
    if not hasattr(torch.ops.onednn, "qlinear_pointwise"):
        raise UserError("This build of PyTorch lacks the operators for precision=int8.")
    encoder = model.image_encoder
    peaks: dict[nn.Module, Tensor] = {}

    def note_peaks(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        peaks[layer] = inputs[0].abs().flatten(0, -2).amax(dim=0)

    layers = {
        name: layer
        for name, layer in encoder.named_modules()
        if isinstance(layer, nn.Linear) and layer.bias is not None
    }
    hooks = [layer.register_forward_pre_hook(note_peaks) for layer in layers.values()]
    grey, _ = simulate_tile(0, 0, 0, 0, CALIBRATION_SIZE)
    encoder(model.inputs([torch.tensor(grey)], CALIBRATION_SIZE))
    for hook in hooks:
        hook.remove()
    for name, layer in layers.items():
        if layer in peaks:
            encoder.set_submodule(name, Int8Linear(layer, peaks[layer]))
