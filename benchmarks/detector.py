"""The detector's speed on raw lines, and the harder copies of a labelled set that it is scored on.

    python benchmarks/detector.py speed LINE.xtf ...
    python benchmarks/detector.py copies WRECKS SEABED OUT [--part test]

`copies` writes OUT/inverted and OUT/small, for `rbsam evaluate_detector data.root=`. In `small`,
each picture is shrunk until its longest wreck is a tenth of the side of an empty picture of the
same part, and is faded into that. `inverted` also gets the empty pictures, inverted. Score `small`
with `data.empty=` set to the part's own empty pictures.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image

import rbsam
from rbsam.data.csvfile import write_csv
from rbsam.data.images import write_png
from rbsam.data.source import Window
from rbsam.detection.boxes import BoxedSource
from rbsam.detection.windows import window_at
from rbsam.survey.inputs import InputOptions
from rbsam.survey.labelled import read_parts
from rbsam.survey.scan import SurveyScan
from rbsam.survey.targets import EDGES
from rbsam.training.detector_effects import blend

CANVAS = 640  # pixels
SMALLEST_SEABED = 500  # pixels: a smaller empty picture would be a blur on the canvas


def speed(lines: list[Path]) -> None:
    """Print how much faster than it was recorded each line is opened, searched and outlined."""
    detector, predictor = rbsam.load_detector(), rbsam.load_predictor()
    for path in lines:
        start, cpu_start = time.perf_counter(), time.process_time()
        with rbsam.Survey(path) as survey:
            scan = SurveyScan(survey.files)  # without a store
            scan.run(detector)
            searched, cpu = time.perf_counter() - start, time.process_time() - cpu_start
            targets = survey.outline(scan.plan(), predictor)
            seconds = time.perf_counter() - start
            times = survey.source().pings.time
        recorded = (np.nanmax(times) - np.nanmin(times)) / np.timedelta64(1, "s")
        print(
            f"{path.name}: recorded in {recorded:.0f} s; searched in {searched:.1f} s ({cpu:.1f} s "
            f"of CPU); with outlines {seconds:.1f} s, which is {recorded / seconds:.1f}x"
        )
        for target in targets:
            print("  ", target.score, target.box.round().tolist(), *target.flags)


def grey_of(picture: BoxedSource) -> np.ndarray:
    """The whole picture as uint8."""
    with picture.source as source:
        return source.read(Window(0, 0, *source.shape), source.shape)


def shrunk(
    picture: BoxedSource, seabed: BoxedSource, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A canvas of `seabed` with `picture` small at a random place, and its boxes there."""
    canvas = np.array(Image.fromarray(grey_of(seabed)).resize((CANVAS, CANVAS)), np.float32)
    own_size = np.array(picture.source.shape[::-1])
    scale = CANVAS / 10 / (picture.boxes[:, 2:] - picture.boxes[:, :2]).max()
    place = window_at(random.uniform(0, CANVAS, 2), own_size * scale, canvas.shape)
    blend(canvas[place.slices], grey_of(picture), fade=0.15)
    boxes = picture.boxes * np.tile((place.width, place.height) / own_size, 2)
    return canvas.round().astype(np.uint8), boxes + (place.left, place.top) * 2


def copies(wrecks: Path, seabed: Path, out: Path, part: str) -> None:
    """Write the two copies of one part."""
    pictures = read_parts(wrecks, InputOptions(), empty=seabed)[part]
    empty = [each for each in pictures if not len(each.boxes)]
    canvases = [each for each in empty if min(each.source.shape) >= SMALLEST_SEABED]
    random = np.random.default_rng(0)
    rows: dict[str, list] = {"inverted": [], "small": []}
    for number, picture in enumerate(pictures):
        made = {"inverted": (255 - grey_of(picture), picture.boxes)}
        if len(picture.boxes):
            made["small"] = shrunk(picture, canvases[random.integers(len(canvases))], random)
        for name, (grey, boxes) in made.items():
            write_png(out / name / f"{number}.png", grey)
            rows[name] += [[f"{number}.png", *box.tolist()] for box in boxes]
    for name, table in rows.items():
        write_csv(out / name / "boxes.csv", ["image", *EDGES], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=["speed", "copies"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--part", default="test")
    arguments = parser.parse_args()
    if arguments.task == "speed":
        speed(arguments.paths)
    else:
        copies(*arguments.paths, part=arguments.part)
