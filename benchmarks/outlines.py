"""The accuracy of the default outlines beside plain SAM 2.1-tiny, as in docs/masks.md.

    python benchmarks/outlines.py DATA --part test --limit 40

DATA holds wreck-boxes, seabed, sidescan-masks, marine-debris and xtf. Each result is added to
--rows as it is measured, so the same command goes on after a stop. Delete that file after a change
to a model.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import rbsam
from rbsam.data.boxes.files import read_boxes
from rbsam.data.geodesy import direction, from_metres
from rbsam.data.images import read_grey
from rbsam.data.masks import read_labels
from rbsam.data.prompts import tight_box
from rbsam.data.source import ArraySource
from rbsam.detection.boxes import iou
from rbsam.outline.window import EDGES_TO_INDICES, box_around, outline_box, within

MODELS = {
    "default": {},
    "fast": {"fast": True},
    "vit_b": {"backbone": "vit_b"},  # the default of release 0.1.0
    "plain": {"backbone": "sam2_tiny", "repeat": None, "image_size": 512},
}
PLAIN_MARGIN = 0.7
SCOTSMAN = np.array([1180.0, 165, 1490, 375])


class Case(NamedTuple):
    """One target, or one box on empty seabed."""

    name: str
    path: Path
    box: np.ndarray
    loose: np.ndarray
    mask: np.ndarray | None = None


@cache
def predictor(model: str) -> "rbsam.outline.predictor.Predictor":
    return rbsam.load_predictor(**MODELS[model])


def loosened(box: np.ndarray, shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Each side moves out by a uniform 0 to 25% of the box, but stays on the picture."""
    slack = np.random.default_rng(seed).uniform(0, 0.25, 4) * np.tile(box[2:] - box[:2], 2)
    return within(box + slack * (-1, -1, 1, 1), np.array([0, 0, *shape[::-1]]))


def masked_cases(folder: Path) -> Iterator[Case]:
    for number, path in enumerate(sorted((folder / "images").iterdir())):
        labels = read_labels(next((folder / "masks").glob(f"{path.stem}.*")))
        for value in np.unique(labels[labels > 0]):
            box = tight_box(labels == value) + EDGES_TO_INDICES
            loose = loosened(box, labels.shape, 256 * number + int(value))
            yield Case(f"{path.name} {value}", path, box, loose, labels == value)


def boxed_cases(folder: Path) -> Iterator[Case]:
    for number, annotation in enumerate(read_boxes(folder / "annotations.json")):
        path, box = folder / "images" / annotation.image, box_around(annotation.points)
        yield Case(f"{path.name} {number}", path, box, loosened(box, annotation.drawn_on, number))


def seabed_cases(folder: Path) -> Iterator[Case]:
    """One random box on each picture, of 15 to 50% of its width and height."""
    for number, path in enumerate(sorted(folder.iterdir())):
        rng, size = np.random.default_rng(number), np.array(read_grey(path).shape[::-1])
        sides = rng.uniform(0.15, 0.5, 2) * size
        corner = rng.uniform(0, size - sides)
        box = np.concatenate([corner, corner + sides])
        yield Case(path.name, path, box, box)


def outline(model: str, grey: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, bool]:
    """The mask for a box or a point, and whether it is flagged as cut.

    Plain SAM 2.1 sees a box's window, or a point's whole picture.
    """
    if model != "plain":
        [target] = rbsam.segment(grey, place, predictor(model))
        return target.mask, "cut" in target.flags
    if len(place) == 2:
        predictor(model).set_image(grey)
        masks, quality, _ = predictor(model).predict(place[None], np.ones(1))
        return masks[quality.argmax()], False
    found = outline_box(ArraySource(grey), place, plain_outline, PLAIN_MARGIN)
    return found.mask_on(grey.shape), False


def plain_outline(view: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, float]:
    predictor("plain").set_image(view)
    [mask], [quality], _ = predictor("plain").predict(box=box, multimask_output=False)
    return mask, quality


def score(model: str, case: Case, prompt: str) -> tuple[float, float]:
    """The IoU with the case's mask or else its box, and whether it is cut. Both are from 0 to 1.

    For the prompts named no_target, the first number is that flag.
    """
    grey = read_grey(case.path)
    if prompt.startswith("no_target"):
        box = case.loose if prompt.endswith("loose") else case.box
        return float(not predictor(model).locator.tighten(ArraySource(grey), box).is_target), 0
    centre, halved = (case.box[:2] + case.box[2:]) / 2, case.box.copy()
    longer = np.argmax(case.box[2:] - case.box[:2])
    halved[2 + longer] = centre[longer]
    places = {"tight": case.box, "loose": case.loose, "click": centre, "halved": halved}
    mask, is_cut = outline(model, grey, places[prompt])
    if case.mask is not None:
        return (mask & case.mask).sum() / (mask | case.mask).sum(), is_cut
    return iou(tight_box(mask) + EDGES_TO_INDICES, case.box[None])[0] if mask.any() else 0, is_cut


def scotsman_sizes(line: Path) -> Iterator[tuple[str, list[float]]]:
    """The wreck's length and width from its box, six loose boxes, and six points 5 m off."""
    with rbsam.Survey(line) as survey:
        [tight] = survey.outline(SCOTSMAN, predictor("default"))
        shape, centre = survey.source().shape, np.array([tight.longitude, tight.latitude])
        loose = [loosened(SCOTSMAN, shape, seed) for seed in range(6)]
        points = from_metres(5 * direction(np.arange(0, 360, 60)), centre)
        yield "tight box", [tight.length_m, tight.width_m]
        plans = {"loose": survey.place(loose), "5 m off": survey.place(points, boxes_crs=4326)}
        for name, plan in plans.items():
            for target in survey.outline(plan, predictor("default")):
                yield name, [target.length_m, target.width_m]


class Rows:
    """Results by name, each with the processor seconds that it took, kept in a JSON Lines file."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path, self.known = path, dict(map(json.loads, path.read_text().splitlines()))

    def get(self, name: str, measure: Callable[..., object], *arguments: object) -> list:
        if name not in self.known:
            start = time.process_time()
            self.known[name] = [measure(*arguments), time.process_time() - start]
            with self.path.open("a") as file:
                print(json.dumps([name, self.known[name]]), file=file)
        return self.known[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["val", "test"], default="val")
    parser.add_argument("--limit", type=int, help="outline a seeded subset of each set's targets")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["default", "plain"])
    parser.add_argument("--only", default="", help="measure the rows whose name holds this text")
    parser.add_argument("--rows", type=Path, default=Path("outputs/outlines.jsonl"))
    settings = parser.parse_args()
    settings.rows.parent.mkdir(parents=True, exist_ok=True)
    data, part, rows = settings.data, settings.part, Rows(settings.rows)

    table = [
        (f"seabed/{part}", seabed_cases, ["no_target"]),
        (
            f"wreck-boxes/{part}",
            boxed_cases,
            ["no_target", "no_target loose", "loose", "click", "halved"],
        ),
        (f"sidescan-masks/dummy/{part}", masked_cases, ["tight", "loose"]),
        (f"marine-debris/{part}", masked_cases, ["tight", "loose"]),
    ]
    if part == "test":
        table.insert(0, ("sidescan-masks/wrecks", masked_cases, ["tight", "loose"]))
    print("| data | prompt | model | cases | percent | flagged cut | median core-seconds |")
    print("|---|---|---|---:|---:|---:|---:|")
    for folder, read_cases, prompts in table:
        cases = list(read_cases(data / folder))
        cases = [cases[index] for index in np.random.default_rng(0).permutation(len(cases))]
        for prompt in (prompt for prompt in prompts if settings.only in f"{folder} {prompt}"):
            is_flag = prompt.startswith("no_target")  # which is cheap, and the default's alone
            chosen = cases if is_flag else cases[: settings.limit]
            for model in {"default"} & set(settings.models) if is_flag else settings.models:
                row = f"{folder} | {prompt} | {model}"
                results = [rows.get(f"{row} {c.name}", score, model, c, prompt) for c in chosen]
                scores, seconds = zip(*results)
                share, cut = np.mean(scores, axis=0)
                figures = f"{100 * share:.1f} | {cut:.0%} | {np.median(seconds):.2f}"
                print(f"| {row} | {len(chosen)} | {figures} |", flush=True)

    if "default" in settings.models and settings.only in "scotsman":
        line = data / "xtf/scotsman-iver2.xtf"
        sizes, _ = rows.get("scotsman", lambda: list(scotsman_sizes(line)))
        for prompt, (length, width) in sizes:
            print(f"The Scotsman, {prompt}: {length:.1f} x {width:.1f} m")


if __name__ == "__main__":
    main()
