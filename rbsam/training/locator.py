"""Train the locator's head, which ships as rbsam/outline/locator.safetensors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from lightning import LightningModule, seed_everything
from safetensors.torch import save_file
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from rbsam.detection.features import standardise
from rbsam.measure.trainer import make_trainer
from rbsam.outline.locator_head import EDGE_BINS, LocatorHead, shrink
from rbsam.training import locator_windows as windows
from rbsam.training.locator_windows import Example

STEPS, BATCH_SIZE, LEARNING_RATE = 1250, 24, 4e-3


class Prompted(Dataset[tuple[Any, ...]]):
    """Windows with their frozen features. Each reading turns one anew and draws a new prompt."""

    def __init__(self, examples: Sequence[Example], features: Sequence[np.ndarray]) -> None:
        self.examples, self.features = [], features
        for example in examples:
            grey = shrink(standardise(torch.from_numpy(example.grey)[None]))[0]
            self.examples.append(example._replace(grey=grey.numpy()))
        self.rng = np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        way = int(self.rng.integers(8))
        example = windows.turned(self.examples[index], way)
        if example.mask is None:  # any of its targets may be the first
            example = example._replace(boxes=self.rng.permutation(example.boxes))
        prompt, is_on_target = windows.draw_prompt(example, self.rng)
        box = example.boxes[0].clip(0, 1) if is_on_target else np.zeros(4)
        has_mask = is_on_target and example.mask is not None
        mask = example.mask if has_mask else np.zeros((EDGE_BINS, EDGE_BINS), np.float32)
        inputs = windows.turn_map(self.features[index], way), example.grey, np.float32(prompt)
        return *inputs, is_on_target, np.float32(box), has_mask, mask


class LocatorModule(LightningModule):
    """Fits a `LocatorHead` to the batches of `Prompted`."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.head = LocatorHead(channels)

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        features, grey, prompts, is_on_target, boxes, has_mask, masks = batch
        kept = F.dropout(features.new_ones(len(grey), 1, 1, features.shape[-1]).float(), 0.2)
        answer = self.head(features * kept, grey, prompts)

        # A side's true place is shared between the two bins that lie around it.
        bins = torch.arange(EDGE_BINS, device=self.device)
        places = (1 - (boxes[..., None] * (EDGE_BINS - 1) - bins).abs()).clamp(min=0)
        place_loss = -(places * answer.edges.log_softmax(dim=-1)).sum(dim=-1).mean(dim=-1)
        sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=0.1).repeat(1, 2)
        error = ((answer.boxes() - boxes).abs() / sides).mean(dim=-1).clamp(max=0.5)
        mask_loss = F.binary_cross_entropy_with_logits(answer.mask, masks, reduction="none")
        losses = {
            "presence": F.binary_cross_entropy_with_logits(answer.presence, is_on_target.float()),
            "box": ((0.5 * place_loss + 5 * error) * is_on_target).mean(),
            "mask": 8 * (mask_loss.mean(dim=(1, 2)) * has_mask).mean(),
        }
        self.log_dict(losses, prog_bar=True)
        return torch.stack(list(losses.values())).sum()

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=0.1, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, LEARNING_RATE, self.trainer.max_steps, pct_start=0.1
        )
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def fit(prompted: Prompted, path: Path, steps: int = STEPS, **settings: Any) -> None:
    """Train a head, and save it as `path`. `settings` are further arguments of the Trainer."""
    seed_everything(0, verbose=False)
    module = LocatorModule(prompted.features[0].shape[-1])
    defaults: dict[str, Any] = {"enable_checkpointing": False, "default_root_dir": path.parent}
    trainer = make_trainer({}, 1, max_steps=steps, **defaults, **settings)
    trainer.fit(module, DataLoader(prompted, BATCH_SIZE, shuffle=True, drop_last=True))
    tensors = {name: tensor.contiguous() for name, tensor in module.head.state_dict().items()}
    save_file(tensors, path, {"format_version": "1"})
