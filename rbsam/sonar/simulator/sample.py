"""A small simulated survey, on which every survey command can be tried."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import shapely

from rbsam.data.csvfile import write_csv
from rbsam.sonar.simulator.lines import SimulatedLine, record_line
from rbsam.sonar.simulator.site import SimulatedSite, SimulatedWreck
from rbsam.writing import write_text

WRECKS = (
    SimulatedWreck("Simulated steamer", -26, 28, length=28, height=3.2, heading=20, seed=1),
    SimulatedWreck("Simulated barge", 24, -24, length=20, height=1.6, heading=145, seed=5),
    SimulatedWreck("Simulated launch", -78, -26, length=11, height=1.1, heading=335, seed=9),
)
# Three lines side by side, and one that crosses them in a bend.
LINES = (
    SimulatedLine((-52, -65), 0, 130, 9, time=datetime(2025, 6, 1, 9, 0), seed=1),
    SimulatedLine(
        (0, 65), 180, 130, 8, navigation_error=(1.5, -1), time=datetime(2025, 6, 1, 9, 4), seed=2
    ),
    SimulatedLine((52, -65), 0, 130, 7, time=datetime(2025, 6, 1, 9, 8), seed=3),
    SimulatedLine((70, 7), 258, 125, 10, turn=22, time=datetime(2025, 6, 1, 9, 12), seed=4),
)
BOX_MARGIN = 4  # pixels around a hull
README = """\
This survey is SIMULATED. `rbsam sample` made it up, and no wreck is known to lie at its positions.

lines/      side-scan lines, as XTF
boxes.csv   a box around each wreck on each line that shows all of it, in pixels
truth.csv   each wreck's true position and size. It also serves as a contact list for boxes=
"""


def write_sample(
    folder: Path, wrecks: Sequence[SimulatedWreck] = WRECKS, lines: Sequence[SimulatedLine] = LINES
) -> list[Path]:
    """Write lines/, boxes.csv, truth.csv and README.txt, and return the paths of the lines.

    Args:
        folder: Where they go. Files of these names are replaced.
        wrecks: What lies on the seabed.
        lines: The sonar's runs. `dataclasses.replace` gives one of LINES a turn or an error.
    """
    site = SimulatedSite(wrecks, seed=3)
    paths, boxes = [], []
    for line_number, line in enumerate(lines, 1):
        paths.append(folder / "lines" / f"simulated_{line_number}.xtf")
        recording = record_line(site, line)
        recording.write_xtf(paths[-1])
        height, width = recording.echoes.shape
        for number, wreck in enumerate(wrecks, 1):
            box = recording.box_around(number)
            if box is None:
                continue
            box += BOX_MARGIN * np.array([-1, -1, 1, 1])
            if box.min() >= 0 and box[2] <= width and box[3] <= height:
                boxes.append([paths[-1].name, wreck.name, *box.tolist(), wreck.height])

    edges = ("x_min", "y_min", "x_max", "y_max")
    write_csv(folder / "boxes.csv", ["image", "name", *edges, "true_height_m"], boxes)
    sizes = ("true_length_m", "true_width_m", "true_height_m")
    write_csv(folder / "truth.csv", ["name", "longitude", "latitude", *sizes], map(_truth, wrecks))
    write_text(folder / "README.txt", README)
    return paths


def _truth(wreck: SimulatedWreck) -> list[object]:
    corners = shapely.get_coordinates(shapely.oriented_envelope(wreck.footprint))
    width, length = np.sort(np.linalg.norm(np.diff(corners[:3], axis=0), axis=1)).round(1).tolist()
    return [wreck.name, *wreck.lonlat.round(7).tolist(), length, width, wreck.height]
