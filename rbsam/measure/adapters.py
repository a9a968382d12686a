"""What an adapter may be scored on; and each fold's, kept so that the report finds it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from rbsam.backbones.adapter import Adapter, Provenance, open_adapter
from rbsam.measure.base import Lab
from rbsam.measure.labelled import LabelledImage
from rbsam.store import digest
from rbsam.writing import atomic_write


def unseen_by(trained: Provenance, images: Sequence[LabelledImage]) -> list[LabelledImage]:
    """The images that an adapter did not train or validate on, nor on their groups."""
    seen, groups = set(trained.images), set(trained.groups)
    groups |= {i.sample.group for i in images if i.sample.group and i.pixels.digest in seen}
    return [i for i in images if i.pixels.digest not in seen and i.sample.group not in groups]


def keep_adapter(lab: Lab, images: Sequence[LabelledImage], fold: int, adapter: Adapter) -> None:
    """Make `adapter` the comparator for `fold` of the data set `images`.

    A quick trial does not displace one that was trained for longer or on larger inputs.
    """
    if kept := kept_adapters(lab, images).get(fold):
        old, new = kept.provenance, adapter.provenance
        if (new.image_size, new.epochs) < (old.image_size, old.epochs):
            return
    with atomic_write(_folder(lab, images) / f"{fold}.safetensors") as scratch:
        shutil.copyfile(adapter.path, scratch)


def kept_adapters(lab: Lab, images: Sequence[LabelledImage]) -> dict[int, Adapter]:
    """The adapters trained for this data set and these weights, by the fold that each held out."""
    paths = sorted(_folder(lab, images).glob("*.safetensors"))
    return {int(path.stem): open_adapter(path, lab.checkpoint) for path in paths}


def _folder(lab: Lab, images: Sequence[LabelledImage]) -> Path:
    data = sorted((i.pixels.digest, i.fold, [t.mask for t in i.targets]) for i in images)
    return lab.store.root.parent / "adapters" / digest(lab.checkpoint.digest, data)
