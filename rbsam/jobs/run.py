"""What a job is handed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from rbsam.report.tracking import Tracker

# A job's headline values: its row in a multirun's table.
Result = dict[str, object]


@dataclass(frozen=True)
class Run:
    """One job's settings, and where its results go."""

    cfg: DictConfig
    folder: Path
    tracker: Tracker
    sweep: Path | None = None  # the multirun's folder

    def say(self, *lines: str) -> None:
        """Print results. A multirun's jobs keep quiet, since it ends with one table."""
        if not self.sweep:
            print(*lines, sep="\n")

    def settings(self) -> Any:
        """The config as plain values."""
        return OmegaConf.to_container(self.cfg, resolve=True)


@contextmanager
def open_tracker(cfg: DictConfig, job: str, folder: Path, sweep: Path | None) -> Iterator[Tracker]:
    """The tracker that `logger=` asks for, finished however the job ends."""
    tracker = Tracker()
    failed = True
    try:
        yield tracker
        failed = False
    finally:
        tracker.finish(failed)
