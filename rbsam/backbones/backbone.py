"""What a backbone must offer. Nothing here imports torch, so that stored runs start quickly."""

import hashlib
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image
lazy from hydra.utils import instantiate
lazy from omegaconf import OmegaConf

from rbsam.backbones import repeats
from rbsam.backbones.repeats import Extra, Repeat, RepeatLike
from rbsam.errors import UserError
from rbsam.locations import ROOT
from rbsam.store import Store, digest
lazy from rbsam.backbones.model import Model

log = logging.getLogger(__name__)

MAX_IMAGE_SIZE = 1024

type Shape = tuple[int, int]  # height, width


@dataclass(frozen=True, kw_only=True)
class Backbone(ABC):
    """A pretrained model, as a file in conf/backbone describes it. A subclass must give `build`.

    Attributes:
        name: What results and messages call it.
        depth: The number of blocks in its encoder.
        repo: The Hugging Face repository that holds its model.safetensors.
        revision: The commit of `repo` to download. None takes the newest.
        weights: A file to use in place of the download.
        block: The block that the paper repeats, or None if the paper did not study this backbone.
        eps, nu, lam: The constants of the GTEE score.
        best_views, fast_views: How a box is shown to it in the experiments of those names, each
            view as the fields of a `View`. None takes the experiment's own.
    """

    name: str
    depth: int
    repo: str | None = None
    revision: str | None = None
    weights: str | os.PathLike[str] | None = None
    block: int | None = None
    eps: float = 0.01
    nu: float = 0.01
    lam: float = 0.25
    best_views: Sequence[Mapping[str, Any]] | None = field(default=None, compare=False)
    fast_views: Sequence[Mapping[str, Any]] | None = field(default=None, compare=False)

    size_step: ClassVar[int] = 16  # an input size must be a multiple of this
    supports_lora: ClassVar[bool] = False

    @abstractmethod
    def build(self, path: Path) -> Model:
        """Return the model with the weights in the file `path`. Only this should load torch."""

    @property
    def candidates(self) -> tuple[int, ...]:
        """The blocks that may be repeated, which are those whose output has their input's shape."""
        return tuple(range(self.depth))

    def extras(self, longest: int = 1) -> list[Extra]:
        """List every candidate, and then every span of up to `longest` adjoining candidates."""
        allowed = set(self.candidates)
        extras = repeats.extras(self.depth, longest)
        return [extra for extra in extras if allowed.issuperset(repeats.blocks_of(extra))]

    def as_repeat(self, blocks: RepeatLike) -> Repeat:
        """Check a repeat as a user gives it, and return it in the order in which it runs.

        Args:
            blocks: A block, a list of blocks and spans, a label such as "b1+b2-3", None for no
                repeat, or "paper" for `block`.
        """
        if isinstance(blocks, str) and blocks == "paper":
            blocks = self.block
            if blocks is None:
                log.warning(
                    "The paper has no block for backbone=%s, so none is repeated. "
                    "repeat=selected chooses one.",
                    self.name,
                )
        repeat = repeats.as_repeat(blocks, self.depth)
        repeated = {block for extra in repeat for block in repeats.blocks_of(extra)}
        refused = repeated.difference(self.candidates)
        if refused:
            raise UserError(
                f"repeat: backbone={self.name} cannot repeat block {min(refused)}. The blocks that "
                f"keep their shape are {', '.join(map(str, self.candidates))}."
            )
        return repeat

    def check_image_size(self, size: int) -> None:
        """Refuse an input size, in pixels, that the encoder cannot take."""
        step = self.size_step
        if size not in range(2 * step, MAX_IMAGE_SIZE + 1, step):
            raise UserError(
                f"For backbone={self.name}, image_size and the size of a view must be a multiple "
                f"of {step} from {2 * step} to {MAX_IMAGE_SIZE}; got {size}."
            )

    def check_lora(self) -> None:
        """Refuse to train or use an adapter if this family has no LoRA recipe."""
        if not self.supports_lora:
            raise UserError(
                f"backbone={self.name} takes no LoRA adapter. Use vit_b, vit_l or vit_h."
            )

    def resized_shape(self, shape: Shape, size: int) -> Shape:
        """Return the shape that an image takes in the encoder's input of `size` by `size` pixels.

        As in SAM, the longer side becomes `size`. A very thin strip keeps one row.
        """
        scale = size / max(shape)
        height, width = (max(1, int(side * scale + 0.5)) for side in shape)
        return height, width

    def resize(self, image: np.ndarray, size: int) -> np.ndarray:
        """Resize a uint8 image, (H, W) or (H, W, 3), to its `resized_shape`."""
        height, width = self.resized_shape((image.shape[0], image.shape[1]), size)
        return np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))

    @property
    def architecture(self) -> dict[str, Any]:
        """The settings that shape the model: `depth`, and every field that a subclass adds."""
        common = {each.name for each in fields(Backbone)} - {"depth"}
        names = [each.name for each in fields(self) if each.name not in common]
        return {name: getattr(self, name) for name in names}

    def identify(self, store: Store, path: Path) -> str:
        """Return the digest under which `store` keeps what this model measures.

        It covers the weights in the file `path`, the backbone's class and its `architecture`.
        """

        def hash_file() -> str:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()

        family = f"{type(self).__module__}.{type(self).__qualname__}"
        return digest(family, repr(self.architecture), store.remember(path, "sha256", hash_file))


def backbone_names() -> list[str]:
    """List the backbones that come with rbsam."""
    return sorted(path.stem for path in (ROOT / "conf" / "backbone").glob("*.yaml"))


def as_backbone(
    backbone: str | Backbone, weights: str | os.PathLike[str] | None = None
) -> Backbone:
    """Return the backbone that conf/backbone has under a name, or the one that is given.

    Args:
        backbone: A name such as "vit_b", or a Backbone.
        weights: A file to use in place of the backbone's own weights.
    """
    if isinstance(backbone, Backbone):
        found = backbone
    elif backbone in backbone_names():
        found = instantiate(OmegaConf.load(ROOT / "conf" / "backbone" / f"{backbone}.yaml"))
    else:
        raise UserError(f"backbone must be one of {', '.join(backbone_names())}; got {backbone}.")
    return replace(found, weights=weights) if weights else found
