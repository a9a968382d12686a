"""Turn boxes on survey files into mapped outlines."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from omegaconf import DictConfig

from rbsam.backbones.adapter import open_adapter
from rbsam.backbones.repeats import Repeat, label
from rbsam.data.boxes.annotation import Annotation
from rbsam.data.boxes.files import inline_box, parse_boxes_crs, read_boxes
from rbsam.data.files import find_files, user_path
from rbsam.data.geodesy import parse_crs
from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError
from rbsam.jobs.parts import as_path, named_repeats, open_lab, provenance, reference_samples
from rbsam.jobs.run import Result, Run
from rbsam.jobs.selecting import choose_repeat, verdict
from rbsam.jobs.settings import SINGLE_PASS
from rbsam.measure.base import Lab
from rbsam.measure.identity import identify
from rbsam.outline.views import as_views
from rbsam.outline.window import margin_for
from rbsam.report.terminal import text_table
from rbsam.sonar.track import XtfOptions
from rbsam.survey.inputs import INPUT_SUFFIXES, InputOptions
from rbsam.survey.outputs import FORMAT_VERSION
from rbsam.survey.plan import Plan, make_plan
from rbsam.survey.run import relative_name, segment_survey
from rbsam.survey.targets import Target
from rbsam.writing import write_json

SHOWN = (
    *("image", "target", "name", "longitude", "latitude", "length_m", "width_m", "area_m2"),
    *("heading_deg", "length_px", "width_px", "area_px", "quality"),
)
ROWS_SHOWN = 30


def run(run: Run) -> Result:
    """Place every box, settle the model, then outline and write."""
    cfg = run.cfg
    root = user_path(cfg.input)
    paths = find_files(root, INPUT_SUFFIXES)
    repeats = named_repeats(cfg)
    if repeats and len(repeats) > 1:
        raise UserError("repeat=all names several models; segment takes one, such as repeat=b1.")
    plan = make_plan(paths, _boxes(cfg), _input_options(cfg), cfg.point_size, cfg.min_score)
    if not plan.boxes:
        run.fail_if(plan.failures, has_results=False)
    for note in plan.notes:
        run.say(note)

    from rbsam.outline.predictor import Predictor  # torch loads once the inputs have passed

    lab = open_lab(cfg)
    adapter = open_adapter(path, lab.checkpoint) if (path := as_path(cfg.adapter)) else None
    repeat = repeats[0] if repeats else _select(run, lab, root, paths, plan)
    if adapter and cfg.repeat.name == "paper" and cfg.repeat.blocks is None:
        repeat = adapter.provenance.repeat
    views = () if any(cfg[key] is not None for key in SINGLE_PASS) else as_views(cfg.views)
    hardware = cfg.trainer.accelerator, cfg.precision
    predictor = Predictor.load(lab.checkpoint, repeat, cfg.image_size, adapter, *hardware)
    predictor.views, predictor.rule = views, cfg.rule or predictor.rule
    margin = margin_for(views) if cfg.margin is None else cfg.margin
    inputs = [*paths, *filter(None, [as_path(cfg.boxes)])]
    targets = segment_survey(plan, predictor.outline, root, run.folder, inputs, margin)

    counts = {"targets": len(targets), "empty": sum(t.in_pixels.is_empty for t in targets)}
    failures = list(dict.fromkeys(plan.failures))
    write_json(
        run.folder / "segment.json",
        {
            "format_version": FORMAT_VERSION,
            "model": label(repeat),
            "fused": bool(views),
            **counts,
            "notes": plan.notes,
            "failures": failures,
            **provenance(run, lab, Dataset(root.name, []), predictor.precision),
        },
    )
    run.tracker.scalars({f"segment/{key}": count for key, count in counts.items()})
    if targets:
        _report(run, targets)
    run.fail_if(failures, has_results=bool(targets))
    return {"model": label(repeat), **counts}


def _boxes(cfg: DictConfig) -> list[Annotation]:
    crs = parse_boxes_crs(cfg.boxes_crs)
    path = as_path(cfg.boxes)
    if (path is None) == (cfg.box is None):
        raise UserError("Give either box=[x_min,y_min,x_max,y_max] or boxes=, a file of them.")
    return read_boxes(path, crs) if path else [inline_box(cfg.box, crs)]


def _input_options(cfg: DictConfig) -> InputOptions:
    return InputOptions(
        None if cfg.input_crs is None else parse_crs(cfg.input_crs, "input_crs"),
        cfg.pixel_size and tuple(np.broadcast_to(cfg.pixel_size, 2)),
        XtfOptions(**cfg.xtf),
        cfg.band,
        cfg.polarity,
    )


def _select(run: Run, lab: Lab, root: Path, paths: Sequence[Path], plan: Plan) -> Repeat:
    """GTEE on the inputs that can be read, with or without boxes."""
    samples = []
    for path in paths:
        name = relative_name(path, root).as_posix()
        try:
            found = reference_samples(lab.store, Sample(name, path), _input_options(run.cfg))
            if found:
                identify(lab.store, found[0])  # an unreadable file fails here, and alone
            samples += found
        except UserError as error:
            plan.failures.append(str(error))
    if not samples:
        raise UserError(f"repeat=selected found no reference image in {root}. Try repeat=paper.")
    choice = choose_repeat(run, lab, Dataset(root.name, samples))
    run.say(*verdict(choice))
    return choice.repeat


def _report(run: Run, targets: Sequence[Target]) -> None:
    """Print the first targets. The tracker gets sizes alone: positions may be confidential."""
    rows = [target.fields for target in targets]
    known = [key for key in SHOWN if any(row[key] not in (None, "") for row in rows)]
    if all(row["length_m"] or not row["length_px"] for row in rows):
        known = [key for key in known if not key.endswith("_px")]
    sizes = [key for key in known if key.startswith(("length", "width", "area", "quality"))]
    run.tracker.table("segment/sizes", sizes, [[row[key] for key in sizes] for row in rows])
    cells = [["" if row[key] is None else str(row[key]) for key in known] for row in rows]
    run.say("", text_table(known, cells[:ROWS_SHOWN]), "")
    if len(rows) > ROWS_SHOWN:
        run.say(f"targets.csv lists all {len(rows)}.")
