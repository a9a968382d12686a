"""Run the paper's studies on what is stored or affordable, and write them up."""

from typing import Any

import yaml

from rbsam.backbones.backbone import as_backbone, backbone_names
from rbsam.backbones.repeats import SAM, Repeat
from rbsam.errors import UserError
from rbsam.jobs.commands import Commands
from rbsam.jobs.configs import CONF, default_settings
from rbsam.jobs.parts import (
    load_dataset,
    measuring_context,
    named_repeats,
    provenance,
    selection_method,
)
from rbsam.jobs.run import Result, Run
from rbsam.jobs.train_lora import RECIPE
from rbsam.measure.labelled import read_labelled
from rbsam.outline.views import as_views
from rbsam.parts import build
from rbsam.report import results
from rbsam.report.contents import build_report
from rbsam.report.measurements import ReportMeasurements, measure_missing
from rbsam.report.page import write_report
from rbsam.report.reading import read_inputs
from rbsam.writing import write_json


def run(run: Run) -> Result:
    """Measure what is missing if that is affordable, make the studies, and write the page."""
    cfg = run.cfg
    repeat = _named_repeat(run)
    dataset = load_dataset(run)
    context = measuring_context(run)
    commands = Commands(cfg)
    measurements = ReportMeasurements(
        context=context,
        dataset=dataset,
        images=read_labelled(context.store, dataset) if dataset.has_masks else [],
        method=selection_method(cfg),
        named_repeat=repeat,
        prompt=build(cfg.prompt),
        image_size=cfg.image_size or 1024,
        views=as_views(cfg.views),
        default_recipe=_default_recipe(commands.group_file("data").stem) | {"seed": cfg.seed},
    )
    if cfg.measure != "none":
        measure_missing(measurements, forced=cfg.measure == "all", say=run.say)
    others = [as_backbone(name) for name in backbone_names() if name != cfg.backbone.name]
    inputs = read_inputs(measurements, commands, cfg.examples, others)
    report = build_report(inputs)

    page = write_report(run.folder, report, results.facts(measurements, inputs))
    origin = provenance(run, context, dataset, inputs.precision)
    write_json(run.folder / "report.json", results.record(report, inputs) | origin)
    results.track_report(run.tracker, run.folder, report, inputs)
    run.say(*results.summary(report), f"\nOpen {page}")
    return {"data": dataset.name, "studies": len(report.studies), "conclusion": report.headline}


def _named_repeat(run: Run) -> Repeat | None:
    """The model that `repeat=` names, or None if it is to be selected."""
    repeats = named_repeats(run.cfg)
    if repeats and (len(repeats) > 1 or repeats[0] == SAM):
        raise UserError(
            f"The report compares SAM with one repeat, and repeat={run.cfg.repeat.name} names "
            f"{'several' if repeats[0] else 'none'} for {run.cfg.backbone.name}. Use "
            "repeat=selected, or blocks such as b1 or b1+b4."
        )
    return repeats[0] if repeats else None


def _default_recipe(data: str) -> dict[str, Any]:
    """The settings with which `train_lora` trains on `data=`, unless the user changes them."""
    settings = dict(default_settings("train_lora"))
    schedule = CONF / "schedule" / f"{data}.yaml"
    if schedule.exists():
        settings |= yaml.safe_load(schedule.read_bytes())
    return {key: settings[key] for key in RECIPE}
