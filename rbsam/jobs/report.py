"""Run the paper's studies on what is stored or affordable, and write them up."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rbsam.gtee.score import Score
from rbsam.jobs.parts import load_dataset, measuring_context, provenance
from rbsam.jobs.report_evidence import gather
from rbsam.jobs.report_shelf import Shelf, Stock
from rbsam.jobs.run import Result, Run
from rbsam.jobs.settings import ZEROED
from rbsam.measure.cost import PAPER, SHORT, work_left
from rbsam.measure.labelled import read_labelled
from rbsam.measure.measurement import Measurement
from rbsam.report.contents import Report, build_report
from rbsam.report.evidence import Evidence, Missing
from rbsam.report.on_selection import CONSTANTS, constants_of
from rbsam.report.page import write_report
from rbsam.writing import write_json

FORMAT_VERSION = 1  # of report.json and the tables
BUDGET = 3600  # the seconds that measure=auto may take


def run(run: Run) -> Result:
    """Measure what is missing if that is affordable, make the studies, and write the page."""
    cfg = run.cfg
    dataset, context = load_dataset(run), measuring_context(run)
    images = read_labelled(context.store, dataset) if dataset.has_masks else []
    score = Score(**cfg.score)
    if key := ZEROED.get(score.rule, "").removeprefix("score."):
        # The rule ignores this constant, but the studies also try the rules that do not.
        score = replace(score, **{key: cfg.backbone[key]})
    shelf = Shelf(cfg, context, score, dataset, images)
    stock = shelf.stock()
    if cfg.measure != "none" and measure_missing(run, shelf, stock):
        stock = shelf.stock()
    evidence = gather(shelf, stock)
    report = build_report(evidence)

    tables = stock.selection and stock.selection.components, stock.counts
    precision = " and ".join(dict.fromkeys(table.precision for table in tables if table))
    origin = provenance(run, context, dataset, precision)
    page = write_report(run.folder, report, dataset.name, _facts(shelf, stock, origin))
    write_json(
        run.folder / "report.json",
        {
            "format_version": FORMAT_VERSION,
            "conclusion": report.headline,
            "findings": {study.name: study.section.finding for study in report.studies},
            "cautions": report.cautions,
            "left_out": [gap._asdict() for gap in report.gaps],
            **origin,
        },
    )
    _track(run, evidence, report)
    run.say(f"\nData: {dataset.name}", report.headline, *report.findings, *report.cautions)
    for reason, commands, studies in report.gaps:
        run.say(f"\nLeft out: {', '.join(studies)}. {reason}", *(f"  {c}" for c in commands))
    run.say(f"\nOpen {page}")
    return {"data": dataset.name, "studies": len(report.studies), "conclusion": report.headline}


def measure_missing(run: Run, shelf: Shelf, stock: Stock) -> bool:
    """Complete the store, unless measure=auto finds that too long. True if anything was run."""
    forced, tables = run.cfg.measure == "all", _incomplete(shelf, stock)
    timed = not shelf.has_targets or shelf.cost(stock.block).stored(here=forced)
    if not tables and stock.twice and timed:
        return False
    from rbsam.measure.stopwatch import Stopwatch

    watch = Stopwatch(shelf.context)
    work = [work_left(table, watch.precision) for table in tables]
    seconds = watch.estimate(*work, *([] if stock.twice else [shelf.twice().work()]))
    if seconds >= BUDGET and not forced:
        run.say(
            f"Measuring what is missing would take about {_duration(seconds)} here, so only what "
            "is stored is reported. measure=all measures it anyway."
        )
        return False
    # A CPU gets the paper's protocol only on request: it would multiply the time of a report.
    offered = [] if timed else [PAPER, SHORT] if forced or watch.device != "cpu" else [SHORT]
    costs = {p: watch.estimate(*shelf.cost(stock.block).work(p)) for p in offered}
    fitting = (p for p in offered if seconds + costs[p] < BUDGET or (forced and p == SHORT))
    if protocol := next(fitting, None):
        seconds += costs[protocol]
    if not seconds:
        return False

    run.say(f"Measuring what is missing will take about {_duration(seconds)}.")
    for table in tables:
        table.run()
    selection = shelf.selection()
    assert selection  # the pool holds the reference images
    if not shelf.twice().stored(selection.components):
        shelf.twice().run(selection.components.precision)
    if protocol:
        shelf.cost(selection.block).run(protocol)
    return True


def _incomplete(shelf: Shelf, stock: Stock) -> Sequence[Measurement[Any, Any]]:
    tables: list[tuple[Measurement[Any, Any], object]] = [(shelf.pool, stock.pool)]
    if shelf.has_targets:
        tables += [(shelf.models().parts[0], stock.candidates)]
        tables += zip(shelf.comparator(), stock.comparator)
    if stock.counts:  # otherwise the prompts come with the candidates
        tables += [(shelf.prompts(stock.block), stock.prompts)]
    return [measurement for measurement, stored in tables if not stored]


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} h" if seconds >= 3600 else f"{max(1, round(seconds / 60))} min"


def _facts(shelf: Shelf, stock: Stock, origin: dict[str, object]) -> dict[str, str]:
    cfg, samples = shelf.cfg, shelf.dataset.samples
    data = f"{len(samples)} images"
    if shelf.dataset.has_sites:
        data += f" of {len({sample.site for sample in samples})} sites"
    if shelf.images:
        data += (
            f", with {sum(len(image.targets) for image in shelf.images)} targets. "
            f"{sum(not image.targets for image in shelf.images)} images are empty and not scored. "
            f"Folds are by {shelf.dataset.folds_by}; masks are scored at {cfg.image_size} px."
        )
    return {
        "Data": data,
        "Reference": f"{len(shelf.reference.samples)} images ({cfg.reference.kind}) of a pool of "
        f"{len(shelf.pool.samples)}, at {cfg.reference.image_size} px. Score {shelf.score.rule} "
        f"with {CONSTANTS} = {constants_of(shelf.score)}.",
        "Model": f"{cfg.backbone.name}, weights {shelf.context.checkpoint.digest[:8]}"
        + (f", in {origin['precision']}" if origin["precision"] else ""),
        "Software": f"rbsam {origin['rbsam_version']}, seed {cfg.seed}",
    }


def _track(run: Run, evidence: Evidence, report: Report) -> None:
    run.tracker.scalars({"report/studies": len(report.studies)})
    for study in report.studies:
        for table in study.section.tables:
            header, *rows = ([str(cell) for cell in row] for row in table.flat())
            run.tracker.table(f"report/tables/{table.name}", header, rows)
        for plot in study.section.plots:
            if not plot.imagery:
                picture = run.folder / "figures" / f"{plot.name}.png"
                run.tracker.plot(f"report/figures/{plot.name}", picture)
    if not isinstance(evidence.examples, Missing):
        run.tracker.examples("report/examples", evidence.examples)
