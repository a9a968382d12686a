"""SonarSAM-LoRA, the supervised comparator, as a LightningModule."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from lightning import LightningModule
from torch import Tensor
from torch.utils.data import DataLoader
from torchmetrics import Metric

from rbsam.backbones.adapter import Provenance, write_adapter
from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.encoder import Embedding
from rbsam.backbones.loading import load_model
from rbsam.backbones.lora import add_lora, trained_parameters
from rbsam.backbones.model import Model, PromptBatch
from rbsam.data.prompts import Example
from rbsam.errors import UserError
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.scoring import pixel_counts
from rbsam.report.tracking import Tracker
from rbsam.store import digest
from rbsam.training.batches import Item, Items, training_loader, validation_loader

FORMAT_VERSION = 1  # of last.ckpt
EXAMPLES = 4  # validation images shown to the logger


@dataclass(frozen=True)
class Recipe:
    """How to train. The defaults are SonarSAM's."""

    epochs: int = 30
    warmup_epochs: float = 1
    lr: float = 3e-4
    weight_decay: float = 5e-5
    batch_size: int = 4  # images in each process's optimiser step
    accumulate: int = 4  # passes that a batch is split into
    checkpointing: bool = False
    quality_loss: bool = False
    workers: int = 0
    seed: int = 0


def losses(model: Model, embedding: Embedding, item: Item, quality_loss: bool) -> dict[str, Tensor]:
    """The loss terms of one image, each a mean over its targets."""
    truth = item.masks
    shape = truth.shape[1], truth.shape[2]
    logits, quality = model.decode(embedding, PromptBatch(item.boxes), shape).alternatives()
    token0 = model.restore(logits[:, 0].float(), shape)  # the mask that token-0 scores
    soft = token0.sigmoid()
    dice = (2 * (soft * truth).sum((1, 2)) + 1) / ((soft + truth).sum((1, 2)) + 1)
    terms = {"bce": F.binary_cross_entropy_with_logits(token0, truth), "dice": 1 - dice.mean()}
    if quality_loss:
        masks = torch.stack([model.restore(three, shape) > 0 for three in logits.detach().float()])
        shared = (masks * truth[:, None]).sum((2, 3))  # (N, 3)
        iou = shared / ((masks + truth[:, None]).sum((2, 3)) - shared)
        terms["quality"] = F.mse_loss(quality.float(), iou)
    return terms


class PooledIoU(Metric):
    """TP / (TP + FP + FN) in percent, from int64 counts summed over images and processes."""

    counts: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("counts", torch.zeros(3, dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, predicted: Tensor, truth: Tensor) -> None:
        self.counts += pixel_counts(predicted, truth)

    def compute(self) -> Tensor:
        return 100 * self.counts[0] / self.counts.sum()


class SonarSamLoRA(LightningModule):
    """Keeps the adapter of the best validation IoU at `adapter_path`. It gets no test image."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        provenance: Provenance,
        recipe: Recipe,
        train: Sequence[LabelledImage],
        val: Sequence[LabelledImage],
        adapter_path: Path,
        tracker: Tracker,
    ) -> None:
        super().__init__()
        checkpoint.backbone.check_lora()
        self.checkpoint, self.provenance, self.recipe = checkpoint, provenance, recipe
        self.train_images, self.val_images = train, val
        self.adapter_path, self.tracker = adapter_path, tracker
        self.val_iou = PooledIoU()
        self.best: dict[str, Any] = {"iou": -1.0}
        self.step_terms: list[dict[str, Tensor]] = []
        self.examples: list[Example] = []
        self.strict_loading = False  # checkpoints leave the frozen weights out

    def setup(self, stage: str) -> None:
        torch.manual_seed(self.recipe.seed)
        self.model = load_model(self.checkpoint)
        self.model.image_encoder.checkpointing = self.recipe.checkpointing
        add_lora(self.model, self.provenance.rank, self.recipe.quality_loss)

    def embed(self, batch: Sequence[Item]) -> list[Embedding]:
        """The embedding of each image."""
        images = self.model.inputs([item.resized for item in batch], self.provenance.image_size)
        return self.model.image_encoder(images, self.provenance.repeat).per_image()

    def training_step(self, batch: list[Item]) -> Tensor:
        pairs = zip(self.embed(batch), batch)
        by_image = [losses(self.model, *pair, self.recipe.quality_loss) for pair in pairs]
        terms = _means(by_image)
        loss = torch.stack(list(terms.values())).sum()
        self._check_finite(loss, "The loss")
        self.step_terms.append({k: v.detach() for k, v in (terms | {"loss": loss}).items()})
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        curves = {f"train/{name}": value.item() for name, value in _means(self.step_terms).items()}
        self.step_terms.clear()
        if self.trainer.is_global_zero:
            self.tracker.scalars(
                curves | {"train/lr": optimizer.param_groups[0]["lr"]}, self.global_step + 1
            )

    def validation_step(self, batch: list[Item], index: int) -> None:
        for item in batch:
            shape = item.masks.shape[1], item.masks.shape[2]
            logits, _ = self.model.decode(
                self.embed(batch)[0], PromptBatch(item.boxes), shape
            ).alternatives()
            self._check_finite(logits, "The model's output")
            predicted = self.model.restore(logits[:, 0].float(), shape) > 0
            self.val_iou.update(predicted, item.masks)
            if index < EXAMPLES and self.trainer.is_global_zero:
                image = self.val_images[index * self.trainer.world_size]
                truth, mask = item.masks[0].cpu().numpy(), predicted[0].cpu().numpy()
                box = image.targets[0].box
                self.examples.append(
                    Example(image.sample.name, image.sample.grey(), truth, box, {"lora": mask})
                )

    def on_validation_epoch_end(self) -> None:
        iou = self.val_iou.compute().item()
        self.val_iou.reset()
        if iou > self.best["iou"]:
            tensors = {
                k: v.detach().cpu().clone() for k, v in trained_parameters(self.model).items()
            }
            self.best = {"iou": iou, "epoch": self.current_epoch + 1, "tensors": tensors}
            self._write_best()
        if self.trainer.is_global_zero:
            self.tracker.scalars({"val/iou": iou}, self.global_step)
            self.tracker.examples("val/examples", self.examples, self.global_step)
        self.examples = []
        self.print(
            f"Epoch {self.current_epoch + 1} of {self.recipe.epochs}: validation IoU {iou:.2f}% "
            f"(best {self.best['iou']:.2f}%, epoch {self.best['epoch']})"
        )

    def configure_optimizers(self) -> Any:
        recipe = self.recipe
        parameters = trained_parameters(self.model).values()
        optimizer = torch.optim.Adam(parameters, recipe.lr, weight_decay=recipe.weight_decay)
        per_epoch = math.ceil(len(self.train_images) / self.trainer.world_size / recipe.batch_size)
        warmup, steps = round(recipe.warmup_epochs * per_epoch), recipe.epochs * per_epoch

        def factor(step: int) -> float:
            if step < warmup:
                return (step + 1) / warmup
            return (1 + math.cos(math.pi * (step - warmup) / max(1, steps - warmup))) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def train_dataloader(self) -> DataLoader[Item]:
        recipe = self.recipe
        items = Items(
            self.train_images,
            self.checkpoint.backbone,
            self.provenance.image_size,
            (recipe.seed, self.current_epoch),
        )
        at_once = recipe.batch_size // recipe.accumulate
        return training_loader(
            items, at_once, self.global_rank, self.trainer.world_size, recipe.workers
        )

    def val_dataloader(self) -> DataLoader[Item]:
        items = Items(self.val_images, self.checkpoint.backbone, self.provenance.image_size)
        return validation_loader(items, self.global_rank, self.trainer.world_size)

    def identity(self) -> dict[str, Any]:
        """What a resumed run must share with the stopped one."""
        free = ("epochs", "accumulate", "checkpointing", "workers")
        settings = asdict(self.provenance) | asdict(self.recipe)
        masks = [
            [t.mask for t in image.targets] for image in (*self.train_images, *self.val_images)
        ]
        return {key: settings[key] for key in settings if key not in free} | {
            "masks": digest(masks),
            "trainer.devices": self.trainer.num_devices,  # it sets the length of the schedule
        }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trained = trained_parameters(self.model)
        checkpoint["state_dict"] = {
            f"model.{name}": value.detach() for name, value in trained.items()
        }
        checkpoint["rbsam"] = {
            "version": FORMAT_VERSION,
            "identity": self.identity(),
            "best": self.best,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.best = checkpoint["rbsam"]["best"]
        self._write_best()

    def _write_best(self) -> None:
        if self.trainer.is_global_zero:
            tensors = {name: tensor.numpy() for name, tensor in self.best["tensors"].items()}
            write_adapter(self.adapter_path, tensors, self.provenance)

    def _check_finite(self, values: Tensor, what: str) -> None:
        if not values.isfinite().all():
            raise UserError(
                f"{what} is not finite in epoch {self.current_epoch + 1}. "
                "Lower lr, or set precision=fp32.\n"
                f"What earlier epochs saved in {self.adapter_path.parent} is untouched."
            )


def _means(terms: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.stack([each[name] for each in terms]).mean() for name in terms[0]}
