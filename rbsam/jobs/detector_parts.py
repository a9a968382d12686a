"""What the detector's three jobs build from their config."""

from collections.abc import Callable
from functools import partial

from omegaconf import DictConfig

from rbsam.errors import UserError
from rbsam.jobs.parts import as_path, trainer_settings
from rbsam.jobs.run import Run
from rbsam.survey.input_files import input_options
from rbsam.survey.inputs import InputOptions
from rbsam.survey.labelled import Parts, read_parts
from rbsam.survey.scan import Scan
lazy from rbsam.detection.detector import load_detector
lazy from rbsam.survey.scan_module import fill_store


def reading_options(cfg: DictConfig) -> InputOptions:
    """How the settings say that inputs are read."""
    return input_options(cfg.input_crs, cfg.pixel_size, cfg.band, cfg.polarity, cfg.xtf)


def labelled_parts(cfg: DictConfig) -> Parts:
    """The inputs and boxes that the `data.` settings name."""
    root = as_path(cfg.data.root)
    if root is None:
        raise UserError("Set data.root= to a folder of pictures and their boxes.")
    return read_parts(root, reading_options(cfg), as_path(cfg.data.boxes), as_path(cfg.data.empty))


def run_scan(run: Run, scan: Scan, open_scan: Callable[[], Scan]) -> str:
    """Complete `scan` on the Trainer's devices, and return the detector's identity.

    Further processes each call `open_scan`, which must pickle, for a scan like this one.
    """
    cfg = run.cfg
    load = partial(
        load_detector, cfg.detector, weights=cfg.features.weights, precision=cfg.precision
    )
    detector = load(device=cfg.trainer.accelerator)
    if cfg.trainer.devices != 1 and scan.section_count > 1:
        fill_store(open_scan, load, scan.section_count, trainer_settings(run))
    scan.run(detector)
    return detector.identity
