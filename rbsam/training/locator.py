"""Train the locator's head, which ships as rbsam/outline/locator.safetensors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from lightning import LightningModule, seed_everything
from safetensors.torch import save_file
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from rbsam.detection.features import standardise
from rbsam.measure.trainer import make_trainer, user_errors
from rbsam.outline.locator_head import SIDE, Answer, LocatorHead, frames_of, grey_maps, in_frames
from rbsam.training.locator_prompts import draw_prompt
from rbsam.training.locator_windows import MASK_SIDE, Example, turn_map, turned
from rbsam.training.muon import Muon

STEPS, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 2400, 16, 4e-3, 0.1
CHANNEL_DROPOUT = 0.2  # of the frozen features
FORMAT_VERSION = "2"


class Batch(NamedTuple):
    """B prompts, each on a window of its own. Positions are fractions of the window."""

    features: Tensor  # (B, h, w, channels)
    grey: Tensor  # (B, GREY_SIDE, GREY_SIDE, 2), from `grey_maps`
    prompts: Tensor  # (B, 4)
    is_on_target: Tensor  # (B,) bool
    boxes: Tensor  # (B, 4) of the targets
    masks: Tensor  # (B, MASK_SIDE, MASK_SIDE) uint8: all zero where one is not known


class Prompted(Dataset[tuple[Any, ...]]):
    """Windows with their frozen features. Each reading turns one anew and draws a new prompt."""

    def __init__(self, examples: Sequence[Example], features: Sequence[np.ndarray]) -> None:
        self.examples, self.features = [], features
        for example in examples:
            [grey] = grey_maps(standardise(torch.from_numpy(example.grey)[None]))
            self.examples.append(example._replace(grey=grey.permute(1, 2, 0).numpy()))
        self.rng = np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        """Return one row of a `Batch`."""
        way = int(self.rng.integers(8))
        example = turned(self.examples[index], way)
        prompt, target = draw_prompt(example, self.rng)
        inputs = turn_map(self.features[index], way), example.grey, np.float32(prompt)
        if target is None:
            return *inputs, False, np.zeros(4, "f4"), np.zeros((MASK_SIDE, MASK_SIDE), np.uint8)
        return *inputs, True, np.float32(example.boxes[target].clip(0, 1)), example.masks[target]


class LocatorModule(LightningModule):
    """Fits a `LocatorHead` for features of so many `channels` to the batches of `Prompted`."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.head = LocatorHead(channels)

    def training_step(self, rows: Sequence[Tensor]) -> Tensor:
        """Return the sum of the losses for presence, for the box and for the mask."""
        batch = Batch(*rows)
        features = F.dropout2d(batch.features.float().permute(0, 3, 1, 2), CHANNEL_DROPOUT)
        grey = batch.grey.permute(0, 3, 1, 2)
        answer = self.head(features.permute(0, 2, 3, 1), grey, batch.prompts)

        frames = frames_of(batch.prompts)
        low, size = frames[:, :2].repeat(1, 2), (frames[:, 2:] - frames[:, :2]).repeat(1, 2)
        boxes = (batch.boxes - low) / size
        masks = in_frames(batch.masks[:, None] / 255, frames)[:, 0]
        is_on_target = batch.is_on_target.float()
        has_mask = is_on_target * batch.masks.flatten(1).any(dim=1)
        losses = {
            "presence": F.binary_cross_entropy_with_logits(answer.presence, is_on_target),
            "box": (_box_losses(answer, boxes) * is_on_target).mean(),
            "mask": (_mask_losses(answer.mask, masks) * has_mask).mean(),
        }
        self.log_dict(losses, prog_bar=True)
        return torch.stack(list(losses.values())).sum()

    def configure_optimizers(self) -> Any:
        """Return Muon, whose rate rises and falls once."""
        optimizer = Muon(self.parameters(), LEARNING_RATE, WEIGHT_DECAY)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, LEARNING_RATE, self.trainer.max_steps, pct_start=0.1
        )
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def _box_losses(answer: Answer, boxes: Tensor) -> Tensor:
    """The losses (B,) for true boxes (B, 4), which are fractions of their frames."""
    boxes = boxes.clip(0, 1)
    cells = (boxes * SIDE - boxes.new_tensor([0, 0, 1, 1])).clip(0, SIDE - 1)
    # A side's true place is shared between the two cells that lie around it.
    shares = (1 - (cells[..., None] - torch.arange(SIDE).to(cells)).abs()).clamp(min=0)
    cross_entropy = -(shares * answer.edges.log_softmax(dim=-1)).sum(dim=-1).mean(dim=-1)
    sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=0.1).repeat(1, 2)
    error = ((answer.boxes() - boxes).abs() / sides).clamp(max=0.5).mean(dim=-1)
    return 0.5 * cross_entropy + 5 * error


def _mask_losses(logits: Tensor, masks: Tensor) -> Tensor:
    """The losses (B,) of logits for true masks, both (B, SIDE, SIDE): cross-entropy and Dice."""
    cross_entropy = F.binary_cross_entropy_with_logits(logits, masks, reduction="none")
    chances = logits.sigmoid()
    dice = 2 * (chances * masks).sum(dim=(1, 2)) / ((chances + masks).sum(dim=(1, 2)) + 1)
    return 5 * cross_entropy.mean(dim=(1, 2)) + 1 - dice


def fit(prompted: Prompted, path: Path, steps: int = STEPS, **settings: Any) -> None:
    """Train a head, and save it as `path`. `settings` are further arguments of the Trainer."""
    seed_everything(0, verbose=False)
    module = LocatorModule(prompted.features[0].shape[-1])
    defaults: dict[str, Any] = {"enable_checkpointing": False, "default_root_dir": path.parent}
    trainer = make_trainer({}, 1, max_steps=steps, **defaults, **settings)
    with user_errors():
        trainer.fit(module, DataLoader(prompted, BATCH_SIZE, shuffle=True, drop_last=True))
    tensors = {name: tensor.contiguous() for name, tensor in module.head.state_dict().items()}
    save_file(tensors, path, {"format_version": FORMAT_VERSION})
