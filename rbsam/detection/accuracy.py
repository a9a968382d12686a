"""How well finds agree with people's boxes: precision, recall and AP50."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbsam.detection.boxes import Finds, iou

LEAST_IOU = 0.5  # between a find and the wreck that it counts for


@dataclass(frozen=True)
class Matches:
    """The finds of all pictures, best first, and the wrecks that they were matched to.

    Attributes:
        pictures: (N,) the number of each find's picture.
        finds: Their boxes and scores.
        is_right: (N,) whether each is the best find on a wreck. All others are false alarms.
        wreck_scores: For each picture, the score of each wreck's find, or 0 if it has none.
    """

    pictures: np.ndarray
    finds: Finds
    is_right: np.ndarray
    wreck_scores: list[np.ndarray]

    @property
    def wrecks(self) -> int:
        """How many wrecks people boxed."""
        return sum(map(len, self.wreck_scores))

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The precision (N,) and the recall (N,) of each find together with all better ones."""
        right = np.cumsum(self.is_right)
        return right / np.arange(1, len(right) + 1), right / max(self.wrecks, 1)

    def average_precision(self) -> float:
        """AP50 in percent: the area under the curve's upper envelope, as Pascal VOC takes it."""
        precision, recall = self.curve()
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return float(100 * (envelope * np.diff(recall, prepend=0)).sum())


def match(finds: Sequence[Finds], wrecks: Sequence[np.ndarray]) -> Matches:
    """Match each picture's finds, which come best first, to its (N, 4) boxes."""
    pictures, is_right, wreck_scores = [], [], []
    for number, (found, boxes) in enumerate(zip(finds, wrecks, strict=True)):
        scores = np.zeros(len(boxes))
        for box, score in zip(found.boxes, found.scores):
            overlaps = np.where(scores > 0, 0, iou(box, boxes))
            pictures.append(number)
            is_right.append(overlaps.max(initial=0) >= LEAST_IOU)
            if is_right[-1]:
                scores[overlaps.argmax()] = score
        wreck_scores.append(scores)
    every = Finds(
        np.concatenate([found.boxes for found in finds]),
        np.concatenate([found.scores for found in finds]),
    )
    order = np.argsort(-every.scores, kind="stable")
    return Matches(
        np.array(pictures, int)[order],
        every.take(order),
        np.array(is_right, bool)[order],
        wreck_scores,
    )
