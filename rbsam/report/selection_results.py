"""A choice of repeat as the user gets it: in words, in files and in the tracker."""

from collections.abc import Mapping
from pathlib import Path

from rbsam.backbones.repeats import label, route
from rbsam.data.csvfile import write_csv
from rbsam.data.images import write_png
from rbsam.gtee.selection import Selection
from rbsam.measure.selection import Choice
from rbsam.report.heatmap import heat_map
from rbsam.report.overlays import contact_sheet
from rbsam.report.terminal import text_table
from rbsam.tables import Components
from rbsam.tracking.tracker import Tracker
from rbsam.writing import atomic_write, write_json

FORMAT_VERSION = 1  # of selection.json and the tables beside it
NAMES_SHOWN = 5


def ranking_table(selection: Selection) -> str:
    """Return the candidates from best to worst, as text."""
    positive = (selection.q > 0).sum(axis=0)
    rows = [
        [
            f"B{selection.blocks[column]}",
            f"{selection.scores[column]:+.4f}",
            f"{positive[column]} of {selection.measured[column]}",
            f"{selection.votes[column]:.0%}",
        ]
        for column in selection.ranking
    ]
    return text_table(["block", "Q", "q > 0", "resamples won"], rows)


def verdict(choice: Choice, depth: int) -> list[str]:
    """Return lines on the choice, how sure it is and any doubts, for a `depth`-block encoder."""
    selection, lines = choice.selection, []
    if choice.structures:
        names = selection.components.images.tolist()
        shown = names if len(names) <= NAMES_SHOWN else [*names[:NAMES_SHOWN], "..."]
        lines.append(
            f"Of {len(choice.structures)} images, {len(names)} of those with most structure carry "
            f"the choice: {', '.join(shown)} (see reference.png)."
        )
    measured, full = selection.measured.sum(), len(choice.samples) * len(selection.blocks)
    if measured < full:
        lines.append(f"The race measured {measured} of the full table's {full} values of q.")
    lines.append(
        f"Selected B{selection.block} on {len(selection.q)} images; "
        f"{selection.confidence:.0%} of bootstrap resamples agree."
    )
    lines += choice.cautions()
    if choice.search:
        rows = [
            [label(s.repeat), f"{s.Q:+.4f}", f"{s.confidence:.0%}", len(route(s.repeat, depth))]
            for s in choice.search.path
        ]
        lines += ["", text_table(["search", "Q of the step", "resamples won", "blocks run"], rows)]
        lines.append(f"The search ends at repeat={label(choice.repeat) if rows else 'none'}.")
    return lines


def write_selection(folder: Path, choice: Choice, provenance: Mapping[str, object]) -> None:
    """Write selection.json, which includes `provenance`, and the tables and pictures beside it."""
    selection, table = choice.selection, choice.selection.components
    record = {
        "format_version": FORMAT_VERSION,
        "block": selection.block,
        "candidates": selection.blocks,
        "scores": selection.scores.tolist(),
        "confidence": selection.confidence,
        "cautions": choice.cautions(),
        "repeat": label(choice.repeat),
        "blocks": choice.repeat,
        "images": len(table.images),
        "reference_images": table.images.tolist(),
    }
    write_json(folder / "selection.json", record | dict(provenance))
    write_csv(folder / "components.csv", Components.COLUMNS, table.rows())
    figure = heat_map(selection, f"GTEE image scores: {provenance['data']}")
    with atomic_write(folder / "heatmap.png") as path:
        figure.savefig(path, format="png", pil_kwargs={"compress_level": 1})
    if choice.structures:
        kept = {sample.name for sample in choice.samples}
        ranked = sorted(choice.structures.items(), key=lambda pair: -pair[1])
        rows = [(name, structure, int(name in kept)) for name, structure in ranked]
        write_csv(folder / "reference.csv", ["image", "structure", "kept"], rows)
        write_png(folder / "reference.png", contact_sheet(choice.samples))
    if choice.search:
        steps = [
            (label(s.base), label((s.extra,)), s.Q, s.confidence, int(s in choice.search.path))
            for s in choice.search.tried
        ]
        write_csv(folder / "search.csv", ["model", "extra", "Q", "resamples_won", "taken"], steps)


def track_selection(tracker: Tracker, selection: Selection, folder: Path) -> None:
    """Log the selection, with the heat map that `write_selection` left in `folder`."""
    tracker.scalars(
        {
            "selection/block": selection.block,
            "selection/Q": selection.scores[selection.winner],
            "selection/gap": selection.gap,
            "selection/confidence": selection.confidence,
            "selection/images": len(selection.q),
        }
    )
    rows = zip(selection.blocks, selection.scores, selection.votes)
    tracker.table("selection/scores", ["block", "Q", "resamples_won"], rows)
    for block, score in zip(selection.blocks, selection.scores):
        tracker.scalars({"candidate/block": block, "candidate/Q": score})
    tracker.plot("selection/heatmap", folder / "heatmap.png")
