"""Which kept adapters make up the report's SonarSAM-LoRA row. They all share one recipe."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rbsam.data.prompts import PromptRule
from rbsam.data.samples import Dataset
from rbsam.measure.adapters import kept_adapters, unseen_by
from rbsam.measure.counts import MeasureCounts
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import MeasuringContext
from rbsam.wording import counted

type Recipe = Mapping[str, Any]  # the settings of a training, by name
ALWAYS_NAMED = ("epochs", "image_size", "rank", "lr")


class ComparatorScoring(NamedTuple):
    """The measurements that score one recipe's adapters."""

    recipe: str  # in words
    notes: list[str]
    parts: list[MeasureCounts]  # one for each fold, or one for the data's own test part


def choose_comparator(
    context: MeasuringContext,
    dataset: Dataset,
    images: Sequence[LabelledImage],
    prompt: PromptRule,
    wanted: Recipe,
) -> ComparatorScoring | None:
    """Return the recipe closest to `wanted`, of those with an adapter for every fold, or None.

    No IoU has a say in the choice. Data with its own test part needs one adapter, that of fold 0.
    """
    held_out: dict[int, list[LabelledImage]] = {}
    for image in images:
        if image.targets and not dataset.has_parts:
            held_out.setdefault(image.fold, []).append(image)
        elif image.targets and image.sample.part == "test":
            held_out.setdefault(0, []).append(image)
    recipes = kept_adapters(context, images)
    complete = [kept for kept in recipes if held_out.keys() <= kept.by_fold.keys()]
    if not (held_out and complete):
        return None
    kept = min(complete, key=lambda kept: distance(kept.recipe, wanted))
    parts = []
    for fold in sorted(held_out):
        adapter = kept.by_fold[fold]
        trained = adapter.provenance
        unseen = unseen_by(trained, held_out[fold])
        if unseen:
            repeats, size = [trained.repeat], trained.image_size
            parts.append(MeasureCounts(context, unseen, repeats, [prompt], size, adapter))
    notes = _notes(kept.recipe, wanted, other_recipes=len(recipes) - 1)
    return ComparatorScoring(describe(kept.recipe, wanted), notes, parts) if parts else None


def distance(recipe: Recipe, wanted: Recipe) -> tuple[int, float, int]:
    """Return a sort key: how many settings differ, by what factors, and how few are known."""
    differing = _differing(recipe, wanted)
    factors = 0.0
    for name in differing:
        values = recipe[name], wanted.get(name)
        if all(isinstance(value, int | float) and value > 0 for value in values):
            factors += abs(math.log(recipe[name] / wanted[name]))
        else:
            factors = math.inf
    return len(differing), factors, -len(recipe)


def describe(recipe: Recipe, wanted: Recipe) -> str:
    """Return the recipe's main settings, and any other that is not the wanted one.

    Those that may hold a path are left out, because the report's tables go to W&B.
    """
    names = dict.fromkeys([*ALWAYS_NAMED, *_differing(recipe, wanted)])
    settings = [f"{name}={recipe[name]}" for name in names if name in recipe]
    return " ".join(each for each in settings if "/" not in each and "\\" not in each)


def _differing(recipe: Recipe, wanted: Recipe) -> list[str]:
    return [name for name in recipe if recipe[name] != wanted.get(name)]


def _notes(recipe: Recipe, wanted: Recipe, other_recipes: int) -> list[str]:
    notes = []
    differing = _differing(recipe, wanted)
    if differing:
        notes.append(f"SonarSAM-LoRA's recipe differs from the default in {', '.join(differing)}.")
    if "lr" not in recipe:
        notes.append(
            "These adapters were kept by rbsam 0.1.0, which recorded only the settings shown. The "
            "rest of their recipe is unknown, and may differ between folds."
        )
    if other_recipes:
        notes.append(
            f"The adapters of {counted(other_recipes, 'other recipe')} are not used. The row takes "
            "the complete recipe that is closest to the default, whatever its IoU."
        )
    return notes
