"""The adapter file: trained parameters, and what they were trained on. It needs no torch."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.repeats import Repeat, label
from rbsam.errors import UserError
from rbsam.writing import write_bytes

FORMAT_VERSION = 2  # version 1 had no recipe


@dataclass(frozen=True)
class Provenance:
    """What an adapter belongs to. Its validation part counts as trained on."""

    backbone: str
    weights: str  # the checkpoint's digest
    image_size: int
    repeat: Repeat
    rank: int
    groups: list[str]
    images: list[str]  # digests of pixels, so a renamed training image is still known
    epochs: int = 0
    recipe: dict[str, Any] = field(default_factory=dict)  # the training's settings, by name


@dataclass(frozen=True)
class Adapter:
    """An adapter file that is known to fit the checkpoint in use."""

    path: Path
    digest: str
    provenance: Provenance

    def check_repeat(self, repeat: Repeat) -> None:
        """Refuse a repeat other than the one that the adapter was trained with."""
        if repeat != self.provenance.repeat:
            trained = label(self.provenance.repeat)
            raise UserError(f"repeat is {label(repeat)}, but {self.path} was trained as {trained}.")

    def input_size(self, asked: int | None) -> int:
        """The size that the adapter was trained at, which `asked` may not contradict."""
        trained = self.provenance.image_size
        if asked not in (None, trained):
            raise UserError(
                f"image_size={asked}, but {self.path} was trained at image_size={trained}."
            )
        return trained


def write_adapter(path: Path, tensors: dict[str, np.ndarray], provenance: Provenance) -> None:
    """Save trained parameters; an earlier file stays until the new one is whole."""
    header = json.dumps({"version": FORMAT_VERSION, **asdict(provenance)})
    write_bytes(path, save(tensors, metadata={"rbsam": header}))


def open_adapter(path: Path, checkpoint: Checkpoint) -> Adapter:
    """Return the adapter in a file or a run folder, after checking that it fits `checkpoint`."""
    checkpoint.backbone.check_lora()
    if path.is_dir():
        path /= "adapter.safetensors"
    if not path.is_file():
        raise UserError(f"adapter: {path} does not exist.")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["rbsam"])
        version = header.pop("version")
        if version > FORMAT_VERSION:
            raise UserError(f"adapter: {path} has format {version}; it needs a newer rbsam.")
        provenance = Provenance(**header)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"adapter: {path} is damaged, or was not written by rbsam.") from error
    if provenance.weights != checkpoint.digest:
        raise UserError(
            f"adapter: {path} was trained on backbone={provenance.backbone}, with other weights "
            f"than these of backbone={checkpoint.name}."
        )
    provenance = replace(provenance, repeat=checkpoint.backbone.as_repeat(provenance.repeat))
    return Adapter(path, hashlib.sha256(path.read_bytes()).hexdigest(), provenance)
