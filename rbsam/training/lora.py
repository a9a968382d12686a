"""SonarSAM-LoRA, the supervised comparator, as a LightningModule."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from lightning import LightningModule
from torch import Tensor
from torchmetrics.classification import BinaryJaccardIndex

from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.encoder import Embedding
from rbsam.backbones.loading import load_model
from rbsam.backbones.lora import add_lora, trained_parameters
from rbsam.backbones.model import Model, PromptBatch
from rbsam.backbones.repeats import SAM, Repeat
from rbsam.errors import UserError
from rbsam.training.datamodule import TrainingImage


def losses(
    model: Model, embedding: Embedding, image: TrainingImage, quality_loss: bool
) -> dict[str, Tensor]:
    """Return one image's loss terms by name, each a mean over its targets."""
    truth = image.masks
    shape = truth.shape[1], truth.shape[2]
    logits, quality = model.decode(embedding, PromptBatch(image.boxes), shape).alternatives()
    token0 = model.restore(logits[:, 0].float(), shape)  # the mask that token-0 scores
    soft = token0.sigmoid()
    dice = (2 * (soft * truth).sum((1, 2)) + 1) / ((soft + truth).sum((1, 2)) + 1)
    terms = {"bce": F.binary_cross_entropy_with_logits(token0, truth), "dice": 1 - dice.mean()}
    if quality_loss:
        masks = model.restore(logits.detach().float(), shape) > 0  # (N, 3, H, W)
        shared = (masks * truth[:, None]).sum((2, 3))
        iou = shared / ((masks + truth[:, None]).sum((2, 3)) - shared)
        terms["quality"] = F.mse_loss(quality.float(), iou)
    return terms


class SonarSamLoRA(LightningModule):
    """Logs train/loss, its terms and train/lr in every step, and val/iou in percent.

    Args:
        checkpoint: The frozen backbone and its weights.
        optimizer: Makes the optimiser from the trained parameters.
        image_size: The encoder's input, in pixels.
        repeat: The blocks that run again.
        rank: Of the low-rank updates.
        warmup_epochs: The rate rises for so long, and then follows a cosine to the Trainer's end.
        quality_loss: Whether the quality head is trained too.
        checkpointing: Whether blocks are recomputed in the backward pass, to save memory.
        seed: Fixes the initial updates.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        optimizer: Callable[..., torch.optim.Optimizer],
        image_size: int = 1024,
        repeat: Repeat = SAM,
        rank: int = 4,
        warmup_epochs: float = 1,
        quality_loss: bool = False,
        checkpointing: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        checkpoint.backbone.check_lora()
        self.save_hyperparameters(ignore=["checkpoint", "optimizer"], logger=False)
        self.checkpoint, self.make_optimizer = checkpoint, optimizer
        self.val_iou = BinaryJaccardIndex(validate_args=False)  # pools int64 counts
        self.strict_loading = False  # checkpoints leave the frozen weights out

    def setup(self, stage: str) -> None:
        torch.manual_seed(self.hparams["seed"])
        self.model = load_model(self.checkpoint)
        self.model.image_encoder.checkpointing = self.hparams["checkpointing"]
        add_lora(self.model, self.hparams["rank"], self.hparams["quality_loss"])

    def forward(self, batch: Sequence[TrainingImage]) -> list[Embedding]:
        """Return the embedding of each image."""
        inputs = self.model.inputs([image.resized for image in batch], self.hparams["image_size"])
        return self.model.image_encoder(inputs, self.hparams["repeat"]).per_image()

    def training_step(self, batch: list[TrainingImage]) -> Tensor:
        by_image = [
            losses(self.model, embedding, image, self.hparams["quality_loss"])
            for embedding, image in zip(self(batch), batch)
        ]
        terms = {
            name: torch.stack([each[name] for each in by_image]).mean() for name in by_image[0]
        }
        loss = torch.stack(list(terms.values())).sum()
        self._check_finite(loss, "The loss")
        self.log("train/loss", loss, prog_bar=True)
        self.log_dict({f"train/{name}": value for name, value in terms.items()})
        self.log("train/lr", self.trainer.optimizers[0].param_groups[0]["lr"])
        return loss

    def validation_step(self, batch: list[TrainingImage]) -> Tensor | None:
        """Return the token-0 masks (N, H, W) of the batch's one image, if it has one."""
        if not batch:
            return None
        [image], [embedding] = batch, self(batch)
        shape = image.masks.shape[1], image.masks.shape[2]
        logits, _ = self.model.decode(embedding, PromptBatch(image.boxes), shape).alternatives()
        self._check_finite(logits, "The model's output")
        predicted = self.model.restore(logits[:, 0].float(), shape) > 0
        self.val_iou.update(predicted, image.masks)
        return predicted

    def on_validation_epoch_end(self) -> None:
        self.log("val/iou", 100 * self.val_iou.compute(), prog_bar=True)
        self.val_iou.reset()

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer(trained_parameters(self.model).values())
        self.trainer.fit_loop.setup_data()  # without max_epochs, the next line would not
        steps = self.trainer.estimated_stepping_batches
        per_epoch = math.ceil(
            self.trainer.num_training_batches / self.trainer.accumulate_grad_batches
        )
        warmup = round(self.hparams["warmup_epochs"] * per_epoch)

        def factor(step: int) -> float:
            if step < warmup:
                return (step + 1) / warmup
            return (1 + math.cos(math.pi * (step - warmup) / max(1, steps - warmup))) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trained = trained_parameters(self.model)
        checkpoint["state_dict"] = {f"model.{name}": p.detach() for name, p in trained.items()}

    def _check_finite(self, values: Tensor, what: str) -> None:
        if not values.isfinite().all():
            raise UserError(
                f"{what} is not finite in epoch {self.current_epoch + 1}. "
                "Lower lr, or set precision=fp32.\nWhat earlier epochs saved is untouched."
            )
