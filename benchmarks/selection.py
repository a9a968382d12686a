"""How often the robust choice and the race are right, in draws of 100 from a measured table.

    rbsam select data=folder data.root=FOLDER reference.size=1000 hydra.run.dir=RUN
    python benchmarks/selection.py FOLDER RUN/components.csv --wrecks 'ship*'

No model runs. The file names tell wrecks from seabed for the draws only.
"""

import argparse
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from rbsam.data.csvfile import read_rows
from rbsam.data.images import read_grey
from rbsam.data.structure import most_structured, structure
from rbsam.gtee.race import race
from rbsam.gtee.score import Score
from rbsam.gtee.selection import select
from rbsam.report.terminal import text_table
from rbsam.tables import Components

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("components", type=Path)
    parser.add_argument("--wrecks", required=True, help="a pattern for their file names")
    parser.add_argument("--draws", type=int, default=500)
    options = parser.parse_args()
    rows = read_rows(options.components, ["image"])
    names = np.array(list(dict.fromkeys(row["image"] for row in rows)))
    values = np.array([[row[key] for row in rows] for key in ("g_local", "d", "m")], float)
    values = values.reshape(3, len(names), -1)
    blocks, score, rng = values.shape[2], Score(), np.random.default_rng(1)
    q = score.image_scores(Components(names, *values))
    found = np.array([structure(read_grey(options.folder / name)) for name in names])
    is_wreck = np.array([fnmatch(name, options.wrecks) for name in names])

    def draw(seabed: int) -> np.ndarray:
        """With replacement only where the table has too few of a kind."""
        kinds = (np.flatnonzero(~is_wreck), seabed), (np.flatnonzero(is_wreck), 100 - seabed)
        return np.concatenate([rng.choice(kind, n, replace=n > len(kind)) for kind, n in kinds])

    def choice(images: np.ndarray) -> int:
        return int(score.aggregate(q[images]).argmax())

    def raced(images: np.ndarray) -> tuple[bool, int]:
        """Whether the race makes the full table's choice, and the blocks that it runs."""

        def measure(some: list[int], running: list[int]) -> Components:
            return Components(names[images[some]], *values[:, images[some]][..., running])

        chosen = select(race(measure, len(images), range(blocks), score), score)
        executions = blocks * len(chosen.q) + chosen.measured @ np.arange(blocks, 0, -1)
        return chosen.block == choice(images), executions

    right, full, table = choice(is_wreck), 100 * (blocks + blocks * (blocks + 1) // 2), []
    for seabed in (0, 20, 40, 60, 80):
        sets = [draw(seabed) for _ in range(options.draws)]
        paper = np.mean([choice(s) == right for s in sets])
        distinct = map(np.unique, sets)  # copies of one image would crowd out the others
        robust = np.mean([choice(s[most_structured(found[s], 20)]) == right for s in distinct])
        agrees, executions = np.mean([raced(s) for s in sets], axis=0)
        shares = (f"{share:.1%}" for share in (paper, robust, agrees))
        table.append([f"{seabed}%", *shares, f"{full / executions:.2f}x"])
    print(f"The wrecks alone pick B{right}, the seabed alone B{choice(~is_wreck)}.")
    print(text_table(["seabed", "paper", "robust", "race agrees", "race saves"], table))
