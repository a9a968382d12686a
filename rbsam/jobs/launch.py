"""Run a job under Hydra, with errors that a user can act on."""

import difflib
import importlib
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rbsam.errors import UserError
from rbsam.jobs import overrides
from rbsam.jobs.multirun import record_result
from rbsam.jobs.run import Run, open_tracker
from rbsam.jobs.settings import check_settings, leaves
from rbsam.locations import ROOT, default_cache_dir

MOST_BLOCKS = 32  # ViT-H's


def register_configs() -> None:
    """Add what would be tedious or misplaced as files under conf/."""
    configs = ConfigStore.instance()
    for block in range(MOST_BLOCKS):
        configs.store(f"b{block}", {"name": f"b{block}", "blocks": None}, group="repeat")
    OmegaConf.register_new_resolver("rbsam_root", lambda: str(ROOT), replace=True)
    OmegaConf.register_new_resolver("rbsam_cache", lambda: str(default_cache_dir()), replace=True)


def launch(job: str, arguments: Sequence[str]) -> None:
    """Compose conf/<job>.yaml with the command line, and run the job once or as a multirun."""
    if {"-h", "--help"} & set(arguments):
        print(help_text(job))
        return
    register_configs()
    arguments = overrides.prepare(arguments)
    main = hydra.main(str(ROOT / "conf"), job, version_base="1.3")(run_job)
    # HYDRA_FULL_ERROR makes Hydra raise, where it would print a traceback and exit.
    with (
        patch.object(sys, "argv", [f"rbsam {job}", *arguments]),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
    ):
        try:
            main()
        except (HydraException, OmegaConfBaseException) as error:
            raise UserError(_explain(error, job, arguments)) from error


def run_job(cfg: DictConfig) -> None:
    """One run of the job that `cfg` belongs to."""
    hydra_cfg = HydraConfig.get()
    check_settings(cfg, list(hydra_cfg.overrides.task))
    folder = Path(hydra_cfg.runtime.output_dir)
    sweep = (
        folder.parents[len(Path(str(hydra_cfg.sweep.subdir)).parts) - 1]
        if hydra_cfg.mode == RunMode.MULTIRUN
        else None
    )
    job = importlib.import_module(f"rbsam.jobs.{hydra_cfg.job.name}")
    with open_tracker(cfg, hydra_cfg.job.name, folder, sweep) as tracker:
        result = job.run(Run(cfg, folder, tracker, sweep))
    if sweep:
        record_result(folder, hydra_cfg.job.num, hydra_cfg.overrides.task, result)
    else:
        print(f"Results are in {folder}")


def help_text(job: str) -> str:
    """The job's config files as they stand, since their comments explain every setting."""
    text = (ROOT / "conf" / f"{job}.yaml").read_text(encoding="utf-8")
    if re.search(r"^  - common\b", text, re.MULTILINE):
        text += "\n" + (ROOT / "conf" / "common.yaml").read_text(encoding="utf-8")
    groups = re.findall(r"^  - (\w+): (\w+)", text, re.MULTILINE)
    text = re.sub(r"^(defaults|hydra):\n(  .*\n)+\n?", "", text, flags=re.MULTILINE)
    choices = [
        f"  {group}={'|'.join(_options(group))}  (default: {chosen})" for group, chosen in groups
    ]
    return "\n".join(
        [
            f"usage: rbsam {job} [-m] [setting=value ...]\n",
            text,
            *choices,
            "\nAdd --cfg job to see every setting, the groups' own too.",
        ]
    )


def _options(group: str) -> list[str]:
    folder = ROOT / group if group == "sweeps" else ROOT / "conf" / group
    blocks = ["b0", "b1", "..."] if group == "repeat" else []
    return sorted(path.stem for path in folder.glob("*.yaml")) + blocks


def _explain(error: Exception, job: str, arguments: Sequence[str]) -> str:
    """Hydra's complaint, in terms of the setting and what is allowed."""
    message = str(error)
    if isinstance(error, MissingConfigException) and "/" in (error.missing_cfg_file or ""):
        group, _, value = str(error.missing_cfg_file).partition("/")
        if options := _options(group):
            return f"{group}={value} does not exist. Choose from {', '.join(options)}."
    if unknown := re.search(r"Could not override '([^']+)'", message):
        return _explain_unknown_key(unknown[1], job, arguments)
    if "Ambiguous value" in message:
        return f"{message.splitlines()[0]}. Add -m to run once for each value."
    if override := getattr(error, "override", None):
        return f"Cannot read '{override}'. Write setting=value, and lists as [1,4]."
    return " ".join(message.splitlines()[:2])


def _explain_unknown_key(key: str, job: str, arguments: Sequence[str]) -> str:
    def composes(*settings: str) -> DictConfig | None:
        try:
            return hydra.compose(job, list(settings))
        except HydraException:
            return None

    with hydra.initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        groups = [a for a in arguments if re.fullmatch(r"\+?\w+=\w+", a) and composes(a)]
        cfg = composes(*groups)
    known = [name for name, _ in leaves(cfg)] if cfg else []
    group = key.partition(".")[0]
    if siblings := [name for name in known if name.startswith(f"{group}.")]:
        return f"{key} is not a setting of the chosen {group}, which has {', '.join(siblings)}."
    close = difflib.get_close_matches(key, {*known, *(name.partition(".")[0] for name in known)}, 1)
    hint = f"Did you mean {close[0]}?" if close else f"See rbsam {job} --help."
    return f"{key} is not a setting of {job}. {hint}"
