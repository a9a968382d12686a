"""Keeps a run from replacing a user's file, and from mixing with an earlier run's results."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from rbsam.data.files import user_path
from rbsam.errors import UserError, exit_with
from rbsam.jobs.overrides import OUTLINING_JOBS
from rbsam.store import digest
lazy from rbsam.survey.results import CONTENTS

SELECTION = (
    *("selection.json", "components.csv", "heatmap.png"),
    *("reference.csv", "reference.png", "search.csv"),
)
SCORES = ("metrics.json", "counts.csv", "overlays", "predictions")
# What each job may write to its run folder. `waterfall` names its pictures after the lines.
OUTPUTS = {
    "select": SELECTION,
    "evaluate": (*SCORES, *SELECTION),
    "train_lora": ("adapter.safetensors", "last.ckpt", *SCORES),
    "report": ("report.json", "report.html", "report.md", "figures", "tables"),
    "segment": ("segment.json", *SELECTION),  # and all of a survey's CONTENTS
    "mosaic": ("mosaic.tif", "tracks.gpkg"),
    "sample": ("truth.csv", "boxes.csv", "lines", "README.txt"),
    "dashboards": ("dashboards.csv",),
    "train_detector": ("detector.safetensors",),
    "evaluate_detector": ("accuracy.json", "finds.csv", "figures"),
}
UNFINISHED = ".hydra/unfinished"  # holds a digest of the settings, until the run has finished


@contextmanager
def claim_folder(folder: Path, job: str, cfg: DictConfig) -> Iterator[bool]:
    """Take `folder` for one run, or refuse it.

    Yields whether the run continues itself: a cluster requeues a job with its first arguments.
    """
    continues = _check_folder(folder, job, cfg)
    marker = folder / UNFINISHED
    marker.parent.mkdir(exist_ok=True)
    marker.write_text(_settings_digest(cfg))
    yield continues
    marker.unlink(missing_ok=True)


class CheckFolder(Callback):
    """Refuses a folder before Hydra has replaced the earlier run's config in it."""

    def __init__(self, job: str) -> None:
        self.job = job

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        try:
            _check_folder(Path(config.hydra.run.dir), self.job, config)
        except UserError as error:
            exit_with(error)


def _check_folder(folder: Path, job: str, cfg: DictConfig) -> bool:
    marker = folder / UNFINISHED
    if marker.is_file() and marker.read_text() == _settings_digest(cfg):
        return True
    resumed = cfg.get("resume") and user_path(cfg.resume).resolve()
    if resumed in (folder.resolve(), folder.resolve() / "last.ckpt"):
        return False
    own = [*CONTENTS, *OUTPUTS["segment"]] if job in OUTLINING_JOBS else OUTPUTS.get(job, ())
    # Each job's first output marks a folder as that job's.
    for name in [*own, *(names[0] for names in OUTPUTS.values())]:
        if (folder / name).exists():
            raise UserError(
                f"{folder / name} exists, and this run would replace it or mix with it. "
                "Name another folder with hydra.run.dir=, or leave that setting out."
            )
    return False


def _settings_digest(cfg: DictConfig) -> str:
    own = OmegaConf.masked_copy(cfg, [str(key) for key in cfg if key != "hydra"])
    return digest(OmegaConf.to_yaml(own))
