"""The Muon optimiser, with which a small head learns in fewer steps than with AdamW alone."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
FEWEST_ROWS = 8  # a weight with fewer outputs, such as the last layer's, is left to AdamW
ADAMW_STEP = 0.2  # the root mean square of a usual AdamW step, in learning rates
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # the coefficients that Jordan et al. (2024) give


class Muon(torch.optim.AdamW):
    """Moves each weight matrix along its orthogonalised momentum, and all else as AdamW does.

    PyTorch's own Muon takes no convolutions, and computes in bf16, which many CPUs lack.

    Args:
        params: The trained parameters.
        lr, weight_decay: As for AdamW.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, lr, weight_decay=weight_decay)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, and return the loss that `closure` gives."""
        loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim > 1 and len(weight) >= FEWEST_ROWS:
                    self._move(weight, weight.grad, group["lr"], group["weight_decay"])
                    weight.grad = None  # so that AdamW passes over it
        super().step()
        return loss

    @torch.no_grad()
    def _move(self, weight: Tensor, gradient: Tensor, lr: float, weight_decay: float) -> None:
        momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
        momentum.lerp_(gradient, 1 - MOMENTUM)
        direction = orthogonalise(gradient.lerp(momentum, MOMENTUM).flatten(1))
        size = lr * ADAMW_STEP * max(direction.shape) ** 0.5
        weight.mul_(1 - lr * weight_decay).sub_(direction.view(weight.shape), alpha=size)


def orthogonalise(matrix: Tensor) -> Tensor:
    """A matrix with the same singular vectors, whose singular values are all near 1."""
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix
