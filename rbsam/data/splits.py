"""Which images train the comparator, which choose its checkpoint, and which score it."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from rbsam.data.samples import Dataset
from rbsam.errors import UserError

VALIDATION_SHARE = 0.15  # of the training images with a target
FEWEST_SITES = 3  # in training, for validation to take a whole one; with fewer it takes groups


def split(
    dataset: Dataset, with_targets: Collection[str], fold: int | None, seed: int
) -> dict[str, str]:
    """Divide a data set for training.

    Validation takes whole groups, or whole sites where the folds are by site and training has
    enough of them, unless the folder has a validation part of its own.

    Args:
        dataset: The images.
        with_targets: The names of those that have a target.
        fold: The fold to test on, if the folder has no test part. None is fold 0.
        seed: Draws the validation images.

    Returns:
        "train", "val" or "test" for each name. Images without a target are in test or left out.
    """
    if dataset.has_parts:
        if fold is not None:
            raise UserError(
                f"fold={fold}, but {dataset.name} has its own test part. Leave fold out."
            )
        parts = {sample.name: sample.part for sample in dataset.samples if sample.part}
        test = "the test part"
    else:
        fold, fold_of = fold or 0, dataset.folds()
        parts = {name: "test" if fold_of[name] == fold else "train" for name in fold_of}
        test = f"fold {fold}"
    parts = {name: part for name, part in parts.items() if part == "test" or name in with_targets}
    if not any(parts.get(name) == "test" for name in with_targets):
        raise UserError(f"There is no target in {test}, so it cannot score a model.")
    if "val" not in parts.values():
        training = [sample for sample in dataset.samples if parts.get(sample.name) == "train"]
        unit_of = dataset.units()
        units = {sample.name: unit_of[sample.name] for sample in training}
        if dataset.folds_by == "site" and len(set(units.values())) < FEWEST_SITES:
            units = {sample.name: sample.group or sample.name for sample in training}
        chosen = _validation_units(Counter(units.values()), seed)
        parts |= {name: "val" for name, unit in units.items() if unit in chosen}
    if not {"train", "val"} <= set(parts.values()):
        raise UserError(f"Training needs targets in at least two groups outside {test}.")
    return parts


def _validation_units(sizes: Counter[str], seed: int) -> set[str]:
    """Random units that fill the share without passing it; the smallest if none is small enough."""
    room, chosen = VALIDATION_SHARE * sizes.total(), set()
    order = np.random.default_rng(seed).permutation(sorted(sizes)).tolist()
    for unit in order:
        if sizes[unit] <= room:
            chosen.add(unit)
            room -= sizes[unit]
    return chosen or set(sorted(order, key=sizes.__getitem__)[:1])
