"""What every table's measurement shares: look in the store first, and choose a device last."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rbsam.backbones.checkpoints import Checkpoint
from rbsam.errors import TrialFinished, UserError
from rbsam.measure.tasks import ComponentsTask, CountsTask
from rbsam.store import Store
lazy from rbsam.backbones.devices import choose_device, choose_precision
lazy from rbsam.measure.claims import wait_for_other_jobs
lazy from rbsam.measure.frozen import FrozenModule, predict

PRECISIONS = ("fp32", "fp16", "bf16", "int8")
# The stored rows that may stand in for each open choice of precision, in order of preference.
ACCEPTED_PRECISIONS = {"auto": ("fp32", "fp16"), "fastest": ("fp32", "fp16", "bf16")}
TRIAL_SETTINGS = ("fast_dev_run", "limit_predict_batches")


class NotStored(Exception):
    """The store lacks some rows, and the context does not allow measuring them."""


@dataclass(frozen=True)
class MeasuringContext:
    """Where measurements are kept, and the weights and hardware that make them.

    Attributes:
        store: Where rows are looked up and written.
        checkpoint: The backbone and its weights.
        trainer: The arguments of `lightning.Trainer`. Objects may be given as `_target_` configs.
        precision: One of PRECISIONS; or auto or fastest, as `choose_precision` explains.
        may_measure: If false, a table that is not stored raises NotStored.
    """

    store: Store
    checkpoint: Checkpoint
    trainer: Mapping[str, Any] = field(default_factory=dict)
    precision: str = "auto"
    may_measure: bool = True

    def __post_init__(self) -> None:
        allowed = (*ACCEPTED_PRECISIONS, *PRECISIONS)
        if self.precision not in allowed:
            raise UserError(f"precision must be one of {', '.join(allowed)}; got {self.precision}.")
        if "precision" in self.trainer:  # the store's keys must know it
            raise UserError("Set precision=fp32, fp16 or bf16 in place of trainer.precision.")

    @property
    def accelerator(self) -> str:
        """The device that was asked for, such as auto, cpu or cuda:1."""
        return self.trainer.get("accelerator", "auto")


@contextmanager
def without_store(context: MeasuringContext) -> Iterator[MeasuringContext]:
    """Yield `context` with an empty store, which is thrown away afterwards."""
    with TemporaryDirectory() as folder:
        yield replace(context, store=Store(Path(folder)))


class Measurement[Table, Task: (ComponentsTask, CountsTask)](ABC):
    """One table. All its rows have the same precision."""

    context: MeasuringContext
    image_size: int
    may_spread = True  # over the processes that the Trainer's `devices` asks for

    @abstractmethod
    def read(self, precision: str) -> tuple[Table, list[Task]]:
        """Return the table as far as it is stored, and the tasks that would complete it."""

    @abstractmethod
    def module(self, precision: str) -> FrozenModule:
        """Return the LightningModule that carries out the tasks."""

    def stored(self, precision: str | None = None) -> Table | None:
        """Return the table in the best precision in which the store holds all of it, or None.

        A `precision` takes the place of the context's.
        """
        asked = precision or self.context.precision
        for accepted in ACCEPTED_PRECISIONS.get(asked, [asked]):
            table, tasks = self.read(accepted)
            if not tasks:
                return table
        return None

    def run(self, precision: str | None = None) -> Table:
        """Return the table, after measuring whatever is missing.

        Args:
            precision: That of another table, if this one is to be set beside it. It takes the
                place of the context's, which may leave the choice open.
        """
        table = self.stored(precision)
        if table is not None:
            return table
        if not self.context.may_measure:
            raise NotStored
        device = choose_device(self.context.accelerator)
        precision = choose_precision(precision or self.context.precision, device)
        _, tasks = self.read(precision)
        table, left = self._measure(precision, tasks, shares_work=True)
        if left:
            self._end_trial(len(tasks) - len(left), len(tasks))
            wait_for_other_jobs(self.context.store, left)
            table, left = self.read(precision)
        if left:  # the jobs that had claimed them wanted other rows, or have died
            table, left = self._measure(precision, left, shares_work=False)
        if left:
            raise UserError(f"{len(left)} images were not measured. Run again to finish them.")
        return table

    def _measure(
        self, precision: str, tasks: Sequence[Task], shares_work: bool
    ) -> tuple[Table, list[Task]]:
        """Carry out `tasks`, and then read the table again."""
        if tasks:  # another job may have finished them while torch was imported
            module = self.module(precision)
            module.shares_work = shares_work
            predict(module, tasks, self.context.trainer, self.may_spread)
        return self.read(precision)

    def _end_trial(self, measured: int, wanted: int) -> None:
        """End the job here if the Trainer was told to stop after a few batches."""
        for setting in TRIAL_SETTINGS:
            if self.context.trainer.get(setting):
                raise TrialFinished(
                    f"trainer.{setting} stopped the run after {measured} of {wanted} images. "
                    "They are stored; leave it out to get results."
                )
