"""The LightningModules that score masks against the ground truth."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_stat_scores

from rbsam.backbones import devices
from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.encoder import Embedding
from rbsam.backbones.model import PromptBatch
from rbsam.backbones.repeats import route
from rbsam.data import rle
from rbsam.data.prompts import Box
from rbsam.measure.counts import CountsTask
from rbsam.measure.frozen import Batch, FrozenRBSam
from rbsam.outline.fusion import fused_mask
from rbsam.outline.views import Views
from rbsam.store import Rows, Store

RESTORED_PIXELS = 2**25  # of logits on their images' grids, in all threads together
GPU_BOXES = 32  # decoded in one call


class CountsModule(FrozenRBSam):
    """Scores every box of an image under each model, the models sharing their prefix."""

    description = "Scoring masks"

    def predict_step(self, batch: Batch) -> None:
        tasks: Sequence[CountsTask] = batch.tasks
        encoder = self.model.image_encoder
        repeats = {route(r, encoder.depth): r for task in tasks for r in task.entries}
        with devices.autocast(self.device.type, self.precision):
            endings = dict(
                encoder.branches(self.model.inputs(batch.resized, self.image_size), repeats)
            )
        with single_threaded_pool(max(math.prod(task.shape) for task in tasks)) as pool:
            for ending, repeat in repeats.items():
                embeddings = encoder.neck(endings.pop(ending))
                decoded = [self._decode(pool, *pair) for pair in zip(embeddings.per_image(), tasks)]
                # A GPU is waited for once in a batch, here.
                energies = batch.graphs.terminal_energy(embeddings).cpu()
                logits = torch.cat(decoded).cpu().split([len(task.boxes) for task in tasks])
                for task, terminal, by_box in zip(tasks, energies, logits):
                    if repeat in task.entries:
                        self.check_finite(terminal, task.sample.name)
                        rows = {"energy": terminal.item()}
                        for scored in pool.map(partial(self._score, task), task.boxes, by_box):
                            rows |= scored
                        self.store.write(task.entries[repeat], rows)

    def _decode(self, pool: ThreadPoolExecutor, embedding: Embedding, task: CountsTask) -> Tensor:
        """The logits (box, rule, size / 4, size / 4) of all the task's boxes."""

        @torch.inference_mode()
        def decode(boxes: Tensor) -> Tensor:
            return self.model.decode(embedding, PromptBatch(boxes), task.shape).by_rule().logits

        boxes = torch.tensor(task.boxes)
        if devices.is_gpu(self.device):
            return torch.cat([decode(some) for some in boxes.split(GPU_BOXES)])
        return torch.cat(list(pool.map(decode, boxes.split(1))))

    def _score(self, task: CountsTask, box: Box, logits: Tensor) -> Rows:
        distinct = logits[:1] if logits[0].equal(logits[1]) else logits
        masks = [self.model.restore(one, task.shape) > 0 for one in distinct]
        return rows_of(task, box, masks)


class FusedModule(FrozenRBSam):
    """Scores the masks that `fused_mask` makes. Each box has encodings of its own."""

    description = "Scoring fused masks"

    def __init__(self, store: Store, checkpoint: Checkpoint, precision: str, views: Views) -> None:
        super().__init__(store, checkpoint, views[0].size, precision)
        self.views = views

    def predict_step(self, batch: Batch) -> None:
        for task in batch.tasks:
            grey = task.sample.grey()
            for repeat, entry in task.entries.items():
                rows: Rows = {"energy": None}  # there is no one embedding of the image
                for box in task.boxes:
                    mask, quality = fused_mask(
                        self.model, repeat, self.views, grey, box, self.precision
                    )
                    self.check_finite(torch.tensor(quality), task.sample.name)
                    rows |= rows_of(task, box, [torch.from_numpy(mask)])
                self.store.write(entry, rows)


def rows_of(task: CountsTask, box: Box, masks: Sequence[Tensor]) -> Rows:
    """The rows of every target that has this box, as all have the whole-image one.

    `masks` are the two rules', or one if they take the same.
    """
    coded, rows = [rle.encode(mask.numpy()) for mask in masks], {}
    for key, (target, its_box) in task.rows.items():
        if its_box == box:
            truth = torch.from_numpy(rle.decode(target.mask, task.shape))
            counts = [pixel_counts(mask, truth).tolist() for mask in masks]
            rows[key] = {"counts": [counts[0], counts[-1]], "masks": coded}
    return rows


def pixel_counts(predicted: Tensor, truth: Tensor) -> Tensor:
    """[tp, fp, fn] of two boolean masks, as int64."""
    return binary_stat_scores(predicted, truth, validate_args=False)[[0, 1, 3]]


@contextmanager
def single_threaded_pool(pixels: int) -> Iterator[ThreadPoolExecutor]:
    """Workers for images of so many pixels. Like the caller meanwhile, each computes on one core.

    The neck's and the decoder's rounding depends on the number of threads, and could flip a pixel
    between one process and two. Their small products also run faster side by side.
    """
    threads = torch.get_num_threads()
    workers = max(1, min(threads, RESTORED_PIXELS // pixels))
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)
