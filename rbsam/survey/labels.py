"""A person's verdicts as a labelled folder, for `evaluate`, `train_lora` and `train_detector`.

Each picture is the seabed just around one verdict. The rest of an input is left out, because nobody
has said that it is empty.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from affine import Affine
from rasterio import features

from rbsam.data.csvfile import write_csv
from rbsam.data.images import write_png
from rbsam.data.source import SIMULATED, Source
from rbsam.detection.boxes import area, shared_area
from rbsam.outline.window import MARGIN, MAX_VIEW, window_around, window_of
from rbsam.survey.input_files import InputFiles
from rbsam.survey.results import refuse_taken
from rbsam.survey.targets import EDGES, Target
from rbsam.writing import write_json, write_text

FORMAT_VERSION = 1
BOXES, RECORD, README = "boxes.csv", "labels.json", "README.txt"
PARTS_IN_TURN = ("train", "test", "val", "train", "train", "train")
README_TEXT = """\
Reviewed sonar pictures from rbsam. They hold no positions.

train/, val/, test/   images/ and masks/. A rejected find has an empty mask and no box.
boxes.csv             the box around each mask, in the pixels of its picture
labels.json           the input, the window and the verdict of each picture

In this folder:
  rbsam evaluate data=folder data.root=.
  rbsam train_lora data=folder data.root=.
  rbsam train_detector data.root=. start=shipped
"""


class LabelCounts(NamedTuple):
    """How many pictures a labelled folder has, and how many verdicts gave none."""

    accepted: int
    rejected: int
    left_out: int


class Example(NamedTuple):
    """One picture: the target at its middle, its (4,) edges, and the accepted targets in it."""

    target: Target
    edges: np.ndarray
    shown: list[Target]


def write_labels(
    folder: Path,
    files: InputFiles,
    accepted: Sequence[Target],
    rejected: Sequence[Target],
    undecided: Sequence[Target] = (),
) -> LabelCounts:
    """Write a picture and a mask for each verdict, and the boxes.

    All the sightings of one `contact` go to the same part, so that no wreck is both learnt and
    tested on.

    Args:
        folder: Where they go. Nothing in it is overwritten.
        files: The survey's inputs.
        accepted: Targets whose outlines are right.
        rejected: Finds that are no target. They become pictures of empty seabed.
        undecided: Finds without a verdict. No picture shows any part of them.
    """
    refuse_taken(folder, [BOXES, RECORD, README, *PARTS_IN_TURN])
    # An accepted target without an outline can be taught neither as a mask nor as seabed.
    outlined = [target for target in accepted if not target.in_pixels.is_empty]
    unclear = [*undecided, *(target for target in accepted if target.in_pixels.is_empty)]
    on_source: dict[Source, list[list[Target]]] = defaultdict(lambda: [[], [], []])
    for kind, targets in enumerate([outlined, rejected, unclear]):
        for target in targets:
            on_source[files.file(target.image).source][kind].append(files.on_source(target))
    examples = {source: list(_examples(source, *kinds)) for source, kinds in on_source.items()}
    parts = _parts([example for found in examples.values() for example in found])

    boxes = []
    pictures: list[dict[str, object]] = []
    for source, found in examples.items():
        with source:
            for example in found:
                target, part = example.target, parts[example.target.contact]
                name = f"contact{target.contact or 0:04}_{len(pictures) + 1:04}.png"
                grey, mask, edges = _draw(source, example)
                write_png(folder / part / "images" / name, grey)
                write_png(folder / part / "masks" / name, mask)
                image = f"{part}/images/{name}"
                for shown, box in zip(example.shown, edges):
                    boxes.append([image, *box, shown.name, shown.columns.get("class")])
                verdict = "accepted" if example.shown else "rejected"
                window_edges = example.edges.tolist()
                pictures.append(
                    {"image": image, "verdict": verdict, "input": target.image, "box": window_edges}
                )
    write_csv(folder / BOXES, ["image", *EDGES, "name", "class"], boxes)
    is_simulated = any(SIMULATED in source.notes for source in examples)
    record = {"format_version": FORMAT_VERSION, "simulated": is_simulated, "pictures": pictures}
    write_json(folder / RECORD, record)
    write_text(folder / README, ("SIMULATED. " if is_simulated else "") + README_TEXT)
    with_targets = sum(picture["verdict"] == "accepted" for picture in pictures)
    left_out = len(accepted) + len(rejected) - len(pictures)
    return LabelCounts(with_targets, len(pictures) - with_targets, left_out)


def _examples(
    source: Source, accepted: list[Target], rejected: list[Target], unclear: list[Target]
) -> Iterator[Example]:
    """An example for each verdict on one source, unless a find that contradicts it lies on it."""
    others = [*accepted, *unclear]
    other_boxes = np.reshape([_box_of(other) for other in others], (-1, 4))
    for target in [*accepted, *rejected]:
        box = _box_of(target)
        stretch = source.stretch((box[1] + box[3]) / 2)
        top, left, height, width = window_around(box, source.shape, MARGIN, stretch)
        edges = np.array([left, top, left + width, top + height])
        for other_box in other_boxes[shared_area(edges, other_boxes) > 0]:
            edges = _clear_of(other_box, edges, box)
        shown = [others[index] for index in np.flatnonzero(shared_area(edges, other_boxes))]
        allowed = accepted if target in accepted else []
        if all(other in allowed for other in shown):
            yield Example(target, edges, shown)


def _box_of(target: Target) -> np.ndarray:
    """The (4,) whole pixel edges around a target's outline, or else around its box."""
    box = np.asarray(target.box if target.in_pixels.is_empty else target.in_pixels.bounds)
    return np.concatenate([np.floor(box[:2]), np.ceil(box[2:])]).astype(int)


def _clear_of(other: np.ndarray, edges: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The largest part of the box `edges` that holds `kept` and none of `other`; else all of it."""
    if not shared_area(edges, other[None]).any():
        return edges
    choices = []
    for side, opposite in enumerate([2, 3, 0, 1]):
        cut = edges.copy()
        cut[side] = other[opposite]
        if (cut[:2] <= kept[:2]).all() and (cut[2:] >= kept[2:]).all():
            choices.append(cut)
    return max(choices, key=lambda cut: float(area(cut)), default=edges)


def _parts(examples: Sequence[Example]) -> dict[int | None, str]:
    """Each contact's part. Targets and empty seabed take their turns apart."""
    parts = {}
    with_targets = {example.target.contact for example in examples if example.shown}
    empty = {example.target.contact for example in examples} - with_targets
    for contacts in (with_targets, empty):
        for turn, contact in enumerate(sorted(contacts, key=lambda number: number or 0)):
            parts[contact] = PARTS_IN_TURN[turn % len(PARTS_IN_TURN)]
    return parts


def _draw(source: Source, example: Example) -> tuple[np.ndarray, np.ndarray, list[list[int]]]:
    """The (h, w) uint8 picture as the model is given it, its mask, and each target's box."""
    window = window_of(example.edges.astype(float), source.shape)
    grey = source.view(window, MAX_VIEW, source.stretch(window.top + window.height / 2))
    scale = Affine.scale(window.width / grey.shape[1], window.height / grey.shape[0])
    to_source = Affine.translation(window.left, window.top) @ scale
    mask, boxes = np.zeros(grey.shape, np.uint8), []
    for target in example.shown:
        is_inside = features.geometry_mask([target.in_pixels], grey.shape, to_source, invert=True)
        mask[is_inside] = 255
        left, top, right, bottom = _box_of(target)
        corners = np.array([~to_source @ (left, top), ~to_source @ (right, bottom)])
        boxes.append(corners.round().clip(0, grey.shape[::-1]).astype(int).ravel().tolist())
    return grey, mask, boxes
