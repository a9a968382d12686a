"""The command line as users type it, made into what Hydra expects."""

import re
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

# Hydra would read 2024_06_01 as a number, and refuse spaces, brackets, = and accents.
PATH_KEYS = {
    *("cache_dir", "backbone.weights", "data.root", "data.table", "adapter", "resume"),
    *("input", "boxes", "hydra.run.dir", "hydra.sweep.dir"),
}
TEXT_KEYS = {"data.pattern", "boxes_crs", "logger.project", "logger.entity", "logger.group"}
ADDED_GROUPS = {"sweeps", "experiment"}
FLAGS_WITH_VALUES = {
    "-c",
    "--cfg",
    "-p",
    "--package",
    "-cd",
    "--config-dir",
    "-cn",
    "--config-name",
    "-i",
    "--info",
}


def prepare(arguments: Sequence[str]) -> list[str]:
    """Hydra's arguments: settings first, then flags, since argparse cannot have them mixed."""
    multirun = bool({"-m", "--multirun"} & set(arguments))
    settings, flags = [], []
    for previous, argument in zip(["", *arguments], arguments):
        if argument.startswith("-") or previous in FLAGS_WITH_VALUES:
            flags.append(argument)
        else:
            settings.append(_prepare_setting(argument, multirun))
    return settings + flags


def _prepare_setting(argument: str, multirun: bool) -> str:
    typed_key, equals, value = argument.partition("=")
    key = typed_key.lstrip("+")
    if key in PATH_KEYS | TEXT_KEYS and value not in ("", "null") and not _is_quoted(value):
        several = multirun and key in PATH_KEYS and not Path(value).expanduser().exists()
        value = ",".join(_quote(key, text) for text in (value.split(",") if several else [value]))
    # Hydra ignores a mistyped +key. Without the plus, it refuses any key that the job lacks.
    prefix = "+" if key in ADDED_GROUPS else ""
    return (typed_key if key.startswith("hydra") else prefix + key) + equals + value


def _is_quoted(value: str) -> bool:
    return re.fullmatch(r"(['\"]).*\1", value) is not None


def _quote(key: str, text: str) -> str:
    if not key.startswith("hydra."):  # there, interpolations are meant
        text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(text, Quote.single).with_quotes()
