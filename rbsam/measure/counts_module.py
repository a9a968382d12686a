"""The LightningModules that fill the counts table, by scoring masks against the ground truth."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_stat_scores

from rbsam.backbones import devices
from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.encoder import Embedding
from rbsam.backbones.repeats import route
from rbsam.backbones.workers import model_workers
from rbsam.data import rle
from rbsam.data.prompts import Prompt
from rbsam.data.samples import Sample
from rbsam.measure.frozen import Batch, FrozenModule
from rbsam.measure.tasks import CountsTask, counts_row
from rbsam.outline.encoding import as_batch
from rbsam.outline.predictor import Predictor
from rbsam.outline.sketch import outline_prompt
from rbsam.outline.views import Views
from rbsam.store import Rows, Store

RESTORED_PIXELS = 2**25  # of logits on their images' grids, in all threads together
GPU_PROMPTS = 32  # decoded in one call


class CountsModule(FrozenModule):
    """Scores every prompt of an image under each model. The models share their first blocks."""

    description = "Scoring masks"

    def measure(self, batch: Batch) -> None:
        tasks: Sequence[CountsTask] = batch.tasks
        encoder = self.model.image_encoder
        repeats = {route(repeat, encoder.depth): repeat for t in tasks for repeat in t.repeats}
        images, graphs = self.encoder_inputs(batch)
        with devices.autocast(self.device.type, self.precision):
            endings = dict(encoder.branches(images, repeats))
        largest = max(math.prod(task.image.pixels.shape) for task in tasks)
        with single_threaded_pool(largest) as pool:
            for ending, repeat in repeats.items():
                embeddings = encoder.neck(endings.pop(ending))
                decoded = [self._decode(pool, *pair) for pair in zip(embeddings.per_image(), tasks)]
                # A GPU is waited for once in a batch, here.
                energies = graphs.terminal_energy(embeddings).cpu()
                logits = torch.cat(decoded).cpu().split([len(task.prompts) for task in tasks])
                for task, energy, by_prompt in zip(tasks, energies, logits):
                    if repeat not in task.entries:
                        continue
                    self.check_finite(energy + by_prompt.sum(), task.sample.name)
                    rows = {"energy": energy.item()}
                    for scored in pool.map(partial(self._score, task), task.prompts, by_prompt):
                        rows |= scored
                    self.store.write(task.entries[repeat], rows)

    def _decode(self, pool: ThreadPoolExecutor, embedding: Embedding, task: CountsTask) -> Tensor:
        """The logits (prompt, rule, size / 4, size / 4) of all the task's prompts."""

        @torch.inference_mode()
        def decode(prompts: Sequence[Prompt]) -> Tensor:
            shape = task.image.pixels.shape
            return self.model.decode(embedding, as_batch(prompts), shape).by_rule().logits

        if self.device.type == "cpu" and not devices.is_gpu(self.device):
            return torch.cat(list(pool.map(decode, [[prompt] for prompt in task.prompts])))
        logits = []  # from this thread alone: MPS can crash if several drive it
        for _, group in groupby(task.prompts, key=_form):
            alike = list(group)
            for start in range(0, len(alike), GPU_PROMPTS):
                logits.append(decode(alike[start : start + GPU_PROMPTS]))
        return torch.cat(logits)

    def _score(self, task: CountsTask, prompt: Prompt, logits: Tensor) -> Rows:
        distinct = logits[:1] if logits[0].equal(logits[1]) else logits
        masks = [self.model.restore(one, task.image.pixels.shape) > 0 for one in distinct]
        return score_masks(task, prompt, masks)


class FusedModule(FrozenModule):
    """Scores the masks that `segment` fuses. Each prompt has encodings of its own."""

    description = "Scoring fused masks"

    def __init__(
        self, store: Store, checkpoint: Checkpoint, precision: str, views: Views, tighten: bool
    ) -> None:
        super().__init__(store, checkpoint, views[0].size, precision)
        self.views, self.tighten = views, tighten

    def batch_size(self, device: torch.device, models: int) -> int:
        return 1  # whole images are large, and their prompts are outlined one by one

    def read_image(self, sample: Sample) -> np.ndarray:
        return np.array(sample.grey())  # at full size, since the views are cut from it

    def on_predict_start(self) -> None:
        self.predictor = Predictor(self.model, precision=self.precision)
        self.predictor.views, self.predictor.tighten = self.views, self.tighten

    def measure(self, batch: Batch) -> None:
        for task, image in zip(batch.tasks, batch.images):
            grey = image.numpy()
            for repeat, entry in task.entries.items():
                self.predictor.repeat = repeat
                rows: Rows = {"energy": None}  # there is no one embedding of the image
                for prompt in task.prompts:
                    mask, quality = outline_prompt(grey, prompt, self.predictor)
                    self.check_finite(torch.tensor(quality), task.sample.name)
                    rows |= score_masks(task, prompt, [torch.from_numpy(mask)])
                self.store.write(entry, rows)


def _form(prompt: Prompt) -> tuple[bool, int, int]:
    return prompt.box is None, len(prompt.include), len(prompt.exclude)


def score_masks(task: CountsTask, prompt: Prompt, masks: Sequence[Tensor]) -> Rows:
    """Return the rows of every target that has this prompt.

    `masks` are those of the two rules, each (H, W) bool, or one if they take the same.
    """
    coded = [rle.encode(mask.numpy()) for mask in masks]
    rows = {}
    for target in task.prompts[prompt]:
        truth = torch.from_numpy(rle.decode(target.mask, task.image.pixels.shape))
        counts = []
        for mask in masks:
            tp, fp, _, fn, _ = binary_stat_scores(mask, truth, validate_args=False).tolist()
            counts.append([tp, fp, fn])
        rows[counts_row(target, prompt)] = {"counts": [counts[0], counts[-1]], "masks": coded}
    return rows


def single_threaded_pool(pixels: int) -> AbstractContextManager[ThreadPoolExecutor]:
    """Workers for images of so many pixels. Each, like the caller, computes on one core.

    The neck's and the decoder's rounding depends on the number of threads, and could flip a pixel
    between one process and two. Their small products also run faster side by side.
    """
    workers = max(1, min(torch.get_num_threads(), RESTORED_PIXELS // pixels))
    return model_workers(workers, cores_each=1)
