"""What a job is handed."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.conf import HydraConf
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rbsam.errors import UserError
from rbsam.jobs.overrides import PATH_KEYS, TEXT_KEYS
from rbsam.report.tracking import Tracker

# A job's headline values: its row in a multirun's table.
Result = dict[str, object]
# Never sent to a tracker: what gives a position, or hints at one as a path or a map zone does.
PRIVATE_KEYS = {"box", "xtf.declination", *PATH_KEYS, *TEXT_KEYS}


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

    def fail_if(self, failures: Sequence[str], has_results: bool) -> None:
        """End the job with an error that names whatever could not be done."""
        if failures:
            kept = [f"The other results are in {self.folder}"] if has_results else []
            raise UserError("\n".join([*failures, *kept]))

    def settings(self) -> Any:
        """The config as plain values."""
        return OmegaConf.to_container(self.cfg, resolve=True)


def sweep_folder(hydra: HydraConf) -> Path | None:
    """The folder of the multirun that the current job belongs to, if it does."""
    if hydra.mode != RunMode.MULTIRUN:
        return None
    return Path(hydra.runtime.output_dir).parents[len(Path(str(hydra.sweep.subdir)).parts) - 1]


@contextmanager
def open_run(cfg: DictConfig, hydra: HydraConf) -> Iterator[Run]:
    """The current job, with the tracker that `logger=` asks for, finished however the job ends."""
    run = Run(cfg, Path(hydra.runtime.output_dir), Tracker(), sweep_folder(hydra))
    if OmegaConf.select(cfg, "logger.name") == "wandb":
        run = replace(run, tracker=_wandb_tracker(run, hydra))
    failed = True
    try:
        yield run
        failed = False
    finally:
        run.tracker.finish(failed)


def _wandb_tracker(run: Run, hydra: HydraConf) -> Tracker:
    from rbsam.report.wandb_tracker import WandbTracker

    logger, job = run.cfg.logger, hydra.job.name
    study = logger.study or hydra.runtime.choices.get("sweeps")
    folder = run.sweep or run.folder
    title = f"{study or job}-{folder.name}"
    tracker = WandbTracker(
        logger.images,
        dir=folder,
        project=logger.project,
        entity=logger.entity,
        job_type=job,
        group=logger.group or (title if run.sweep else study),
        name=f"{study or job}-{hydra.job.num}" if run.sweep else title,
        config=_shareable(run.settings()) | {"job": job, "study": study},
    )
    if tracker.url and not (run.sweep and hydra.job.num):
        print(f"Logging to {tracker.url}")
    return tracker


def _shareable(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    return {
        key: _shareable(value, f"{prefix}{key}.") if isinstance(value, dict) else value
        for key, value in settings.items()
        if prefix + key not in PRIVATE_KEYS
    }


def closing_lines(folder: Path) -> list[str]:
    """Where the results are, and how to upload any W&B runs that were recorded offline."""
    lines = [f"Results are in {folder}"]
    if any(folder.glob("wandb/offline-run-*")):
        runs = f"{shlex.quote(str(folder / 'wandb'))}/offline-run-*"
        lines.append(f"W&B recorded offline. To upload: wandb login && wandb sync {runs}")
    return lines
