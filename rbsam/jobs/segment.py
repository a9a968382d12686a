"""Turn boxes and points on survey files into mapped outlines."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from rbsam.backbones.adapter import open_adapter
from rbsam.backbones.repeats import Repeat, label
from rbsam.data.boxes.files import inline_box, parse_boxes_crs
from rbsam.data.files import user_path
from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError
from rbsam.jobs.overrides import SINGLE_PASS
from rbsam.jobs.parts import as_path, measuring_context, named_repeats, provenance
from rbsam.jobs.run import Result, Run
from rbsam.jobs.segment_resume import saying_how_to_go_on, stopped_run
from rbsam.measure.identity import identify
from rbsam.measure.measurement import MeasuringContext
from rbsam.outline.locator_constants import locator_digest
from rbsam.outline.views import as_views, tightens
from rbsam.report.terminal import text_table
from rbsam.survey.digests import file_digest
from rbsam.survey.given_boxes import as_points
from rbsam.survey.outlining import IncompleteError
from rbsam.survey.plan import Plan
from rbsam.survey.reference import reference_samples
from rbsam.survey.results import RECORD, ResultFolder, is_done, read_record
from rbsam.survey.survey import Survey
from rbsam.survey.targets import Target
lazy from rbsam.jobs.select import choose_repeat
lazy from rbsam.outline.predictor import Predictor

# The columns of the printed table, of which the empty ones are left out.
SHOWN = (
    *("image", "target", "contact", "name", "longitude", "latitude"),
    *("length_m", "width_m", "height_m", "area_m2", "heading_deg"),
    *("length_px", "width_px", "area_px", "quality", "score", "flags"),
)
ROWS_SHOWN = 30


def run(run: Run) -> Result:
    """Place every box, settle the model, then outline and write."""
    return run_or_resume(run, _segment)


def run_or_resume(run: Run, work: Callable[[Run, bool], Result]) -> Result:
    """Call `work` with this run or the stopped one that it names, and with whether it resumes."""
    resumes = bool(run.cfg.resume) or (run.continues and (run.folder / RECORD).exists())
    if run.cfg.resume:
        record = read_record(user_path(run.cfg.resume))
        run = stopped_run(run, record)
        if is_done(record):
            run.say("This run is complete already, and is left as it is.")
            return {key: record[key] for key in ("model", "targets", "empty")}
    # The paper's repeat needs no check, which would only print its warning twice.
    if run.cfg.repeat.name != "paper" and len(named_repeats(run.cfg) or []) > 1:
        raise UserError("repeat=all names several models; segment takes one, such as repeat=b1.")
    return work(run, resumes)


def open_survey(cfg: DictConfig) -> Survey:
    """The survey that the settings name."""
    return Survey(
        cfg.input,
        input_crs=cfg.input_crs,
        pixel_size=cfg.pixel_size,
        band=cfg.band,
        polarity=cfg.polarity,
        xtf=cfg.xtf,
        output_crs=cfg.output_crs,
    )


def _segment(run: Run, resumes: bool) -> Result:
    with open_survey(run.cfg) as survey:
        plan = _place_boxes(survey, run.cfg)
        if plan.failures and not plan.boxes:
            raise IncompleteError(plan.failures)
        return outline_plan(run, survey, plan, resumes)


def outline_plan(run: Run, survey: Survey, plan: Plan, resumes: bool, **facts: Any) -> Result:
    """Settle the model, then outline and write. `facts` go to a new run's segment.json."""
    cfg, repeats = run.cfg, named_repeats(run.cfg)
    for note in plan.notes:
        run.say(note)
    facts |= {"config": run.settings(), "working_folder": str(Path.cwd())}
    if not plan.boxes:  # a search has found nothing, so no model is needed
        with survey.open_results(run.folder, plan, resumes, model=None, **facts):
            pass
        run.fail_if(plan.failures, has_results=False)
        return {"model": None, "targets": 0, "empty": 0}
    context = measuring_context(run)
    results = survey.open_results(run.folder, plan, resumes, **facts)
    with saying_how_to_go_on(run.folder), results:
        repeat = repeats[0] if repeats else _select(run, context, survey, plan)
        predictor = _load_predictor(run, context, repeat, results)
        try:
            targets = survey.outline(plan, predictor, margin=cfg.margin, results=results)
            failures = []
        except IncompleteError as error:
            targets, failures = error.targets, [str(error)]

    counts = {key: results.record[key] for key in ("targets", "empty")}
    run.tracker.scalars({f"segment/{key}": count for key, count in counts.items()})
    if targets:
        _report(run, targets)
    run.fail_if(failures, has_results=bool(targets))
    return {"model": results.record["model"], **counts}


def _place_boxes(survey: Survey, cfg: DictConfig) -> Plan:
    given = [key for key in ("box", "point", "boxes") if cfg[key] is not None]
    if len(given) > 1 or not (given or cfg.include):
        raise UserError(
            "Give either box=[x_min,y_min,x_max,y_max], point=[x,y], or boxes=, a file of them."
        )
    boxes = cfg.boxes
    if cfg.box is not None:
        boxes = [inline_box(cfg.box, parse_boxes_crs(cfg.boxes_crs))]
    elif cfg.point is not None:
        boxes = as_points(cfg.point, "point")
    settings = ("include", "exclude", "boxes_crs", "point_size", "min_score")
    return survey.place(boxes, **{key: cfg[key] for key in settings})


def _select(run: Run, context: MeasuringContext, survey: Survey, plan: Plan) -> Repeat:
    """GTEE on the inputs that can be read, with or without boxes."""
    samples = []
    for name, path in survey.files.paths.items():
        try:
            found = reference_samples(context.store, Sample(name, path), survey.files.options)
            if found:
                identify(context.store, found[0])  # an unreadable file fails here, and alone
            samples += found
        except UserError as error:
            plan.failures.append(str(error))
    root = survey.files.root
    if not samples:
        raise UserError(f"repeat=selected found no reference image in {root}. Try repeat=paper.")
    if context.precision == "auto":  # as for the outlines
        context = replace(context, precision="fastest")
    return choose_repeat(run, context, Dataset(root.name, samples)).repeat


def _load_predictor(
    run: Run, context: MeasuringContext, repeat: Repeat, results: ResultFolder
) -> Predictor:
    """The model, which is noted in the results. A resumed run must have the one that it had."""
    cfg = run.cfg
    adapter_path = as_path(cfg.adapter)
    adapter = open_adapter(adapter_path, context.checkpoint) if adapter_path else None
    if adapter and cfg.repeat.name == "paper" and cfg.repeat.blocks is None:
        repeat = adapter.provenance.repeat
    hardware = cfg.trainer.accelerator, cfg.precision
    predictor = Predictor.load(context.checkpoint, repeat, cfg.image_size, adapter, *hardware)
    is_single_pass = any(cfg[key] is not None for key in SINGLE_PASS)
    predictor.views = () if is_single_pass else as_views(cfg.views)
    predictor.tighten = tightens(cfg.tighten, context.checkpoint.backbone, predictor.views)
    predictor.rule = cfg.rule or predictor.rule

    facts = provenance(run, context, Dataset(user_path(cfg.input).name, []), predictor.precision)
    facts.pop("config")  # a resumed run keeps the first command's
    facts.pop("simulated")  # the inputs tell that, not the data set
    facts.update(model=label(repeat), fused=bool(predictor.views))
    facts.update(tightened=predictor.tighten, locator_digest=locator_digest())
    facts.update(adapter_digest=file_digest([adapter.path]) if adapter else None)
    for key in ("model", "weights_digest", "adapter_digest", "locator_digest", "precision"):
        if results.finished and results.record[key] != facts[key]:
            raise UserError(
                f"resume: {run.folder} was started with the {key.replace('_', ' ')} "
                f"{results.record[key]}, which is now {facts[key]}. Restore it, or start a new run."
            )
    results.note(**facts)
    return predictor


def _report(run: Run, targets: Sequence[Target]) -> None:
    """Print the first targets. The tracker gets sizes alone: all else may be confidential."""
    rows = [target.fields for target in targets]
    known = [key for key in SHOWN if any(row[key] not in (None, "") for row in rows)]
    if all(row["length_m"] or not row["length_px"] for row in rows):
        known = [key for key in known if not key.endswith("_px")]
    sizes = [key for key in known if key.startswith(("length", "width", "area", "quality"))]
    outlined = [row for row in rows if row["image"]]
    run.tracker.table("segment/sizes", sizes, [[row[key] for key in sizes] for row in outlined])
    cells = [["" if row[key] is None else str(row[key]) for key in known] for row in rows]
    run.say("", text_table(known, cells[:ROWS_SHOWN]), "")
    if len(rows) > ROWS_SHOWN:
        run.say(f"targets.csv lists all {len(rows)}.")
    contacts = len({target.contact for target in targets})
    run.say(f"Contacts: {contacts}. Open contacts.html for the report.")
    flags = Counter(flag for target in targets for flag in target.flags)
    if flags:
        counts = ", ".join(f"{count} {flag}" for flag, count in sorted(flags.items()))
        run.say(f"Check the flagged targets: {counts}.")
