"""Images together with the targets that their masks mark."""

from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rbsam.data import rle
from rbsam.data.images import READER_VERSION, sidecars
from rbsam.data.masks import VOID_VALUES, foreground, read_mask
from rbsam.data.prompts import Target, make_target
from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError
from rbsam.measure.identity import Pixels, identify, in_threads
from rbsam.store import Store

VERSION = 2  # raised whenever some mask gives other targets than before
MAX_TARGETS = 100  # in one image
MAX_PIXELS = 100_000_000  # logits are restored to the image's whole grid


@dataclass(frozen=True)
class LabelledImage:
    """An image and what is to be outlined in it."""

    sample: Sample
    fold: int
    pixels: Pixels
    targets: list[Target]


def read_labelled(store: Store, dataset: Dataset, fold: int | None = None) -> list[LabelledImage]:
    """Every image of a data set with the targets in its mask, which is checked against it.

    Args:
        store: Remembers what each file holds, so that it is read only once.
        dataset: The images and their masks.
        fold: The one fold to read, or None for all.
    """
    if not dataset.has_masks:
        raise UserError(f"{dataset.name} has no masks: put masks/ or labels/ beside images/.")
    folds = dataset.folds()
    if fold is not None and fold not in folds.values():
        raise UserError(f"fold must be from 0 to {max(folds.values())}; got {fold}.")
    samples = [sample for sample in dataset.samples if fold in (None, folds[sample.name])]
    read = in_threads(partial(_read_image, store, dataset.classes, folds), samples)
    # A mask of 0 and 255 alone shows a target, unless other masks use 255 for "ignore".
    is_void = any(facts["has_void"] for _, facts in read)
    images = [
        replace(image, targets=[]) if is_void and facts["may_be_void"] else image
        for image, facts in read
    ]
    inverted = [image for image in images if _looks_inverted(image)]
    if 2 * len(inverted) > sum(bool(image.targets) for image in images if not _is_filled(image)):
        raise UserError(
            f"{inverted[0].sample.mask} and most other masks look inverted: a target surrounds "
            "the rest of the image. The background must be 0 or black."
        )
    return images


def _surrounding_masks(image: LabelledImage) -> list[np.ndarray]:
    """The masks of the targets that reach all four edges."""
    height, width = image.pixels.shape
    whole = [t for t in image.targets if t.box == (0, 0, width - 1, height - 1)]
    return [rle.decode(target.mask, (height, width)) for target in whole]


def _looks_inverted(image: LabelledImage) -> bool:
    return any(0.5 < mask.mean() < 1 for mask in _surrounding_masks(image))


def _is_filled(image: LabelledImage) -> bool:
    """An inverted empty mask and a true full one look alike, so neither is evidence."""
    return any(mask.all() for mask in _surrounding_masks(image))


def _read_image(
    store: Store, classes: bool, folds: dict[str, int], sample: Sample
) -> tuple[LabelledImage, dict[str, Any]]:
    """The image with its targets, and all that `_describe_mask` says of its mask."""
    path = sample.mask
    if path is None:
        raise UserError(f"{sample.path} has no mask of the same name in masks/ or labels/.")
    pixels = identify(store, sample)
    question = f"targets, {classes=}, v{VERSION}, reader v{READER_VERSION}"
    facts = store.remember(path, question, partial(_describe_mask, path, classes), sidecars(path))
    height, width = facts["shape"]
    if (height, width) != pixels.shape:
        raise UserError(
            f"{path} is {width} x {height}, but its image is {pixels.shape[1]} x {pixels.shape[0]}."
        )
    targets = [Target(value, tuple(box), mask) for value, box, mask in facts["targets"]]
    return LabelledImage(sample, folds[sample.name], pixels, targets), facts


def _describe_mask(path: Path, classes: bool) -> dict[str, Any]:
    """A mask's shape, its targets, and its use of 255, as values that the store can hold."""
    mask = read_mask(path)
    if mask.labels.size > MAX_PIXELS:
        raise UserError(f"{path} has more than {MAX_PIXELS:,} pixels; cut it into tiles.")
    if classes and mask.is_blurred:
        raise UserError(
            f"{path}: JPEG or smoothing has blurred its class values. "
            "Use a sharp PNG, or data.targets=foreground."
        )
    labels = mask.labels if classes else foreground(mask.labels, path)
    marked = mask.labels[mask.labels != 0]
    values = np.unique(labels[labels != 0])
    if len(values) > MAX_TARGETS:
        raise UserError(
            f"{path} has {len(values)} classes; the limit is {MAX_TARGETS}. "
            "If its edges are smoothed, use data.targets=foreground."
        )
    return {
        "shape": labels.shape,
        "targets": [astuple(make_target(int(value), labels == value)) for value in values],
        "has_void": mask.has_void,
        "may_be_void": bool(np.isin(marked, VOID_VALUES).all()),
    }
