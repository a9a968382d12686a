"""What the two measurements share: look up first, choose a device last."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.repeats import Repeat
from rbsam.errors import UserError
from rbsam.store import Store

if TYPE_CHECKING:
    from rbsam.measure.frozen import FrozenRBSam

PRECISIONS = ("fp32", "fp16", "bf16")  # in order of preference

Table = TypeVar("Table")
Task = TypeVar("Task")


@dataclass(frozen=True)
class Lab:
    """Where measurements are kept, and the weights and hardware that make them."""

    store: Store
    checkpoint: Checkpoint
    trainer: Mapping[str, Any] = field(default_factory=dict)  # arguments of lightning.Trainer
    precision: str = "auto"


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
        return self._look_up()[0]

    def run(self) -> Table:
        """The table, after measuring whatever is missing."""
        table, missing = self._look_up()
        if table is not None:
            return table
        from rbsam.backbones.devices import choose_device, choose_precision
        from rbsam.measure.trainer import predict

        device = choose_device(self.lab.trainer.get("accelerator", "auto"))
        precision = choose_precision(self.lab.precision, device)
        tasks = missing[precision]
        models = max(len(self.repeats_of(task)) for task in tasks)
        predict(self.module(precision), tasks, models, self.lab.trainer)
        table, tasks = self.read(precision)
        if tasks:
            raise UserError(f"{len(tasks)} images were not measured. Run again to finish them.")
        return table

    def _look_up(self) -> tuple[Table | None, dict[str, list[Task]]]:
        """The first complete table, or else what each precision lacks."""
        missing = {}
        is_open = self.lab.precision in ("auto", "fastest")
        for precision in PRECISIONS if is_open else [self.lab.precision]:
            table, missing[precision] = self.read(precision)
            if not missing[precision]:
                return table, {}
        return None, missing
