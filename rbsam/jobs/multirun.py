"""Multiruns: the checks at their start, what their jobs know of each other, and their table."""

import json
import statistics
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from hydra.conf import HydraConf
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ValueType
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from rbsam.data.csvfile import write_csv
from rbsam.errors import UserError, exit_with
from rbsam.jobs.overrides import key_of
from rbsam.jobs.run import Result, closing_lines
from rbsam.jobs.settings import check_value
from rbsam.report.terminal import text_table
from rbsam.writing import write_json

# Jobs may run in other processes, so their rows travel through their folders.
RESULT_FILE = ".hydra/result.json"


class Summarise(Callback):
    """Checks a multirun's folder and values before its first job, and ends it with one table."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        sweep = Path(config.hydra.sweep.dir)
        try:
            earlier = list(sweep.rglob(RESULT_FILE))
            has_results = any("error" not in _read_row(path)["result"] for path in earlier)
            if has_results or (sweep / "summary.csv").exists():
                raise UserError(
                    f"{sweep} holds the results of an earlier multirun. "
                    "Name another folder with hydra.sweep.dir=, or leave that setting out."
                )
            for key, values in _swept(config.hydra).items():
                for value in values:
                    check_value(key, value)
        except UserError as error:
            exit_with(error)
        for path in earlier:  # they hold only errors, which are not this multirun's
            path.unlink()

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        finish(Path(config.hydra.sweep.dir))


def swept_values(sweep: Path) -> dict[str, list[Any]]:
    """Return the values of each setting that the multirun in the folder `sweep` varies."""
    return _swept(OmegaConf.load(sweep / "multirun.yaml").hydra)


def _swept(hydra: Any) -> dict[str, list[Any]]:
    from_file = [f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()]
    typed: Any = OmegaConf.to_container(hydra.overrides.task)
    parsed = OverridesParser.create().parse_overrides([*from_file, *typed])
    latest = {override.key_or_group: override for override in parsed}
    return {
        key: [getattr(value, "text", value) for value in override.sweep_iterator()]
        for key, override in latest.items()
        if override.is_discrete_sweep() and override.value_type != ValueType.GLOB_CHOICE_SWEEP
    }


def record_result(hydra: HydraConf, result: Result) -> None:
    """Leave the current job's row for the multirun's table."""
    typed: Any = OmegaConf.to_container(hydra.overrides.task)
    settings = {key_of(setting): setting.partition("=")[2].strip("'") for setting in typed}
    row = {"job": int(hydra.job.num), "settings": settings, "result": result}
    write_json(Path(hydra.runtime.output_dir, RESULT_FILE), row)


def _read_row(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def finish(sweep: Path) -> None:
    """Print and write the table of the jobs that finished. Exit with an error if any failed."""
    jobs = [_read_row(path) for path in sweep.rglob(RESULT_FILE)]
    jobs.sort(key=lambda job: job["job"])
    failed = [job for job in jobs if "error" in job["result"]]
    finished = [job for job in jobs if "error" not in job["result"]]
    if finished:
        _summarise(sweep, finished)
    if failed:
        message = f"job {failed[0]['job']}: {failed[0]['result']['error']}"
        if len(failed) > 1:
            message += f"\n{len(failed) - 1} more failed; they are left out of the table."
        exit_with(UserError(message))


def _summarise(sweep: Path, jobs: list[dict[str, Any]]) -> None:
    """The settings that vary, beside each job's result."""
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
    if "fold" in varied:
        _summarise_folds(sweep, jobs, [key for key in varied if key != "fold"])
    blocks = Counter(job["result"]["block"] for job in jobs if "block" in job["result"])
    if blocks:
        tally = [f"{block} {n} ({n / len(jobs):.0%})" for block, n in blocks.most_common()]
        print(f"Times selected: {', '.join(tally)}.")
    print(*closing_lines(sweep.absolute()), sep="\n")


def _summarise_folds(sweep: Path, jobs: list[dict[str, Any]], varied: list[str]) -> None:
    """The mean and sample standard deviation of each IoU, over jobs that differ only in fold."""
    ious = defaultdict(list)
    for job in jobs:
        settings = [job["settings"].get(key) for key in varied]
        for name, value in job["result"].items():
            if isinstance(value, float):
                ious[*settings, name].append(value)
    header = [*varied, "IoU (%)", "folds", "mean", "sd"]
    rows = [
        [*names, len(values), statistics.mean(values), statistics.stdev(values)]
        for names, values in ious.items()
        if len(values) > 1
    ]
    write_csv(sweep / "fold_means.csv", header, rows)
    print(f"{text_table(header, rows)}\n")
