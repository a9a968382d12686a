"""Train an adapter, from the start or from a stopped run's checkpoint."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lightning import LightningModule
from lightning.pytorch.loggers import CSVLogger

from rbsam.backbones.adapter import Provenance
from rbsam.backbones.devices import choose_device, choose_precision
from rbsam.errors import TrialFinished, UserError
from rbsam.measure.trainer import make_trainer, user_errors
from rbsam.store import digest
from rbsam.tracking.tracker import Tracker
from rbsam.training.callbacks import AdapterIO, BestAdapter, LastCheckpoint, ShowValidation
from rbsam.training.datamodule import LabelledDataModule

MIXED_PRECISION = {"fp32": "32-true", "fp16": "16-mixed", "bf16": "bf16-mixed"}


def fit(
    module: LightningModule,
    datamodule: LabelledDataModule,
    provenance: Provenance,
    folder: Path,
    settings: Mapping[str, Any],
    precision: str = "auto",
    tracker: Tracker | None = None,
    resume: Path | None = None,
) -> Path:
    """Train, and leave adapter.safetensors, last.ckpt and curves/ in `folder`.

    Args:
        module: A SonarSamLoRA, or any module that logs val/iou and saves the same parameters.
        datamodule: The training and validation images.
        provenance: What the adapter is trained on and how, to be saved in it.
        folder: The run folder.
        settings: The arguments of the Trainer.
        precision: auto, fp32, fp16 or bf16.
        tracker: Gets the curves too.
        resume: A stopped run's folder, or its last.ckpt.

    Returns:
        The path of the adapter that did best in validation.
    """
    tracker = tracker or Tracker()
    best, last = BestAdapter(folder), LastCheckpoint(folder, _identity(provenance, datamodule))
    device = choose_device(settings.get("accelerator", "auto"))
    trainer = make_trainer(
        settings,
        items=len(datamodule.train),
        callbacks=[ShowValidation(tracker), best, last],
        plugins=[AdapterIO(provenance)],
        logger=[CSVLogger(folder, name="curves"), *tracker.lightning_loggers()],
        default_root_dir=folder / "lightning",
        precision=MIXED_PRECISION[choose_precision(precision, device)],
        num_sanity_val_steps=0,
        reload_dataloaders_every_n_epochs=1,  # each epoch's loader is seeded by its number
        use_distributed_sampler=False,
    )
    if resume:
        resume = resume / "last.ckpt" if resume.is_dir() else resume
        last.check_resumable(resume, trainer)
    with user_errors():
        trainer.fit(module, datamodule=datamodule, ckpt_path=resume, weights_only=True)
    if trainer.fast_dev_run:  # type: ignore[attr-defined]
        raise TrialFinished("trainer.fast_dev_run: training and validation ran; nothing is kept.")
    if not Path(best.path).exists():
        raise UserError("The trainer's settings let no validation run, so no adapter was chosen.")
    return Path(best.path)


def _identity(provenance: Provenance, datamodule: LabelledDataModule) -> dict[str, Any]:
    """What a resumed run must share with the stopped one. It may go on for longer."""
    settings = asdict(provenance)
    settings |= settings.pop("recipe")
    free = ("epochs", "trainer.", "callbacks.")
    masks = []
    for image in (*datamodule.train, *datamodule.val):
        masks.append([target.mask for target in image.targets])
    shared = {key: value for key, value in settings.items() if not key.startswith(free)}
    return shared | {"masks": digest(masks)}
