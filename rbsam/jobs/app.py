"""Review a survey in the browser."""

import threading
import webbrowser
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from rbsam.api import load_predictor
from rbsam.app.locations import default_project, is_run, run_settings, sample_lines
from rbsam.app.project import stored_settings
from rbsam.app.server import listen, serve
from rbsam.app.session import Session
from rbsam.app.setup import READING, Setup
from rbsam.errors import UserError
from rbsam.jobs.configs import default_settings
from rbsam.jobs.overrides import key_of
from rbsam.jobs.parts import as_path, named_repeats
from rbsam.jobs.run import Result, Run
from rbsam.jobs.settings import leaves
from rbsam.parts import build
lazy from rbsam.detection.detector import load_detector


def run(run: Run) -> Result:
    """Serve the app until it is interrupted."""
    if run.sweep:
        raise UserError("The app opens one survey, so leave out -m.")
    with listen(run.cfg.port) as listener:
        setup = _setup(run)
        with Session(setup) as session:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            run.say(*session.notices, f"Your work is saved in {setup.project}")
            print(f"The app is at {address}  (Ctrl-C stops it)", flush=True)
            if run.cfg.browser:  # a browser that runs in the terminal would block
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            try:
                serve(session, listener)
            except KeyboardInterrupt:
                raise KeyboardInterrupt(f"Your work is saved in {setup.project}") from None
    return {}


def _setup(run: Run) -> Setup:
    """What to open. An earlier run, or else the project, supplies what the command leaves out."""
    cfg = run.cfg
    survey, project, results = as_path(cfg.input), as_path(cfg.project), as_path(cfg.results)
    if survey and not results and is_run(survey):
        survey, results = None, survey
    of_run = run_settings(results) if results else {}
    if survey is None and results and "input" not in of_run:
        raise UserError(f"{results} does not name its input. Set input= too.")
    named = of_run.get("input") or (stored_settings(project).get("input") if project else None)
    survey = survey or (Path(named) if named else sample_lines(cfg.cache_dir))
    project = project or default_project(survey)
    return Setup(
        input=survey.absolute(),
        project=project.absolute(),
        reading=_reading(run, stored_settings(project) | of_run),
        results=results,
        load_predictor=_predictor_loader(cfg),
        load_detector=partial(
            _load_detector,
            cfg.detector,
            weights=cfg.features.weights,
            device=cfg.trainer.accelerator,
            precision=cfg.precision,
        ),
        min_score=cfg.min_score,
        min_size=cfg.min_size,
        cache_dir=cfg.cache_dir,
        basemap=cfg.basemap,
    )


def _reading(run: Run, earlier: dict[str, Any]) -> dict[str, Any]:
    """The settings for `Survey`. Each keeps its `earlier` value, unless this command sets it."""
    reading = {key: run.settings()[key] for key in READING}
    typed = set(map(key_of, HydraConfig.get().overrides.task))
    defaults, given = leaves(default_settings("app")), leaves(reading)
    for key, value in leaves({key: earlier[key] for key in READING if key in earlier}).items():
        if key in given and key not in typed and given[key] == defaults[key] != value:
            group, _, name = key.rpartition(".")
            (reading[group] if group else reading)[name] = value
            run.say(f"As before: {key}={value}")
    return reading


def _predictor_loader(cfg: DictConfig) -> partial:
    repeat: Any = "paper"  # an adapter replaces this with its own
    if cfg.repeat.name != "paper" or cfg.repeat.blocks is not None:
        repeats = named_repeats(cfg)
        if repeats is None or len(repeats) > 1:
            raise UserError(
                f"The app takes one model, such as repeat=b1; got repeat={cfg.repeat.name}. "
                "rbsam select chooses a block."
            )
        [repeat] = repeats
    settings = {key: cfg[key] for key in ("adapter", "tighten", "precision", "cache_dir")}
    device = cfg.trainer.accelerator
    return partial(
        load_predictor, build(cfg.backbone), repeat, device=device, stand_in=False, **settings
    )


def _load_detector(head: str | None, **settings: Any) -> Any:
    """`load_detector`, which the server can name without importing torch."""
    return load_detector(head, **settings)
