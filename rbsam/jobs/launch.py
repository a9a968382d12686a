"""Run a job under Hydra, with errors that a user can act on."""

import difflib
import importlib
import os
import re
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.sweeper import Sweeper
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rbsam.errors import WORKER_DIED, UserError
from rbsam.jobs import multirun, overrides, segment_resume
from rbsam.jobs.multirun import JobFailed
from rbsam.jobs.run import closing_lines, open_run, sweep_folder
from rbsam.jobs.settings import check_settings, leaves
from rbsam.locations import ROOT, default_cache_dir

CONF = ROOT / "conf"
MOST_BLOCKS = 48  # sam2_large's


def register_configs() -> None:
    """Add what would be tedious or misplaced as files under conf/."""
    configs = ConfigStore.instance()
    for block in range(MOST_BLOCKS):
        configs.store(f"b{block}", {"name": f"b{block}", "blocks": None}, group="repeat")
    OmegaConf.register_new_resolver("rbsam_cache", lambda: str(default_cache_dir()), replace=True)


def launch(job: str, arguments: Sequence[str]) -> None:
    """Compose conf/<job>.yaml with the command line, and run the job once or as a multirun."""
    if {"-h", "--help"} & set(arguments):
        print(help_text(job))
        return
    register_configs()
    if sweep := overrides.named_sweep(arguments):
        multirun.register_sweep(sweep, job)
    for name in overrides.named_experiments(arguments):
        if name not in (options := _options("experiment", job)):
            offer = f"Choose from {', '.join(options)}." if options else "It has none."
            raise UserError(f"{name} is not an experiment of {job}. {offer}")
    if job == "segment":
        arguments = [*arguments, *segment_resume.folder_settings(arguments)]
    arguments = overrides.prepare(arguments)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # raise, rather than print a traceback and exit
    with (
        patch.object(sys, "argv", [f"rbsam {job}", *arguments]),
        patch.object(Sweeper, "validate_batch_is_legal", multirun.check_jobs),
    ):
        try:
            hydra.main(str(CONF), job, version_base="1.3")(run_job)()
        except (HydraException, OmegaConfBaseException) as error:
            raise UserError(_explain(error, job, arguments)) from error
        except JobFailed as error:
            raise UserError(str(error)) from error
        except RuntimeError as error:
            from submitit.core.utils import UncompletedJobError

            if isinstance(error, BrokenExecutor | UncompletedJobError):  # joblib's, submitit's
                raise UserError(WORKER_DIED) from error
            raise


def run_job(cfg: DictConfig) -> None:
    """One run of the job that `cfg` belongs to."""
    hydra_cfg = HydraConfig.get()
    typed, sweep = list(hydra_cfg.overrides.task), sweep_folder(hydra_cfg)
    if sweep and sys.stderr.isatty():
        print(f"Job {hydra_cfg.job.num}", end="\r", file=sys.stderr)
    try:
        check_settings(cfg, typed)
        job = importlib.import_module(f"rbsam.jobs.{hydra_cfg.job.name}")
        with open_run(cfg, hydra_cfg) as run:
            result = job.run(run)
    except (UserError, OSError) as error:
        if not sweep:
            raise JobFailed(error) from error
        if hydra_cfg.runtime.choices["hydra/launcher"] != "basic":
            # The other jobs are in other processes, and go on. The multirun's end reports this one.
            folder = Path(hydra_cfg.runtime.output_dir)
            multirun.record_result(folder, int(hydra_cfg.job.num), typed, {"error": str(error)})
            return
        multirun.summarise(sweep)
        raise JobFailed(f"job {hydra_cfg.job.num}: {error}") from error
    if sweep:
        multirun.record_result(run.folder, int(hydra_cfg.job.num), typed, result)
    else:
        print(*closing_lines(run.folder), sep="\n")


def help_text(job: str) -> str:
    """The job's config files as they stand, since their comments explain every setting."""
    text = (CONF / f"{job}.yaml").read_text(encoding="utf-8")
    for shared in re.findall(r"^  - (common|selecting)\b", text, re.MULTILINE):
        text += "\n" + (CONF / f"{shared}.yaml").read_text(encoding="utf-8")
    groups = re.findall(r"^  - (\w+): (\w+)", text, re.MULTILINE)
    choices = [f"  {g}={'|'.join(_options(g, job))}  (default: {chosen})" for g, chosen in groups]
    choices += [
        f"  +{group}={'|'.join(options)}"
        for group in sorted(overrides.ADDED_GROUPS)
        if (options := _options(group, job))
    ]
    return "\n".join(
        [
            f"usage: rbsam {job} [-m] [setting=value ...]\n",
            re.sub(r"^(defaults|hydra):\n(  .*\n)+\n?", "", text, flags=re.MULTILINE),
            *choices,
            "\nAdd --cfg job to see every setting, the groups' own too.",
        ]
    )


def _options(group: str, job: str) -> list[str]:
    if group in overrides.ADDED_GROUPS:
        files = sorted((ROOT if group == "sweeps" else CONF).glob(f"{group}/*.yaml"))
        return [path.stem for path in files if job in multirun.jobs_of(path)]
    blocks = ["b0", "b1", "... up to the backbone's last block"] if group == "repeat" else []
    return sorted(path.stem for path in (CONF / group).glob("*.yaml")) + blocks


def _explain(error: Exception, job: str, arguments: Sequence[str]) -> str:
    """Hydra's complaint, in terms of the setting and what is allowed."""
    message = str(error)
    if isinstance(error, MissingConfigException) and "/" in (error.missing_cfg_file or ""):
        group, _, value = str(error.missing_cfg_file).partition("/")
        if options := _options(group, job):
            return f"{group}={value} does not exist. Choose from {', '.join(options)}."
    if unknown := re.search(r"Could not override '([^']+)'", message):
        return _explain_unknown_key(unknown[1], job, arguments)
    if typed := re.search(r"(?:Ambiguous value for argument|Sweep parameters) '(.*)'", message):
        return f"{typed[1]} gives several values. Add -m to run once for each."
    if override := getattr(error, "override", None):
        return f"Cannot read '{override}'. Write setting=value, and lists as [1,4]."
    return " ".join(message.splitlines()[:2])


def _explain_unknown_key(key: str, job: str, arguments: Sequence[str]) -> str:
    def composes(*settings: str) -> DictConfig | None:
        try:
            return hydra.compose(job, list(settings))
        except HydraException:
            return None

    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        chosen = [a for a in arguments if re.fullmatch(r"\+?\w+=\w+", a) and composes(a)]
        cfg = composes(*chosen)
    known = [name for name, _ in leaves(cfg)] if cfg else []
    group = key.partition(".")[0]
    if siblings := [name for name in known if name.startswith(f"{group}.")]:
        return f"{key} is not a setting of the chosen {group}, which has {', '.join(siblings)}."
    groups = [*(name.partition(".")[0] for name in known), *overrides.ADDED_GROUPS]
    close = difflib.get_close_matches(key, sorted({*known, *groups}), 1)
    hint = f"Did you mean {close[0]}?" if close else f"See rbsam {job} --help."
    return f"{key} is not a setting of {job}. {hint}"
