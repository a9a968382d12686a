"""Images together with the targets that their masks mark."""

from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from rbsam.data import rle
from rbsam.data.images import JPEG_SUFFIXES, foreground, read_labels
from rbsam.data.prompts import Target, make_target
from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError
from rbsam.measure.identity import Pixels, identify, in_threads
from rbsam.store import Store

VERSION = 1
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
    """Every image of the data set, or of one fold, checked against its mask."""
    if not dataset.has_masks:
        raise UserError(f"{dataset.name} has no masks: put masks/ or labels/ beside images/.")
    folds = dataset.folds()
    if fold is not None and fold not in folds.values():
        raise UserError(f"fold must be from 0 to {max(folds.values())}; got {fold}.")
    samples = [sample for sample in dataset.samples if fold in (None, folds[sample.name])]
    read = in_threads(partial(_read_targets, store, dataset.classes), samples)
    images = [LabelledImage(s, folds[s.name], *found) for s, found in zip(samples, read)]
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


def _read_targets(store: Store, classes: bool, sample: Sample) -> tuple[Pixels, list[Target]]:
    path = sample.mask
    if path is None:
        raise UserError(f"{sample.path} has no mask of the same name in masks/ or labels/.")
    if classes and path.suffix.lower() in JPEG_SUFFIXES:
        raise UserError(f"{path}: JPEG blurs class values. Use PNG, or data.targets=foreground.")

    def answer() -> tuple[tuple[int, ...], list[tuple[object, ...]]]:
        labels = read_labels(path)
        if labels.size > MAX_PIXELS:
            raise UserError(f"{path} has more than {MAX_PIXELS:,} pixels; cut it into tiles.")
        if not classes:
            labels = foreground(labels, path)
        values = np.unique(labels[labels != 0])
        if len(values) > MAX_TARGETS:
            raise UserError(
                f"{path} has {len(values)} classes; the limit is {MAX_TARGETS}. "
                "If its edges are smoothed, use data.targets=foreground."
            )
        return labels.shape, [astuple(make_target(int(v), labels == v)) for v in values]

    pixels = identify(store, sample)
    (height, width), targets = store.remember(path, f"targets, {classes=}, v{VERSION}", answer)
    if (height, width) != pixels.shape:
        raise UserError(
            f"{path} is {width} x {height}, but its image is {pixels.shape[1]} x {pixels.shape[0]}."
        )
    return pixels, [Target(value, tuple(box), mask) for value, box, mask in targets]
