"""The parts that several jobs build from their config."""

from dataclasses import asdict, replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from hydra.utils import instantiate
from omegaconf import DictConfig

from rbsam.backbones.checkpoints import find_checkpoint
from rbsam.backbones.repeats import Repeat
from rbsam.data.ai4shipwrecks import ai4shipwrecks_samples, compare_with_paper
from rbsam.data.demo import demo_samples
from rbsam.data.files import user_path
from rbsam.data.folder import folder_samples
from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError
from rbsam.jobs.run import Run
from rbsam.measure.base import Lab
from rbsam.store import Store

if TYPE_CHECKING:
    from rbsam.survey.inputs import InputOptions


def as_path(text: str | None) -> Path | None:
    """A path setting, with ~ expanded."""
    return user_path(text) if text else None


def open_lab(cfg: DictConfig) -> Lab:
    """The store, the weights and the hardware."""
    store = Store(user_path(cfg.cache_dir))
    checkpoint = find_checkpoint(store, instantiate(cfg.backbone))
    return Lab(store, checkpoint, dict(cfg.trainer), cfg.precision)


def load_dataset(run: Run) -> Dataset:
    """The data set that `data=` names."""
    data, cache_dir = run.cfg.data, user_path(run.cfg.cache_dir)
    if data.name == "demo":
        samples = demo_samples(
            cache_dir, data.sites, data.lines, data.tiles, data.tile_size, data.seed
        )
        dataset = Dataset("demo (simulated)", samples, simulated=True)
    elif data.name == "ai4shipwrecks":
        samples = ai4shipwrecks_samples(as_path(data.root), cache_dir, data.tile_size)
        run.say(compare_with_paper(samples))
        dataset = Dataset("AI4Shipwrecks", samples)
    elif root := as_path(data.root):
        samples = folder_samples(root, as_path(data.table), data.pattern, data.band, data.polarity)
        if not any(sample.mask for sample in samples):
            samples = [tile for s in samples for tile in reference_samples(Store(cache_dir), s)]
        if not samples:
            raise UserError(f"{root} holds too little data to cut a reference tile from.")
        dataset = Dataset(root.resolve().name, samples, classes=data.targets == "classes")
    else:
        raise UserError("data=folder needs data.root=, the folder of images.")
    if data.folds == "site" and not dataset.has_sites:
        raise UserError("data.folds=site needs sites: set data.table or data.pattern.")
    return replace(dataset, folds_by=data.folds)


def reference_samples(
    store: Store, sample: Sample, options: "InputOptions | None" = None
) -> list[Sample]:
    """A raw line, a waterfall or a mosaic as its tiles; an ordinary picture as it is."""
    path = sample.path
    assert path is not None

    def tiles() -> ModuleType:
        return import_module("rbsam.survey.tiles")  # GDAL is slow to import; stored runs need none

    if not store.remember(path, "is a survey file", lambda: tiles().is_survey_file(path)):
        return [replace(sample, reading=options.reading) if options else sample]
    options = options or tiles().InputOptions(**asdict(sample.reading))
    cut = tiles().reference_tiles(path, options)
    return [replace(sample, name=sample.name + place, reader=read) for place, read in cut]


def provenance(run: Run, lab: Lab, dataset: Dataset, precision: str) -> dict[str, object]:
    """What is needed to repeat a run."""
    return {
        "data": dataset.name,
        "simulated": dataset.simulated,
        "backbone": lab.checkpoint.name,
        "weights_digest": lab.checkpoint.digest,
        "precision": precision,
        "rbsam_version": version("rbsam"),
        "config": run.settings(),
    }


def named_repeats(cfg: DictConfig) -> list[Repeat] | None:
    """The models that `repeat=` names, or None if the block is to be selected."""
    backbone = instantiate(cfg.backbone)
    name = cfg.repeat.name if cfg.repeat.blocks is None else cfg.repeat.blocks
    if name == "selected":
        return None
    if name == "all":
        return [(block,) for block in backbone.candidates]
    return [backbone.as_repeat(name)]
