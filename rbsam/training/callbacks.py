"""What training keeps: the best adapter, a checkpoint to resume from, and example masks."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from safetensors.torch import load_file
from torch import Tensor

from rbsam.backbones.adapter import Provenance, write_adapter
from rbsam.data.prompts import Example
from rbsam.errors import UserError
from rbsam.tracking.tracker import Tracker
from rbsam.writing import write_bytes

FORMAT_VERSION = 1  # of last.ckpt
EXAMPLES = 4  # validation images shown to the tracker
# The settings behind the parts of a run's identity that are not settings themselves.
SETTING_OF = {"weights": "backbone", **dict.fromkeys(["groups", "images", "masks"], "data or fold")}


class AdapterIO(TorchCheckpointIO):
    """Saves a checkpoint as an adapter if its name ends in .safetensors, and always atomically."""

    def __init__(self, provenance: Provenance) -> None:
        super().__init__()
        self.provenance = provenance

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        if Path(path).suffix == BestAdapter.FILE_EXTENSION:
            state = checkpoint["state_dict"].items()
            tensors = {name.removeprefix("model."): value.cpu().numpy() for name, value in state}
            write_adapter(Path(path), tensors, self.provenance)
        else:
            content = io.BytesIO()
            torch.save(checkpoint, content)
            write_bytes(Path(path), content.getvalue())


class BestAdapter(ModelCheckpoint):
    """Keeps the epoch of the best val/iou as adapter.safetensors in `folder`.

    Every full checkpoint gets a copy, so that a run which resumes in a new folder has it too.
    """

    FILE_EXTENSION = ".safetensors"

    def __init__(self, folder: Path) -> None:
        super().__init__(
            folder,
            "adapter",
            monitor="val/iou",
            mode="max",
            save_weights_only=True,
            enable_version_counter=False,
        )
        self.path = self.format_checkpoint_name({})

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.is_global_zero and self.best_model_score is not None:
            best = {"iou": self.best_model_score.item(), "tensors": load_file(self.path)}
            checkpoint.setdefault("rbsam", {})["best"] = best

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        best = checkpoint["rbsam"].get("best")
        if best:
            trainer.strategy.save_checkpoint({"state_dict": best["tensors"]}, self.path)
            self.best_model_score = self.kth_value = torch.tensor(best["iou"])
            self.best_model_path = self.kth_best_model_path = self.path
            self.best_k_models = {self.path: self.best_model_score}


class LastCheckpoint(ModelCheckpoint):
    """Ends every epoch by writing last.ckpt to `folder`.

    `identity` holds all that a resumed run must share with the stopped one.
    """

    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        super().__init__(folder, "last", save_on_train_epoch_end=True, enable_version_counter=False)
        self.identity = identity

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        ours = checkpoint.setdefault("rbsam", {})
        ours.update(version=FORMAT_VERSION, identity=self._identity(trainer))

    def check_resumable(self, path: Path, trainer: Trainer) -> None:
        """Refuse a checkpoint that is damaged, or that another training wrote."""
        if not path.is_file():
            raise UserError(f"resume: {path} does not exist. A run saves it when an epoch ends.")
        damage = EOFError, OSError, RuntimeError, LookupError, TypeError, pickle.UnpicklingError
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            saved, finished = checkpoint["rbsam"], checkpoint["epoch"] + 1
        except damage as error:
            raise UserError(f"resume: {path} is damaged, or is not rbsam's last.ckpt.") from error
        if saved["version"] > FORMAT_VERSION:
            raise UserError(
                f"resume: {path} has format {saved['version']}; it needs a newer rbsam."
            )
        identity = self._identity(trainer)
        for key in identity | saved["identity"]:
            before, now = saved["identity"].get(key), identity.get(key)
            if before != now:
                what = SETTING_OF.get(key) or f"{key} ({before}, not {now})"
                raise UserError(
                    f"resume: {path} was trained with another {what}. Repeat its settings."
                )
        if 0 <= (trainer.max_epochs or -1) < finished:
            raise UserError(
                f"resume: {path} has finished {finished} epochs; epochs must be no less."
            )

    def _identity(self, trainer: Trainer) -> dict[str, Any]:
        return self.identity | {"trainer.devices": trainer.num_devices}  # it sets the schedule


class ShowValidation(Callback):
    """Prints each validation's IoU, and hands its first masks to `tracker`."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.examples: list[Example] = []

    def on_validation_batch_end(  # type: ignore[override]
        self, trainer: Trainer, module: LightningModule, masks: Tensor, batch: Any, index: int
    ) -> None:
        if batch and index < EXAMPLES and trainer.is_global_zero:
            image = trainer.datamodule.val[index * trainer.world_size]  # type: ignore[attr-defined]
            truth, predicted = batch[0].masks[0].cpu().numpy(), masks[0].cpu().numpy()
            sample, box = image.sample, image.targets[0].box
            self.examples.append(
                Example(sample.name, sample.grey(), truth, box, {"lora": predicted})
            )

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero and not trainer.sanity_checking:
            self.tracker.examples("val/examples", self.examples, trainer.global_step)
            iou = trainer.callback_metrics["val/iou"]
            epoch = f"Epoch {trainer.current_epoch + 1}"
            if trainer.max_epochs != -1:
                epoch += f" of {trainer.max_epochs}"
            module.print(f"{epoch}: validation IoU {iou:.2f}%")
        self.examples = []
