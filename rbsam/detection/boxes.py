"""Scored boxes, and how much boxes overlap. A box is x_min, y_min, x_max, y_max in edges."""

from typing import NamedTuple

import numpy as np

from rbsam.data.source import Source


class Finds(NamedTuple):
    """What the detector found in one picture, best first."""

    boxes: np.ndarray  # (N, 4)
    scores: np.ndarray  # (N,) from 0 to 1

    def take(self, chosen: np.ndarray | list[int]) -> Finds:
        """The finds at these indices, or where this mask is true."""
        return Finds(self.boxes[chosen], self.scores[chosen])


class BoxedSource(NamedTuple):
    """An input with a person's box around each of its wrecks. Empty seabed has no boxes."""

    name: str
    source: Source
    boxes: np.ndarray  # (N, 4)


def join(parts: list[Finds]) -> Finds:
    """All finds of several lists, best first."""
    boxes = np.concatenate([np.empty((0, 4)), *(part.boxes for part in parts)])
    scores = np.concatenate([np.empty(0), *(part.scores for part in parts)])
    return Finds(boxes, scores).take(np.argsort(-scores, kind="stable"))


def area(boxes: np.ndarray) -> np.ndarray:
    """The areas (...) of boxes (..., 4)."""
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)


def shared_area(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The areas (N,) that a (4,) box has in common with each of (N, 4) boxes."""
    sides = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    return sides.clip(0).prod(axis=1)


def iou(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Intersection over union (N,) of a (4,) box with each of (N, 4) boxes."""
    shared = shared_area(box, boxes)
    return shared / np.maximum(area(box) + area(boxes) - shared, 1e-12)


def overlap(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For a (4,) box and each of (N, 4) boxes, the share (N,) of the smaller that lies in both."""
    return shared_area(box, boxes) / np.minimum(area(box), area(boxes)).clip(1e-12)
