"""Train the locator's head, which ships as rbsam/outline/locator.safetensors.

    python benchmarks/train_locator.py DATA rbsam/outline/locator.safetensors

Only the train parts of DATA's wreck-boxes, seabed and marine-debris are used. What the frozen
models compute is kept in --cache, so the same command goes on after a stop.
"""

import argparse
import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

import rbsam
from rbsam.data.boxes.files import read_boxes
from rbsam.data.images import read_grey
from rbsam.data.prompts import tight_box
from rbsam.detection.boxes import iou
from rbsam.detection.features import Extractor
from rbsam.outline.locator import FEATURES
from rbsam.outline.views import View
from rbsam.outline.window import EDGES_TO_INDICES, box_around
from rbsam.training.locator import Prompted, fit
from rbsam.training.locator_scenes import Scene
from rbsam.training.locator_windows import Example, draw_examples

TEACHER_VIEW = View(288, 0.3)  # in which SAM 2.1-tiny outlines the wrecks from people's boxes
LEAST_AGREEMENT = 0.75  # the IoU of such an outline's bounding box with people's, or it is not used


def cached(folder: Path, compute: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Return `compute(*arrays)`, from a file in `folder` if it has been computed before."""
    name = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    path = folder / f"{name}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "unfinished.npy", compute(*arrays))
        (folder / "unfinished.npy").replace(path)
    return np.load(path)


def outlined_wrecks(folder: Path, cache: Path) -> Iterator[Scene]:
    """Yield the pictures of a COCO folder, with SAM's outlines from their boxes as their masks."""
    predictor = rbsam.load_predictor("sam2_tiny", precision="fp32", device="cpu")
    predictor.views = (TEACHER_VIEW,)

    def outline(grey: np.ndarray, box: np.ndarray) -> np.ndarray:
        mask, _ = predictor.outline(grey, box - EDGES_TO_INDICES)
        agreement = iou(tight_box(mask) + EDGES_TO_INDICES, box[None])[0] if mask.any() else 0
        return mask & (agreement >= LEAST_AGREEMENT)

    boxes_by_picture = defaultdict(list)
    for annotation in read_boxes(folder / "annotations.json"):
        boxes_by_picture[annotation.image].append(box_around(annotation.points))
    for name, boxes in tqdm(sorted(boxes_by_picture.items()), "Outlining the wrecks"):
        grey = read_grey(folder / "images" / name)
        masks = [cached(cache / "outlines", outline, grey, box) for box in boxes]
        yield Scene(grey, np.array(boxes), masks)


def training_set(data: Path, cache: Path) -> tuple[list[Example], list[np.ndarray]]:
    """Return the training windows, and the frozen features of each."""
    wrecks = list(outlined_wrecks(data / "wreck-boxes/train", cache))
    debris = sorted((data / "marine-debris/train/images").iterdir())
    examples = list(draw_examples(wrecks, debris, sorted((data / "seabed/train").iterdir())))
    extractor = Extractor(FEATURES, FEATURES.find_weights())

    def extract(grey: np.ndarray) -> np.ndarray:
        return extractor(torch.from_numpy(grey)[None])[0].numpy()

    progress = tqdm(examples, "Computing features")
    return examples, [cached(cache / "features", extract, example.grey) for example in progress]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("outputs/locator"))
    settings = parser.parse_args()

    examples, features = training_set(settings.data, settings.cache)
    print(f"{len(examples)} windows were ready after {time.process_time():.0f} processor seconds.")
    fit(Prompted(examples, features), settings.output, accelerator="cpu")
    print(f"{settings.output} was saved after {time.process_time():.0f} processor seconds.")


if __name__ == "__main__":
    main()
