"""The tracker of `logger=wandb`. Importing it imports the W&B client, with error reporting off."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rbsam.data.prompts import Example
from rbsam.errors import UserError
from rbsam.tracking.tracker import RunInfo, Tracker

os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ.setdefault("WANDB_SHOW_INFO", "false")  # twenty lines for every job

import wandb
from wandb.sdk.lib.service.service_connection import WandbApiFailedError
lazy from lightning.pytorch.loggers import Logger

lazy from rbsam.tracking.wandb_logger import StepWandbLogger

STEP = "step"  # the x axis of curves. W&B's own counter cannot be set from a second process
# Left alone, the client collects the command line and the console, either of which can hold
# coordinates, and the code, git remote, packages, host name and hardware.
COLLECT_NOTHING: dict[str, Any] = {
    "console": "off",
    "host": "",
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


def is_online() -> bool:
    """Whether there is a login, and leave to use it. Without one, nothing is asked of anyone."""
    return wandb.setup().settings.mode == "online" and wandb.login(prompt=False, verify=False)


def default_entity() -> str:
    """The user or team that runs go to unless told otherwise."""
    entity = wandb.setup().settings.entity or wandb.Api().default_entity
    if not entity:
        raise UserError("This W&B login has no default entity. Set entity= to your team.")
    return entity


@contextmanager
def explained(remedy: str) -> Iterator[None]:
    """Turn the client's errors into ones for the user."""
    try:
        yield
    except (wandb.Error, WandbApiFailedError) as error:
        raise UserError(f"W&B: {' '.join(str(error).split())}\n{remedy}") from error


@dataclass
class WandbTracker(Tracker):
    """One W&B run. A copy that is pickled into another process writes to the same run."""

    project: str = "rbsam"
    entity: str | None = None
    group: str | None = None  # by default, the jobs of a multirun share one
    study: str | None = None  # what the dashboards filter runs by
    images: bool = False  # whether sonar imagery is sent

    def start(self, info: RunInfo) -> None:
        study = self.study or info.study
        is_multirun = info.number is not None
        title = f"{study or info.job}-{info.folder.name}"
        with explained("Set WANDB_MODE=offline to record without the server, or use logger=none."):
            lacks_login = wandb.setup().settings.mode == "online" and not is_online()
            self.run = wandb.init(
                mode="offline" if lacks_login else None,
                settings=wandb.Settings(**COLLECT_NOTHING),
                dir=info.folder,
                project=self.project,
                entity=self.entity,
                job_type=info.job,
                group=self.group or (title if is_multirun else study),
                name=f"{study or info.job}-{info.number}" if is_multirun else title,
                config=info.settings | {"job": info.job, "study": study},
            )
        for curves, x in {"train/*": STEP, "val/*": STEP, "candidate/*": "candidate/block"}.items():
            self.run.define_metric(curves, step_metric=x)
        self.files = self.run.dir
        if not (self.run.offline or self.run.disabled or info.number):
            print(f"Logging to {self.run.url}")

    def lightning_loggers(self) -> list[Logger]:
        return [StepWandbLogger(experiment=self.run)]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # In another process, the client would write pictures to ./wandb, and never send them.
        os.environ["WANDB_X_FILES_DIR"] = state["files"]
        self.__dict__.update(state)

    def scalars(self, values: Mapping[str, float]) -> None:
        self._log(values)

    def table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        cells = [list(row) for row in rows]
        self._log({name: wandb.Table(list(header), cells, allow_mixed_types=True)})

    def plot(self, name: str, path: Path) -> None:
        self._log({name: wandb.Image(str(path))})

    def examples(self, name: str, examples: Sequence[Example], step: int | None = None) -> None:
        if self.images and examples:
            self._log({name: [_with_masks(example) for example in examples]}, step)

    def finish(self, failed: bool) -> None:
        self.run.finish(exit_code=int(failed))

    def _log(self, values: Mapping[str, Any], step: int | None = None) -> None:
        self.run.log({**values} if step is None else {**values, STEP: step})


def _with_masks(example: Example) -> wandb.Image:
    """The image, with masks that W&B can switch on and off. A class each gives a colour each."""
    layers = {"truth": example.truth, **example.predictions}
    masks = {
        name: {"mask_data": mask * np.uint8(index), "class_labels": {index: name}}
        for index, (name, mask) in enumerate(layers.items(), start=1)
    }
    return wandb.Image(Image.fromarray(example.grey), masks=masks)
