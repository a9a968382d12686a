"""Time the real model on this machine: briefly for an estimate, or in full for the cost study."""

import os
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from tqdm import trange

from rbsam.backbones.devices import autocast, choose_device, choose_precision
from rbsam.backbones.model import PromptBatch
from rbsam.backbones.repeats import SAM, Repeat, candidates
from rbsam.data.prompts import TIGHT
from rbsam.measure.components import MeasureComponents
from rbsam.measure.cost import MeasureCost, Protocol, Timing, Work
from rbsam.measure.counts import MeasureCounts
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import Measurement, MeasuringContext
from rbsam.outline.predictor import Predictor
from rbsam.store import Store

# A model, and the batches of one pass over the images.
Procedure = tuple[torch.nn.Module, list[Callable[[], object]]]


@contextmanager
def without_store(context: MeasuringContext) -> Iterator[MeasuringContext]:
    """`context` with an empty store, which is thrown away."""
    with TemporaryDirectory() as folder:
        yield replace(context, store=Store(Path(folder)))


class Stopwatch:
    """One device, in the precision that measuring would use."""

    def __init__(self, context: MeasuringContext) -> None:
        self.context = context
        self.device = choose_device(context.trainer.get("accelerator", "auto"))
        self.precision = choose_precision(context.precision, self.device)
        self._paces: dict[int, tuple[float, float]] = {}

    def estimate(self, *work: Work) -> float:
        """The seconds that `work` would take."""
        for size in {w.image_size for w in work if w.executions} - set(self._paces):
            self._paces[size] = self._pace(size)
        return sum(np.dot(self._paces[w.image_size], w[1:]) for w in work if w.executions)

    def costs(self, study: MeasureCost, protocol: Protocol) -> Timing:
        """The cost study. Loading the weights is left out; reading the images is not."""
        images, size = study.images(protocol), study.image_size
        seconds, peaks = {}, {}

        def clock(name: str, passes: int, procedure: Procedure) -> None:
            model, batches = procedure
            peaks[name] = self._peak_bytes(model, batches[: protocol.warm_up])
            bar = trange(passes, desc=f"Timing {name}", unit="pass")
            seconds[name] = [sum(map(self._seconds, batches)) for _ in bar]

        with without_store(self.context) as context, torch.inference_mode():
            selection = MeasureComponents(context, [i.sample for i in images], study.reference_size)
            exhaustive = MeasureCounts(
                context, images, [SAM, *candidates(context.checkpoint.depth)], image_size=size
            )
            exhaustive.decoded = (TIGHT,)
            clock("selection", protocol.passes, self._measuring(selection))
            clock("exhaustive", protocol.passes, self._measuring(exhaustive))
            clock("sam", protocol.inference_passes, self._outlining(images, SAM, size))
            clock("repeat", protocol.inference_passes, self._outlining(images, study.repeat, size))
        cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} thread(s)"
        names = {"cpu": cpu, "mps": "Apple GPU"}
        hardware = names.get(self.device) or torch.cuda.get_device_name()
        return Timing(
            hardware, self.precision, len(images), context.checkpoint.depth, seconds, peaks
        )

    def _predictor(self, repeat: Repeat, size: int) -> Predictor:
        return Predictor.load(
            self.context.checkpoint, repeat, size, None, self.device, self.precision
        )

    def _measuring(self, measurement: Measurement[Any, Any]) -> Procedure:
        from rbsam.measure.frozen import collate

        module, tasks = measurement.module(self.precision), measurement.read(self.precision)[1]
        module.model = self._predictor(SAM, measurement.image_size).model
        module.to(self.device)

        def step(some: Sequence[Any]) -> None:
            batch = collate(self.context.checkpoint.backbone, module.image_size, some)
            module.predict_step(module.transfer_batch_to_device(batch, module.device, 0))

        n = module.batch_size(module.device, len(measurement.repeats_of(tasks[0])))
        return module, [partial(step, tasks[i : i + n]) for i in range(0, len(tasks), n)]

    def _outlining(self, images: Sequence[LabelledImage], repeat: Repeat, size: int) -> Procedure:
        predictor = self._predictor(repeat, size)
        inputs = [(image.sample.grey(), np.array(image.targets[0].box)) for image in images]
        return predictor.model, [partial(predictor.outline, *one) for one in inputs]

    @torch.inference_mode()
    def _pace(self, size: int) -> tuple[float, float]:
        """Seconds for the average block, and for one box. The first try of each warms up."""
        model = self._predictor(SAM, size).model
        images, shape = torch.zeros(1, 3, size, size, device=self.device), (size, size)
        box = PromptBatch(boxes=torch.tensor([[0, 0, size / 2, size / 2]]))

        def best(action: Callable[[], object]) -> float:
            return min(self._seconds(action) for _ in range(2))

        with autocast(self.device, self.precision):
            embedding = model.image_encoder(images)
            encoding = self._seconds(partial(model.image_encoder, images))
        decoding = best(lambda: model.restore(model.decode(embedding, box, shape).logits, shape))
        return encoding / model.image_encoder.depth, decoding

    def _seconds(self, action: Callable[[], object]) -> float:
        wait = getattr(torch, self.device).synchronize
        wait()
        start = time.perf_counter()
        action()
        wait()
        return time.perf_counter() - start

    def _peak_bytes(self, model: torch.nn.Module, batches: Sequence[Callable[[], object]]) -> int:
        """The most memory that tensors hold at once while the batches run."""
        if self.device == "cuda":
            torch.cuda.reset_peak_memory_stats()
            for batch in batches:
                batch()
            return torch.cuda.max_memory_allocated()
        # Only CUDA keeps a peak; elsewhere the profiler's allocations and releases are summed.
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it logs errors about absent GPUs
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            for batch in batches:
                batch()
        assert profile.kineto_results is not None
        events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
        held = np.cumsum([0, *(event.nbytes() for event in events if event.name() == "[memory]")])
        return int(held.max()) + sum(parameter.nbytes for parameter in model.parameters())
