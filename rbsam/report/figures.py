"""The report's figures. Each carries the name of its data, since a PDF travels alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rbsam.data.prompts import Example
from rbsam.gtee.selection import Selection
from rbsam.report.document import BEST, RULE_NAMES
from rbsam.report.overlays import comparison
from rbsam.report.studies.stability import GRID

STYLE: Any = {
    "text.parse_math": False,  # a $ in a site's name is only a $
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
BLUE, ORANGE, GREY = "#1f6f9f", "#d9822b", "#9aa5ad"
MOST_NAMED_SITES = 40


def _panels(data: str, height: float, columns: int = 2, **shared: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(9, height), layout="constrained")
    figure.suptitle(data, x=0.005, ha="left", size=8.5, color="#5b6770")
    return figure, figure.subplots(1, columns, **shared)


def site_gains(data: str, sites: np.ndarray, gains: np.ndarray) -> Figure:
    """Draw gains (site, rule) as bars, in the order of their best-score values."""
    order = np.argsort(gains[:, BEST])
    rows = np.arange(len(sites))
    figure, panels = _panels(data, 1.2 + 0.17 * min(len(sites), MOST_NAMED_SITES), sharey=True)
    for axes, rule, gain in zip(panels, RULE_NAMES, gains[order].T):
        axes.barh(rows, gain, color=np.where(gain > 0, BLUE, ORANGE))
        axes.axvline(0, color="black", linewidth=0.6)
        axes.set(title=rule, xlabel="IoU gain over SAM (points)", ymargin=0.01)
    if len(sites) <= MOST_NAMED_SITES:
        panels[0].set_yticks(rows, [site[:30] for site in sites[order]], size=8.5)
    else:
        panels[0].set_ylabel("Site, by its gain")
    return figure


def score_against_iou(data: str, selection: Selection, gains: np.ndarray) -> Figure:
    """Draw each candidate's Q against its gain (candidate, rule), the winner on top."""
    figure, panels = _panels(data, 3.5, sharey=True)
    for axes, rule, gain in zip(panels, RULE_NAMES, gains.T):
        axes.axhline(0, color=GREY, linewidth=0.8)
        for layer, column in enumerate(reversed(selection.ranking), start=2):
            point, block = (selection.scores[column], gain[column]), selection.blocks[column]
            colour = ORANGE if column == selection.winner else BLUE
            axes.plot(*point, "o", color=colour, mec="white", ms=14, zorder=layer)
            axes.text(*point, block, ha="center", va="center", size=7.5, c="white", zorder=layer)
        axes.set(title=rule, xlabel="Score Q", xmargin=0.1, ymargin=0.1)
    panels[0].set_ylabel("IoU gain over SAM (points)")
    return figure


def reference_size(
    data: str,
    sizes: Sequence[int],
    gaps: Sequence[float],
    rates: Sequence[float],
    published: Mapping[str, Mapping[str, str]],
) -> Figure:
    """Draw the top-two gap and the rate of agreement by size, beside the `published` ones."""
    figure, panels = _panels(data, 3.1)
    for axes, name, curve in zip(panels, ["Top-two gap", "Draws that agree (%)"], [gaps, rates]):
        axes.plot(sizes, curve, "o-", color=BLUE, ms=4, label="Measured here")
        if name in published:
            points = np.array(list(published[name].items()), float)
            axes.plot(*points.T, "D", color=ORANGE, mfc="none", label="Paper (B1)")
            axes.legend()
        axes.set(xlabel="Reference images", ylabel=name, ylim=(0, None))
    panels[1].set_ylim(0, 105)
    return figure


def constant_grid(data: str, choices: np.ndarray, block: int) -> Figure:
    """Draw the block (eps, nu, lam) that each point of the grid selects, one panel for each lam."""
    figure, panels = _panels(data, 2.6, len(GRID["lam"]), sharey=True)
    for axes, lam, plane in zip(panels, GRID["lam"], np.moveaxis(choices, -1, 0)):
        colours = np.where((plane == block)[..., None], (0.78, 0.88, 0.95), (0.98, 0.82, 0.62))
        axes.pcolormesh(range(5), range(5), colours, edgecolors="white")
        for (row, column), choice in np.ndenumerate(plane):
            axes.text(column, row, f"B{choice}", ha="center", va="center", size=8)
        axes.set_xticks(range(5), map(str, GRID["nu"]), rotation=90)
        axes.set(title=f"λ = {lam}", xlabel="\N{GREEK SMALL LETTER NU}", frame_on=False)
        axes.tick_params(length=0, labelsize=8)
    panels[0].set_yticks(range(5), map(str, GRID["eps"]))
    panels[0].set_ylabel("ε")
    return figure


def energy_against_iou(data: str, falls: np.ndarray, gains: np.ndarray) -> Figure:
    """Draw each image's fall in energy (image,) against its gain (image, rule)."""
    figure, panels = _panels(data, 3.4, sharey=True)
    few = len(falls) < 200
    for axes, rule, gain in zip(panels, RULE_NAMES, gains.T):
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.plot(falls, gain, "o", color=BLUE, mew=0, ms=5 if few else 3, alpha=1 if few else 0.4)
        axes.set(title=rule, xlabel="Fall in terminal energy (%)")
    panels[0].set_ylabel("IoU gain over SAM (points)")
    return figure


def example_sheet(data: str, examples: Sequence[Example]) -> Figure:
    """Draw one row of overlays for each example, under its name."""
    sheets = [comparison(example) for example in examples]
    heights = [9 * sheet.height / sheet.width for sheet in sheets]  # in inches
    figure = Figure(figsize=(9, sum(heights) + 0.3 * len(sheets)), layout="constrained")
    rows = figure.subplots(len(sheets), squeeze=False, height_ratios=heights)
    for [axes], example, sheet in zip(rows, examples, sheets):
        axes.imshow(sheet, interpolation="lanczos")
        axes.set_title(f"{data}: {example.name}", loc="left", pad=2, size=8.5, color="#5b6770")
        axes.set_axis_off()
    return figure
