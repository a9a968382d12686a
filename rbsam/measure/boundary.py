"""The pixel counts behind boundary IoU (Cheng et al., CVPR 2021)."""

import math
from collections.abc import Sequence

import numpy as np
lazy from scipy import ndimage

from rbsam.data.prompts import tight_box

WIDTH = 0.02  # of the boundary, as a share of the image's diagonal


def boundary_counts(masks: Sequence[np.ndarray], truth: np.ndarray) -> list[list[int]]:
    """Return [tp, fp, fn] of each mask's boundary against that of `truth`. All are (H, W) bool.

    A boundary is the pixels of a mask that lie within WIDTH of its outside, or of the image's edge.
    """
    width = max(1, round(WIDTH * math.hypot(*truth.shape)))
    left, top, right, bottom = map(int, tight_box(np.logical_or.reduce([truth, *masks])))

    def boundary(mask: np.ndarray) -> np.ndarray:
        crop = mask[top : bottom + 1, left : right + 1]
        return crop & ~ndimage.minimum_filter(crop, size=2 * width + 1, mode="constant")

    expected = boundary(truth)
    counts = []
    for found in map(boundary, masks):
        parts = found & expected, found & ~expected, ~found & expected
        counts.append([int(part.sum()) for part in parts])
    return counts
