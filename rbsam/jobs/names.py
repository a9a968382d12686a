"""Refuses a setting that nothing would read. Hydra itself accepts any name after a +."""

import difflib
import inspect
from annotationlib import Format
from collections.abc import Collection, Iterable
from typing import Any

from hydra.utils import get_object
from omegaconf import DictConfig, OmegaConf

from rbsam.errors import UserError
from rbsam.jobs.configs import ADDED_GROUPS, default_settings

HYDRA_KEYS = {"_target_", "_partial_", "_args_", "_recursive_", "_convert_"}
# A Trainer with no other arguments is known to be sound, so a stored run need not import it.
PLAIN_TRAINER = {"_target_", "accelerator", "devices"}
MOST_LISTED = 12  # of a part's settings, in an error


def check_names(
    job: str, cfg: DictConfig, typed: Collection[str], known_elsewhere: Collection[str]
) -> None:
    """Refuse any name in `cfg` that is neither a setting of `job` nor an argument of its part.

    Args:
        job: The job's name.
        cfg: The composed config.
        typed: The names on the command line.
        known_elsewhere: Settings of other jobs, which an experiment for several jobs may hold.
    """
    defaults, written = default_settings(job), OmegaConf.to_yaml(cfg)
    settings: Any = OmegaConf.to_container(cfg, resolve=True)
    for key in defaults:
        if key not in settings and key != "logger":
            raise UserError(f"{job} needs the setting {key}, which this config lacks.")
    for key, value in settings.items():
        if key in defaults and isinstance(value, dict):
            _check_part(key, value, defaults[key])
            continue
        is_interpolated = f"${{{key}}}" in written or f"${{{key}." in written
        is_for_another_job = key in known_elsewhere and key not in typed
        if not (key in defaults or is_interpolated or is_for_another_job):
            close = difflib.get_close_matches(key, [*defaults, *ADDED_GROUPS], 1)
            hint = f"Did you mean {close[0]}?" if close else f"See rbsam {job} --help."
            if job == "detect" and key in default_settings("segment"):
                hint = "It finds its own boxes; to give yours, use rbsam segment."
            raise UserError(f"{key} is not a setting of {job}. {hint}")


def _check_part(name: str, node: dict[str, Any], default: Any) -> None:
    if name == "trainer" and set(node) <= PLAIN_TRAINER:
        return
    if name == "callbacks":
        for key, callback in node.items():
            if callback is not None:
                _check_part(f"callbacks.{key}", callback, None)
    elif name == "repeat":
        _check_keys(name, node, ["name", "blocks"])
    elif name == "trainer":
        _check_arguments(name, {"_target_": "lightning.Trainer", **node})
    elif isinstance(default, dict):
        _check_keys(name, node, default)
    elif isinstance(node, dict) and "_target_" in node:
        _check_arguments(name, node)
    else:
        raise UserError(f"{name} needs a _target_: the class or function that builds it.")


def _check_arguments(name: str, node: dict[str, Any]) -> None:
    try:
        target = get_object(node["_target_"])
    except (ImportError, ValueError) as error:
        raise UserError(
            f"{name}._target_: cannot import {node['_target_']} ({error.__cause__ or error}). "
            "Your own module must lie in the --config-dir folder or in this one, or be installed."
        ) from error
    # Evaluating the annotations would carry out lazy imports, or fail on names for type checkers.
    parameters = inspect.signature(target, annotation_format=Format.STRING).parameters.values()
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        _check_keys(name, node, [parameter.name for parameter in parameters])


def _check_keys(name: str, node: dict[str, Any], allowed: Iterable[str]) -> None:
    names = list(allowed)
    for key in node:
        if key in HYDRA_KEYS or key in names:
            continue
        if len(names) > MOST_LISTED:
            [close] = difflib.get_close_matches(key, names, n=1, cutoff=0)
            raise UserError(f"{name}.{key} is not a setting. Did you mean {name}.{close}?")
        listed = ", ".join(f"{name}.{each}" for each in names) or "none"
        raise UserError(f"{name}.{key} is not a setting of the chosen {name}, which has {listed}.")
