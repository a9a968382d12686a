"""Where the app finds its survey and keeps its project, if the user does not say."""

import json
import re
from pathlib import Path
from typing import Any

from rbsam.data.files import user_path, walk
from rbsam.errors import UserError
from rbsam.locations import cache_folder
from rbsam.sonar.simulator.sample import write_sample
from rbsam.store import digest
from rbsam.survey.inputs import INPUT_SUFFIXES
from rbsam.survey.results import MASKS, OVERLAYS, RECORD

PROJECTS = "~/rbsam-projects"
WRITTEN_PICTURES = re.compile(f"{MASKS}|{OVERLAYS}")


def default_project(survey: Path) -> Path:
    """A folder that depends on the survey's path alone, so that the same command finds it again."""
    whole = survey.resolve()
    return user_path(PROJECTS) / f"{whole.stem or 'survey'}-{digest(str(whole))[:6]}"


def sample_lines(cache_dir: str | None) -> Path:
    """The folder of the simulated sample survey, which is written at its first use."""
    folder = cache_folder(cache_dir) / "sample"
    if not (folder / "README.txt").exists():  # the last file that is written
        write_sample(folder)
    return folder / "lines"


def is_run(folder: Path) -> bool:
    """Whether a folder holds the results of a run, and no inputs beside them."""
    return (folder / RECORD).is_file() and not walk(folder, INPUT_SUFFIXES, WRITTEN_PICTURES)


def run_record(folder: Path) -> dict[str, Any]:
    """The segment.json of an earlier run."""
    try:
        return dict(json.loads((folder / RECORD).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(
            f"results={folder} holds no readable {RECORD}. Name the folder of a detect or "
            "segment run."
        ) from error


def run_settings(folder: Path) -> dict[str, Any]:
    """An earlier run's settings, with `input` as a whole path. One from Python recorded none."""
    record = run_record(folder)
    settings = dict(record.get("config") or {})
    if settings.get("input"):
        settings["input"] = str(record.get("working_folder", "") / user_path(settings["input"]))
    return settings
