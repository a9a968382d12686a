"""The paper's heat map of image scores."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.image import BboxImage
from matplotlib.patches import Rectangle
from matplotlib.transforms import Bbox, TransformedBbox

from rbsam.gtee.selection import Selection

LEFT, WIDTH = 0.06, 0.73  # of the map, as shares of the figure's width


def heat_map(selection: Selection, title: str) -> Figure:
    """Draw q for each block (rows) and reference image (columns), with Q beside each row.

    Every job of a sweep draws one, so it does without Axes, which would add a third to its cost.
    """
    q = np.where(np.isfinite(selection.components.D), selection.q, np.nan).T
    blocks, images = q.shape
    height = 1.3 + 0.22 * blocks
    figure = Figure(figsize=(9, height))
    inch = 1 / height  # as a share of the figure's height
    bottom = 0.55 * inch
    map_height = 1 - 0.95 * inch
    limit = np.nanquantile(np.abs(q), 0.98) or 1.0  # a few huge scores must not wash out the rest
    _paint(figure, q / limit, (LEFT, bottom, WIDTH, map_height))
    _paint(figure, np.linspace([1], [-1], 64), (0.9, bottom, 0.016, map_height))

    figure.text(LEFT, 1 - 0.28 * inch, title, size=11, parse_math=False)
    figure.text(0.845, 1 - 0.33 * inch, "Q", ha="center")
    figure.text(0.908, 1 - 0.33 * inch, "q", ha="center")
    figure.text(LEFT + WIDTH / 2, 0.12 * inch, "Reference image", ha="center")
    for image in {1, *np.linspace(0, images, 5).round().astype(int)} - {0}:
        figure.text(LEFT + WIDTH * (image - 0.5) / images, 0.36 * inch, str(image), ha="center")
    for share, value in ((0, -limit), (0.5, 0), (1, limit)):
        figure.text(0.922, bottom + map_height * share, f"{value:.2g}", va="center")
    for row, (block, score) in enumerate(zip(selection.blocks, selection.scores)):
        y = bottom + map_height * (1 - (row + 0.5) / blocks)
        weight = "bold" if block == selection.block else "normal"
        figure.text(0.053, y, f"B{block}", ha="right", va="center", weight=weight)
        figure.text(0.875, y, f"{score:+z.3f}", ha="right", va="center", weight=weight)
    return figure


def _paint(figure: Figure, values: np.ndarray, bounds: tuple[float, float, float, float]) -> None:
    """`values` in a frame, from red at -1 to blue at 1, and grey for NaN."""
    place = TransformedBbox(Bbox.from_bounds(*bounds), figure.transFigure)
    colours = colormaps["RdBu"].with_extremes(bad="0.6")((values + 1) / 2, bytes=True)
    figure.add_artist(BboxImage(place, data=colours, interpolation="nearest"))
    figure.add_artist(Rectangle(bounds[:2], *bounds[2:], fill=False, linewidth=0.8))
