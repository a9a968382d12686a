"""The accuracy of the default outlines beside plain SAM 2.1-tiny, as in docs/masks.md.

    python benchmarks/outlines.py DATA --part test

DATA holds wreck-boxes, seabed, sidescan-masks, marine-debris and xtf. Each result is added to
--rows as it is measured, so the same command goes on after a stop. Delete that file after a change
to a model.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import product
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
from rbsam.outline.stand_in import StandIn
from rbsam.outline.window import EDGES_TO_INDICES, box_around, outline_box, within

MODELS = {
    "default": {},
    "fast": {"fast": True},
    "vit_b": {"backbone": "vit_b"},  # the default of release 0.1.0
    "window": {"backbone": "sam2_tiny", "repeat": None, "image_size": 512},
    "whole": {"backbone": "sam2_tiny", "repeat": None, "image_size": 1024},  # as samgeo runs it
}
MARGIN = 0.7  # box lengths of seabed on each side, in plain SAM's window
# The models that answer each prompt, on the sets with people's masks and on those with their boxes.
COMPARED = ["default", "fast", "window", "whole"]
ON_MASKS = {"tight": [*COMPARED, "vit_b"], "loose": COMPARED}
ON_BOXES = {
    "tight": ["default"],
    "loose": COMPARED,
    "click": ["default", "fast", "whole"],
    "halved": ["default"],
}
SCOTSMAN = np.array([1180.0, 165, 1490, 375])


class Case(NamedTuple):
    """One target, or one box on empty seabed."""

    name: str
    path: Path
    box: np.ndarray
    loose: np.ndarray
    mask: np.ndarray | None = None


@cache
def predictor(model: str) -> StandIn:
    return rbsam.load_predictor(**MODELS[model])


def loosened(box: np.ndarray, shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Each side moves out by a uniform 0 to 25% of the box, but stays on the picture."""
    slack = np.random.default_rng(seed).uniform(0, 0.25, 4) * np.tile(box[2:] - box[:2], 2)
    return within(box + slack * (-1, -1, 1, 1), np.array([0, 0, *shape[::-1]]))


def masked_cases(folder: Path) -> Iterator[Case]:
    """The targets of a folder with images/ and masks/, in which each value is one target."""
    for number, path in enumerate(sorted((folder / "images").iterdir())):
        labels = read_labels(next((folder / "masks").glob(f"{path.stem}.*")))
        for value in np.unique(labels[labels > 0]):
            box = tight_box(labels == value) + EDGES_TO_INDICES
            loose = loosened(box, labels.shape, 256 * number + int(value))
            yield Case(f"{path.name} {value}", path, box, loose, labels == value)


def boxed_cases(folder: Path) -> Iterator[Case]:
    """The targets of a folder with images/ and people's boxes as COCO."""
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


def outline(model: str, path: Path, place: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """The mask for a box or a point on a picture, and its flags. Plain SAM has no flags."""
    if model == "whole" and len(place) == 2:
        masks, quality, _ = on_whole_picture(path).predict(place[None], np.ones(1))
        return masks[quality.argmax()], ()
    if model == "whole":
        return single_mask(on_whole_picture(path), place - EDGES_TO_INDICES)[0], ()
    grey = read_grey(path)
    if model == "window":
        return outline_box(ArraySource(grey), place, on_window, MARGIN).mask_on(grey.shape), ()
    [target] = rbsam.segment(grey, place, predictor(model))
    return target.mask, target.flags


@lru_cache(maxsize=1)
def on_whole_picture(path: Path) -> StandIn:
    """Plain SAM with a picture set. All prompts on one picture share its pass."""
    predictor("whole").set_image(read_grey(path))
    return predictor("whole")


def on_window(grey: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, float]:
    """Plain SAM's `single_mask` on a window."""
    predictor("window").set_image(grey)
    return single_mask(predictor("window"), box)


def single_mask(sam: StandIn, box: np.ndarray) -> tuple[np.ndarray, float]:
    """SAM's own mask and score for a box of pixel indices, with nothing added."""
    [mask], [quality], _ = sam.predict(box=box, multimask_output=False)
    return mask, quality


def score(model: str, case: Case, prompt: str) -> tuple[float, bool, bool]:
    """The IoU with the case's mask or else its box, and the flags cut and no_target."""
    centre, halved = (case.box[:2] + case.box[2:]) / 2, case.box.copy()
    longer = np.argmax(case.box[2:] - case.box[:2])
    halved[2 + longer] = centre[longer]
    places = {"tight": case.box, "loose": case.loose, "click": centre, "halved": halved}
    mask, flags = outline(model, case.path, places.get(prompt, case.box))
    if case.mask is not None:
        overlap = (mask & case.mask).sum() / (mask | case.mask).sum()
    else:
        overlap = iou(tight_box(mask) + EDGES_TO_INDICES, case.box[None])[0] if mask.any() else 0
    return overlap, "cut" in flags, "no_target" in flags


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
    """Results by name, kept in a JSON Lines file."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path, self.known = path, dict(map(json.loads, path.read_text().splitlines()))

    def get(self, name: str, measure: Callable[..., object], *arguments: object) -> list:
        if name not in self.known:
            self.known[name] = measure(*arguments)
            with self.path.open("a") as file:
                print(json.dumps([name, self.known[name]]), file=file)
        return self.known[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["val", "test"], default="val")
    parser.add_argument("--limit", type=int, help="outline a seeded subset of each set's targets")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--only", default="", help="measure the sets whose name holds this text")
    parser.add_argument("--rows", type=Path, default=Path("outputs/outlines.jsonl"))
    settings = parser.parse_args()
    settings.rows.parent.mkdir(parents=True, exist_ok=True)
    data, part, rows = settings.data, settings.part, Rows(settings.rows)

    sets = [
        (f"sidescan-masks/dummy/{part}", masked_cases, ON_MASKS),
        (f"wreck-boxes/{part}", boxed_cases, ON_BOXES),
        (f"marine-debris/{part}", masked_cases, ON_MASKS),
        (f"seabed/{part}", seabed_cases, {"random": ["default"]}),
    ]
    if part == "test":
        sets.insert(0, ("sidescan-masks/wrecks", masked_cases, ON_MASKS))
    print("| data | prompt | model | cases | IoU | cut | no_target |")
    print("|---|---|---|---:|---:|---:|---:|")
    for folder, read_cases, models_by_prompt in sets:
        if settings.only not in folder:
            continue
        cases = list(read_cases(data / folder))
        chosen = np.random.default_rng(0).permutation(len(cases))[: settings.limit]
        results = defaultdict(list)
        for index, prompt, model in product(sorted(chosen), models_by_prompt, settings.models):
            if model in models_by_prompt[prompt]:
                row, case = f"{folder} | {prompt} | {model}", cases[index]
                results[row].append(rows.get(f"{row} {case.name}", score, model, case, prompt))
        for row, scores in results.items():
            overlap, cut, no_target = np.sum(scores, axis=0)
            figures = f"{100 * overlap / len(scores):.1f} | {cut:.0f} | {no_target:.0f}"
            print(f"| {row} | {len(scores)} | {figures} |", flush=True)

    if "default" in settings.models and settings.only in "scotsman":
        line = data / "xtf/scotsman-iver2.xtf"
        sizes = rows.get("scotsman", lambda: list(scotsman_sizes(line)))
        for prompt, (length, width) in sizes:
            print(f"The Scotsman, {prompt}: {length:.1f} x {width:.1f} m")


if __name__ == "__main__":
    main()
