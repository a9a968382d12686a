"""One training step on one 1024 px image: stock blocks against rbsam's, with the same LoRA layers.

    python benchmarks/training.py [--rounds 1] [--memory] [--resume]

The stock step needs 10 GB.
"""

from functools import partial
from unittest.mock import patch

import torch
import torch.nn.functional as F
from harness import Results, in_new_process, resumable_parser, show

import rbsam
from rbsam.backbones.encoder import Embedding
from rbsam.backbones.lora import LoRALinear, add_lora, trained_parameters
from rbsam.backbones.model import PromptBatch
from rbsam.data.prompts import tight_box
from rbsam.data.simulate import simulate_tile

VARIANTS = ("stock", "rbsam", "checkpointing")


def stock_lora(layer: LoRALinear, x: torch.Tensor) -> torch.Tensor:
    """A LoRA layer on PyTorch's default kernels."""
    return F.linear(x, layer.weight, layer.bias) + F.linear(F.linear(x, layer.A), layer.up())


class Step:
    """A step on a simulated tile. It keeps each variant's gradients, and changes no parameter."""

    def __init__(self) -> None:
        self.model = rbsam.load_predictor("vit_b", device="cpu").model
        add_lora(self.model, rank=4)
        self.trained = trained_parameters(self.model)
        for name, parameter in self.trained.items():
            if name.endswith(".B"):  # at zero, A would get no gradient to compare
                torch.nn.init.normal_(parameter, std=0.01)
        self.optimizer = torch.optim.Adam(self.trained.values(), lr=0)
        self.grey, self.mask = simulate_tile(0, 0, 0, 0, size=1024)
        self.gradients: dict[str, torch.Tensor] = {}

    def encode(self, variant: str) -> Embedding:
        """The tile's embedding, through one of VARIANTS."""
        images = self.model.inputs([torch.tensor(self.grey)], 1024)
        encoder = self.model.image_encoder
        if variant == "stock":
            with patch.object(LoRALinear, "forward", stock_lora):
                return Embedding(encoder.vit(images))
        encoder.checkpointing = variant == "checkpointing"
        return encoder(images)

    def run(self, variant: str) -> None:
        """The forward pass, the backward pass and the optimiser."""
        self.optimizer.zero_grad()
        prompts = PromptBatch(torch.tensor([tight_box(self.mask)]))
        decoded = self.model.decode(self.encode(variant), prompts, self.grey.shape)
        logits = self.model.restore(decoded.alternatives().logits[0, 0], self.grey.shape)
        F.binary_cross_entropy_with_logits(logits, torch.tensor(self.mask).float()).backward()
        self.optimizer.step()
        reached = [p.grad.flatten() for p in self.trained.values() if p.grad is not None]
        self.gradients[variant] = torch.cat(reached)


if __name__ == "__main__":
    parser = resumable_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--memory", action="store_true", help="each variant in a new process")
    parser.add_argument("--only", choices=VARIANTS, help="run one step of this variant")
    options = parser.parse_args()
    if options.only:
        Step().run(options.only)
    elif options.memory:
        for variant in VARIANTS:
            seconds, peak = in_new_process([__file__, "--only", variant])
            print(f"{variant}: {peak:.1f} GB at the peak, {seconds:.0f} s with start-up")
    else:
        step = Step()
        step.run("rbsam")  # the first step also reads the weights from disk
        contenders = {variant: partial(step.run, variant) for variant in ("stock", "rbsam")}
        seconds = Results("training", options.resume).in_turns("step", contenders, options.rounds)
        show("One training step at 1024 px", seconds)
        if "stock" in step.gradients:  # a resumed run may not have computed them
            ours, stock = step.gradients["rbsam"], step.gradients["stock"]
            print(
                f"Relative difference of the gradients: {(ours - stock).norm() / stock.norm():.1e}"
            )
