"""Command lines for other jobs that carry the settings of the current report."""

import json
import re
import shlex
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra import compose
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from rbsam.errors import UserError
from rbsam.jobs.configs import CONF, default_settings, jobs_of
from rbsam.jobs.names import check_names
from rbsam.jobs.overrides import PATH_KEYS, TEXT_KEYS, key_of, quoted
from rbsam.jobs.settings import SETTINGS, leaves

# Settings that stay behind, although the other job has one of that name.
NOT_CARRIED = {
    "select": {"logger"},
    "evaluate": {"logger", "examples"},
    "train_lora": {"logger", "examples", "repeat"},  # the comparator repeats no block
    "report": {"logger"},
}


class Commands:
    """Writes the commands that a report prints. They run as printed, from the same folder.

    A command repeats what was typed. Where that would not give the report's settings, as with a
    saved config or an experiment that the job cannot take, it spells out each changed value.
    """

    def __init__(self, cfg: DictConfig) -> None:
        hydra = HydraConfig.get()
        self.cfg = cfg
        self.typed = list(hydra.overrides.task)
        self.choices = hydra.runtime.choices
        folders = [each.path for each in hydra.runtime.config_sources if each.schema == "file"]
        self.own_folders = [folder for folder in folders if folder != str(CONF)]
        self.has_own_main_config = str(CONF) != folders[0] or hydra.job.config_name != "report"
        self.experiments = [each for each in self.typed if key_of(each) == "experiment"]

    def __call__(self, job: str, *settings: str) -> str:
        """Return `rbsam job` with `settings`. Each replaces ours of its name, or a whole group."""
        words = ["rbsam", job]
        if self.own_folders:
            words += ["--config-dir", shlex.quote(self.own_folders[-1])]
        carried = self._spelled_out if self.has_own_main_config else self.typed
        if self.experiments and not self.has_own_main_config:
            if _takes_experiments(job, self.experiments, settings):
                words += map(self._for_the_shell, self.experiments)
            else:
                carried = self._spelled_out
        shared = set(default_settings(job)) - NOT_CARRIED[job]
        replaced = {key_of(setting) for setting in settings}
        for setting in carried:
            group = key_of(setting).partition(".")[0]
            if group in shared and not {key_of(setting), group} & replaced:
                words.append(self._for_the_shell(setting))
        return " ".join([*words, *settings])

    def group_file(self, group: str) -> Path:
        """Return the file that a group's settings came from, or else the most similar of ours."""
        for folder in [CONF, *map(Path, self.own_folders)]:
            path = folder / group / f"{self.choices.get(group)}.yaml"
            if path.is_file():
                return path
        ours = leaves(OmegaConf.to_container(self.cfg[group]))

        def differences(path: Path) -> tuple[bool, int]:
            theirs = leaves(_read(path))
            differing = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
            # The demo is no stand-in for other data, since it brings a short training with it.
            return path.stem == "demo" and "_target_" in differing, len(differing)

        return min(sorted((CONF / group).glob("*.yaml")), key=differences)

    @cached_property
    def _spelled_out(self) -> list[str]:
        """The choice for each group, and each value that differs from what those choices give."""
        settings = []
        defaults = dict(default_settings("report"))
        for group, default in default_settings("report").items():
            if (CONF / group).is_dir():
                path = self.group_file(group)
                defaults[group] = _read(path)
                if path.stem != default:
                    settings.append(f"{group}={path.stem}")
        plain = leaves(defaults)
        written = leaves(OmegaConf.to_container(self.cfg))
        settings += [f"~{key}" for key in plain if key not in written]
        for key, value in leaves(OmegaConf.to_container(self.cfg, resolve=True)).items():
            if key not in plain or plain[key] != written.get(key):
                settings.append(f"{key}={_in_hydras_grammar(value)}")
        return settings

    def _for_the_shell(self, setting: str) -> str:
        name, equals, value = setting.partition("=")
        if not equals:
            return shlex.quote(setting)
        if key_of(setting) in PATH_KEYS | TEXT_KEYS:  # as typed, without Hydra's quotes
            value = OmegaConf.select(self.cfg, key_of(setting)) or "null"
        elif re.fullmatch(r"'[^\"$`!\\]*'", value):  # Hydra's quotes read best inside double ones
            return f'{name}="{value}"'
        return f"{name}={shlex.quote(value)}"


def _read(path: Path) -> dict[str, Any]:
    """The values in a group's file."""
    values: Any = OmegaConf.to_container(OmegaConf.load(path))
    values.pop("defaults", None)
    return values


def _takes_experiments(job: str, experiments: list[str], settings: tuple[str, ...]) -> bool:
    """Whether `job` runs with the experiments, and they leave the repeat and backbone to it."""
    names = ",".join(each.partition("=")[2].strip("[]") for each in experiments).split(",")
    headers = [jobs_of("experiment", name) for name in names]
    if any(jobs and job not in jobs for jobs in headers):
        return False
    if job == "report":
        return True
    if "robust" in names and job == "evaluate" and "repeat=selected" not in settings:
        return False  # it is refused, since no selection would use it
    if all(headers):  # ours set neither the repeat nor the backbone
        return True
    groups = [setting for setting in settings if key_of(setting) in ("repeat", "backbone")]
    # The command's own repeat may be no file of the group, so a stand-in is tried.
    groups = ["repeat=all" if key_of(setting) == "repeat" else setting for setting in groups]
    try:
        with_them, without = compose(job, [*experiments, *groups]), compose(job, groups)
        check_names(job, with_them, typed=(), known_elsewhere=SETTINGS)
    except HydraException, UserError:
        return False
    fixed = ["repeat", *map(key_of, groups)]
    return all(with_them.get(group) == without.get(group) for group in fixed)


def _in_hydras_grammar(value: Any) -> str:
    if isinstance(value, dict):
        items = [f"{key}:{_in_hydras_grammar(item)}" for key, item in value.items()]
        return "{" + ",".join(items) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_in_hydras_grammar, value)) + "]"
    return quoted(value) if isinstance(value, str) else json.dumps(value)
