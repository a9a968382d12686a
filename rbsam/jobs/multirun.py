"""Multiruns: the files under sweeps/, what jobs know of each other, and the table at the end."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from rbsam.data.csvfile import write_csv
from rbsam.data.files import write_json
from rbsam.errors import UserError
from rbsam.jobs.run import Result, closing_lines
from rbsam.jobs.settings import check_settings
from rbsam.locations import ROOT
from rbsam.report.terminal import text_table

# Jobs may run in other processes, so their rows travel through their folders.
RESULT_FILE = ".hydra/result.json"


def sweep_files() -> dict[str, Path]:
    """The Hydra sweeps, by name. W&B's own lie a folder further down."""
    return {path.stem: path for path in sorted((ROOT / "sweeps").glob("*.yaml"))}


def jobs_of(sweep: Path) -> list[str]:
    """The jobs that a sweep's header names, the usual one first."""
    return re.findall(r"# @jobs (\S+)", sweep.read_text(encoding="utf-8"))[0].split(",")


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


def check_jobs(sweeper: Any, batch: Sequence[Sequence[str]]) -> None:
    """Before any job starts, check the settings of as many as it takes to see every value once.

    This replaces Hydra's check, which composes every job, at a cost above that of a stored job.
    """
    seen: set[str] = set()
    for overrides in batch:
        if not seen.issuperset(overrides):
            seen.update(overrides)
            cfg = sweeper.hydra_context.config_loader.load_sweep_config(
                sweeper.config, list(overrides)
            )
            check_settings(OmegaConf.masked_copy(cfg, [k for k in cfg if k != "hydra"]), overrides)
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


def summarise(sweep: Path) -> None:
    """Print the settings that vary beside each finished job's result, and write summary.csv."""
    jobs = [json.loads(path.read_bytes()) for path in sweep.rglob(RESULT_FILE)]
    if not jobs:
        return
    jobs.sort(key=lambda job: job["job"])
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


class SummaryTable(Callback):
    """Ends every multirun with the table of its own jobs, in a folder that was used before too."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        for path in Path(config.hydra.sweep.dir).rglob(RESULT_FILE):
            path.unlink()

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        summarise(Path(config.hydra.sweep.dir))
