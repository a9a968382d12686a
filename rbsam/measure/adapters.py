"""What an adapter may be scored on; and each fold's, kept so that the report finds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rbsam.backbones.adapter import Adapter, Provenance, open_adapter
from rbsam.errors import UserError
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import MeasuringContext
from rbsam.store import digest
from rbsam.writing import write_bytes


def unseen_by(trained: Provenance, images: Sequence[LabelledImage]) -> list[LabelledImage]:
    """Return the images that an adapter did not train or validate on, nor on their groups."""
    seen, groups = set(trained.images), set(trained.groups)
    groups |= {i.sample.group for i in images if i.sample.group and i.pixels.digest in seen}
    return [i for i in images if i.pixels.digest not in seen and i.sample.group not in groups]


def held_out(
    images: Sequence[LabelledImage], trained: Provenance
) -> tuple[list[LabelledImage], list[str]]:
    """Return the images that an adapter has not seen, and a note on the rest if there are any."""
    unseen = unseen_by(trained, images)
    if not any(image.targets for image in unseen):
        raise UserError(
            "The adapter's training data hold these images or their groups, so no target is "
            "held out. Choose the fold, or the part, that it did not see."
        )
    left_out = len(images) - len(unseen)
    note = f"{left_out} images are left out: the adapter trained on them or on their group."
    return unseen, [note] if left_out else []


@dataclass(frozen=True)
class KeptAdapters:
    """The adapters that were trained with one recipe.

    Attributes:
        recipe: The training's settings by name. Release 0.1.0 recorded only image_size, epochs
            and rank.
        by_fold: Each adapter, under the fold that it held out.
    """

    recipe: dict[str, Any]
    by_fold: dict[int, Adapter]


def keep_adapter(
    context: MeasuringContext, images: Sequence[LabelledImage], fold: int, adapter: Adapter
) -> None:
    """Keep a copy of `adapter` for `fold` of the data set `images`, among those of its recipe."""
    folder = _folder(context, images) / digest(adapter.provenance.recipe)
    write_bytes(folder / f"{fold}.safetensors", adapter.path.read_bytes())


def kept_adapters(context: MeasuringContext, images: Sequence[LabelledImage]) -> list[KeptAdapters]:
    """Return the adapters that were trained for this data set and these weights, by recipe."""
    kept: dict[str, KeptAdapters] = {}
    for path in sorted(_folder(context, images).rglob("*.safetensors")):
        adapter = open_adapter(path, context.checkpoint)
        trained = adapter.provenance
        known = {"image_size": trained.image_size, "epochs": trained.epochs, "rank": trained.rank}
        recipe = trained.recipe or known
        kept.setdefault(digest(recipe), KeptAdapters(recipe, {})).by_fold[int(path.stem)] = adapter
    return list(kept.values())


def _folder(context: MeasuringContext, images: Sequence[LabelledImage]) -> Path:
    data = sorted((i.pixels.digest, i.fold, [t.mask for t in i.targets]) for i in images)
    return context.store.root.parent / "adapters" / digest(context.checkpoint.digest, data)
