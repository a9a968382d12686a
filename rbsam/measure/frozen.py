"""A frozen model as a LightningModule. It predicts rows, and puts each batch in the store.

Measuring uses `predict`, because under DDP `test` and `validate` repeat samples to fill up.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import Callback, LightningDataModule, LightningModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm import tqdm

from rbsam.backbones import devices
from rbsam.backbones.adapter import Adapter
from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.loading import load_model
from rbsam.backbones.model import pad_to_square
from rbsam.data.samples import Sample
from rbsam.errors import UserError
from rbsam.gtee.energy import Graphs
from rbsam.measure.claims import claim
from rbsam.measure.identity import in_threads
from rbsam.measure.trainer import make_trainer, user_errors
from rbsam.store import Store

GPU_PIXELS = 2**24  # of inputs in a batch, times the models that each runs through
MOST_READERS = 8  # threads that read the images of one batch


class Batch(NamedTuple):
    """Some tasks, with their images as `FrozenModule.read_image` gives them."""

    tasks: Sequence[Any]
    images: list[Tensor]  # each (h, w) uint8, on the CPU


class FrozenModule(LightningModule):
    """A subclass gives `measure`. The weights load where they run, so DDP sends little."""

    description: str  # beside the progress bar
    shares_work = False  # whether it leaves to other jobs the images that they have claimed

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
        if not hasattr(self, "model"):
            self.model = load_model(self.checkpoint, self.adapter, self.precision)

    def batch_size(self, device: torch.device, models: int) -> int:
        """Return how many images to measure together, if each runs through so many `models`."""
        return max(1, GPU_PIXELS // models // self.image_size**2) if devices.is_gpu(device) else 1

    def read_image(self, sample: Sample) -> np.ndarray:
        """Return the sample's pixels (h, w) uint8, with the input size as their longer side."""
        return self.checkpoint.backbone.resize(sample.grey(), self.image_size)

    def collate(self, tasks: Sequence[Any]) -> Batch:
        """Read the tasks' images.

        Threads do so, and not a loader's processes: a forked one may hang on another thread's
        lock, and a spawned one would run the user's script again.
        """
        readers = min(MOST_READERS, torch.get_num_threads())
        images = in_threads(self.read_image, [task.sample for task in tasks], readers)
        return Batch(tasks, [torch.from_numpy(image) for image in images])

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, _: int) -> Batch:
        return batch  # the graphs are built on the CPU, so `encoder_inputs` moves the images

    def predict_step(self, batch: Batch) -> None:
        if not self.shares_work:
            self.measure(batch)
            return
        with claim(self.store, batch.tasks) as claimed:
            if claimed:
                images = [batch.images[index] for index in claimed]
                self.measure(Batch(list(claimed.values()), images))

    def measure(self, batch: Batch) -> None:
        """Carry out the batch's tasks, and put their rows in the store."""
        raise NotImplementedError

    def encoder_inputs(self, batch: Batch) -> tuple[Tensor, Graphs]:
        """Return the normalised images (B, 3, size, size) on the device, and their graphs."""
        is_cuda = self.device.type == "cuda"
        moved = [image.to(self.device, non_blocking=is_cuda) for image in batch.images]
        grey = torch.stack([pad_to_square(image, self.image_size) for image in batch.images])
        return self.model.inputs(moved, self.image_size), Graphs(grey)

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
        return DataLoader(
            self.tasks,  # type: ignore[arg-type]
            batch_size=batch_size,
            collate_fn=module.collate,
            pin_memory=device.type == "cuda",
        )


def predict(
    module: FrozenModule, tasks: Sequence[Any], settings: Mapping[str, Any], may_spread: bool
) -> None:
    """Carry out `tasks` under a Trainer with `settings`. Their rows are stored on return.

    Without `may_spread`, only the first of the Trainer's devices is used, from this process.
    """
    trainer = make_trainer(
        settings,
        items=len(tasks) if may_spread else 1,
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
