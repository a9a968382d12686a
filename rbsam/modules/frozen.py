"""Frozen RB-SAM as LightningModules. They predict rows, and put each batch in the store.

Measuring uses `predict`, because under DDP `test` and `validate` repeat samples to fill up.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning import LightningModule
from torch import Tensor
from torchmetrics.functional.classification import binary_stat_scores

from rbsam.data import rle
from rbsam.data.prompts import Box
from rbsam.errors import UserError
from rbsam.gtee.energy import Graph, components, energy, intensity_graph
from rbsam.measure.counts import CountsTask
from rbsam.model.adapter import Adapter
from rbsam.model.devices import autocast
from rbsam.model.lora import load_rbsam
from rbsam.model.rbsam import fit
from rbsam.model.repeats import label, route
from rbsam.store import Rows, Store

DECODERS = 4  # boxes decoded at once; each holds logits of the image's size


class Batch(NamedTuple):
    tasks: Sequence[Any]
    resized: list[Tensor]  # each (h, w) uint8, its longer side the input size


class FrozenRBSam(LightningModule):
    """The weights load in the process that runs them, so DDP has little to send."""

    description: str  # beside the progress bar

    def __init__(
        self,
        store: Store,
        weights: Path,
        image_size: int,
        precision: str,
        adapter: Adapter | None = None,
    ) -> None:
        super().__init__()
        self.store, self.weights, self.adapter = store, weights, adapter
        self.image_size, self.precision = image_size, precision

    def setup(self, stage: str) -> None:
        self.model = load_rbsam(self.weights, self.image_size, adapter=self.adapter)

    def batch_size(self, on_gpu: bool) -> int:
        """Images measured together."""
        return 1

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, _: int) -> Batch:
        return Batch(batch.tasks, [image.to(device) for image in batch.resized])

    def images_and_graph(self, batch: Batch) -> tuple[Tensor, Graph]:
        """The encoder's input (B, 3, size, size), and the graph over the same pixels."""
        images, grey = zip(*map(self.model.inputs, batch.resized))
        return torch.stack(images), intensity_graph(torch.stack(grey))

    def check_finite(self, values: Tensor, name: str) -> None:
        """Keep an overflow out of the store."""
        if not values.isfinite().all():
            raise UserError(
                f"{name} gave values that are not finite at precision={self.precision}."
            )


def collate(image_size: int, tasks: Sequence[Any]) -> Batch:
    """Read and resize the tasks' images."""
    return Batch(tasks, [fit(task.sample.grey(), image_size) for task in tasks])


class ComponentsModule(FrozenRBSam):
    """Measures g_local, D and M of every candidate."""

    description = "Measuring candidates"

    def batch_size(self, on_gpu: bool) -> int:
        # Enough tokens for efficient products, and few enough that a kill loses little.
        return max(1, (32 if on_gpu else 4) * 256**2 // self.image_size**2)

    def predict_step(self, batch: Batch) -> None:
        images, graph = self.images_and_graph(batch)
        encoder = self.model.image_encoder
        with autocast(self.device.type, self.precision):
            measured = components(encoder, images, graph, range(encoder.depth)).cpu()
        for task, values in zip(batch.tasks, measured):
            self.check_finite(values, task.sample.name)
            rows = {label((block,)): row for block, row in enumerate(values.tolist())}
            self.store.write(task.entry, rows)


class CountsModule(FrozenRBSam):
    """Scores every box of an image under each model, the models sharing their prefix."""

    description = "Scoring masks"

    def predict_step(self, batch: Batch) -> None:
        [task] = batch.tasks
        images, graph = self.images_and_graph(batch)
        encoder = self.model.image_encoder
        boxes = {box for _, box in task.rows.values()}
        entries = {route(repeat, encoder.depth): entry for repeat, entry in task.entries.items()}
        with autocast(self.device.type, self.precision):
            for ending, tokens in encoder.branches(images, entries):
                with autocast(self.device.type, "fp32"), single_threaded_pool() as pool:
                    embedding = encoder.neck(tokens)
                    terminal = energy(embedding.permute(0, 2, 3, 1), graph)
                    self.check_finite(terminal, task.sample.name)
                    rows = {"energy": terminal.item()}
                    for scored in pool.map(partial(self._score, embedding[0], task), sorted(boxes)):
                        rows |= scored
                self.store.write(entries[ending], rows)

    @torch.inference_mode()
    def _score(self, embedding: Tensor, task: CountsTask, box: Box) -> Rows:
        """The rows of every target that has this box, as all have the whole-image one."""
        [logits], [quality] = self.model.decode(embedding, embedding.new_tensor([box]), task.shape)
        chosen = sorted({0, int(quality.argmax())})  # token-0, and best-score if another
        masks = [self.model.restore(logits[[index]], task.shape)[0] > 0 for index in chosen]
        coded = [rle.encode(mask.cpu().numpy()) for mask in masks]
        rows = {}
        for key, (target, its_box) in task.rows.items():
            if its_box == box:
                truth = torch.from_numpy(rle.decode(target.mask, task.shape)).to(self.device)
                counts = [pixel_counts(mask, truth).tolist() for mask in masks]
                rows[key] = {"counts": [counts[0], counts[-1]], "masks": coded}
        return rows


@contextmanager
def single_threaded_pool() -> Iterator[ThreadPoolExecutor]:
    """Workers that, like the caller meanwhile, compute on one core each.

    The neck's and the decoder's rounding depends on the number of threads, and could flip a pixel
    between one process and two. Their small products also run faster side by side.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(
            min(threads, DECODERS), initializer=torch.set_num_threads, initargs=(1,)
        ) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)


def pixel_counts(predicted: Tensor, truth: Tensor) -> Tensor:
    """[tp, fp, fn] of two boolean masks, as int64."""
    return binary_stat_scores(predicted, truth, validate_args=False)[[0, 1, 3]]
