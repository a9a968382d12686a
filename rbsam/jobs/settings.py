"""What each setting may be. Checked before any work starts."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from omegaconf import DictConfig, OmegaConf

from rbsam.errors import UserError
from rbsam.gtee.score import SCORE_RULES
from rbsam.measure.base import PRECISIONS
from rbsam.tables import RULES


class Rule(NamedTuple):
    allows: Callable[[Any], bool]
    allowed: str

    def or_else(self, other: str | None) -> "Rule":
        """This rule, or the one value `other`."""
        return Rule(lambda v: v == other or self.allows(v), f"{self.allowed}, or {other or 'null'}")


def whole(low: int, high: int) -> Rule:
    return Rule(
        lambda v: type(v) is int and low <= v <= high, f"a whole number from {low} to {high}"
    )


def number(low: float, high: float = math.inf) -> Rule:
    allowed = f"a number from {low} to {high}" if high < math.inf else f"a number of at least {low}"
    return Rule(
        lambda v: type(v) in (int, float) and math.isfinite(v) and low <= v <= high, allowed
    )


def one_of(*options: str) -> Rule:
    return Rule(lambda v: v in options, f"one of {', '.join(options)}")


POSITIVE = Rule(lambda v: number(0).allows(v) and v > 0, "a number above 0")
FLAG = Rule(lambda v: type(v) is bool, "true or false")
TEXT = Rule(lambda v: type(v) is str and v != "", "text, such as a path")
SEED = whole(0, 2**32 - 1)
IMAGE_SIZE = Rule(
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
    "cache_dir": TEXT,
    "seed": SEED,
    "precision": one_of("auto", "fastest", *PRECISIONS),
    "image_size": IMAGE_SIZE.or_else(None),
    "fold": whole(0, 4).or_else(None),
    "rule": one_of(*RULES).or_else(None),
    "views": Rule(_are_views, "a list such as [{size:448,margin:0.4,mirror:true}]").or_else(None),
    "structured": whole(1, 100_000).or_else(None),
    "race": FLAG,
    "search.depth": whole(0, 16),
    "search.span": whole(1, 4),
    "search.width": whole(1, 16),
    "examples": whole(0, 100),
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
    "data.name": one_of("demo", "folder", "ai4shipwrecks"),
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
    "score.rule": one_of(*SCORE_RULES),
    "score.eps": POSITIVE,
    "score.nu": number(0),
    "score.lam": number(0),
    "reference.kind": one_of("prefix", "uniform", "stratified"),
    "reference.size": whole(1, 100_000),
    "reference.seed": SEED,
    "reference.image_size": IMAGE_SIZE,
    "prompt.kind": one_of("tight", "expand", "jitter", "full"),
    "prompt.expand": number(0, 10),
    "prompt.jitter": number(0, 1000),
    "prompt.seed": SEED,
    "logger.name": one_of("none", "wandb"),
    "logger.project": TEXT,
    "logger.images": FLAG,
    "project": TEXT,
    "input": Rule(TEXT.allows, "a file or a folder"),
    "pixel_size": Rule(
        lambda v: all(map(POSITIVE.allows, v if type(v) is list and len(v) == 2 else [v])),
        "a number above 0, or two as [across,down]",
    ).or_else(None),
    "band": whole(1, 65_535).or_else(None),
    "polarity": one_of("normal", "inverted"),
    "point_size": number(0.1, 10_000),
    "min_score": number(0, 1),
    "margin": MARGIN.or_else(None),
    "xtf.heading": one_of("sensor", "course"),
    "xtf.declination": number(-180, 180),
    "xtf.layback": number(-10_000, 10_000).or_else(None),
    "xtf.altitude": number(0, 10_000).or_else(None),
    "xtf.max_aspect": number(1),
    "xtf.frequency": one_of("high", "low"),
    "xtf.port_order": one_of("auto", "far_first", "near_first"),
    "trainer.accelerator": one_of("auto", "cpu", "gpu", "cuda", "mps"),
    "trainer.devices": whole(1, 64).or_else("auto"),
}

# Score rules that are defined by a constant being zero.
ZEROED = {"no_drift": "score.nu", "median": "score.lam"}
# Settings of `segment` that ask for the paper's single pass, in place of fused views.
SINGLE_PASS = ("image_size", "margin", "rule", "adapter")


def leaves(cfg: DictConfig) -> Iterator[tuple[str, Any]]:
    """Every setting's dotted name and value."""

    def walk(prefix: str, node: Any) -> Iterator[tuple[str, Any]]:
        for key, value in node.items():
            if isinstance(value, dict):
                yield from walk(f"{prefix}{key}.", value)
            else:
                yield prefix + key, value

    return walk("", OmegaConf.to_container(cfg, resolve=True))


def check_settings(cfg: DictConfig, overrides: Sequence[str]) -> None:
    """Refuse values out of range, and settings that contradict each other."""
    values = dict(leaves(cfg))
    for key, value in values.items():
        if key == "input" and values.get("resume"):
            continue  # the stopped run has it
        if key in SETTINGS and not SETTINGS[key].allows(value):
            raise UserError(f"{key} must be {SETTINGS[key].allowed}; got {value}.")
    rule = values.get("score.rule")
    if rule in ZEROED and values[ZEROED[rule]] != 0:
        raise UserError(f"score={rule} means {ZEROED[rule]}=0. Use score=gtee to set it.")
    named = [o for o in overrides if o.startswith("repeat=")]
    if named and values.get("repeat.blocks") is not None:
        raise UserError(f"{named[-1]} and repeat.blocks both name the model; give only one.")
    if "input" not in values and values.get("rule", "best") is None:
        raise UserError(f"rule must be one of {', '.join(RULES)}; got null.")
    if values.get("race") and values.get("search.depth"):
        raise UserError("A search ranks every candidate, so it cannot race. Add race=false.")
    is_named = values.get("repeat.blocks") not in (None, "selected")
    if is_named or values.get("repeat.name", "selected") != "selected":
        choosing = [o for o in overrides if re.match(r"\+experiment=.*robust", o)]
        if choosing or values.get("search.depth"):
            setting = choosing[-1] if choosing else "search="
            raise UserError(f"{setting} chooses the repeat, so it needs repeat=selected.")
    fusing = [o for o in overrides if re.match(r"views=\[.*\{|\+experiment=.*(best|fast)", o)]
    single = [key for key in SINGLE_PASS if "input" in values and values.get(key) is not None]
    if fusing and single:
        raise UserError(f"{single[0]} asks for a single pass, and {fusing[-1]} for fused views.")
