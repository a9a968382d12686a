"""The ways in which one box is shown to the model. No torch, so that stored runs start quickly."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from rbsam.backbones.backbone import Backbone
from rbsam.backbones.sam2 import Sam2


@dataclass(frozen=True)
class View:
    """One look at a box: a square that is centred on it, at one input size.

    Attributes:
        size: The encoder's input, in pixels.
        margin: The seabed on each side of the box, in lengths of its longer side.
        repeat: Whether the repeated blocks run again. False runs plain SAM.
        mirror: Whether left and right are swapped for the model.
    """

    size: int
    margin: float
    repeat: bool = True
    mirror: bool = False


type Views = tuple[View, ...]


def as_views(settings: Iterable[Mapping[str, Any]] | None) -> Views:
    """Return the views that a config lists, each as a mapping of `View`'s fields."""
    return tuple(View(**view) for view in settings or ())


def tightens(setting: bool | None, backbone: Backbone, views: Views) -> bool:
    """Whether the locator tightens each box: as set, or else for the fused views of SAM 2.1."""
    return bool(views) and isinstance(backbone, Sam2) if setting is None else setting
