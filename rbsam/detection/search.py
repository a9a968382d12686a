"""Finds the wrecks in a whole input.

The first look goes through windows of a few sizes that cover the input. The second looks again at
each candidate, through a window that is centred on it and about twice its size. So a wreck gets
much the same box whatever its size, and wherever the edges of the first windows fell. What still
seems to be a wreck is then checked upside down, from close by and from further away.
"""

import math
from collections.abc import Sequence
from statistics import geometric_mean

import numpy as np

from rbsam.data.boxes.annotation import rectangle
from rbsam.data.source import Shape, Source, Window
from rbsam.detection import LOWEST_SCORE
from rbsam.detection.boxes import Finds, iou, join, overlap
from rbsam.detection.windows import MAX_ASPECT, SIDE, into_window, window_around
lazy from rbsam.detection.detector import Detector

SEARCH_VERSION = 4  # raise it with any change to the results, so that stored finds are not reused
SPAN = 9  # a window's side, in lengths of the smallest wreck that is found in it
SIZE_STEP = 3.0  # at most, from one size of window to the next
OVERLAP = 0.14  # at least, of a window's side
CANDIDATE_SCORE = 0.3  # a box of the first look that scores less gets no second
ZOOM = 1.9  # the side of the second look's window, in sides of the box
MOST_LOOKS = 4  # at one candidate, while its box keeps changing
GROWTH = 0.7  # of its size: how far a box that its window cuts is guessed to go on
SETTLED = 0.6  # a box whose IoU with the one before is higher has stopped changing
CHECKED_SCORE = 0.45  # a find that scores less after two looks is not checked
WIDE_ZOOM = 3.2  # the side of the wider window of the check, in sides of the box
WATER_POWER = 3  # lowers a score in the water column, where only a clear wreck should stay
INSIDE = 0.6  # a box that has more of its area in another shows the same wreck


def covering_windows(shape: Shape, stretch: float, smallest: float, largest: float) -> list[Window]:
    """Windows of each size that together cover an input, from its top to its bottom.

    Args:
        shape: The input's height and width.
        stretch: The factor for its rows that makes its pixels square.
        smallest, largest: The lengths of the wrecks to look for, in columns.
    """
    short, long = sorted([shape[0] * stretch, shape[1]])
    coarsest = min(max(short, min(long, SIDE / 2)), max(largest, smallest * SPAN))
    ratio = coarsest / (smallest * SPAN)
    steps = math.ceil(math.log(ratio, SIZE_STEP)) if ratio > 1.3 else 0
    windows = []
    for step in range(steps + 1):
        side = coarsest / ratio ** (step / max(steps, 1))
        # An oblong picture is seen whole, so that no window cuts a wreck which fills it.
        is_whole = step == 0 and long <= side * MAX_ASPECT
        side = long if is_whole else side
        for top, height in _spans(shape[0], side / stretch):
            windows += [Window(top, left, height, width) for left, width in _spans(shape[1], side)]
    return sorted(windows, key=lambda window: window.top + window.height / 2)


def _spans(length: int, side: float) -> list[tuple[int, int]]:
    """The starts and lengths of overlapping spans of about `side` pixels that cover `length`."""
    count = math.ceil((length / side - OVERLAP) / (1 - OVERLAP) - 0.15)
    count = min(max(count, 1), length)
    needed = length / (count - (count - 1) * OVERLAP)
    span = min(length, math.ceil(max(side, needed)))
    return [(int(start), span) for start in np.linspace(0, length - span, count).round()]


def search(
    detector: Detector, source: Source, windows: Sequence[Window], stretch: float = 1.0
) -> Finds:
    """The wrecks in some windows of an input. `merge` the results for all of its windows."""
    candidates = join(detector.look(source, windows))
    candidates = candidates.take(candidates.scores >= CANDIDATE_SCORE)
    finds, seen = [], np.empty((0, 4))
    for rough, first_score in zip(*candidates):
        if (iou(rough, seen) > 0.5).any():
            continue
        found, beside = _look_again(detector, source, rough, stretch)
        found = join([found, *(_look_again(detector, source, box, stretch)[0] for box in beside)])
        seen = np.vstack([seen, rough, found.boxes])
        for box, second_score in zip(*found):
            # Seen close, many a boulder looks like a wreck, so every look has its say.
            scores = [first_score, second_score]
            if geometric_mean(scores) >= CHECKED_SCORE:
                box, further_scores = _check(detector, source, box, stretch)
                scores += further_scores
            power = WATER_POWER if "water_column" in source.doubts(rectangle(box)) else 1
            finds.append(Finds(box[None], np.array([geometric_mean(scores) ** power])))
    return join(finds)


def _look_again(
    detector: Detector, source: Source, rough: np.ndarray, stretch: float
) -> tuple[Finds, np.ndarray]:
    """Look closely at a rough (4,) box, which may hold only a part of a wreck, or several wrecks.

    Returns:
        One find or none, and the rough boxes (N, 4) of the other wrecks that the box holds.
    """
    box = rough
    for _ in range(MOST_LOOKS):
        window = window_around(box, ZOOM, source.shape, stretch)
        [seen] = detector.look(source, [window])
        shared = overlap(box, seen.boxes)
        if not (shared > 0.3).any():
            return join([]), np.empty((0, 4))
        best = int(np.argmax(seen.scores * shared))
        latest = seen.boxes[best]
        is_cut = _cut_sides(latest, window, source)
        is_settled = iou(box, latest[None])[0] > SETTLED and not is_cut.any()
        if is_settled or seen.scores[best] < CANDIDATE_SCORE:
            break
        width, height = latest[2:] - latest[:2]
        box = latest + GROWTH * is_cut * (-width, -height, width, height)
    is_beside = (overlap(rough, seen.boxes) > INSIDE) & (overlap(latest, seen.boxes) < 0.3)
    return seen.take([best]), seen.boxes[is_beside & (seen.scores >= CHECKED_SCORE)]


def _check(
    detector: Detector, source: Source, box: np.ndarray, stretch: float
) -> tuple[np.ndarray, list[float]]:
    """Look at a (4,) box upside down, close and wide. Return a better box, and both scores."""
    windows = [window_around(box, zoom, source.shape, stretch) for zoom in (ZOOM, WIDE_ZOOM)]
    close, wide = (_same(box, seen) for seen in detector.look(source, windows, turned=True))
    return (box + close[0]) / 2, [close[1], wide[1]]


def _same(box: np.ndarray, seen: Finds) -> tuple[np.ndarray, float]:
    """The box and the score that another look gives the wreck in a (4,) box."""
    overlaps = iou(box, seen.boxes)
    if not (overlaps > 0.2).any():
        return box, LOWEST_SCORE
    best = np.argmax(overlaps * seen.scores)
    return seen.boxes[best], seen.scores[best]


def _cut_sides(box: np.ndarray, window: Window, source: Source) -> np.ndarray:
    """Whether each of a box's four edges lies at a side of its window where the input goes on."""
    height, width = source.shape
    own, whole = into_window(np.array([box, (0, 0, width, height)]), window)
    return (np.abs(own - 0.5) > 0.47) & (np.abs(whole - 0.5) > 0.53)


def merge(parts: list[Finds]) -> Finds:
    """The best find on each wreck, from lists that may hold it or its parts many times."""
    finds = join(parts)
    is_open, kept = np.ones(len(finds.scores), bool), []
    for index, box in enumerate(finds.boxes):
        if is_open[index]:
            kept.append(index)
            is_open &= overlap(box, finds.boxes) <= INSIDE
    return finds.take(kept)
