"""The paper's heat map of image scores."""

import numpy as np
from matplotlib.figure import Figure

from rbsam.gtee.score import Selection


def heat_map(selection: Selection, title: str) -> Figure:
    """q for each block (rows) and reference image (columns), with Q beside each row."""
    q = selection.q.T
    blocks, images = q.shape
    height = 1.3 + 0.22 * blocks
    # Margins are fixed: an automatic layout would draw everything twice, in every job of a sweep.
    figure = Figure(figsize=(9, height))
    bottom, rise = 0.55 / height, 1 - 0.95 / height
    axes = figure.add_axes((0.06, bottom, 0.73, rise))
    limit = np.quantile(np.abs(q), 0.98) or 1.0  # a few huge scores must not wash out the rest
    extent = (0.5, images + 0.5, blocks - 0.5, -0.5)
    picture = axes.imshow(
        q, "RdBu", aspect="auto", interpolation="nearest", vmin=-limit, vmax=limit, extent=extent
    )
    axes.set_yticks([])
    axes.set_xticks(sorted({1, *np.linspace(0, images, 5).round().astype(int)} - {0}))
    axes.set_xlabel("Reference image")
    figure.text(0.06, 1 - 0.28 / height, title, size=11, parse_math=False)
    for block, score in enumerate(selection.scores):
        y = bottom + rise * (1 - (block + 0.5) / blocks)
        weight = "bold" if block == selection.block else "normal"
        figure.text(0.053, y, f"B{block}", ha="right", va="center", weight=weight)
        figure.text(0.875, y, f"{score:+.3f}", ha="right", va="center", weight=weight)
    figure.text(0.845, 1 - 0.33 / height, "Q", ha="center")
    figure.text(0.908, 1 - 0.33 / height, "q", ha="center")
    scale = figure.add_axes((0.9, bottom, 0.016, rise))
    figure.colorbar(picture, scale, ticks=[-limit, 0, limit], format="%.2g")
    return figure
