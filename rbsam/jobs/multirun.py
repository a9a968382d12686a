"""What the jobs of a multirun know of each other, and the table that ends it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from rbsam.data.csvfile import write_csv
from rbsam.data.files import write_json
from rbsam.jobs.run import Result
from rbsam.report.terminal import text_table

# Jobs may run in other processes, so their rows travel through their folders.
RESULT_FILE = ".hydra/result.json"


def record_result(folder: Path, number: int, overrides: Sequence[str], result: Result) -> None:
    """Leave a job's row for the multirun's table."""
    settings = {
        key.lstrip("+"): value.strip("'") for key, _, value in (o.partition("=") for o in overrides)
    }
    write_json(folder / RESULT_FILE, {"job": int(number), "settings": settings, "result": result})


def swept_values(sweep: Path, key: str) -> list[Any]:
    """Every value that the multirun in the folder `sweep` gives to `key`."""
    hydra_cfg = OmegaConf.load(sweep / "multirun.yaml").hydra
    from_file = [f"{name}={value}" for name, value in (hydra_cfg.sweeper.params or {}).items()]
    typed = [o for o in (*from_file, *hydra_cfg.overrides.task) if o.startswith(f"{key}=")]
    parsed = OverridesParser.create().parse_overrides(typed)
    return [value for o in parsed if o.is_discrete_sweep() for value in o.sweep_iterator()]


class SummaryTable(Callback):
    """Prints the settings that vary beside each job's result, and writes summary.csv."""

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        sweep = Path(config.hydra.sweep.dir)
        jobs = [json.loads(path.read_bytes()) for path in sweep.rglob(RESULT_FILE)]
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
        print(f"\n{text_table(header, rows)}\n\nResults are in {sweep.absolute()}")
