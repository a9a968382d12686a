"""Frozen RB-SAM as a LightningModule. It predicts rows, and puts each batch in the store.

Measuring uses `predict`, because under DDP `test` and `validate` repeat samples to fill up.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from lightning import LightningModule
from torch import Tensor

from rbsam.backbones import devices
from rbsam.backbones.adapter import Adapter
from rbsam.backbones.backbone import Backbone
from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.loading import load_model
from rbsam.backbones.model import pad_to_square
from rbsam.errors import UserError
from rbsam.gtee.energy import Graphs, components
from rbsam.measure.components import ComponentsTask, row_name
from rbsam.store import Store

GPU_PIXELS = 2**24  # of inputs in a batch, times the models that each runs through


class Batch(NamedTuple):
    tasks: Sequence[Any]
    resized: list[Tensor]  # each (h, w) uint8, its longer side the input size
    graphs: Graphs


def collate(backbone: Backbone, image_size: int, tasks: Sequence[Any]) -> Batch:
    """All that needs no model: reading and resizing the tasks' images, and their graphs."""
    resized = [torch.from_numpy(backbone.resize(task.sample.grey(), image_size)) for task in tasks]
    grey = torch.stack([pad_to_square(image, image_size) for image in resized])
    return Batch(tasks, resized, Graphs(grey))


class FrozenRBSam(LightningModule):
    """The weights load in the process that runs them, so DDP has little to send."""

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
        self.model = load_model(self.checkpoint, self.adapter)

    def batch_size(self, device: torch.device, models: int) -> int:
        """Images measured together, if each runs through so many models."""
        return max(1, GPU_PIXELS // models // self.image_size**2) if devices.is_gpu(device) else 1

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, _: int) -> Batch:
        def moved(tensors: Sequence[Tensor]) -> list[Tensor]:
            return [tensor.to(device, non_blocking=device.type == "cuda") for tensor in tensors]

        return Batch(batch.tasks, moved(batch.resized), batch.graphs)

    def check_finite(self, values: Tensor, name: str) -> None:
        """Keep an overflow out of the store."""
        if not values.isfinite().all():
            raise UserError(
                f"{name} gave values that are not finite at precision={self.precision}."
            )


class ComponentsModule(FrozenRBSam):
    """Measures g_local, D and M of the candidates."""

    description = "Measuring candidates"

    def batch_size(self, device: torch.device, models: int) -> int:
        # Enough tokens for efficient products, and few enough that a kill loses little.
        return max(super().batch_size(device, models), 4 * 256**2 // self.image_size**2)

    def predict_step(self, batch: Batch) -> None:
        tasks: Sequence[ComponentsTask] = batch.tasks
        base, wanted = tasks[0].base, list(dict.fromkeys(x for t in tasks for x in t.extras))
        images = self.model.inputs(batch.resized, self.image_size)
        with devices.autocast(self.device.type, self.precision):
            measured = components(
                self.model.image_encoder, images, batch.graphs, wanted, base
            ).cpu()
        for task, values in zip(tasks, measured):
            self.check_finite(values, task.sample.name)
            row_of = dict(zip(wanted, values.tolist()))
            self.store.write(task.entry, {row_name(base, x): row_of[x] for x in task.extras})
