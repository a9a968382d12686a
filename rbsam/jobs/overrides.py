"""The command line as users type it, made into what Hydra expects."""

import re
from collections.abc import Sequence

from hydra.core.override_parser.types import Quote, QuotedString

from rbsam.data.files import user_path
from rbsam.locations import ROOT

# Hydra would read 2024_06_01 as a number, and refuse spaces, brackets, = and accents.
PATH_KEYS = {
    *("cache_dir", "backbone.weights", "data.root", "data.table", "adapter", "resume"),
    *("input", "boxes"),
}
TEXT_KEYS = {
    *("data.pattern", "input_crs", "boxes_crs", "project", "entity"),
    *("logger.project", "logger.entity", "logger.group", "logger.study"),
}
FOLDER_KEYS = {"hydra.run.dir", "hydra.sweep.dir"}
ADDED_GROUPS = {"sweeps", "experiment"}

MULTIRUN_FLAGS = {"-m", "--multirun"}
SHOWING_FLAGS = {"-c", "--cfg", "-i", "--info"}
FLAGS_WITH_VALUES = {
    *SHOWING_FLAGS,
    *("-p", "--package", "-cd", "--config-dir", "-cn", "--config-name"),
}
# A list, or one of several values, that Hydra would not take for the name of a group's file.
NOT_A_NAME = re.compile(r"^\[.*\]$|(?<![^,])(?:-?[\d.]+|null|true|false)(?![^,])", re.IGNORECASE)


def prepare(arguments: Sequence[str]) -> list[str]:
    """Hydra's arguments: settings first, then flags, since argparse cannot have them mixed."""
    settings: list[str] = []
    flags: list[str] = []
    for previous, argument in zip(["", *arguments], arguments):
        is_flag = argument.startswith("-") or previous in FLAGS_WITH_VALUES
        if argument not in MULTIRUN_FLAGS:
            (flags if is_flag else settings).append(argument)
    multirun = bool(MULTIRUN_FLAGS & set(arguments) or named_sweep(settings))
    if multirun and not SHOWING_FLAGS & {flag.partition("=")[0] for flag in flags}:
        flags.append("--multirun")
    experiments = [s for s in settings if s.lstrip("+").startswith("experiment=")]
    if len(experiments) > 1:  # Hydra takes them as one list
        settings = [s for s in settings if s not in experiments]
        settings.append(f"+experiment=[{','.join(named_experiments(experiments))}]")
    # b1+b4 names a model as b1 does, but is no file of the group.
    settings = [re.sub(r"^repeat=(?=.*b\d+[-+])", "repeat.blocks=", s) for s in settings]
    return [_prepare_setting(setting, multirun) for setting in settings] + flags


def named_sweep(arguments: Sequence[str]) -> str | None:
    """What follows the last +sweeps=, with or without its plus."""
    named = [a.partition("=")[2] for a in arguments if a.lstrip("+").startswith("sweeps=")]
    return named[-1] if named else None


def named_experiments(arguments: Sequence[str]) -> list[str]:
    """Every name after +experiment=, be it one, a list or a sweep."""
    values = [a.partition("=")[2] for a in arguments if a.lstrip("+").startswith("experiment=")]
    return re.findall(r"\w+", " ".join(values))


def _prepare_setting(argument: str, multirun: bool) -> str:
    typed_key, equals, value = argument.partition("=")
    key = typed_key.lstrip("+")
    # Hydra ignores a mistyped +key. Without the plus, it refuses any key that the job lacks.
    name = typed_key if key.startswith("hydra") else "+" * (key in ADDED_GROUPS) + key
    return name + equals + (value and _prepare_value(key, value, multirun))


def _prepare_value(key: str, value: str, multirun: bool) -> str:
    if re.fullmatch(r"(['\"]).*\1", value):
        return value
    if key in FOLDER_KEYS:  # here, interpolations are meant
        return _quoted(str(user_path(value)))
    if key in PATH_KEYS | TEXT_KEYS and value != "null":
        several = multirun and key in PATH_KEYS and not user_path(value).exists()
        literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
        return ",".join(map(_quoted, literal.split(",") if several else [literal]))
    if key not in ADDED_GROUPS and key.isidentifier() and (ROOT / "conf" / key).is_dir():
        return NOT_A_NAME.sub(lambda match: _quoted(match[0]), value)
    return value


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
