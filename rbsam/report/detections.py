"""Figures of the detector's accuracy: precision against recall, and its worst errors."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from rbsam.data.images import write_png
from rbsam.detection.accuracy import Matches
from rbsam.detection.boxes import BoxedSource
from rbsam.detection.windows import into_window, window_around
from rbsam.report.figures import BLUE, ORANGE, STYLE
from rbsam.writing import atomic_write

TILE, CAPTION, COLUMNS = 256, 18, 6  # pixels, pixels, tiles
PEOPLES_COLOUR, FIND_COLOUR = "#39e75f", "#ff9f1c"


def draw_precision_recall(folder: Path, matches: Matches, min_score: float) -> None:
    """Write precision_recall.png, with the point that `min_score` gives."""
    precision, recall = (100 * values for values in matches.curve())
    reported = int((matches.finds.scores >= min_score).sum())
    with matplotlib.rc_context(STYLE), atomic_write(folder / "precision_recall.png") as scratch:
        figure = Figure(figsize=(5, 4), layout="constrained")
        axes = figure.subplots()
        axes.plot(recall, precision, color=BLUE, label=f"AP50 {matches.average_precision():.1f}")
        if reported:
            point = recall[reported - 1], precision[reported - 1]
            axes.plot(*point, "o", color=ORANGE, label=f"min_score={min_score:g}")
        axes.set(xlabel=f"Recall (% of {matches.wrecks} wrecks)", ylabel="Precision (%)")
        axes.set(xlim=(0, 101), ylim=(0, 101))
        axes.legend(loc="lower left")
        figure.savefig(scratch, format="png", dpi=150)


def draw_errors(
    folder: Path, matches: Matches, pictures: Sequence[BoxedSource], min_score: float, count: int
) -> None:
    """Write misses.png and false_alarms.png, each with up to `count` errors, the worst first."""
    misses = []
    for number, scores in enumerate(matches.wreck_scores):
        for box, score in zip(pictures[number].boxes, scores):
            if score < min_score:
                misses.append((number, box, score))
    misses.sort(key=lambda miss: miss[2])
    is_false = ~matches.is_right & (matches.finds.scores >= min_score)
    false_alarms = list(zip(matches.pictures[is_false], *matches.finds.take(is_false)))
    for name, errors in {"misses": misses[:count], "false_alarms": false_alarms[:count]}.items():
        if not errors:
            continue
        rows = -(-len(errors) // COLUMNS)
        sheet = Image.new("RGB", (min(len(errors), COLUMNS) * TILE, rows * (TILE + CAPTION)))
        for index, (number, box, score) in enumerate(errors):
            is_shown = (matches.pictures == number) & (matches.finds.scores >= min_score)
            tile = _tile(pictures[number], box, score, matches.finds.boxes[is_shown])
            sheet.paste(tile, (index % COLUMNS * TILE, index // COLUMNS * (TILE + CAPTION)))
        write_png(folder / f"{name}.png", sheet)


def _tile(picture: BoxedSource, box: np.ndarray, score: float, found: np.ndarray) -> Image.Image:
    """The seabed around a box, with people's boxes, the finds and a caption."""
    window = window_around(box, 2.5, picture.source.shape)
    scale = (TILE - 2) / max(window.width, window.height)
    size = max(1, round(window.width * scale)), max(1, round(window.height * scale))
    with picture.source:
        view = Image.fromarray(picture.source.view(window, TILE)).resize(size).convert("RGB")
    for boxes, colour in ((picture.boxes, PEOPLES_COLOUR), (found, FIND_COLOUR)):
        for edges in into_window(boxes, window) * (size * 2):
            ImageDraw.Draw(view).rectangle(edges.tolist(), outline=colour, width=2)
    tile = Image.new("RGB", (TILE, TILE + CAPTION))
    tile.paste(view, (0, CAPTION))
    ImageDraw.Draw(tile).text((2, 2), f"{score:.2f}  {picture.name[-32:]}", font_size=13)
    return tile
