"""Score the detector against people's boxes."""

from functools import partial
from importlib.metadata import version

import numpy as np
from omegaconf import DictConfig, OmegaConf

from rbsam.data.csvfile import write_csv
from rbsam.detection.accuracy import Matches, match
from rbsam.detection.boxes import BoxedSource
from rbsam.errors import UserError
from rbsam.jobs.detector_parts import labelled_parts, reading_options, run_scan
from rbsam.jobs.run import Result, Run
from rbsam.locations import cache_folder
from rbsam.report.detections import draw_errors, draw_precision_recall
from rbsam.report.terminal import text_table
from rbsam.store import Store
from rbsam.survey.scan import Scan
from rbsam.survey.targets import EDGES
from rbsam.writing import write_json

FORMAT_VERSION = 1  # of accuracy.json and finds.csv


def run(run: Run) -> Result:
    """Write accuracy.json, finds.csv, the precision-recall plot and the sheets of errors."""
    cfg = run.cfg
    part, pictures = _pictures(cfg)
    scan = _open_scan(cfg, pictures)
    identity = run_scan(run, scan, partial(_open_scan, OmegaConf.create(run.settings())))
    run.fail_if(scan.failures, has_results=False)
    finds = [scan.finds(picture.source) for picture in pictures]
    matches = match(finds, [picture.boxes for picture in pictures])
    result = _figures(matches, pictures, cfg.min_score)

    record = {"format_version": FORMAT_VERSION, "part": part, **result, "detector": identity}
    record |= {"rbsam_version": version("rbsam"), "config": run.settings()}
    write_json(run.folder / "accuracy.json", record)
    rows = [
        [pictures[number].name, *box.round(1).tolist(), round(float(score), 3), int(is_right)]
        for number, box, score, is_right in zip(matches.pictures, *matches.finds, matches.is_right)
    ]
    write_csv(run.folder / "finds.csv", ["image", *EDGES, "score", "right"], rows)
    draw_precision_recall(run.folder / "figures", matches, cfg.min_score)
    draw_errors(run.folder / "figures", matches, pictures, cfg.min_score, cfg.examples)
    run.tracker.scalars({f"detector/{key}": value for key, value in result.items()})
    cells = [[key, str(value)] for key, value in result.items()]
    run.say(text_table([f"part={part}", f"min_score={cfg.min_score:g}"], cells))
    return dict(result)


def _pictures(cfg: DictConfig) -> tuple[str, list[BoxedSource]]:
    """The part to score, and its inputs."""
    parts = labelled_parts(cfg)
    parts["all"] = [picture for pictures in parts.values() for picture in pictures]
    for part in [cfg.part] if cfg.part else ["test", "val", "all"]:
        if any(len(picture.boxes) for picture in parts.get(part, [])):
            # Empty inputs that lie in no part's folder are scored with every part.
            unsorted = [] if part == "all" else parts.get("", [])
            return part, parts[part] + [each for each in unsorted if not len(each.boxes)]
    raise UserError(f"part={cfg.part}: {cfg.data.root} has no such folder with boxes.")


def _open_scan(cfg: DictConfig, pictures: list[BoxedSource] | None = None) -> Scan:
    sources = [picture.source for picture in pictures or _pictures(cfg)[1]]
    return Scan(sources, reading_options(cfg), cfg.min_size, Store(cache_folder(cfg.cache_dir)))


def _figures(matches: Matches, pictures: list[BoxedSource], min_score: float) -> dict[str, float]:
    is_empty = np.array([not len(picture.boxes) for picture in pictures])
    is_reported = matches.finds.scores >= min_score
    is_false = is_reported & ~matches.is_right
    right = int((is_reported & matches.is_right).sum())
    return {
        "inputs": len(pictures),
        "empty_inputs": int(is_empty.sum()),
        "wrecks": matches.wrecks,
        "ap50": round(matches.average_precision(), 2),
        "recall": round(100 * right / matches.wrecks, 2),
        "precision": round(100 * right / max(int(is_reported.sum()), 1), 2),
        "false_alarms": int(is_false.sum()),
        "false_alarms_on_empty": int(is_empty[matches.pictures[is_false]].sum()),
    }
