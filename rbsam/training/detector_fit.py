"""Train the detector's head, and keep its best epoch."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

from rbsam.backbones.devices import recycle_memory
from rbsam.errors import TrialFinished, UserError
from rbsam.measure.trainer import make_trainer, user_errors
from rbsam.tracking.tracker import Tracker
from rbsam.training.detector_data import WindowsDataModule


def fit_head(
    module: LightningModule,
    data: WindowsDataModule,
    folder: Path,
    settings: Mapping[str, Any],
    tracker: Tracker,
) -> float:
    """Train `module`, leave it with the weights of its best val/ap50, and return that value.

    Args:
        module: A WreckDetector.
        data: The windows.
        folder: The run folder, which gets curves/.
        settings: The arguments of the Trainer.
        tracker: Gets the curves too.
    """
    recycle_memory()
    with TemporaryDirectory(prefix=".", dir=folder) as scratch:
        best = ModelCheckpoint(scratch, monitor="val/ap50", mode="max", save_weights_only=True)
        trainer = make_trainer(
            settings,
            items=len(data.train),
            callbacks=[best],
            logger=[CSVLogger(folder, name="curves"), *tracker.lightning_loggers()],
            num_sanity_val_steps=0,
        )
        data.prepare_data()  # here, so that further processes need no pictures and never wait
        with user_errors():
            trainer.fit(module, datamodule=data)
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            raise TrialFinished(
                "trainer.fast_dev_run: training and validation ran; nothing is kept."
            )
        if not best.best_model_path:
            raise UserError("The trainer's settings let no validation run, so no head was chosen.")
        checkpoint = torch.load(best.best_model_path, map_location="cpu", weights_only=True)
    module.load_state_dict(checkpoint["state_dict"])
    return float(module.ap50)  # type: ignore[arg-type]
