"""Train the detector's head on people's boxes."""

from importlib.metadata import version

from rbsam.data.images import READER_VERSION
from rbsam.detection.boxes import BoxedSource
from rbsam.jobs.detector_parts import labelled_parts
from rbsam.jobs.parts import trainer_settings
from rbsam.jobs.run import Result, Run
from rbsam.locations import cache_folder
from rbsam.parts import build
from rbsam.store import digest
from rbsam.survey.digests import file_digest
from rbsam.survey.input_files import all_files
from rbsam.survey.labelled import training_parts
lazy from rbsam.backbones.devices import choose_device
lazy from rbsam.detection.detector import HEAD_FILE, find_head
lazy from rbsam.detection.features import Features
lazy from rbsam.detection.head import read_head, write_head
lazy from rbsam.training.detector_fit import fit_head

RECIPE = ("windows", "epochs", "lr", "weight_decay", "batch_size", "seed")


def run(run: Run) -> Result:
    """Write detector.safetensors and the curves."""
    cfg, settings = run.cfg, run.settings()
    train, val = training_parts(labelled_parts(cfg), cfg.seed)
    run.say(f"Training on {_describe(train)}; validating on {_describe(val)}.")

    start = find_head(cfg.start, "start") if cfg.start else None
    chosen = {key: value for key, value in settings["features"].items() if key != "weights"}
    features = read_head(start).features if start else Features.from_settings(chosen)
    weights = features.find_weights(cfg.features.weights)
    reading = READER_VERSION, cfg.band, cfg.polarity, settings["xtf"]
    contents = [[_contents(picture) for picture in part] for part in (train, val)]
    data = build(
        cfg.datamodule,
        train=train,
        val=val,
        identity=digest(reading, contents, file_digest([weights])),
        features=features,
        weights=weights,
        cache=cache_folder(cfg.cache_dir),
        device=choose_device(cfg.trainer.accelerator),
    )
    run.say(f"Features are kept in {data.folder}")
    module = build(cfg.model, features=features, start=start)
    ap50 = fit_head(module, data, run.folder, trainer_settings(run), run.tracker)

    training = {key: cfg[key] for key in RECIPE} | {
        "trained_on": _describe(train),
        "started_from": file_digest([start]) if start else None,
        "val_ap50_on_windows": round(ap50, 1),
        "rbsam_version": version("rbsam"),
    }
    write_head(run.folder / HEAD_FILE, module.head, training)
    run.say(
        f"The best epoch's AP50 on validation windows is {ap50:.1f}.",
        f'To use it: rbsam detect "detector={run.folder / HEAD_FILE}" input=...',
    )
    return {"val_ap50": round(ap50, 2)}


def _describe(pictures: list[BoxedSource]) -> str:
    wrecks = [len(picture.boxes) for picture in pictures if len(picture.boxes)]
    return f"{sum(wrecks)} wrecks in {len(wrecks)} inputs, and {len(pictures) - len(wrecks)} empty"


def _contents(picture: BoxedSource) -> tuple[str, list[list[float]]]:
    paths = [tile.file.path for tile in all_files(picture.source)]
    return file_digest(paths), picture.boxes.tolist()
