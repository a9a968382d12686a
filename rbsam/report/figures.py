"""The report's figures. Each carries the name of its data, since a PDF travels alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rbsam.data.prompts import Example
from rbsam.report.document import RULE_NAMES
from rbsam.report.overlays import comparison
from rbsam.report.studies.stability import GRID, AtSize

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
    """Gains (site, rule), ordered by best-score."""
    order, rows = np.argsort(gains[:, -1]), np.arange(len(sites))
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


def score_against_iou(data: str, scores: np.ndarray, gains: np.ndarray, block: int) -> Figure:
    """Each candidate's Q (block,) against its gain (block, rule)."""
    figure, panels = _panels(data, 3.5, sharey=True)
    colours = np.where(np.arange(len(scores)) == block, ORANGE, BLUE)
    for axes, rule, gain in zip(panels, RULE_NAMES, gains.T):
        axes.axhline(0, color=GREY, linewidth=0.8)
        for index in np.argsort(np.arange(len(scores)) == block):  # the choice lies on top
            at, layer = (scores[index], gain[index]), 2 + len(axes.texts)
            axes.plot(*at, "o", color=colours[index], mec="white", ms=14, zorder=layer)
            axes.text(*at, index, ha="center", va="center", size=7.5, color="white", zorder=layer)
        axes.set(title=rule, xlabel="GTEE score Q", xmargin=0.1, ymargin=0.1)
    panels[0].set_ylabel("IoU gain over SAM (points)")
    return figure


def reference_size(
    data: str, found: Sequence[AtSize], block: int, published: Mapping[str, Mapping[str, str]]
) -> Figure:
    """The top-two gap and the rate of `block` by size, with the paper's where they are given."""
    figure, panels = _panels(data, 3.1)
    curves = {
        "Top-two gap": [at.gap for at in found],
        "Draws that agree (%)": [100 * at.shares[block] for at in found],
    }
    for axes, (name, curve) in zip(panels, curves.items()):
        axes.plot([at.size for at in found], curve, "o-", color=BLUE, ms=4, label="Measured here")
        if theirs := published.get(name):
            sizes, figures = np.array(list(theirs.items()), float).T
            axes.plot(sizes, figures, "D", color=ORANGE, mfc="none", label="Paper (B1)")
            axes.legend()
        axes.set(xlabel="Reference images", ylabel=name, ylim=(0, None))
    panels[1].set(ylim=(0, 105), ylabel=f"Draws that select B{block} (%)")
    return figure


def constant_grid(data: str, choices: np.ndarray, block: int) -> Figure:
    """The choice (eps, nu, lam) at each point of the grid, one panel for each lam."""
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


def energy_against_iou(data: str, drops: np.ndarray, gains: np.ndarray) -> Figure:
    """Each image's fall in energy (image,) against its gain (image, rule)."""
    figure, panels = _panels(data, 3.4, sharey=True)
    few = len(drops) < 200
    for axes, rule, gain in zip(panels, RULE_NAMES, gains.T):
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.plot(drops, gain, "o", color=BLUE, mew=0, ms=5 if few else 3, alpha=1 if few else 0.4)
        axes.set(title=rule, xlabel="Fall in terminal energy (%)")
    panels[0].set_ylabel("IoU gain over SAM (points)")
    return figure


def example_sheet(data: str, examples: Sequence[Example]) -> Figure:
    """One row of overlays for each example, under its name."""
    sheets = [comparison(example) for example in examples]
    heights = [9 * sheet.height / sheet.width for sheet in sheets]  # inches, as is the gap
    gap = 0.3
    top = sum(heights) + gap * len(sheets)
    figure = Figure(figsize=(9, top))
    for example, sheet, height in zip(examples, sheets, heights):
        top -= gap + height
        axes = figure.add_axes(
            (0, top / figure.get_figheight(), 1, height / figure.get_figheight())
        )
        axes.imshow(sheet, interpolation="lanczos")
        axes.set_title(f"{data}: {example.name}", loc="left", pad=2, size=8.5, color="#5b6770")
        axes.set_axis_off()
    return figure
