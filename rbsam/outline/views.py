"""The ways in which one box is shown to the model. No torch, so that stored runs start quickly."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class View:
    """A square window centred on the box, at one input size."""

    size: int  # the encoder's input, in pixels
    margin: float  # on each side of the box, in lengths of its longer side
    repeat: bool = True  # False runs plain SAM, whichever blocks the model repeats
    mirror: bool = False


Views = tuple[View, ...]


def as_views(settings: Iterable[Mapping[str, Any]] | None) -> Views:
    """The views that a config lists."""
    return tuple(View(**view) for view in settings or ())
