"""What a job is handed."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.conf import HydraConf
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rbsam.errors import TrialFinished, UserError
from rbsam.jobs.folders import claim_folder
from rbsam.jobs.overrides import PATH_KEYS, TEXT_KEYS
from rbsam.parts import build
from rbsam.tracking.tracker import LightningTracker, RunInfo, Tracker

# A job's headline values: its row in a multirun's table.
type Result = dict[str, object]
# Never sent to a tracker: what gives a position, or hints at one as a path or a map zone does.
PRIVATE_KEYS = {"box", "point", "include", "exclude", "xtf.declination", *PATH_KEYS, *TEXT_KEYS}


@dataclass(frozen=True)
class Run:
    """One job's settings, and where its results go."""

    cfg: DictConfig
    folder: Path
    tracker: Tracker
    sweep: Path | None = None  # the multirun's folder
    continues: bool = False  # the folder holds an unfinished run with the same settings

    def say(self, *lines: str) -> None:
        """Print results. A multirun's jobs keep quiet, since it ends with one table."""
        if not self.sweep:
            print(*lines, sep="\n")

    def fail_if(self, failures: Sequence[str], has_results: bool) -> None:
        """End the job with an error that names whatever could not be done."""
        if failures:
            kept = [f"The other results are in {self.folder}"] if has_results else []
            raise UserError("\n".join([*failures, *kept]))

    def settings(self) -> Any:
        """Return the config as plain values."""
        return OmegaConf.to_container(self.cfg, resolve=True)


@contextmanager
def open_run(job: str, cfg: DictConfig, hydra: HydraConf) -> Iterator[Run]:
    """Yield the current run. The tracker that `logger=` asks for finishes however the job ends."""
    folder, sweep = Path(hydra.runtime.output_dir), sweep_folder(hydra)
    with claim_folder(folder, job, cfg) as continues:
        logger = build(cfg.logger) if cfg.get("logger") else Tracker()
        tracker = logger if isinstance(logger, Tracker) else LightningTracker(logger)
        run = Run(cfg, folder, tracker, sweep, continues)
        tracker.start(
            RunInfo(
                job=job,
                folder=sweep or folder,
                number=int(hydra.job.num) if sweep else None,
                study=hydra.runtime.choices.get("sweeps"),
                settings=_shareable(run.settings()),
            )
        )
        try:
            yield run
        except BaseException as error:
            tracker.finish(failed=not isinstance(error, TrialFinished))
            raise
        tracker.finish(failed=False)


def sweep_folder(hydra: HydraConf) -> Path | None:
    """Return the folder of the multirun that the current job belongs to, if it does."""
    if hydra.mode != RunMode.MULTIRUN:
        return None
    depth = len(Path(str(hydra.sweep.subdir)).parts)
    return Path(hydra.runtime.output_dir).parents[depth - 1]


def closing_lines(folder: Path) -> list[str]:
    """Say where the results are, and how to upload any W&B runs that were recorded offline."""
    lines = [f"Results are in {folder}"]
    if any(folder.glob("wandb/offline-run-*")):
        runs = f"{shlex.quote(str(folder / 'wandb'))}/offline-run-*"
        lines.append(f"W&B recorded offline. To upload: wandb login && wandb sync {runs}")
    return lines


def _shareable(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The settings without the private ones, and without the paths of a user's own parts."""
    kept = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            kept[key] = _shareable(value, f"{prefix}{key}.")
        elif prefix + key not in PRIVATE_KEYS and not _may_be_path(key, value):
            kept[key] = value
    return kept


def _may_be_path(key: str, value: object) -> bool:
    return bool(re.search(r"[/\\]", str(value)) or re.search(r"root|path|dir$|file|folder", key))
