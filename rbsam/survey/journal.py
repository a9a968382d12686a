"""Targets kept whole, as one line of JSON each: the journal of a run, and its final list."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from rbsam.survey.heights import ProfilePoint
from rbsam.survey.targets import Target
from rbsam.writing import append_text, write_text

JOURNAL, WHOLE_TARGETS = "unfinished.jsonl", "targets.jsonl"
SHAPES = ("in_pixels", "on_map", "shadow_in_pixels", "shadow_on_map")


def write_journal(path: Path, targets: Iterable[Target]) -> None:
    """Start the journal afresh, with these targets."""
    write_text(path, "".join(map(_as_line, targets)))


def append_to_journal(path: Path, target: Target) -> None:
    """Add one target."""
    append_text(path, _as_line(target))


def read_journal(path: Path) -> list[Target]:
    """The targets as they were, to the last bit. One whose line a kill cut short is left out."""
    targets = []
    for line in path.read_bytes().splitlines():
        try:
            values = json.loads(line)
        except ValueError:
            continue
        targets.append(target_from_json(values))
    return targets


def target_as_json(target: Target) -> dict[str, Any]:
    """All of a target, as values that JSON can hold."""
    return vars(target) | {
        "box": np.asarray(target.box).tolist(),
        **{name: shapely.to_wkb(getattr(target, name), hex=True) for name in SHAPES},
    }


def target_from_json(values: dict[str, Any]) -> Target:
    """The inverse of `target_as_json`."""
    restored = {
        "box": values["box"] and np.array(values["box"]),
        "given_at": values["given_at"] and tuple(values["given_at"]),
        "flags": tuple(values["flags"]),
        "image_shape": tuple(values["image_shape"]),
        "profile": tuple(map(ProfilePoint._make, values["profile"])),
        **{name: shapely.from_wkb(values[name]) for name in SHAPES},
    }
    return Target(**values | restored)


def _as_line(target: Target) -> str:
    return json.dumps(target_as_json(target)) + "\n"
