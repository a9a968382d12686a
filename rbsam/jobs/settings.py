"""What each setting may be. Checked before any work starts."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rbsam.errors import UserError
from rbsam.jobs.names import check_names
from rbsam.jobs.overrides import OUTLINING_JOBS, SINGLE_PASS, key_of
from rbsam.measure.measurement import PRECISIONS
from rbsam.tables import RULES


class Allowed(NamedTuple):
    """A test of a setting's value, and what passes it in words."""

    allows: Callable[[Any], bool]
    in_words: str

    def or_else(self, other: str | None) -> Allowed:
        """This rule, or the one value `other`."""
        return Allowed(
            lambda v: v == other or self.allows(v), f"{self.in_words}, or {other or 'null'}"
        )


def whole(low: int, high: int) -> Allowed:
    """Allow the whole numbers from `low` to `high`."""
    return Allowed(
        lambda v: type(v) is int and low <= v <= high, f"a whole number from {low} to {high}"
    )


def number(low: float, high: float = math.inf) -> Allowed:
    """Allow the finite numbers from `low` to `high`."""
    allowed = f"a number from {low} to {high}" if high < math.inf else f"a number of at least {low}"
    return Allowed(
        lambda v: type(v) in (int, float) and math.isfinite(v) and low <= v <= high, allowed
    )


def one_of(*options: str) -> Allowed:
    """Allow these words."""
    return Allowed(lambda v: v in options, f"one of {', '.join(options)}")


POSITIVE = Allowed(lambda v: number(0).allows(v) and v > 0, "a number above 0")
FLAG = Allowed(lambda v: type(v) is bool, "true or false")
TEXT = Allowed(lambda v: type(v) is str and v != "", "text, such as a path")
SEED = whole(0, 2**32 - 1)
IMAGE_SIZE = Allowed(
    lambda v: whole(32, 1024).allows(v) and v % 16 == 0, "a multiple of 16 from 32 to 1024"
)
MARGIN = number(0, 20)
VIEW = {"size": IMAGE_SIZE, "margin": MARGIN, "repeat": FLAG, "mirror": FLAG}


def _are_views(views: Any) -> bool:
    return type(views) is list and all(
        type(view) is dict
        and {"size", "margin"} <= set(view) <= set(VIEW)
        and all(VIEW[key].allows(value) for key, value in view.items())
        for view in views
    )


SETTINGS = {
    "cache_dir": TEXT.or_else(None),
    "seed": SEED,
    "precision": one_of("auto", "fastest", *PRECISIONS),
    "image_size": IMAGE_SIZE.or_else(None),
    "fold": whole(0, 4).or_else(None),
    "rule": one_of(*RULES).or_else(None),
    "views": Allowed(_are_views, "a list such as [{size:448,margin:0.4,mirror:true}]").or_else(
        None
    ),
    "structured": whole(1, 100_000).or_else(None),
    "race": FLAG,
    "search.depth": whole(0, 16),
    "search.span": whole(1, 4),
    "search.width": whole(1, 16),
    "examples": whole(0, 100),
    "save_masks": FLAG,
    "measure": one_of("auto", "all", "none"),
    "adapter": TEXT.or_else(None),
    "resume": TEXT.or_else(None),
    "epochs": whole(1, 10_000),
    "warmup_epochs": number(0),
    "lr": POSITIVE,
    "weight_decay": number(0),
    "rank": whole(1, 256),
    "batch_size": whole(1, 1024),
    "accumulate": whole(1, 1024),
    "checkpointing": FLAG,
    "workers": whole(0, 256),
    "quality_loss": FLAG,
    "backbone.weights": TEXT.or_else(None),
    "data.root": TEXT.or_else(None),
    "data.targets": one_of("foreground", "classes"),
    "data.folds": one_of("auto", "group", "site"),
    "data.band": whole(1, 65_535).or_else(None),
    "data.polarity": one_of("normal", "inverted"),
    "data.sites": whole(1, 1000),
    "data.lines": whole(1, 100),
    "data.tiles": whole(1, 100),
    "data.tile_size": whole(64, 2048),
    "data.seed": SEED,
    "score.eps": POSITIVE,
    "score.nu": number(0),
    "score.lam": number(0),
    "reference.size": whole(1, 100_000),
    "reference.seed": SEED,
    "reference.image_size": IMAGE_SIZE,
    "prompt.slack": number(0, 10),
    "prompt.expand": number(0, 10),
    "prompt.jitter": number(0, 1000),
    "prompt.seed": SEED,
    "logger.project": TEXT,
    "logger.images": FLAG,
    "project": TEXT,
    "results": TEXT.or_else(None),
    "port": whole(0, 65_535).or_else(None),
    "browser": FLAG,
    "basemap": Allowed(
        lambda v: bool(re.fullmatch(r"https?://[\w.-]+(:\d+)?/\S*\{z\}\S*", str(v))),
        "the address of a tile server, such as https://HOST/{z}/{x}/{y}.png",
    ).or_else(None),
    "input": Allowed(TEXT.allows, "a file or a folder"),
    "pixel_size": Allowed(
        lambda v: all(map(POSITIVE.allows, v if type(v) is list and len(v) == 2 else [v])),
        "a number above 0, or two as [across,down]",
    ).or_else(None),
    "band": whole(1, 65_535).or_else(None),
    "polarity": one_of("normal", "inverted"),
    "point_size": number(0.1, 10_000).or_else(None),
    "tighten": FLAG.or_else(None),
    "min_score": number(0, 1),
    "min_size": POSITIVE.or_else(None),
    "detector": TEXT.or_else(None),
    "start": TEXT.or_else(None),
    "part": one_of("train", "val", "test", "all").or_else(None),
    "windows": whole(1, 1_000_000),
    "features.weights": TEXT.or_else(None),
    "data.boxes": TEXT.or_else(None),
    "data.empty": TEXT.or_else(None),
    "margin": MARGIN.or_else(None),
    "resolution": Allowed(POSITIVE.allows, "a number of metres above 0").or_else(None),
    "xtf.heading": one_of("sensor", "course"),
    "xtf.declination": number(-180, 180),
    "xtf.layback": number(-10_000, 10_000).or_else(None),
    "xtf.altitude": number(0, 10_000).or_else(None),
    "xtf.max_aspect": number(1),
    "xtf.frequency": one_of("high", "low"),
    "xtf.port_order": one_of("auto", "far_first", "near_first"),
    "trainer.accelerator": one_of("auto", "cpu", "gpu", "cuda", "mps"),
    "trainer.accumulate_grad_batches": whole(1, 1024),
    "trainer.num_nodes": Allowed(lambda v: v == 1, "1, since a job runs on one machine"),
    "trainer.precision": Allowed(
        lambda v: str(v) in ("32", "32-true", "16", "16-mixed", "bf16", "bf16-mixed"),
        "32-true, 16-mixed or bf16-mixed, since the weights stay in fp32",
    ),
    "trainer.devices": Allowed(
        lambda v: v in ("auto", -1) or type(v) is list or whole(1, 64).allows(v),
        "a whole number from 1 to 64, a list of cards, or auto",
    ),
}

# The constant that each of these score rules ignores.
IGNORED_CONSTANT = {"NoDriftScore": "score.nu", "MedianScore": "score.lam"}


def leaves(node: Any, prefix: str = "") -> dict[str, Any]:
    """Return the values in a config or in nested dicts by their dotted names, after `prefix`."""
    if isinstance(node, DictConfig):
        node = OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
    values: dict[str, Any] = {}
    for key, value in node.items():
        if isinstance(value, dict):
            values |= leaves(value, f"{prefix}{key}.")
        else:
            values[f"{prefix}{key}"] = value
    return values


def check_value(key: str, value: Any) -> None:
    """Refuse a value that the setting `key` does not allow."""
    if key in SETTINGS and not SETTINGS[key].allows(value):
        raise UserError(f"{key} must be {SETTINGS[key].in_words}; got {value}.")


def check_settings(job: str, cfg: DictConfig, overrides: Sequence[str]) -> None:
    """Refuse values out of range, unknown names, and settings that contradict each other.

    `overrides` are the settings that the user typed.
    """
    try:
        values = leaves(cfg)
    except OmegaConfBaseException as error:  # as for ${oc.env:X} without that variable
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    typed = {key_of(setting): setting for setting in overrides}
    for key, value in values.items():
        is_resumed = key == "input" and values.get("resume")  # the stopped run has it
        is_left_to_app = job == "app" and key in ("input", "project") and value is None
        if not (is_resumed or is_left_to_app):
            check_value(key, value)
    check_names(job, cfg, typed, known_elsewhere=SETTINGS)
    _check_combinations(job, values, typed)


def _check_combinations(job: str, values: dict[str, Any], typed: dict[str, str]) -> None:
    ignored = IGNORED_CONSTANT.get(values.get("score._target_", "").rpartition(".")[2])
    if ignored in typed and values[ignored] != 0:
        raise UserError(f"{typed.get('score', 'This score')} means {ignored}=0. Use score=gtee.")
    if "repeat" in typed and values.get("repeat.blocks") is not None:
        raise UserError(f"{typed['repeat']} and repeat.blocks both name the model; give only one.")
    if {"epochs", "trainer.max_epochs"} <= set(typed):
        raise UserError("epochs and trainer.max_epochs are one setting; give only one.")
    if job not in OUTLINING_JOBS and values.get("rule", "best") is None:
        raise UserError(f"rule must be one of {', '.join(RULES)}; got null.")
    if job.startswith("train") and values.get("precision") == "int8":
        raise UserError("precision=int8 cannot train. Use auto, fp32, fp16 or bf16.")
    if values.get("race") and values.get("search.depth"):
        raise UserError("A search ranks every candidate, so it cannot race. Add race=false.")

    experiments = set(re.findall(r"\w+", typed.get("experiment", "")))
    repeat = values.get("repeat.blocks")
    if repeat is None:
        repeat = values.get("repeat.name", "selected")
    is_selection_unused = repeat != "selected" and job != "report"  # a report studies it anyway
    if is_selection_unused and ("robust" in experiments or values.get("search.depth")):
        setting = typed["experiment"] if "robust" in experiments else "search="
        raise UserError(f"{setting} chooses the repeat, so it needs repeat=selected.")

    if job == "evaluate" and values.get("tighten") and not values["views"]:
        raise UserError("tighten=true scores fused masks, so it needs +experiment=best or fast.")

    fusing = typed.get("experiment") if experiments & {"best", "fast"} else typed.get("views")
    single = [key for key in SINGLE_PASS if values.get(key) is not None]
    if job in OUTLINING_JOBS and fusing and values["views"] and single:
        raise UserError(f"{single[0]} asks for a single pass, and {fusing} for fused views.")
