"""Labelled images as the comparator's training and validation batches."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from rbsam.backbones.backbone import Backbone
from rbsam.data import rle
from rbsam.data.augment import augment
from rbsam.measure.labelled import LabelledImage


class Item(NamedTuple):
    """One image with all its targets, which share its encoding."""

    resized: Tensor  # (h, w) uint8, its longer side the input size
    masks: Tensor  # (N, H, W)
    boxes: Tensor  # (N, 4), on the masks' grid


@dataclass
class Items(Dataset[Item]):
    """Augmented where there is a seed, and then the same for the same seed."""

    images: Sequence[LabelledImage]
    backbone: Backbone
    image_size: int
    seed: tuple[int, int] | None = None

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Item:
        image = self.images[index]
        grey = image.sample.grey()
        masks = [rle.decode(target.mask, grey.shape) for target in image.targets]
        if self.seed is None:
            boxes = torch.tensor([target.box for target in image.targets])
            resized = torch.from_numpy(self.backbone.resize(grey, self.image_size))
            return Item(resized, torch.from_numpy(np.stack(masks)), boxes)
        shape, rng = (
            self.backbone.resized_shape(grey.shape, self.image_size),
            np.random.default_rng([*self.seed, index]),
        )
        resized, soft_masks, boxes = map(torch.from_numpy, augment(grey, masks, shape, rng))
        return Item(resized, soft_masks, boxes.float())


def in_workers(workers: int) -> dict[str, Any]:
    """A DataLoader's arguments for them. joblib sets a way of starting them that does not work."""
    start = "fork" if sys.platform == "linux" else "spawn"
    return {"num_workers": workers, "multiprocessing_context": start} if workers else {}


def training_loader(
    items: Items, batch_size: int, rank: int, world: int, workers: int
) -> DataLoader[Item]:
    """This process's share of one epoch. Order and views follow from the seed, so a run resumes."""
    assert items.seed is not None
    sampler: DistributedSampler[int] = DistributedSampler(items, world, rank, seed=items.seed[0])
    sampler.set_epoch(items.seed[1])
    return DataLoader(
        items, batch_size, sampler=list(sampler), collate_fn=list, **in_workers(workers)
    )


def validation_loader(items: Items, rank: int, world: int) -> DataLoader[Item]:
    """Every image exactly once over all processes; a short share ends with an empty batch."""
    batches = [
        [i] if i < len(items) else [] for i in range(rank, len(items) + -len(items) % world, world)
    ]
    return DataLoader(items, batch_sampler=batches, collate_fn=list)
