"""The constants of the locator, and what identifies it. Nothing here imports torch."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

from rbsam.store import digest

VERSION = 2  # raised when a change to locator.py, sketch.py or `held_shadow` would change a mask
HEAD_FILE = Path(__file__).with_name("locator.safetensors")


@dataclass(frozen=True)
class LocatorConstants:
    """Every number on which a located box depends. They were chosen on val pictures."""

    min_presence: float = 0.15  # with less, the prompt is on nothing
    least_side: float = 8  # pixels: a smaller box gets the window of one this large
    slack: float = 0.15  # of a found box's sides: the room around it in which its target may lie

    box_zoom: float = 1.5  # a box's window is this many times as long
    touching_cells: int = 2  # of the frame: a target that ends this near a box's side reaches it
    clearly_loose: float = 6  # a box is tightened from this looseness on
    outermost_cells: int = 3  # of the frame: a target that ends in these runs past its box

    mask_shift: float = 0.4  # added to the mask's logits, since both models draw inside the edge
    side_logit: float = 2  # the mask is raised to this logit on each side of the target,
    most_lift: float = 4  # but by no more than this,
    lift_radius: float = 6  # in a spot whose standard deviation is so many cells

    black_share: float = 0.3  # of an outline's mean grey: a shadow within it is darker,
    least_openness: float = 0.3  # and more than this share of its rim lies near the outline's edge,
    edge_cells: int = 5  # which is within so many cells of the vote's grid
    speck_share: float = 0.05  # of an outline: a smaller piece beyond its shadow is dropped too

    search_sides: tuple[int, ...] = (1024, 340, 110, 3000)  # pixels: windows on a point, in turn
    sure_presence: float = 0.8  # with more, no further one of them is tried
    point_zoom: float = 1.9  # the window on a point's rough box is this many times as long
    closer_looks: int = 2  # such windows, at most
    least_cover: float = 0.85  # a window stands in for another if it shows this share of it,
    least_scale: float = 0.55  # and if the other is at least this share of its width and height


CONSTANTS = LocatorConstants()


def locator_digest() -> str:
    """Identify the locator by its trained head, its constants and its code's version."""
    return digest(VERSION, asdict(CONSTANTS), hashlib.sha256(HEAD_FILE.read_bytes()).hexdigest())
