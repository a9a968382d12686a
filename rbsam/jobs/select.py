"""Choose the block to repeat, from unlabelled images."""

from rbsam.backbones.repeats import label
from rbsam.data.samples import Dataset
from rbsam.jobs.parts import load_dataset, measuring_context, provenance, selection_method
from rbsam.jobs.run import Result, Run
from rbsam.measure.measurement import MeasuringContext
from rbsam.measure.selection import Choice
from rbsam.report.selection_results import (
    ranking_table,
    track_selection,
    verdict,
    write_selection,
)


def run(run: Run) -> Result:
    """Rank the candidates, print the ranking and write the run folder."""
    dataset = load_dataset(run)
    choice = choose_repeat(run, measuring_context(run), dataset, show_ranking=True)
    selection = choice.selection
    Q = float(selection.scores[selection.winner])
    doubts = {"near tie": selection.is_near_tie, "Q not positive": Q <= 0}
    result: Result = {
        "data": dataset.name,
        "images": len(selection.q),
        "block": f"B{selection.block}",
        "Q": Q,
        "gap": selection.gap,
        "confidence": selection.confidence,
        "caution": ", ".join(doubt for doubt, holds in doubts.items() if holds),
    }
    if choice.search:
        result["searched"] = label(choice.repeat)
    return result


def choose_repeat(
    run: Run, context: MeasuringContext, dataset: Dataset, show_ranking: bool = False
) -> Choice:
    """Select on the data set's reference images, and write, track and print the choice."""
    method = selection_method(run.cfg)
    samples = method.reference_images(dataset)
    if len(samples) < method.reference.size and len(samples) == len(method.pool(dataset)):
        which = "images" if len(samples) == len(dataset.samples) else "images of the pool"
        run.say(f"Using all {len(samples)} {which}; reference.size is {method.reference.size}.")
    choice = method.choose(context, samples)
    precision = choice.selection.components.precision
    write_selection(run.folder, choice, provenance(run, context, dataset, precision))
    track_selection(run.tracker, choice.selection, run.folder)
    if show_ranking:
        run.say(f"\nData: {dataset.name}", ranking_table(choice.selection), "")
    run.say(*verdict(choice, context.checkpoint.depth))
    return choice
