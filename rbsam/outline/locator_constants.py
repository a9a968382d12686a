"""The constants of the locator, and what identifies it. Nothing here imports torch."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

from rbsam.store import digest

VERSION = 1  # raised whenever a change to locator.py, plain.py or sketch.py would change a mask
HEAD_FILE = Path(__file__).with_name("locator.safetensors")


@dataclass(frozen=True)
class LocatorConstants:
    """Every number on which a located box depends. They were chosen on val pictures."""

    min_presence: float = 0.15  # with less, the prompt is on nothing
    least_side: float = 8  # pixels: a smaller box gets the window of one this large
    slack: float = 0.15  # of a found box's sides: the room around it in which its target may lie

    box_zoom: float = 1.5  # a box's window is this many times as long
    clearly_loose: float = 4.5  # a box is tightened from this looseness on
    least_move: float = 0.03  # of the box's width or height: a side moves more, or not at all
    hint_weight: float = 0.3  # of the locator's rough mask, beside SAM's vote
    hint_ramp: tuple[float, float] = (2, 4)  # the looseness at which that weight starts and is full

    search_sides: tuple[int, ...] = (1024, 340, 110, 3000)  # pixels: windows on a point, in turn
    sure_presence: float = 0.8  # with more, no further one of them is tried
    point_zoom: float = 1.9  # the window on a point's rough box is this many times as long
    closer_looks: int = 3  # such windows, at most
    similar_width: float = 0.5  # a part of the last window that is this wide shows nothing new

    plain_deviation: float = 0.25  # of a plain target's contrast: a grey that is further off strays
    plain_strays: float = 0.1  # such pixels at most, as a share of the target's


CONSTANTS = LocatorConstants()


def locator_digest() -> str:
    """Identify the locator by its trained head, its constants and its code's version."""
    return digest(VERSION, asdict(CONSTANTS), hashlib.sha256(HEAD_FILE.read_bytes()).hexdigest())
