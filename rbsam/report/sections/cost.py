"""Sections on what selection and the repeat cost, and on whether a measurement repeats."""

from dataclasses import replace

import numpy as np

from rbsam.gtee.score import Score
from rbsam.measure.cost import PAPER_PROTOCOL, Timing
from rbsam.report.document import Cell, Number, Rows, Section, Table, numbers
from rbsam.report.inputs import ReportInputs, require
from rbsam.tables import Components
from rbsam.wording import counted


def cost(inputs: ReportInputs) -> Section:
    """Selection against exhaustive evaluation, and one inference, on each machine that was timed.

    The finding comes from the fullest timing in which the models took turns.
    """
    timings = sorted(require(inputs.timings), key=_precedence)
    tables = []
    for index, timing in enumerate(timings):
        suffix = f"_{index + 1}" if index else ""
        tables += [_selection_table(timing, suffix), _inference_table(inputs, timing, suffix)]
    first = timings[0]
    ratio = np.median(first.seconds["exhaustive"]) / np.median(first.seconds["selection"])
    finding = (
        f"Scoring every candidate against masks takes {ratio:.1f} times as long as selection "
        f"({first.hardware})."
    )
    key_figures = {"Time of exhaustive evaluation over time of selection": Number(ratio, ".1f")}
    if first.overheads:
        low, median, high = 100 * np.quantile(first.overheads, [0.25, 0.5, 0.75])
        finding += (
            f" Repeating {inputs.repeat_name} changes the time of an inference by {median:+z.1f}%: "
            f"that is the median of {len(first.overheads)} pairs, whose middle half runs from "
            f"{low:+z.1f} to {high:+z.1f}%."
        )
        key_figures["Extra time of an inference (%)"] = Number(median, "+z.1f")
    notes = [
        "Each procedure is warmed up first. Times include reading the images, but not loading the "
        "weights; an inference starts from an image in memory. Peaks count tensors and weights."
    ]
    if first.images < PAPER_PROTOCOL.images:
        notes.append(
            "This is a short timing, so small differences are noise. The paper times "
            f"{PAPER_PROTOCOL.images} images, with {PAPER_PROTOCOL.passes} passes of selection and "
            f"{PAPER_PROTOCOL.inference_passes} of inference."
        )
    return Section(finding, tables, notes, key_figures=key_figures)


def _precedence(timing: Timing) -> tuple[bool, int, str]:
    return not timing.overheads, -timing.images, timing.hardware


def _selection_table(timing: Timing, suffix: str) -> Table:
    rows: Rows = {}
    for title, name, labelled_models in [
        ("Selection", "selection", 2),
        ("Exhaustive evaluation", "exhaustive", timing.candidates + 1),
    ]:
        seconds = timing.seconds[name]
        median, peak = numbers([np.median(seconds), timing.peak_bytes[name] / 2**30], ".3f")
        spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
        rows[title] = [timing.images, median, spread, peak, labelled_models]
    header = ["Procedure", "Images", "Median pass (s)", "Range (s)", "Peak (GiB)"]
    caption = (
        f"{len(timing.seconds['selection'])} passes over the same images, in {timing.precision} "
        f"({timing.hardware})."
    )
    number = None if suffix else 5
    return Table(f"cost{suffix}", caption, [*header, "Models that need labels"], rows, number)


def _inference_table(inputs: ReportInputs, timing: Timing, suffix: str) -> Table:
    rows: Rows = {}
    for title, name in {"SAM": "sam", "RB-SAM": "repeat"}.items():
        by_pass = 1000 * np.array(timing.seconds[name]) / timing.images
        spread = f"{by_pass.min():.1f} to {by_pass.max():.1f}"
        peak = Number(timing.peak_bytes[name] / 2**20, ".0f")
        rows[title] = [Number(by_pass.mean(), ".1f"), spread, peak]
    caption = (
        f"{timing.images * len(timing.seconds['sam'])} inferences of one box each at "
        f"{inputs.image_size} px, in {timing.precision} ({timing.hardware}). "
    )
    if timing.overheads:
        caption += "The two models took turns on each image."
    else:
        caption += (
            "rbsam 0.1.0 timed one model after the other, so their difference may be a change in "
            "the machine's load. With measure=all, the report times them in turns."
        )
    header = ["Model", "Mean (ms)", "Range of the passes (ms)", "Peak (MiB)"]
    return Table(f"inference{suffix}", caption, header, rows)


def repeatability(inputs: ReportInputs) -> Section:
    """Two fresh measurements against each other, and against the store."""
    first, second = require(inputs.reruns)
    stored = require(inputs.reference)
    rows = {
        "First and second run": _compare(first, second, inputs.score),
        "First run and the store": _compare(first, stored, inputs.score),
    }
    header = [
        "Compared",
        "Identical scores",
        "Largest difference: components",
        "Largest difference: q",
    ]
    caption = f"{counted(len(first.images), 'reference image')}, measured twice without the store."
    return Section(
        f"Measured twice, {rows['First and second run'][0]} scores are identical.",
        [Table("repeatability", caption, header, rows)],
        ["Stored values may come from another machine or batch, which can move the last digits."],
    )


def _compare(rerun: Components, other: Components, score: Score) -> list[Cell]:
    """How far a rerun's table is from the first images of another."""
    images = len(rerun.images)
    values = np.stack([other.g_local, other.D, other.M])[:, :images]
    same_images = replace(rerun, g_local=values[0], D=values[1], M=values[2])
    components_apart = abs(np.stack([rerun.g_local, rerun.D, rerun.M]) - values).max(axis=0)
    q_apart = abs(score.image_scores(rerun) - score.image_scores(same_images))
    identical = (components_apart == 0) & (q_apart == 0)
    largest = numbers([components_apart.max(), q_apart.max()], ".2g")
    return [f"{identical.sum()} of {identical.size}", *largest]
