"""What the two measurements share: look up first, choose a device last."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from rbsam.data.samples import Sample
from rbsam.errors import UserError
from rbsam.model.backbones import Checkpoint
from rbsam.model.repeats import Repeat
from rbsam.store import Store

if TYPE_CHECKING:
    from rbsam.modules.frozen import FrozenRBSam

PRECISIONS = ("fp32", "fp16", "bf16")  # in order of preference
READERS = 2  # threads that decode images; each holds one in memory

Table = TypeVar("Table")
Task = TypeVar("Task")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Lab:
    """Where measurements are kept, and the weights and hardware that make them."""

    store: Store
    checkpoint: Checkpoint
    trainer: Mapping[str, Any] = field(default_factory=dict)  # arguments of lightning.Trainer
    precision: str = "auto"


@dataclass(frozen=True)
class Pixels:
    """What identifies an image, whatever its name and file format."""

    digest: str
    shape: tuple[int, int]


def identify(store: Store, sample: Sample) -> Pixels:
    """Read the whole image, so that a damaged one is found before any long work."""

    def answer() -> tuple[str, tuple[int, ...]]:
        grey = np.ascontiguousarray(sample.grey())
        content = hashlib.sha256(repr(grey.shape).encode())
        content.update(grey.data)
        return content.hexdigest()[:32], grey.shape

    if sample.path is None:
        digest, (height, width) = answer()
    else:
        question = f"pixels of {sample.name}" if sample.reader else "pixels"
        digest, (height, width) = store.remember(sample.path, f"{question}, v1", answer)
    return Pixels(digest, (height, width))


def in_threads(function: Callable[[Sample], Answer], samples: Sequence[Sample]) -> list[Answer]:
    """`function` of each sample. Image decoders release the interpreter lock."""
    pool = ThreadPoolExecutor(READERS)
    try:
        return list(pool.map(function, samples))
    finally:
        pool.shutdown(cancel_futures=True)


class Measurement(ABC, Generic[Table, Task]):
    """One table. All its rows have the same precision."""

    lab: Lab
    image_size: int

    @abstractmethod
    def read(self, precision: str) -> tuple[Table, list[Task]]:
        """The table as far as it is stored, and the tasks that would complete it."""

    @abstractmethod
    def repeats_of(self, task: Task) -> Sequence[Repeat]:
        """The models that a task runs."""

    @abstractmethod
    def module(self, precision: str) -> "FrozenRBSam":
        """The LightningModule that carries out the tasks."""

    def stored(self) -> Table | None:
        """The table in the best precision in which the store holds all of it."""
        for precision in PRECISIONS if self.lab.precision == "auto" else [self.lab.precision]:
            table, tasks = self.read(precision)
            if not tasks:
                return table
        return None

    def run(self) -> Table:
        """The table, after measuring whatever is missing."""
        if (table := self.stored()) is not None:
            return table
        from rbsam.model.devices import choose_device, choose_precision
        from rbsam.modules.trainer import predict

        device = choose_device(self.lab.trainer.get("accelerator", "auto"))
        precision = choose_precision(self.lab.precision, device)
        predict(self.module(precision), self.read(precision)[1], self.lab.trainer)
        table, tasks = self.read(precision)
        if tasks:
            raise UserError(f"{len(tasks)} images were not measured. Run again to finish them.")
        return table
