"""Train the comparator, from the start or from a stopped run's checkpoint."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar

from rbsam.backbones.devices import choose_device, choose_precision
from rbsam.errors import UserError
from rbsam.measure.trainer import make_trainer, user_errors
from rbsam.training.lora import FORMAT_VERSION, SonarSamLoRA

MIXED = {"fp32": "32-true", "fp16": "16-mixed", "bf16": "bf16-mixed"}
SETTING_OF = {"weights": "backbone", **dict.fromkeys(["groups", "images", "masks"], "data or fold")}


def fit(
    module: SonarSamLoRA, settings: Mapping[str, Any], precision: str, resume: Path | None
) -> None:
    """Every epoch ends by writing last.ckpt beside the adapter."""
    precision = choose_precision(precision, choose_device(settings.get("accelerator", "auto")))
    last = ModelCheckpoint(
        module.adapter_path.parent,
        "last",
        save_on_train_epoch_end=True,
        enable_version_counter=False,
    )
    trainer = make_trainer(
        settings,
        len(module.train_images),
        callbacks=[last, TQDMProgressBar()],
        enable_checkpointing=True,
        enable_progress_bar=True,
        max_epochs=module.recipe.epochs,
        accumulate_grad_batches=module.recipe.accumulate,
        precision=MIXED[precision],
        num_sanity_val_steps=0,
        reload_dataloaders_every_n_epochs=1,  # each epoch's loader is seeded by its number
        use_distributed_sampler=False,
    )
    module.trainer = trainer
    if resume:
        resume = resume / "last.ckpt" if resume.is_dir() else resume
        _check_resumable(resume, module)
    with user_errors():
        trainer.fit(module, ckpt_path=resume, weights_only=True)


def _check_resumable(path: Path, module: SonarSamLoRA) -> None:
    if not path.is_file():
        raise UserError(f"resume: {path} does not exist. A run saves it when an epoch ends.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        saved, finished = checkpoint["rbsam"], checkpoint["epoch"] + 1
    except (
        EOFError,
        OSError,
        RuntimeError,
        LookupError,
        TypeError,
        pickle.UnpicklingError,
    ) as error:
        raise UserError(f"resume: {path} is damaged, or is not rbsam's last.ckpt.") from error
    if saved["version"] > FORMAT_VERSION:
        raise UserError(f"resume: {path} has format {saved['version']}; it needs a newer rbsam.")
    for key, value in module.identity().items():
        if saved["identity"][key] != value:
            was = SETTING_OF.get(key) or f"{key} ({saved['identity'][key]}, not {value})"
            raise UserError(f"resume: {path} was trained with another {was}. Repeat its settings.")
    if finished > module.recipe.epochs:
        raise UserError(f"resume: {path} has finished {finished} epochs; epochs must be no less.")
