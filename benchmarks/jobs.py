"""The research jobs as users call them, in a new process: with an empty store, and then again.

python benchmarks/jobs.py [--images 1 4] [--resume]   # simulated 1024 px tiles, one wreck on each
"""

import tempfile
from pathlib import Path

from harness import Results, in_new_process, resumable_parser

from rbsam.data.images import write_png
from rbsam.data.simulate import simulate_tile
from rbsam.report.terminal import text_table

PYTHON = "import pathlib, sys, rbsam; data, cache = map(pathlib.Path, sys.argv[1:]); "
SELECT = "rbsam.select_block(sorted(data.glob('images/*')), cache_dir=cache)"


def write_data(folder: Path, images: int) -> None:
    """Images and their masks."""
    for site in range(images):
        grey, mask = simulate_tile(2, site, 0, 0, size=1024)
        write_png(folder / f"images/{site}.png", grey)
        write_png(folder / f"masks/{site}.png", mask.astype("uint8"))


def commands(data: Path, cache: Path, run: str) -> dict[str, list[object]]:
    """The interpreter's arguments for each job. `run` names its output folder."""
    where = [f"cache_dir={cache}", f"hydra.run.dir={cache}/{run}"]
    labelled = [*where, "data=folder", f"data.root={data}", "image_size=448"]
    return {
        "rbsam select": ["-m", "rbsam", "select", *labelled[:-1]],
        "rbsam.select_block": ["-c", PYTHON + SELECT, data, cache],
        "rbsam evaluate, 448 px": ["-m", "rbsam", "evaluate", *labelled, "repeat=b1"],
    }


def measure(job: str, data: Path) -> list[float]:
    """A job's seconds and peak GB on an empty store, and its seconds when it is run again."""
    with tempfile.TemporaryDirectory() as cache:
        seconds, peak = in_new_process(commands(data, Path(cache), "first")[job])
        return [seconds, peak, in_new_process(commands(data, Path(cache), "second")[job])[0]]


if __name__ == "__main__":
    parser = resumable_parser(__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[1, 4])
    options = parser.parse_args()
    results = Results("jobs", options.resume)
    rows = [
        ["rbsam select --help", None, *in_new_process(["-m", "rbsam", "select", "--help"]), None]
    ]
    for images in options.images:
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch)
            write_data(data, images)
            for job in commands(data, Path(), ""):
                rows.append([job, images, *results.get(f"{job} {images}", measure, job, data)])
    print(text_table(["job", "images", "seconds", "peak GB", "seconds, stored"], rows))
