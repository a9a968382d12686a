"""Run a job under Hydra, with errors that a user can act on."""

import importlib
import os
import re
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

import hydra
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
lazy from tqdm import tqdm

from rbsam.errors import WORKER_DIED, TrialFinished, UserError, exit_with
from rbsam.jobs import configs, multirun, overrides, segment_resume
from rbsam.jobs.run import closing_lines, open_run, sweep_folder
from rbsam.jobs.settings import check_settings

# Hydra's complaints about a setting that lacks a + in front, and about one that has it in excess.
LACKS_PLUS = re.compile(r"Could not override '([^']+)'")
EXCESS_PLUS = re.compile(r"(?:An item is already at '|Multiple values for )([\w.]*\w)")


def launch(job: str, arguments: Sequence[str]) -> None:
    """Compose conf/<job>.yaml with the command line's `arguments`, and run it or sweep over it."""
    if {"-h", "--help"} & set(arguments):
        print(configs.help_text(job))
        return
    if job in overrides.OUTLINING_JOBS:
        arguments = [*arguments, *segment_resume.folder_settings(arguments)]
    configs.register_configs()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # raise, rather than print a traceback and exit
    _run_hydra(job, overrides.prepare(job, arguments))


def _run_hydra(job: str, arguments: list[str], mended_keys: frozenset[str] = frozenset()) -> None:
    @hydra.main(config_path=str(configs.CONF), config_name=job, version_base="1.3")
    def task(cfg: DictConfig) -> None:
        run_job(job, cfg)

    sys.argv[1:] = arguments
    try:
        task()
    except (HydraException, OmegaConfBaseException) as error:
        # A + makes no difference to us: `check_settings` decides which settings exist.
        complaint = LACKS_PLUS.search(str(error)) or EXCESS_PLUS.search(str(error))
        if not complaint or complaint[1] in mended_keys:
            raise UserError(_explain(error, job)) from error
        key, prefix = complaint[1], ""
        if complaint.re is LACKS_PLUS:  # ++ suits a value that only some jobs of a multirun have
            prefix = "++" if "." in key else "+"
        mended = [prefix + a.lstrip("+") if overrides.key_of(a) == key else a for a in arguments]
        _run_hydra(job, mended, mended_keys | {key})
    except RuntimeError as error:
        # joblib's error, or submitit's, which cannot be imported everywhere.
        if isinstance(error, BrokenExecutor) or type(error).__name__ == "UncompletedJobError":
            raise UserError(WORKER_DIED) from error
        raise


def run_job(job: str, cfg: DictConfig) -> None:
    """Run `job` once with the composed `cfg`: alone, or as one of a multirun's jobs."""
    hydra_cfg = HydraConfig.get()
    sweep = sweep_folder(hydra_cfg)
    if sweep:
        tqdm.set_lock(threading.RLock())  # a launcher's stopped worker would leak tqdm's own lock
        if sys.stderr.isatty():
            print(f"Job {hydra_cfg.job.num}", end="\r", file=sys.stderr)
    typed: Any = OmegaConf.to_container(hydra_cfg.overrides.task)  # with each ${...} unresolved
    _make_users_code_importable(hydra_cfg, typed)
    try:
        check_settings(job, cfg, typed)
        with open_run(job, cfg, hydra_cfg) as run:
            result = importlib.import_module(f"rbsam.jobs.{job}").run(run)
    except TrialFinished as trial:
        print(trial)
    except (UserError, OSError) as error:
        # Hydra would add a line to any Exception, and hold it back until all jobs have run.
        if not sweep:
            exit_with(error)
        multirun.record_result(hydra_cfg, {"error": str(error)})
        if hydra_cfg.runtime.choices["hydra/launcher"] == "basic":  # the others' jobs go on
            multirun.finish(sweep)
    else:
        if sweep:
            multirun.record_result(hydra_cfg, result)
        else:
            print(*closing_lines(run.folder), sep="\n")


def _make_users_code_importable(hydra_cfg: HydraConf, typed: Sequence[str]) -> None:
    """With configs or a `_target_` of the user's own, look for modules beside them, and here."""
    folders = [
        source.path
        for source in hydra_cfg.runtime.config_sources
        if source.schema == "file" and source.path != str(configs.CONF)
    ]
    if folders or any("_target_=" in setting for setting in typed):
        sys.path += [path for path in [*folders, hydra_cfg.runtime.cwd] if path not in sys.path]


def _explain(error: Exception, job: str) -> str:
    """Hydra's complaint, in terms of the setting and what is allowed."""
    message = str(error)
    if isinstance(error, MissingConfigException) and "/" in (error.missing_cfg_file or ""):
        group, _, value = str(error.missing_cfg_file).partition("/")
        options = configs.options(group, job)
        if options:
            return f"{group}={value} does not exist. Choose from {', '.join(options)}."
    several = re.search(r"(?:Ambiguous value for argument|Sweep parameters) '(.*)'", message)
    if several:
        return f"{several[1]} gives several values. Add -m to run once for each."
    unreadable = getattr(error, "override", None)
    if unreadable:
        return f"Cannot read '{unreadable}'. Write setting=value, and lists as [1,4]."
    return " ".join(line.strip() for line in message.splitlines()[:2])
