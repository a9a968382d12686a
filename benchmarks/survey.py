"""The surveyor's path beside plain SAM 2.1-tiny: one box, a cold start, and many boxes at once.

    python benchmarks/survey.py [--rounds 3] [--boxes 200]

It runs on the simulated survey of `rbsam sample`. The first run also exports the peer to ONNX.
"""

import argparse
import csv
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import rasterio
import torch
from affine import Affine
from harness import in_new_process, in_turns, seconds_of, show
from peers import sam2_outline, sam2_passes
from rasterio.windows import Window

import rbsam
from rbsam.backbones.cpu import best_kernels
from rbsam.data.csvfile import write_csv
from rbsam.outline.predictor import Predictor
from rbsam.outline.sketch import outline_prompt
from rbsam.outline.window import EDGES_TO_INDICES, window_around
from rbsam.report.terminal import text_table
from rbsam.sonar.simulator.sample import write_sample
from rbsam.survey.targets import EDGES

WHOLE, WINDOW = 1024, 512  # the peer's input, in pixels
WINDOW_MARGIN = 0.7  # box lengths of seabed on each side, in the peer's window
JITTER = 3  # pixels by which each side of a repeated box moves, at most
TIMED_BOXES = 10  # the model's own time is taken on so many, before the command and after it
MOSAIC_SIDE, MOSAIC_OFFSET = 40_000, 23_456  # pixels: its size, and where its only data begin

type Box = tuple[str, np.ndarray]  # an input's name, and (4,) pixel edges on it


def repeated_boxes(sample: Path, count: int) -> list[Box]:
    """So many boxes: those of the sample in turn, each moved a little."""
    rows = csv.DictReader((sample / "boxes.csv").read_text("utf-8-sig").splitlines())
    random = np.random.default_rng(0)
    boxes = []
    for row in islice(cycle(rows), count):
        edges = np.array([float(row[edge]) for edge in EDGES])
        boxes.append((row["image"], edges + random.integers(-JITTER, JITTER + 1, 4)))
    return boxes


def outline(predictor: Predictor, grey: np.ndarray, box: np.ndarray) -> np.ndarray:
    """rbsam's mask for a box on a picture in memory: all that its models do, and no more."""
    return outline_prompt(grey, rbsam.Prompt(box - EDGES_TO_INDICES), predictor)[0]


def peer_jobs(grey: np.ndarray, box: np.ndarray) -> dict[str, Callable[[], np.ndarray]]:
    """The peer in each runtime: on the whole picture, as samgeo runs it, and on a window."""
    window = window_around(box, grey.shape, WINDOW_MARGIN)
    in_window = grey[window.slices], box - (window.left, window.top) * 2
    jobs = {}
    for runtime, run in sam2_passes(WHOLE).items():
        jobs[f"whole picture, {runtime}"] = partial(sam2_outline, run, WHOLE, grey, box)
    for runtime, run in sam2_passes(WINDOW).items():
        jobs[f"window, {runtime}"] = partial(sam2_outline, run, WINDOW, *in_window)
    return jobs


def time_one_box(
    survey: rbsam.Survey, predictor: Predictor, first: Box, rounds: int
) -> dict[str, float]:
    """The seconds from one box to its outline, with every model loaded."""
    image, box = first
    grey = survey.picture(image)
    jobs = peer_jobs(grey, box)
    jobs["rbsam"] = partial(outline, predictor, grey, box)
    jobs["rbsam, fast"] = partial(outline, rbsam.load_predictor(fast=True, device="cpu"), grey, box)
    for name, job in jobs.items():  # this also warms each of them up
        if not job().any():
            raise SystemExit(f"{name} found no outline, so its time would mean nothing.")
    draft = survey.draft(box, predictor, image)
    interactive = {
        "rbsam, a measured draft": partial(survey.draft, box, predictor, image),
        "rbsam, a refining click": partial(draft.refine, [(box[:2] + box[2:]) / 2]),
    }
    return in_turns({**jobs, **interactive}, rounds)


def segment(scratch: Path, *settings: str) -> tuple[float, float]:
    """The seconds and peak GB of `rbsam segment`, in a new process and a new run folder."""
    folder = f"hydra.run.dir={tempfile.mkdtemp(dir=scratch)}"
    return in_new_process(["-m", "rbsam", "segment", "trainer=cpu", folder, *settings])


def time_cold_start(sample: Path, first: Box, rounds: int) -> dict[str, float]:
    """The seconds of a new process that imports torch, and of one that outlines a box."""
    image, box = first
    one_box = partial(segment, sample, f"input={sample / 'lines' / image}", f"box={box.tolist()}")
    one_box()  # the first run compiles the code and identifies the weights
    import_torch = partial(in_new_process, ["-c", "import torch"])
    return in_turns({"import torch": import_torch, "rbsam segment": one_box}, rounds)


def time_many_boxes(
    sample: Path, survey: rbsam.Survey, predictor: Predictor, boxes: list[Box]
) -> dict[str, float]:
    """The seconds of one command for all the boxes, and those that the models alone would take."""
    write_csv(sample / "many.csv", ["image", *EDGES], [[image, *box] for image, box in boxes])
    pictures = {image: survey.picture(image) for image in survey.inputs}
    timed = boxes[:TIMED_BOXES]

    def models_alone() -> None:
        for image, box in timed:
            outline(predictor, pictures[image], box)

    before = seconds_of(models_alone)
    command, _ = segment(sample, f"input={sample / 'lines'}", f"boxes={sample / 'many.csv'}")
    per_box = (before + seconds_of(models_alone)) / (2 * len(timed))
    return {"the models alone": per_box * len(boxes), "rbsam segment": command}


def time_large_mosaic(scratch: Path, grey: np.ndarray, box: np.ndarray) -> tuple[float, float]:
    """The seconds and peak GB for one box on a huge GeoTIFF, which holds `grey` and no more."""
    path = scratch / "mosaic.tif"
    grid = {"crs": "EPSG:32619", "transform": Affine(0.1, 0, 512_000, 0, -0.1, 5_365_000)}
    layout = {"tiled": True, "sparse_ok": True, "nodata": 0, "dtype": "uint8"}
    with rasterio.open(path, "w", "GTiff", MOSAIC_SIDE, MOSAIC_SIDE, 1, **grid, **layout) as raster:
        raster.write(grey, 1, window=Window(MOSAIC_OFFSET, MOSAIC_OFFSET, *grey.shape[::-1]))
    return segment(scratch, f"input={path}", f"box={(box + MOSAIC_OFFSET).tolist()}")


def summary(box: dict[str, float], cold: dict[str, float], many: dict[str, float]) -> str:
    """A table that sets each job beside its yardstick. The peer is in its fastest runtime."""
    rows = []
    for ours, kind in (("rbsam", "whole picture"), ("rbsam, fast", "window")):
        peer = min((name for name in box if name.startswith(kind)), key=box.__getitem__)
        speed = f"{box[peer] / box[ours]:.2f}x the speed"
        rows.append([f"one box: {ours}", box[ours], peer, box[peer], speed])
    ours, floor = cold["rbsam segment"], cold["import torch"] + box["rbsam"]
    rows.append(["cold start", ours, "import torch, and the box", floor, f"{ours - floor:+.2f} s"])
    ours, floor = many["rbsam segment"], many["the models alone"]
    rows.append(["many boxes", ours, "the models alone", floor, f"{ours / floor - 1:+.0%}"])
    cells = [[job, f"{a:.2f}", other, f"{b:.2f}", result] for job, a, other, b, result in rows]
    return text_table(["job", "seconds", "beside", "seconds", ""], cells)


def main() -> None:
    """Print each measurement as it finishes, and then the summary."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--boxes", type=int, default=200)
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    print(f"{torch.get_num_threads()} threads, PyTorch {torch.__version__}, {best_kernels()}")
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(folder)
        write_sample(sample)
        boxes = repeated_boxes(sample, options.boxes)
        survey = rbsam.Survey(sample / "lines")

        # This comes first, because a new process counts its parent's memory towards its own peak.
        image, box = boxes[0]
        seconds, peak = time_large_mosaic(sample, survey.picture(image), box)
        print(f"One box on a mosaic {MOSAIC_SIDE:,} pixels square: {seconds:.1f} s, {peak:.2f} GB.")

        predictor = rbsam.load_predictor(device="cpu")
        one_box = time_one_box(survey, predictor, boxes[0], options.rounds)
        show("One box to its outline, with the model loaded", one_box)
        cold = time_cold_start(sample, boxes[0], options.rounds)
        show("A cold start", cold)
        many = time_many_boxes(sample, survey, predictor, boxes)
        show(f"{len(boxes)} boxes, with all outputs", many)
    print(f"\n{summary(one_box, cold, many)}")


if __name__ == "__main__":
    main()
