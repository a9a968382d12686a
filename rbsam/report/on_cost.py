"""Sections on what selection costs, and whether it repeats."""

import numpy as np

from rbsam.measure.cost import PAPER, Timing
from rbsam.report.document import Cell, Plot, Section, Table, Value
from rbsam.report.evidence import Evidence, need
from rbsam.tables import Components


def cost(e: Evidence) -> Section:
    """Selection against exhaustive evaluation, and one inference. The fullest timing leads."""
    timings = sorted(need(e.timings), key=lambda timing: (-timing.images, timing.hardware))
    parts: list[Table | Plot] = []
    for index, timing in enumerate(timings):
        parts += _cost_tables(e, timing, f"_{index + 1}" if index else "")
    lead = timings[0]
    ratio = np.median(lead.seconds["exhaustive"]) / np.median(lead.seconds["selection"])
    extra = np.mean(lead.seconds["repeat"]) / np.mean(lead.seconds["sam"]) - 1
    notes = [
        "Each procedure is warmed up first. Times include reading the images, but not loading the "
        "weights; an inference starts from an image in memory. Peaks count tensors and weights."
    ]
    if lead.images < PAPER.images:
        notes.append(
            f"This is a short timing, and small differences are noise. The paper's protocol has "
            f"{PAPER.images} images, {PAPER.passes} passes, and {PAPER.inference_passes} of "
            "inference."
        )
    return Section(
        f"Scoring every candidate against masks takes {ratio:.1f} times as long as selection, and "
        f"the repeat changes the time of an inference by {extra:+.1%} ({lead.hardware}).",
        parts,
        notes,
    )


def _cost_tables(e: Evidence, timing: Timing, suffix: str) -> list[Table]:
    seconds, peak = timing.seconds, timing.peak_bytes
    where = f"on {timing.hardware}, in {timing.precision}"

    def procedure(name: str, labelled: int) -> list[Cell]:
        spread = f"{min(seconds[name]):.3f} to {max(seconds[name]):.3f}"
        median, gib = Value(np.median(seconds[name]), ".3f"), Value(peak[name] / 2**30, ".3f")
        return [timing.images, median, spread, gib, labelled]

    def inference(name: str) -> list[Cell]:
        mean = 1000 * np.mean(seconds[name]) / timing.images
        return [Value(mean, ".1f"), Value(peak[name] / 2**20, ".0f")]

    inferences = timing.images * len(seconds["sam"])
    return [
        Table(
            f"cost{suffix}",
            f"{len(seconds['selection'])} passes over the same images {where}.",
            [
                "Procedure",
                "Images",
                "Median pass (s)",
                "Range (s)",
                "Peak (GiB)",
                "Models that need labels",
            ],
            {
                "Selection": procedure("selection", 2),
                "Exhaustive evaluation": procedure("exhaustive", timing.candidates + 1),
            },
        ),
        Table(
            f"inference{suffix}",
            f"{inferences} inferences of one box each at {e.image_size} px {where}.",
            ["Model", "Mean (ms)", "Peak (MiB)"],
            {"SAM": inference("sam"), "RB-SAM": inference("repeat")},
        ),
    ]


def repeatability(e: Evidence) -> Section:
    """Two fresh measurements against each other, and against the store."""
    first, second = need(e.twice)
    stored, images = need(e.selection).components, len(first.images)

    def compare(a: Components, b: Components) -> list[Cell]:
        x, y = (
            np.stack([e.score.image_scores(t), t.g_local, t.D, t.M])[:, :images] for t in (a, b)
        )
        same, apart = (x == y).all(axis=0), abs(x - y)
        largest = [Value(difference.max(), ".2g") for difference in (apart[1:], apart[0])]
        return [f"{same.sum()} of {same.size}", *largest]

    rows = {
        "First and second run": compare(first, second),
        "First run and the store": compare(first, stored),
    }
    header = [
        "Compared",
        "Identical scores",
        "Largest difference: components",
        "Largest difference: q",
    ]
    caption = f"The first {images} reference images, measured twice more without the store."
    return Section(
        f"Measured twice, {rows['First and second run'][0]} scores are identical.",
        [Table("repeatability", caption, header, rows)],
        ["Stored values may come from another machine or batch, which can move the last digits."],
    )
