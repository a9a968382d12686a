"""Multiruns: the files under sweeps/, what jobs know of each other, and the table at the end."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf, open_dict

from rbsam.data.csvfile import write_csv
from rbsam.errors import UserError
from rbsam.jobs.run import Result, closing_lines
from rbsam.jobs.settings import check_settings
from rbsam.locations import ROOT
from rbsam.report.terminal import text_table
from rbsam.writing import write_json

# Jobs may run in other processes, so their rows travel through their folders.
RESULT_FILE = ".hydra/result.json"
NUMBER = re.compile(r"([\w.]+)=((?:0|[1-9]\d*)(?:\.\d+)?(?:e-\d+)?)")  # as a setting's value


class JobFailed(BaseException):
    """Passes Hydra by, which adds a line to any Exception and holds it until all jobs have run."""


def sweep_files() -> dict[str, Path]:
    """The Hydra sweeps, by name. W&B's own lie a folder further down."""
    return {path.stem: path for path in sorted((ROOT / "sweeps").glob("*.yaml"))}


def jobs_of(config: Path) -> list[str]:
    """The jobs that a sweep's or an experiment's header names, the usual one first."""
    return re.findall(r"# @jobs (\S+)", config.read_text(encoding="utf-8"))[0].split(",")


def register_sweep(name: str, job: str) -> None:
    """Offer Hydra one of our sweeps. A search path would make it read the whole checkout."""
    if "," in name:
        raise UserError(f"+sweeps={name}: run one sweep at a time.")
    if path := sweep_files().get(name):
        if job not in (jobs := jobs_of(path)):
            raise UserError(
                f"{name} is a sweep of {' or '.join(jobs)}, not of {job}. "
                f"Run: rbsam {jobs[0]} -m +sweeps={name}"
            )
        ConfigStore.instance().store(name, OmegaConf.load(path), "sweeps", package="_global_")


class Composer:
    """Hydra's `load_sweep_config`, composing only once for jobs that differ only in numbers.

    Hydra composes every job twice, and each time costs nearly as much as a stored job's own work.
    """

    def __init__(self, loader: ConfigLoader) -> None:
        self.compose = partial(type(loader).load_sweep_config, loader)
        self.composed: dict[tuple[str, ...], DictConfig] = {}

    def __call__(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        keys = [override.partition("=")[0] for override in sweep_overrides]
        numbers = {match[1]: match[2] for o in sweep_overrides if (match := NUMBER.fullmatch(o))}
        if any("{" in override for override in sweep_overrides):  # a dict may overwrite a number
            numbers = {}
        kind = tuple(key if key in numbers else o for key, o in zip(keys, sweep_overrides))
        if kind not in self.composed:
            self.composed[kind] = self.compose(master_config, sweep_overrides)
        cfg = deepcopy(self.composed[kind])
        for key, text in numbers.items():
            OmegaConf.update(cfg, key, json.loads(text))
        cfg.hydra.overrides.task = sweep_overrides
        style = cfg.hydra.job.config.override_dirname
        named = [
            o for k, o in zip(keys, sweep_overrides) if k.lstrip("+") not in style.exclude_keys
        ]
        cfg.hydra.job.override_dirname = style.item_sep.join(sorted(named)).replace(
            "=", style.kv_sep
        )
        return cfg


def check_jobs(sweeper: Any, batch: Sequence[Sequence[str]]) -> None:
    """In place of Hydra's check before any job starts: ours, which also knows what is allowed."""
    loader = sweeper.hydra_context.config_loader
    loader.load_sweep_config = Composer(loader)  # for the launcher too
    for overrides in batch:
        cfg = loader.load_sweep_config(sweeper.config, list(overrides))
        with open_dict(cfg):
            del cfg["hydra"]
        check_settings(cfg, overrides)
    print(f"Running {len(batch)} job{'s' * (len(batch) != 1)}.", flush=True)


def swept_values(sweep: Path, key: str) -> list[Any]:
    """Every value that the multirun in the folder `sweep` gives to `key`."""
    hydra_cfg = OmegaConf.load(sweep / "multirun.yaml").hydra
    from_file = [f"{name}={value}" for name, value in (hydra_cfg.sweeper.params or {}).items()]
    typed = [o for o in (*from_file, *hydra_cfg.overrides.task) if o.startswith(f"{key}=")]
    parsed = OverridesParser.create().parse_overrides(typed[-1:])
    return [value for o in parsed if o.is_discrete_sweep() for value in o.sweep_iterator()]


def record_result(folder: Path, number: int, overrides: Sequence[str], result: Result) -> None:
    """Leave a job's row for the multirun's table."""
    settings = {
        key.lstrip("+"): value.strip("'") for key, _, value in (o.partition("=") for o in overrides)
    }
    write_json(folder / RESULT_FILE, {"job": number, "settings": settings, "result": result})


def summarise(sweep: Path) -> list[str]:
    """Print the settings that vary beside each finished job's result, and write summary.csv.

    Returns the errors of jobs that failed in other processes.
    """
    jobs = [json.loads(path.read_bytes()) for path in sweep.rglob(RESULT_FILE)]
    jobs.sort(key=lambda job: job["job"])
    errors = [
        f"job {job['job']}: {job['result']['error']}" for job in jobs if "error" in job["result"]
    ]
    if not (jobs := [job for job in jobs if "error" not in job["result"]]):
        return errors
    keys = dict.fromkeys(key for job in jobs for key in job["settings"])
    varied = [key for key in keys if len({job["settings"].get(key) for job in jobs}) > 1]
    results = list(dict.fromkeys(key for job in jobs for key in job["result"]))
    header = ["job", *varied, *results]
    rows = [
        [job["job"], *map(job["settings"].get, varied), *map(job["result"].get, results)]
        for job in jobs
    ]
    write_csv(sweep / "summary.csv", header, rows)
    print(f"\n{text_table(header, rows)}\n")
    if blocks := Counter(job["result"]["block"] for job in jobs if "block" in job["result"]):
        tally = (f"{block} {n} ({n / len(jobs):.0%})" for block, n in blocks.most_common())
        print(f"Times selected: {', '.join(tally)}.")
    print(*closing_lines(sweep.absolute()), sep="\n")
    return errors


class SummaryTable(Callback):
    """Ends every multirun with the table of its own jobs, in a folder that was used before too."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        for path in Path(config.hydra.sweep.dir).rglob(RESULT_FILE):
            path.unlink()

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        if errors := summarise(Path(config.hydra.sweep.dir)):
            more = f"\n{len(errors) - 1} more failed; they are left out of the table."
            raise JobFailed(errors[0] + more * (len(errors) > 1))
