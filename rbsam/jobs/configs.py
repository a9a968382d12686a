"""The files under conf/ and sweeps/: which of them a job uses, and its help text."""

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from rbsam.locations import ROOT

CONF = ROOT / "conf"
# The groups that no job has by default, and the folders of their files.
ADDED_GROUPS = {"experiment": CONF / "experiment", "sweeps": ROOT / "sweeps"}
MOST_BLOCKS = 64  # for which repeat=b0, b1, ... exist


@cache
def register_configs() -> None:
    """Offer Hydra the configs that are not files under conf/."""
    configs = ConfigStore.instance()
    for block in range(MOST_BLOCKS):
        register_repeat(f"b{block}")
    # A search path to sweeps/ would make every folder of a checkout a config group.
    for path in ADDED_GROUPS["sweeps"].glob("*.yaml"):
        configs.store(path.stem, OmegaConf.load(path), group="sweeps", package="_global_")


def register_repeat(name: str) -> None:
    """Make a label such as b1 or b1+b4 a value of the repeat group."""
    ConfigStore.instance().store(name, {"name": name, "blocks": None}, group="repeat")


def register_saved(job: str, saved: DictConfig, chosen_anew: Collection[str]) -> str:
    """Give an earlier run's config what Hydra did not save: conf/runs.yaml, and the groups.

    Args:
        job: The job that is to run it.
        saved: The content of its .hydra/config.yaml.
        chosen_anew: The groups that the command line chooses again. Their saved values go.

    Returns:
        The name under which Hydra finds the result.
    """
    groups = [name for name in default_settings(job) if (CONF / name).is_dir()]
    for group in set(groups) & set(chosen_anew) - {"trainer"}:  # jobs add arguments to that one
        saved.pop(group, None)
    saved.defaults = ["runs", "_self_", *({group: None} for group in groups)]
    ConfigStore.instance().store("saved", OmegaConf.merge({"hydra": {"job": {"name": job}}}, saved))
    return "saved"


def jobs_of(group: str, name: str) -> list[str] | None:
    """Return the jobs that one of our sweeps or experiments is for, the usual one first.

    The result is None for a name that is not ours, such as a user's own experiment.
    """
    path = ADDED_GROUPS[group] / f"{name}.yaml"
    header = path.is_file() and re.search(r"# @jobs (\S+)", path.read_text(encoding="utf-8"))
    return header[1].split(",") if header else None


def options(group: str, job: str) -> list[str]:
    """Return the values of a config group that rbsam brings for `job`."""
    names = sorted(path.stem for path in ADDED_GROUPS.get(group, CONF / group).glob("*.yaml"))
    if group in ADDED_GROUPS:
        return [name for name in names if job in (jobs_of(group, name) or [job])]
    if group == "repeat":
        return [*names, "b0", "b1", "... up to the backbone's last block"]
    return names


@cache
def default_settings(job: str) -> dict[str, Any]:
    """Return the job's top-level settings as its files have them, with each group's choice."""
    settings: dict[str, Any] = {}
    overridden = {}
    for path in _files(job):
        own = yaml.safe_load(path.read_bytes())
        for entry in own.pop("defaults", []):
            if isinstance(entry, dict):
                [(group, name)] = entry.items()
                if group.startswith("override "):
                    overridden[group.removeprefix("override ")] = name
                elif group.isidentifier():  # not an optional group
                    own[group] = name
            elif entry.startswith("experiment/"):  # one that the job has by default
                own = yaml.safe_load((CONF / f"{entry}.yaml").read_bytes()) | own
        settings |= own
    settings.pop("hydra", None)
    return settings | overridden


def help_text(job: str) -> str:
    """Return the job's config files as they stand, since their comments explain every setting."""
    lines = [f"usage: rbsam {job} [-m] [setting=value ...]\n"]
    for path in _files(job):
        text = path.read_text(encoding="utf-8")
        if "\nhydra:" not in text:
            lines.append(re.sub(r"^defaults:\n(  .*\n)+\n?", "", text, flags=re.MULTILINE))
    for group, chosen in default_settings(job).items():
        if options(group, job):
            lines.append(f"  {group}={'|'.join(options(group, job))}  (default: {chosen})")
    for group in ADDED_GROUPS:
        if options(group, job):
            lines.append(f"  +{group}={'|'.join(options(group, job))}")
    lines.append("\nAdd --cfg job to see every setting, the groups' own too.")
    return "\n".join(lines)


def _files(name: str) -> list[Path]:
    """A config's file, and then the files beside it that its defaults list includes."""
    path = CONF / f"{name}.yaml"
    files = [path]
    for entry in yaml.safe_load(path.read_bytes()).get("defaults", []):
        if isinstance(entry, str) and entry.isidentifier() and entry != "_self_":
            files += _files(entry)
    return files
