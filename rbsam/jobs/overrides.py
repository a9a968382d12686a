"""The command line as users type it, made into what Hydra expects."""

import re
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from rbsam.data.files import user_path
from rbsam.errors import UserError
from rbsam.jobs import configs
from rbsam.jobs.configs import ADDED_GROUPS, CONF, jobs_of, options
from rbsam.locations import cache_folder

# Hydra would read 2024_06_01 as a number, and refuse spaces, brackets, = and accents.
PATH_KEYS = {
    *("cache_dir", "backbone.weights", "data.root", "data.table", "adapter", "resume"),
    *("input", "boxes", "results"),
    *("detector", "start", "features.weights", "data.boxes", "data.empty"),
}
TEXT_KEYS = {
    *("data.pattern", "input_crs", "boxes_crs", "output_crs", "project", "entity", "basemap"),
    *("logger.project", "logger.entity", "logger.group", "logger.study"),
}
FOLDER_KEYS = {"hydra.run.dir", "hydra.sweep.dir"}
OUTLINING_JOBS = ("segment", "detect")
# Their settings that ask for the paper's single pass, in place of fused views.
SINGLE_PASS = ("image_size", "margin", "rule", "adapter")
# With any of these, the model starts from the paper's ViT-B and block, and not from the default.
MODEL_SETTINGS = ("backbone", "repeat", "views", *SINGLE_PASS)

MULTIRUN_FLAGS = {"-m", "--multirun"}
SHOWING_FLAGS = {"-c", "--cfg", "-i", "--info"}
FLAGS_WITH_VALUES = {*SHOWING_FLAGS, "-p", "--package"}
# The flags that say where the configs are, and what this module calls their values.
SOURCE_FLAGS = {
    **dict.fromkeys(["-cp", "--config-path"], "path"),
    **dict.fromkeys(["-cd", "--config-dir"], "dir"),
    **dict.fromkeys(["-cn", "--config-name"], "name"),
}
# A list, or one of several values, that Hydra would not take for the name of a group's file.
NOT_A_NAME = re.compile(r"^\[.*\]$|(?<![^,])(?:-?[\d.]+|null|true|false)(?![^,])", re.IGNORECASE)


def key_of(setting: str) -> str:
    """Return the name in `name=value`, without Hydra's prefixes."""
    return setting.partition("=")[0].lstrip("+~")


def prepare(job: str, arguments: Sequence[str]) -> list[str]:
    """Return Hydra's arguments: settings first, then flags, since argparse cannot mix them."""
    settings, flags, sources = _split(arguments)
    if any(flag.startswith("--e") for flag in flags):  # Hydra takes abbreviations too
        raise UserError(
            "--experimental-rerun would run the code in a pickle file. "
            "Use --config-path RUN/.hydra --config-name config."
        )
    flags += _source_flags(job, sources, settings)
    added = {group: _added_names(job, group, settings) for group in ADDED_GROUPS}
    is_multirun = bool(MULTIRUN_FLAGS & set(arguments) or added["sweeps"])
    if is_multirun and not SHOWING_FLAGS & {flag.partition("=")[0] for flag in flags}:
        flags.append("--multirun")
    if sum(key_of(setting) == "experiment" for setting in settings) > 1:  # Hydra takes one list
        settings = [setting for setting in settings if key_of(setting) != "experiment"]
        settings.append(f"+experiment=[{','.join(added['experiment'])}]")
    if "fast" in added["experiment"]:  # its own precision is what auto means for it
        settings = [setting for setting in settings if setting != "precision=auto"]
    has_own_config = "name" in sources or (sources and added["experiment"])  # it may name a model
    if job in (*OUTLINING_JOBS, "app") and not has_own_config:
        settings = [*_papers_model(settings), *settings]
    if job == "app":  # its results go to its project, and the working folder may be its input
        settings.insert(0, f"hydra.run.dir={cache_folder() / 'app'}")
    return [_prepare_setting(setting, is_multirun) for setting in settings] + flags


def _papers_model(settings: Sequence[str]) -> list[str]:
    """What to add to settings that say something of the model, so that the rest is the paper's."""
    groups = {key_of(setting).partition(".")[0] for setting in settings if "=null" not in setting}
    if "resume" in groups or groups.isdisjoint(MODEL_SETTINGS):
        return []
    if any(setting.lstrip("+").startswith("backbone=sam2") for setting in settings):
        return []  # the paper has no block for SAM 2
    keys = set(map(key_of, settings))
    backbone = [] if "backbone" in keys else ["backbone=vit_b"]
    return backbone if keys & {"repeat", "repeat.blocks"} else [*backbone, "repeat=paper"]


def _split(arguments: Sequence[str]) -> tuple[list[str], list[str], dict[str, str]]:
    """The settings; the flags with their values, but for -m; and the values of SOURCE_FLAGS."""
    settings, flags, sources = [], [], {}
    for previous, argument in zip(["", *arguments], arguments):
        flag, _, value = argument.partition("=")
        if previous in SOURCE_FLAGS:
            sources[SOURCE_FLAGS[previous]] = argument
        elif flag in SOURCE_FLAGS:
            sources[SOURCE_FLAGS[flag]] = value
        elif previous not in FLAGS_WITH_VALUES and not argument.startswith("-"):
            settings.append(argument)
        elif argument not in MULTIRUN_FLAGS:
            flags.append(argument)
    return settings, flags, sources


def _source_flags(job: str, sources: dict[str, str], settings: Sequence[str]) -> list[str]:
    """The flags under which Hydra finds the user's configs, and ours beside them."""
    # Hydra would look for a relative --config-path beside our code.
    folders = {key: user_path(text).absolute() for key, text in sources.items() if key != "name"}
    name = sources.get("name", job)
    home = folders.get("path") or folders.get("dir")
    saved = _saved_config(home / f"{name.removesuffix('.yaml')}.yaml") if home else None
    if home and saved and sources.keys() != {"dir"}:
        chosen_anew = [key_of(each) for each in settings if re.match(r"\+*\w+=[^{]", each)]
        name = configs.register_saved(job, saved, chosen_anew)
        folders = {"dir": folders.get("dir", home)}
    elif "path" in folders:
        folders.setdefault("dir", CONF)
    return [f"--config-name={name}", *(f"--config-{key}={path}" for key, path in folders.items())]


def _saved_config(path: Path) -> DictConfig | None:
    """The file's content, if it is a whole config that composes nothing, as Hydra saves them."""
    config = OmegaConf.load(path) if path.is_file() else None
    return config if isinstance(config, DictConfig) and "defaults" not in config else None


def _added_names(job: str, group: str, settings: Sequence[str]) -> list[str]:
    """The experiments or sweeps that the settings name. Those of another job are refused."""
    values = [setting.partition("=")[2] for setting in settings if key_of(setting) == group]
    names = re.findall(r"[^\s,\[\]'\"]+", " ".join(values))
    if group == "sweeps" and len(names) > 1:
        raise UserError(f"+sweeps={','.join(names)}: run one sweep at a time.")
    for name in names:
        jobs = jobs_of(group, name) or [job]
        if job not in jobs and group == "sweeps":
            raise UserError(
                f"{name} is a sweep of {' or '.join(jobs)}, not of {job}. "
                f"Run: rbsam {jobs[0]} -m +sweeps={name}"
            )
        if job not in jobs:
            others = ", ".join(options(group, job))
            offer = f"Choose from {others}." if others else "It has none."
            raise UserError(f"{name} is not an experiment of {job}. {offer}")
    return names


def _prepare_setting(setting: str, is_multirun: bool) -> str:
    name, equals, value = setting.partition("=")
    key = key_of(setting)
    if not value or re.fullmatch(r"(['\"]).*\1", value):
        return setting
    if key in ADDED_GROUPS:
        return f"+{key}={value}"
    if key == "repeat":
        for label in re.findall(r"b\d+[-+][-+b\d]+", value):
            configs.register_repeat(label)
    if key in FOLDER_KEYS:
        value = quoted(str(user_path(value)))
    elif key in PATH_KEYS | TEXT_KEYS and value != "null":
        value = _as_typed(value, may_be_several=is_multirun and key in PATH_KEYS)
    elif key.isidentifier() and (CONF / key).is_dir() and key != "callbacks":  # they combine
        value = NOT_A_NAME.sub(lambda match: quoted(match[0]), value)
    elif re.search(r"[/\\]", value) and user_path(value).exists():  # a path of a user's own part
        value = _as_typed(value, may_be_several=False)
    return name + equals + value


def _as_typed(text: str, may_be_several: bool) -> str:
    """Text in Hydra's quotes. Commas and ${...} keep their meaning, unless that path exists."""
    if user_path(text).exists():
        return quoted(re.sub(r"(\\*)\$\{", r"\1\1\\${", text))
    if not may_be_several:
        return quoted(text)
    values = re.findall(r"(?:\$\{[^}]*\}|[^,])+", text)  # cut at the commas outside ${...}
    return ",".join(_as_typed(value, may_be_several=False) for value in values)


def quoted(text: str) -> str:
    """Return `text` in Hydra's quotes."""
    return QuotedString(text, Quote.single).with_quotes()
