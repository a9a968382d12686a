"""What a multirun costs once its measurements are stored, each beside its yardstick.

    python benchmarks/sweeps.py CACHE_DIR [--rounds 3] [data=folder data.root=images ...]

Whole commands are timed, start-up included, in turn and on a store that is filled first.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from omegaconf import OmegaConf

from rbsam.locations import ROOT
from rbsam.report.terminal import text_table

EMPTY_APP = """
import hydra

@hydra.main(version_base="1.3")
def main(cfg):
    pass

main()
"""


def measure(arguments: list[str]) -> tuple[float, float]:
    """Seconds on the clock and on the CPU of one Python command."""
    start, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
    after = os.times()
    return time.perf_counter() - start, sum(after[2:4]) - sum(before[2:4])


def main() -> None:
    """Print the median times, and each multirun's ratio to its yardstick."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache_dir")
    parser.add_argument("settings", nargs="*", help="for rbsam select, such as data=folder")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()
    grid = OmegaConf.load(ROOT / "sweeps/constants.yaml").hydra.sweeper.params

    with tempfile.TemporaryDirectory() as scratch:
        app = Path(scratch, "empty.py")
        app.write_text(EMPTY_APP)
        select = ["-m", "rbsam", "select", f"cache_dir={options.cache_dir}", *options.settings]
        measure([*select, f"hydra.run.dir={scratch}/fill"])
        commands = {
            "125 stored jobs": [*select, "-m", "+sweeps=constants", "logger=none"],
            "125 empty Hydra jobs": [str(app), "-m", *(f"+{k}={v}" for k, v in grid.items())],
            "3 stored jobs": [*select, "-m", "score.eps=0.001,0.01,0.1"],
            "import lightning": ["-c", "import lightning"],
        }
        times: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
        for _ in range(options.rounds):
            for name, command in commands.items():
                folder = f"hydra.sweep.dir={tempfile.mkdtemp(dir=scratch)}"
                times[name].append(measure([*command, folder]))

    medians = [[name, *map(statistics.median, zip(*runs))] for name, runs in times.items()]
    rows = []
    for ours, yardstick in (medians[:2], medians[2:]):
        ratios = [f"{a / b:.2f}" for a, b in zip(ours[1:], yardstick[1:])]
        rows += [ours, yardstick, ["ratio", *ratios]]
    print(text_table([f"median of {options.rounds}", "clock, s", "CPU, s"], rows))


if __name__ == "__main__":
    main()
