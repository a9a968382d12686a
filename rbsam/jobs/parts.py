"""The parts that several jobs build from their config."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from rbsam.backbones.checkpoints import find_checkpoint
from rbsam.backbones.repeats import Repeat
from rbsam.data.files import user_path
from rbsam.data.samples import Dataset
from rbsam.errors import UserError
from rbsam.jobs.run import Run
from rbsam.locations import cache_folder
from rbsam.measure.measurement import MeasuringContext
from rbsam.measure.selection import SelectionMethod
from rbsam.parts import build
from rbsam.store import Store
from rbsam.survey.reference import with_reference_tiles


def as_path(text: str | None) -> Path | None:
    """Return a path setting with ~ expanded, or None if it is not set."""
    return user_path(text) if text else None


def trainer_settings(run: Run) -> dict[str, Any]:
    """Return the Trainer's arguments from `trainer` and `callbacks`, with nothing built yet."""
    settings = run.settings()
    trainer = {"default_root_dir": str(run.folder / "lightning"), **settings["trainer"]}
    callbacks = [callback for callback in settings["callbacks"].values() if callback]
    inline = trainer.get("callbacks") or []  # like the Trainer, it takes one or a list
    return trainer | {"callbacks": (inline if isinstance(inline, list) else [inline]) + callbacks}


def measuring_context(run: Run, hardware_only: bool = False) -> MeasuringContext:
    """Return the store, the weights and the Trainer's settings.

    With `hardware_only`, the Trainer gets only its devices: the rest is meant for training.
    """
    trainer = trainer_settings(run)
    if hardware_only:
        trainer = {key: trainer[key] for key in ("accelerator", "devices") if key in trainer}
    store = Store(cache_folder(run.cfg.cache_dir))
    checkpoint = find_checkpoint(store, build(run.cfg.backbone))
    return MeasuringContext(store, checkpoint, trainer, run.cfg.precision)


def load_dataset(run: Run) -> Dataset:
    """Return the data set that `data=` names, and say what the user should know of it."""
    dataset = build(run.cfg.data)
    if not isinstance(dataset, Dataset) or not dataset.samples:
        raise UserError(f"{run.cfg.data._target_} must return a Dataset with at least one Sample.")
    for line in (*dataset.notes, *dataset.cautions):
        run.say(line)
    return with_reference_tiles(Store(cache_folder(run.cfg.cache_dir)), dataset)


def selection_method(cfg: DictConfig) -> SelectionMethod:
    """Return the way of choosing a repeat that the settings describe."""
    return SelectionMethod(
        score=build(cfg.score),
        reference=build(cfg.reference),
        structured=cfg.structured,
        race=cfg.race,
        search=build(cfg.search),
        seed=cfg.seed,
    )


def named_repeats(cfg: DictConfig) -> list[Repeat] | None:
    """Return the models that `repeat=` names, or None if the block is to be selected."""
    backbone = build(cfg.backbone)
    name = cfg.repeat.name if cfg.repeat.blocks is None else cfg.repeat.blocks
    if name == "selected":
        return None
    if name == "all":
        return [(block,) for block in backbone.candidates]
    return [backbone.as_repeat(name)]


def provenance(
    run: Run, context: MeasuringContext, dataset: Dataset, precision: str
) -> dict[str, object]:
    """Return what a result file records so that its run can be repeated."""
    return {
        "data": dataset.name,
        "simulated": dataset.simulated,
        "backbone": context.checkpoint.name,
        "weights_digest": context.checkpoint.digest,
        "precision": precision,
        "rbsam_version": version("rbsam"),
        "config": run.settings(),
    }
