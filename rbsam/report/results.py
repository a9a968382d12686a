"""A report beside its page: the facts of its run, report.json, the terminal and the tracker."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from rbsam.report.contents import Report
from rbsam.report.inputs import ReportInputs, Unavailable
from rbsam.report.measurements import ReportMeasurements
from rbsam.report.sections.selection import CONSTANTS, constants_of
from rbsam.tracking.tracker import Tracker
from rbsam.wording import counted

FORMAT_VERSION = 1  # of report.json and the tables


def facts(measurements: ReportMeasurements, inputs: ReportInputs) -> dict[str, str]:
    """Return what the page says of the data, the method, the model and the software, by title."""
    dataset, images, method = measurements.dataset, measurements.images, measurements.method
    data = counted(len(dataset.samples), "image")
    if dataset.has_sites:
        data += f" of {counted(len({sample.site for sample in dataset.samples}), 'site')}"
    if images:
        targets = sum(len(image.targets) for image in images)
        empty = sum(not image.targets for image in images)
        data += f", with {counted(targets, 'target')}"
        if empty:
            data += f"; the scores leave out {counted(empty, 'empty image')}"
        data += f". Folds are by {dataset.folds_by}, and masks are scored at {inputs.image_size} px"
    reference = (
        f"{counted(len(measurements.reference_images), 'image')} ({method.reference.name}) from a "
        f"pool of {len(measurements.pool.samples)}, at {method.reference.image_size} px"
    )
    if method.structured:
        reference += f", screened for the {method.structured} or fewer with most structure"
    model = f"{inputs.backbone}, weights {measurements.context.checkpoint.digest[:8]}"
    if inputs.precision:
        model += f", in {inputs.precision}"
    return {
        "Data": f"{data}.",
        "Reference": f"{reference}.",
        "Score": f"{method.score.name}, with {CONSTANTS} = {constants_of(method.score)}.",
        "Model": f"{model}.",
        "Software": f"rbsam {version('rbsam')}, seed {method.seed}.",
    }


def record(report: Report, inputs: ReportInputs) -> dict[str, Any]:
    """Return the content of report.json, but for the run's settings."""
    return {
        "format_version": FORMAT_VERSION,
        "conclusion": report.headline,
        "repeat": inputs.model,
        "prompt": inputs.prompt,
        "findings": {study.name: study.section.finding for study in report.studies},
        "cautions": [*report.data_cautions, *report.cautions],
        "left_out": [omission._asdict() for omission in report.omissions],
    }


def summary(report: Report) -> list[str]:
    """Return the lines for the terminal: the conclusion, and how to get what is left out."""
    lines = [f"\nData: {report.data}", *report.data_cautions, report.headline]
    lines += [*report.findings, *report.cautions]
    for reason, commands, studies in report.omissions:
        lines.append(f"\nLeft out: {', '.join(studies)}. {reason}")
        lines += [f"  {command}" for command in commands]
    return lines


def track_report(tracker: Tracker, folder: Path, report: Report, inputs: ReportInputs) -> None:
    """Log the tables, the examples, and the figures that `write_report` has put in `folder`."""
    tracker.scalars({"report/studies": len(report.studies)})
    for table in report.tables:
        header, *rows = [list(map(str, row)) for row in table.flat()]
        tracker.table(f"report/tables/{table.name}", header, rows)
    for plot in report.plots:
        if not plot.imagery:
            tracker.plot(f"report/figures/{plot.name}", folder / "figures" / f"{plot.name}.png")
    if not isinstance(inputs.examples, Unavailable):
        tracker.examples("report/examples", inputs.examples)
