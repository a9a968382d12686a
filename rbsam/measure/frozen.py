"""A frozen model as a LightningModule. It predicts rows, and puts each batch in the store.

Measuring uses `predict`, because under DDP `test` and `validate` repeat samples to fill up.
"""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from lightning import Callback, LightningDataModule, LightningModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm import tqdm

from rbsam.backbones import devices
from rbsam.backbones.adapter import Adapter
from rbsam.backbones.backbone import Backbone
from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.loading import load_model
from rbsam.backbones.model import pad_to_square
from rbsam.errors import UserError
from rbsam.gtee.energy import Graphs
from rbsam.measure.trainer import make_trainer, user_errors, worker_arguments
from rbsam.store import Store

GPU_PIXELS = 2**24  # of inputs in a batch, times the models that each runs through
MOST_WORKERS = 8  # that read images for one GPU


class Batch(NamedTuple):
    """Some tasks, with their images ready for the encoder."""

    tasks: Sequence[Any]
    resized: list[Tensor]  # each (h, w) uint8, its longer side the input size
    graphs: Graphs


def collate(backbone: Backbone, image_size: int, tasks: Sequence[Any]) -> Batch:
    """Do all that needs no model: read and resize the tasks' images."""
    resized = [torch.from_numpy(backbone.resize(task.sample.grey(), image_size)) for task in tasks]
    grey = torch.stack([pad_to_square(image, image_size) for image in resized])
    return Batch(tasks, resized, Graphs(grey))


class FrozenModule(LightningModule):
    """A subclass gives `predict_step`. The weights load where they run, so DDP sends little."""

    description: str  # beside the progress bar

    def __init__(
        self,
        store: Store,
        checkpoint: Checkpoint,
        image_size: int,
        precision: str,
        adapter: Adapter | None = None,
    ) -> None:
        super().__init__()
        checkpoint.backbone.check_image_size(image_size)
        self.store, self.checkpoint, self.adapter = store, checkpoint, adapter
        self.image_size, self.precision = image_size, precision

    def setup(self, stage: str) -> None:
        self.model = load_model(self.checkpoint, self.adapter, self.precision)

    def batch_size(self, device: torch.device, models: int) -> int:
        """Return how many images to measure together, if each runs through so many `models`."""
        return max(1, GPU_PIXELS // models // self.image_size**2) if devices.is_gpu(device) else 1

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, _: int) -> Batch:
        resized = [image.to(device, non_blocking=device.type == "cuda") for image in batch.resized]
        return batch._replace(resized=resized)

    def check_finite(self, values: Tensor, name: str) -> None:
        """Keep an overflow on the image `name` out of the store."""
        if not values.isfinite().all():
            raise UserError(
                f"{name} gave values that are not finite at precision={self.precision}."
            )


class TaskDataModule(LightningDataModule):
    """Serves `tasks` in batches that suit `module` and the Trainer's device."""

    def __init__(self, module: FrozenModule, tasks: Sequence[Any]) -> None:
        super().__init__()
        self.module, self.tasks = module, tasks

    def predict_dataloader(self) -> DataLoader[Any]:
        assert self.trainer is not None
        module, device = self.module, self.trainer.strategy.root_device
        batch_size = module.batch_size(device, max(len(task.repeats) for task in self.tasks))
        # Workers read ahead of a GPU. On a CPU they would only take its cores, and where they
        # cannot be forked they would run the user's script again.
        workers = 0
        if devices.is_gpu(device) and sys.platform == "linux":
            workers = min(MOST_WORKERS, torch.get_num_threads(), len(self.tasks) // batch_size)
        return DataLoader(
            self.tasks,  # type: ignore[arg-type]
            batch_size=batch_size,
            collate_fn=partial(collate, module.checkpoint.backbone, module.image_size),
            pin_memory=device.type == "cuda",
            **worker_arguments(workers),
        )


def predict(module: FrozenModule, tasks: Sequence[Any], settings: Mapping[str, Any]) -> None:
    """Carry out `tasks` under a Trainer with `settings`. Their rows are stored on return."""
    trainer = make_trainer(
        settings,
        items=len(tasks),
        callbacks=[ImageProgress(module.description, len(tasks))],
        default_root_dir=module.store.root,
        enable_checkpointing=bool(settings.get("callbacks")),
        enable_progress_bar=bool(settings.get("callbacks")),
    )
    with user_errors():
        trainer.predict(module, TaskDataModule(module, tasks), return_predictions=False)


class ImageProgress(Callback):
    """A bar that counts images, where Lightning's counts batches."""

    def __init__(self, description: str, images: int) -> None:
        self.description, self.images = description, images

    def on_predict_start(self, trainer: Trainer, module: LightningModule) -> None:
        share = -(-self.images // trainer.world_size)
        hidden = not trainer.is_global_zero or trainer.progress_bar_callback is not None
        self.bar = tqdm(desc=self.description, total=share, unit="image", disable=hidden)

    def on_predict_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Batch, *_: int
    ) -> None:
        self.bar.update(len(batch.tasks))

    def on_predict_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.close()
