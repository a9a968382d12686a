"""Labelled images as the comparator's training and validation batches."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from rbsam.backbones.backbone import Backbone
from rbsam.data import rle
from rbsam.measure.labelled import LabelledImage
from rbsam.training.augment import augment

# How a loader starts its workers. The way that joblib sets for its jobs would fail.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


class TrainingImage(NamedTuple):
    """One image with all its targets, which share its encoding. A batch is a list of these."""

    resized: Tensor  # (h, w) uint8, its longer side the input size
    masks: Tensor  # (N, H, W)
    boxes: Tensor  # (N, 4), on the masks' grid


@dataclass
class TrainingImages(Dataset[TrainingImage]):
    """Images that are augmented if there is a `seed`, and then in the same way for the same one."""

    images: Sequence[LabelledImage]
    backbone: Backbone
    image_size: int
    seed: tuple[int, int] | None = None  # the run's seed, and the epoch

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> TrainingImage:
        image = self.images[index]
        grey = image.sample.grey()
        decoded = [rle.decode(target.mask, grey.shape) for target in image.targets]
        masks = torch.from_numpy(np.stack(decoded))
        if self.seed is None:
            resized = torch.from_numpy(self.backbone.resize(grey, self.image_size))
            boxes = torch.tensor([target.box for target in image.targets])
            return TrainingImage(resized, masks, boxes)
        shape = self.backbone.resized_shape(grey.shape, self.image_size)
        [seed] = np.random.SeedSequence([*self.seed, index]).generate_state(1)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(seed))
            return TrainingImage(*augment(torch.tensor(grey), masks, shape))


class LabelledDataModule(LightningDataModule):
    """The training and validation images. It is given no test image.

    Args:
        train, val: The images of each part.
        backbone: Knows how its input is resized.
        image_size: The encoder's input, in pixels.
        batch_size: The images in one optimiser step of each process. The Trainer's
            `accumulate_grad_batches` splits them into passes.
        workers: The processes that load and augment images.
        seed: Fixes each epoch's order and augmentation, so that a stopped run resumes exactly.
    """

    def __init__(
        self,
        train: Sequence[LabelledImage],
        val: Sequence[LabelledImage],
        backbone: Backbone,
        image_size: int = 1024,
        batch_size: int = 4,
        workers: int = 0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.train, self.val, self.backbone = train, val, backbone
        self.image_size, self.batch_size = image_size, batch_size
        self.workers, self.seed = workers, seed

    def train_dataloader(self) -> DataLoader[TrainingImage]:
        """Return this process's share of the current epoch."""
        trainer = self.trainer
        assert trainer is not None
        seed = self.seed, trainer.current_epoch
        images = TrainingImages(self.train, self.backbone, self.image_size, seed)
        order: DistributedSampler[int] = DistributedSampler(
            images, trainer.world_size, trainer.global_rank, seed=self.seed
        )
        order.set_epoch(trainer.current_epoch)
        return DataLoader(
            images,
            batch_size=self.batch_size // trainer.accumulate_grad_batches,
            sampler=list(order),
            collate_fn=list,
            num_workers=self.workers,
            multiprocessing_context=START_METHOD if self.workers else None,
        )

    def val_dataloader(self) -> DataLoader[TrainingImage]:
        """Return this process's share, in which no image is repeated to fill up."""
        trainer = self.trainer
        assert trainer is not None
        shares = range(trainer.global_rank, len(self.val), trainer.world_size)
        batches = [[index] for index in shares]
        if len(batches) * trainer.world_size < len(self.val):
            batches.append([])  # every process must take as many steps
        images = TrainingImages(self.val, self.backbone, self.image_size)
        return DataLoader(images, batch_sampler=batches, collate_fn=list)
