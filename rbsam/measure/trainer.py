"""Lightning's Trainer, set up the same way for every job."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException
from torch.utils.data import DataLoader
from tqdm import tqdm

from rbsam.backbones import devices
from rbsam.errors import WORKER_DIED, UserError
from rbsam.measure.frozen import FrozenRBSam, collate
from rbsam.training.batches import in_workers

WORKERS = 8  # at most, for each GPU
OUT_OF_MEMORY = "The GPU is out of memory. Use trainer=cpu or, in training, checkpointing=true."


def make_trainer(
    settings: Mapping[str, Any], items: int, callbacks: list[Callback], **arguments: Any
) -> Trainer:
    """A quiet Trainer on at most one device for each of `items`."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module=r"lightning\.")
    asked = settings.get("accelerator", "auto")
    accelerator, index = devices.choose_device(asked), asked.partition(":")[2]
    present = torch.cuda.device_count() if accelerator == "cuda" else 1
    wanted = settings.get("devices", 1)
    wanted = present if wanted == "auto" else wanted
    if accelerator != "cpu" and wanted > present:
        raise UserError(f"trainer.devices={wanted}, but this machine has {present} GPU(s).")
    processes = min(wanted, items)
    # Spawned, not relaunched: a relaunch would run the whole Hydra job, or multirun, again.
    spawn = DDPStrategy(start_method="spawn", find_unused_parameters=True, broadcast_buffers=False)
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    arguments = {**quiet, **arguments}
    return Trainer(
        accelerator=accelerator,
        devices=[int(index)] if index and accelerator == "cuda" else processes,
        strategy=spawn if processes > 1 else "auto",
        plugins=[LightningEnvironment()],  # a job under SLURM manages its own processes
        callbacks=[ShareCores(), *callbacks, StopWhenAsked()],
        enable_model_summary=False,
        **arguments,
    )


def predict(
    module: FrozenRBSam, tasks: Sequence[Any], models: int, settings: Mapping[str, Any]
) -> None:
    """Carry out tasks of up to `models` models each. Their rows are stored when this returns."""
    trainer = make_trainer(settings, len(tasks), [Progress(module.description, len(tasks))])
    device = trainer.strategy.root_device
    batch_size = module.batch_size(device, models)
    # Workers read ahead of a GPU. On a CPU they would only take its cores, and where they cannot
    # be forked they would run the user's script again.
    workers = min(WORKERS, torch.get_num_threads() // trainer.world_size, len(tasks) // batch_size)
    loader: DataLoader[Any] = DataLoader(
        tasks,  # type: ignore[arg-type]
        batch_size,
        collate_fn=partial(collate, module.checkpoint.backbone, module.image_size),
        pin_memory=device.type == "cuda",
        **in_workers(workers if devices.is_gpu(device) and sys.platform == "linux" else 0),
    )
    with user_errors():
        trainer.predict(module, loader, return_predictions=False)


@contextmanager
def user_errors() -> Iterator[None]:
    """A spawned process's UserError arrives as the text of a traceback. Raise it as itself."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(OUT_OF_MEMORY) from error
    except ProcessExitedException as error:
        raise UserError(WORKER_DIED) from error
    except ProcessRaisedException as error:
        _, found, message = str(error).rpartition("rbsam.errors.UserError: ")
        if found or "OutOfMemoryError" in message:
            raise UserError(message.strip() if found else OUT_OF_MEMORY) from error
        raise


class ShareCores(Callback):
    """Processes on one machine split its cores, where each would otherwise take them all."""

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        if trainer.world_size > 1 and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, torch.get_num_threads() // trainer.world_size))


class StopWhenAsked(Callback):
    """On SIGTERM, as SLURM sends it, Lightning would measure on, or end training as a success."""

    def on_predict_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.received_sigterm:
            raise SystemExit(128 + signal.SIGTERM)

    on_exception = on_predict_batch_end


class Progress(Callback):
    """A bar that counts images, where Lightning's counts batches."""

    def __init__(self, description: str, images: int) -> None:
        self.description, self.images = description, images

    def on_predict_start(self, trainer: Trainer, module: LightningModule) -> None:
        share = -(-self.images // trainer.world_size)
        hidden = not trainer.is_global_zero
        self.bar = tqdm(desc=self.description, total=share, unit="image", disable=hidden)

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        self.bar.update(len(batch.tasks))

    def on_predict_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.close()
