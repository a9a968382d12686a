"""What a job may log. A Lightning logger imports torch, so stored runs need a tracker instead."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from lightning.pytorch.loggers import CSVLogger, Logger

from rbsam.data.prompts import Example


@dataclass(frozen=True)
class RunInfo:
    """What a tracker is told of a run."""

    job: str
    folder: Path  # the run's, or its multirun's
    number: int | None  # within a multirun
    study: str | None  # the name after +sweeps=
    settings: dict[str, Any]  # without paths and positions


class Tracker:
    """The tracker of `logger=none`: it keeps nothing."""

    def start(self, info: RunInfo) -> None:
        """Begin the run."""

    def lightning_loggers(self) -> list[Logger]:
        """Return the loggers through which a Trainer writes to the same run."""
        return []

    def scalars(self, values: Mapping[str, float]) -> None:
        """Log numbers by name."""

    def table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Log a table that holds no positions."""

    def plot(self, name: str, path: Path) -> None:
        """Log a PNG figure that holds no sonar imagery."""

    def examples(self, name: str, examples: Sequence[Example], step: int | None = None) -> None:
        """Log sonar imagery with masks, which may be confidential."""

    def finish(self, failed: bool) -> None:
        """End the run."""


class LightningTracker(Tracker):
    """Any Lightning logger, such as CSV or TensorBoard. It gets the settings and the numbers."""

    def __init__(self, logger: Logger) -> None:
        self.logger = logger

    def start(self, info: RunInfo) -> None:
        self.logger.log_hyperparams(info.settings)

    def lightning_loggers(self) -> list[Logger]:
        return [self.logger]

    def scalars(self, values: Mapping[str, float]) -> None:
        self._take_over_columns()
        step = values.get("candidate/block")  # the x axis of the candidates' curves
        self.logger.log_metrics(dict(values), None if step is None else int(step))

    def finish(self, failed: bool) -> None:
        self.logger.finalize("failed" if failed else "success")

    def _take_over_columns(self) -> None:
        """After DDP, a CSVLogger would fail on the columns that its copy in a worker has added."""
        if isinstance(self.logger, CSVLogger):
            writer = self.logger.experiment
            path = Path(writer.metrics_file_path)
            if not writer.metrics_keys and path.exists():
                with path.open(newline="") as file:
                    writer.metrics_keys = next(csv.reader(file))
