"""Each command and Python function as users call it, on a small input and on ten times as much.

    python benchmarks/jobs.py [--scales 1 10] [--only segment detect] [--resume]

Each runs in a new process with an empty store. At a scale of 1, the input is a simulated survey of
four lines, or three simulated tiles with a mask each. benchmarks/studies.py times the report.
"""

import tempfile
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from harness import Results, in_new_process, resumable_parser

from rbsam.data.images import write_png
from rbsam.data.simulate import simulate_tile
from rbsam.report.terminal import text_table
from rbsam.sonar.simulator.sample import LINES, write_sample

TILES, WINDOWS = 3, 32  # at a scale of 1: the labelled tiles, and the detector's training windows

# {data} stands for the folder of the inputs, and {run} for a new folder.
LABELLED = "data=folder data.root={data}/tiles"
COMMANDS = {
    "waterfall": "input={data}/lines",
    "mosaic": "input={data}/lines",
    "segment": "input={data}/lines boxes={data}/boxes.csv",
    "detect": "input={data}/lines",
    "evaluate_detector": "data.root={data}/lines data.boxes={data}/boxes.csv",
    "train_detector": "data.root={data}/lines data.boxes={data}/boxes.csv windows={windows}",
    "select": LABELLED,
    "evaluate": f"{LABELLED} image_size=448 repeat=b1",
    "train_lora": f"{LABELLED} image_size=448 epochs=1 warmup_epochs=0",
}
FUNCTIONS = {
    "rbsam.mosaic": "rbsam.mosaic('{data}/lines', '{run}')",
    "rbsam.Survey.outline": (
        "rbsam.Survey('{data}/lines').outline('{data}/boxes.csv', rbsam.load_predictor())"
    ),
    "rbsam.detect": "rbsam.detect('{data}/lines')",
    "rbsam.select_block": "rbsam.select_block(sorted(Path('{data}/tiles/images').iterdir()))",
}


def write_inputs(folder: Path, scale: int) -> None:
    """A survey and labelled tiles. No two lines are alike, so the store cannot spare any work."""
    courses = islice(cycle(LINES), scale * len(LINES))
    write_sample(folder, lines=[replace(line, seed=100 + n) for n, line in enumerate(courses)])
    for site in range(scale * TILES):
        grey, mask = simulate_tile(2, site, 0, 0, size=1024)
        write_png(folder / f"tiles/images/{site}.png", grey)
        write_png(folder / f"tiles/masks/{site}.png", mask.astype("uint8"))


def measure(job: str, data: Path, scale: int) -> tuple[float, float]:
    """The seconds and peak GB of one of COMMANDS or FUNCTIONS."""
    if job in COMMANDS:
        arguments = ["-m", "rbsam", job, *COMMANDS[job].split(), "hydra.run.dir={run}"]
    else:
        arguments = ["-c", f"from pathlib import Path; import rbsam; {FUNCTIONS[job]}"]
    with tempfile.TemporaryDirectory() as scratch:
        values = {"data": data, "run": f"{scratch}/run", "windows": scale * WINDOWS}
        filled = [argument.format(**values) for argument in arguments]
        return in_new_process(filled, RBSAM_CACHE=f"{scratch}/cache")


def main() -> None:
    """Print a row for each job, with its seconds and peak memory at each scale."""
    jobs = [*COMMANDS, *FUNCTIONS]
    parser = resumable_parser(__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    options = parser.parse_args()
    results = Results("jobs", options.resume)
    header, rows = ["job"], [[job] for job in options.only]
    for scale in options.scales:
        header += [f"seconds, x{scale}", f"peak GB, x{scale}"]
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), scale)
            for job, row in zip(options.only, rows):
                seconds, peak = results.get(f"{job} {scale}", measure, job, Path(folder), scale)
                row += [f"{seconds:.1f}", f"{peak:.2f}"]
    print(text_table(header, rows))


if __name__ == "__main__":
    main()
