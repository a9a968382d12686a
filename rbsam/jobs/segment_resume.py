"""`rbsam segment resume=RUN`: the stopped run's folder and settings take the place of new ones."""

import re
import shlex
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from rbsam.data.files import user_path
from rbsam.errors import UserError
from rbsam.jobs.overrides import PATH_KEYS
from rbsam.jobs.run import Run
from rbsam.jobs.settings import leaves

# These may differ from the stopped run's. The precision in effect is checked with the model.
FREE_SETTINGS = ("trainer", "precision", "cache_dir")
# These are never taken over: nothing is sent to a logger unless this command asks for it.
OWN_SETTINGS = ("resume", "logger")


def folder_settings(arguments: Sequence[str]) -> list[str]:
    """The settings that keep Hydra in the stopped run's folder, and off its saved config."""
    named = [text.removeprefix("resume=") for text in arguments if text.startswith("resume=")]
    if named and (user_path(named[-1]) / "segment.json").is_file():
        return [f"hydra.run.dir={_literal(named[-1])}", "hydra.output_subdir=null"]
    return []


def stopped_run(run: Run, record: dict[str, Any]) -> Run:
    """The run that `resume=` names, given its segment.json. A contradicting setting is refused."""
    folder = user_path(run.cfg.resume)
    if run.sweep:
        raise UserError("resume= completes one run, so leave out -m.")
    if "config" not in record:
        raise UserError(f"resume: {folder} was written from Python. Resume it there.")
    job = "detect" if "detector" in record["config"] else "segment"
    if job != HydraConfig.get().job.name:
        raise UserError(f"resume: {folder} is a run of {job}. Resume it with rbsam {job}.")
    cfg = OmegaConf.create(_literal(record["config"]))
    for key in PATH_KEYS:
        path = OmegaConf.select(cfg, key)
        if path and Path.cwd() != Path(record["working_folder"]):
            moved = record["working_folder"] / user_path(path)
            OmegaConf.update(cfg, key, _literal(str(moved) if moved.exists() else path))

    earlier = leaves(cfg)
    for key, value in _given_settings(run).items():
        group = key.partition(".")[0]
        if group in FREE_SETTINGS:
            OmegaConf.update(cfg, key, _literal(value))
        elif group not in OWN_SETTINGS and not _is_same(key, value, earlier.get(key)):
            raise UserError(
                f"resume: {folder} was started with {key}={earlier.get(key)}, not {value}. "
                "Give resume= alone, or start a new run."
            )
    cfg.update({group: run.cfg[group] for group in OWN_SETTINGS if group in run.cfg})
    return replace(run, cfg=cfg, folder=folder)


@contextmanager
def saying_how_to_go_on(folder: Path) -> Iterator[None]:
    """Let SIGTERM stop a run as Ctrl-C does, and after either or a full disk, print the command."""
    command = f"rbsam {HydraConfig.get().job.name} resume={shlex.quote(str(folder))}"
    advice = f"Finished targets are kept. To go on: {command}"
    is_main = threading.current_thread() is threading.main_thread()
    catches_sigterm = is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    if catches_sigterm:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt(advice) from None  # the command prints it
    except SystemExit, OSError:
        print(advice, file=sys.stderr)
        raise
    finally:
        if catches_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _given_settings(run: Run) -> dict[str, Any]:
    """The settings that this command gives: those typed, and any other that is not the default."""
    defaults = leaves(hydra.compose(HydraConfig.get().job.name))
    typed = {text.lstrip("+~").partition("=")[0] for text in HydraConfig.get().overrides.task}
    if "experiment" in typed:
        typed.add("views")  # +experiment=best spells out the default
    given = {}
    for key, value in leaves(run.cfg).items():
        is_typed = key in typed or key.partition(".")[0] in typed
        if is_typed or value != defaults.get(key):
            given[key] = value
    return given


def _is_same(key: str, value: Any, earlier: Any) -> bool:
    if key in PATH_KEYS and value and earlier:
        return user_path(value).resolve() == user_path(earlier).resolve()
    return bool(value == earlier)


def _literal(value: Any) -> Any:
    """Settings with any ${ in their text escaped, since it was resolved once already."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
