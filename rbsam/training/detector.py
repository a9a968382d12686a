"""Trains the detector's head on stored features."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from lightning import LightningModule
from torch import Tensor
from torchvision.ops import generalized_box_iou_loss

from rbsam.detection import LOWEST_SCORE
from rbsam.detection.accuracy import match
from rbsam.detection.boxes import Finds, area
from rbsam.detection.features import Features
from rbsam.detection.head import LEAST_HALF_SIDE, Head, cell_centres, decode, read_head
from rbsam.errors import UserError

SPREAD = 0.5  # of a box's half sides: how far from its centre the cells that answer for it lie
CELLS_PER_WRECK = 8  # every wreck weighs as much as so many cells of seabed, whatever its size
POOR_IOU, GOOD_IOU = 0.2, 0.8  # a cell should score 0 and 1 if its box overlaps the wreck so


def assign(wrecks: Tensor) -> tuple[Tensor, Tensor]:
    """Give each cell the wreck that it answers for.

    Args:
        wrecks: (B, K, 4) boxes in fractions of the window. Unused ones are 0.

    Returns:
        Each cell's box (B, N, 4), and its weight (B, N). The weights of one wreck's cells add up
        to 1, and seabed has the weight 0.
    """
    sides = wrecks[..., 2:] - wrecks[..., :2]
    middles = wrecks[..., :2] + sides / 2
    half_sides = (sides / 2).clamp(min=LEAST_HALF_SIDE)
    offsets = (cell_centres(wrecks.device) - middles[:, :, None]) / half_sides[:, :, None]
    is_inside = (offsets.abs().amax(-1) <= 1) & (sides.amin(-1) > 0)[..., None]  # (B, K, N)
    nearness = torch.exp(-offsets.square().sum(-1) / (2 * SPREAD**2)) * is_inside
    weights, owners = (nearness / nearness.sum(-1, keepdim=True).clamp(min=1e-9)).max(dim=1)
    return wrecks.gather(1, owners[..., None].expand(-1, -1, 4)), weights


def detection_loss(logits: Tensor, boxes: Tensor, wrecks: Tensor) -> dict[str, Tensor]:
    """The loss terms by name, for the head's logits (B, N) and boxes (B, N, 4)."""
    wanted, weights = assign(wrecks)
    on_wreck = weights > 0
    box_loss = generalized_box_iou_loss(boxes[on_wreck], wanted[on_wreck])
    overlap = 1 - box_loss.detach()
    targets = torch.zeros_like(logits)
    targets[on_wreck] = ((overlap - POOR_IOU) / (GOOD_IOU - POOR_IOU)).clamp(0, 1)
    errors = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    # Seabed counts as far as it is mistaken, or its many easy cells would drown the rest.
    shares = torch.where(on_wreck, weights * CELLS_PER_WRECK, logits.sigmoid())
    return {
        "score": (errors * shares).sum() / (CELLS_PER_WRECK * len(logits)),
        "box": 2 * (box_loss * weights[on_wreck]).sum() / len(logits),
    }


class WreckDetector(LightningModule):
    """Logs train/loss and its terms in every step, and val/ap50 on windows, in percent.

    Args:
        features: What a new head reads.
        optimizer: Makes the optimiser from the trained parameters.
        start: A trained head to go on from, in place of a new one.
        width: The channels of a new head.
        dropout: The share of the features' channels that a window loses in training.
        seed: Fixes the first weights and the dropout.
    """

    def __init__(
        self,
        features: Features,
        optimizer: Callable[..., torch.optim.Optimizer],
        start: Path | None = None,
        width: int = 64,
        dropout: float = 0.2,
        seed: int = 0,
    ) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.head = read_head(start).train() if start else Head(features, width)
        self.make_optimizer, self.dropout = optimizer, dropout
        self.register_buffer("ap50", torch.tensor(0.0))  # so that a checkpoint holds its own
        self.found: list[Finds] = []
        self.wrecks: list[Any] = []

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        """The loss for features (B, CELLS, CELLS, C) and their wrecks' boxes (B, K, 4)."""
        features, wrecks = batch
        kept = F.dropout(torch.ones_like(features[:, :1, :1], dtype=torch.float), self.dropout)
        logits, boxes = self.head(features.float().mul_(kept))
        terms = detection_loss(logits, boxes, wrecks)
        loss = terms["score"] + terms["box"]
        if not loss.isfinite():
            raise UserError(f"The loss is not finite in epoch {self.current_epoch + 1}. Lower lr.")
        self.log_dict({f"train/{name}": term for name, term in {"loss": loss, **terms}.items()})
        return loss

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        """Keep the finds in a batch of windows, and the wrecks that they should match."""
        features, wrecks = batch
        for logits, boxes, own in zip(*self.head(features), wrecks.cpu().numpy()):
            self.found.append(decode(logits, boxes, LOWEST_SCORE))
            self.wrecks.append(own[area(own) > 0])

    def on_validation_epoch_end(self) -> None:
        """Log the AP50 of all kept finds."""
        ap50 = match(self.found, self.wrecks).average_precision()
        self.ap50 = self.trainer.strategy.reduce(torch.tensor(ap50, device=self.device))
        self.log("val/ap50", self.ap50, prog_bar=True)
        self.found, self.wrecks = [], []

    def configure_optimizers(self) -> Any:
        """The optimiser, and the schedule of its learning rate."""
        optimizer = self.make_optimizer(self.head.parameters())
        steps = self.trainer.estimated_stepping_batches

        def factor(step: int) -> float:
            """The rate rises over the first twentieth of the steps, and then falls to 0."""
            return min(20 * (step + 1) / steps, 1, max(0, 1.5 * (1 - step / steps)))

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]
