"""Time the real model on this machine: briefly for an estimate, or in full for the cost study."""

import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import batched
from typing import Any

import numpy as np
import torch
from tqdm import trange

from rbsam.backbones.devices import autocast, choose_device, choose_precision
from rbsam.backbones.loading import load_model
from rbsam.backbones.model import Model, PromptBatch
from rbsam.backbones.repeats import SAM, Repeat
from rbsam.data.prompts import TIGHT
from rbsam.measure.components import MeasureComponents
from rbsam.measure.cost import MeasureCost, Timing, TimingProtocol, Work, every_model
from rbsam.measure.counts import MeasureCounts
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import Measurement, MeasuringContext, without_store
from rbsam.outline.predictor import Predictor

type Action = Callable[[], object]


class Stopwatch:
    """Times one device, in the precision that measuring would use."""

    def __init__(self, context: MeasuringContext) -> None:
        self.context = context
        self.device = choose_device(context.accelerator)
        self.precision = choose_precision(context.precision, self.device)
        self._paces: dict[int, tuple[float, float]] = {}  # by input size

    @cached_property
    def model(self) -> Model:
        """The model that every timing uses."""
        return load_model(self.context.checkpoint, precision=self.precision).to(self.device)

    def estimate(self, works: Iterable[Work]) -> float:
        """Return the seconds that `works` would take."""
        seconds = 0.0
        for size, executions, decodings in works:
            if executions:
                if size not in self._paces:
                    self._paces[size] = self._pace(size)
                per_block, per_prompt = self._paces[size]
                seconds += executions * per_block + decodings * per_prompt
        return seconds

    def time_costs(self, cost: MeasureCost, protocol: TimingProtocol) -> Timing:
        """Run the cost study. Loading the weights is left out; reading the images is not.

        Procedures that are compared take turns, so that a change in the machine's load hits both.
        """
        images = cost.images(protocol)
        backbone = self.context.checkpoint.backbone
        samples = [image.sample for image in images]
        with without_store(self.context) as context:
            selection = MeasureComponents(context, samples, cost.reference_image_size)
            exhaustive = MeasureCounts(
                context, images, every_model(backbone), [TIGHT], cost.image_size
            )
            exhaustive.decoded = (TIGHT,)  # the paper's evaluation decodes no other prompt
            batches = {
                "selection": self._batches(selection),
                "exhaustive": self._batches(exhaustive),
                "sam": self._inferences(images, SAM, cost.image_size),
                "repeat": self._inferences(images, cost.repeat, cost.image_size),
            }
            peaks = {name: self._peak_bytes(batches[name][: protocol.warm_up]) for name in batches}
            seconds: dict[str, list[float]] = {"selection": [], "exhaustive": []}
            for _ in trange(protocol.passes, desc="Timing selection", unit="pass"):
                for name, passes in seconds.items():
                    passes.append(sum(map(self._seconds, batches[name])))
        sam, repeat = self._in_turns(batches["sam"], batches["repeat"], protocol.inference_passes)
        seconds |= {"sam": sam.sum(axis=1).tolist(), "repeat": repeat.sum(axis=1).tolist()}
        overheads = (repeat / sam - 1).ravel().tolist()
        candidates = len(backbone.candidates)
        return Timing(
            self._hardware(), self.precision, len(images), candidates, seconds, peaks, overheads
        )

    def _in_turns(self, one: Sequence[Action], other: Sequence[Action], passes: int) -> np.ndarray:
        """The seconds (2, pass, image) of each pair of actions. Each side goes first in turn."""
        seconds = np.empty((2, passes, len(one)))
        for number in trange(passes, desc="Timing inference", unit="pass"):
            for image, pair in enumerate(zip(one, other)):
                for side in (1, 0) if (number + image) % 2 else (0, 1):
                    seconds[side, number, image] = self._seconds(pair[side])
        return seconds

    def _hardware(self) -> str:
        if self.device == "cpu":
            threads = torch.get_num_threads()
            on = "one thread" if threads == 1 else f"{threads} threads"
            return f"{platform.machine()} CPU, {on}"
        return "Apple GPU" if self.device == "mps" else torch.cuda.get_device_name()

    def _batches(self, measurement: Measurement[Any, Any]) -> list[Action]:
        """One pass of the measurement's own module over its images, batch by batch."""
        _, tasks = measurement.read(self.precision)
        module = measurement.module(self.precision)
        module.model = self.model
        module.to(self.device)

        def step(some: Sequence[Any]) -> None:
            module.measure(module.collate(some))

        size = module.batch_size(module.device, len(tasks[0].repeats))
        return [partial(step, some) for some in batched(tasks, size)]

    def _inferences(
        self, images: Sequence[LabelledImage], repeat: Repeat, size: int
    ) -> list[Action]:
        """For each image, the outlining of its first target."""
        outline = Predictor(self.model, repeat, size, self.precision).outline
        return [partial(outline, i.sample.grey(), np.array(i.targets[0].box)) for i in images]

    def _pace(self, size: int) -> tuple[float, float]:
        """The seconds for the average block and for one prompt, after a run that warms up."""
        model, shape = self.model, (size, size)
        images = torch.zeros(1, 3, *shape, device=self.device)
        box = PromptBatch(boxes=torch.tensor([[0, 0, size / 2, size / 2]]))
        with torch.inference_mode(), autocast(self.device, self.precision):
            embedding = model.image_encoder(images)
            encoding = self._seconds(partial(model.image_encoder, images))

        def decode() -> None:
            model.restore(model.decode(embedding, box, shape).by_rule().logits, shape)

        decoding = min(self._seconds(decode), self._seconds(decode))
        return encoding / self.context.checkpoint.depth, decoding

    @torch.inference_mode()
    def _seconds(self, action: Action) -> float:
        wait_for_device = getattr(torch, self.device).synchronize
        wait_for_device()
        start = time.perf_counter()
        action()
        wait_for_device()
        return time.perf_counter() - start

    @torch.inference_mode()
    def _peak_bytes(self, actions: Sequence[Action]) -> int:
        """The most memory that tensors hold at once while the actions run, which warms them up."""
        if self.device == "cuda":
            torch.cuda.reset_peak_memory_stats()
            for action in actions:
                action()
            return torch.cuda.max_memory_allocated()
        # Only CUDA keeps a peak; elsewhere the profiler's allocations and releases are summed.
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it logs errors about absent GPUs
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            for action in actions:
                action()
        assert profile.kineto_results is not None
        events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
        held = np.cumsum([0, *(event.nbytes() for event in events if event.name() == "[memory]")])
        return int(held.max()) + sum(parameter.nbytes for parameter in self.model.parameters())
