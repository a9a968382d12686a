"""Choose the block to repeat, from unlabelled images."""

from importlib.metadata import version

from rbsam.data.csvfile import write_csv
from rbsam.data.files import write_json
from rbsam.data.samples import Dataset
from rbsam.gtee.score import Selection
from rbsam.jobs.parts import load_dataset, open_lab, select_block, verdict
from rbsam.jobs.run import Result, Run
from rbsam.measure.base import Lab
from rbsam.report.heatmap import heat_map
from rbsam.report.terminal import text_table
from rbsam.tables import Components

FORMAT_VERSION = 1  # of selection.json and components.csv


def run(run: Run) -> Result:
    """Rank the candidates, print the ranking and write the run folder."""
    dataset, lab = load_dataset(run), open_lab(run.cfg)
    selection = select_block(run, lab, dataset)
    write_selection(run, lab, dataset, selection)

    positive = (selection.q > 0).sum(axis=0)
    ranking = [
        [f"B{b}", f"{selection.scores[b]:+.4f}", positive[b], f"{selection.votes[b]:.0%}"]
        for b in selection.ranking
    ]
    run.say(
        f"\nData: {dataset.name}", text_table(["block", "Q", "q > 0", "resamples won"], ranking), ""
    )
    run.say(*verdict(selection))
    doubts = {"near tie": selection.is_near_tie, "Q not positive": selection.scores.max() <= 0}
    return {
        "data": dataset.name,
        "images": len(selection.q),
        "block": f"B{selection.block}",
        "Q": float(selection.scores[selection.block]),
        "gap": selection.gap,
        "confidence": selection.confidence,
        "caution": ", ".join(filter(doubts.get, doubts)),
    }


def write_selection(run: Run, lab: Lab, dataset: Dataset, selection: Selection) -> None:
    """selection.json, components.csv and the heat map; the same to the tracker."""
    table = selection.components
    write_json(
        run.folder / "selection.json",
        {
            "format_version": FORMAT_VERSION,
            "block": selection.block,
            "scores": selection.scores.tolist(),
            "confidence": selection.confidence,
            "cautions": selection.cautions(),
            "images": len(table.images),
            "reference_images": table.images.tolist(),
            **provenance(run, lab, dataset, table.precision),
        },
    )
    write_csv(run.folder / "components.csv", Components.COLUMNS, table.rows())
    title = f"GTEE image scores: {dataset.name}"
    heat_map(selection, title).savefig(run.folder / "heatmap.png", pil_kwargs={"compress_level": 1})

    run.tracker.scalars(
        {
            "selection/block": selection.block,
            "selection/Q": selection.scores[selection.block],
            "selection/gap": selection.gap,
            "selection/confidence": selection.confidence,
            "selection/images": len(table.images),
        }
    )
    blocks = zip(range(len(selection.scores)), selection.scores, selection.votes)
    run.tracker.table("selection/scores", ["block", "Q", "resamples_won"], blocks)
    for block, score in enumerate(selection.scores):
        run.tracker.scalars({"candidate/block": block, "candidate/Q": score})
    run.tracker.plot("selection/heatmap", run.folder / "heatmap.png")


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
