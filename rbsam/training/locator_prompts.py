"""Random prompts, as users give them, on the locator's training windows.

A prompt is x_min, y_min, x_max, y_max, as fractions of the window. One without a size is a point.
"""

import numpy as np

from rbsam.detection.boxes import area, shared_area
from rbsam.training.locator_windows import MASK_SIDE, Example

POINT_SHARE, POINT_SHARE_AMONG_OTHERS = 0.3, 0.6  # of the prompts, on one target and on several
FIRST_SHARE = 0.4  # of the prompts aim at the window's first target, and the rest at any
MISS_SHARE = 0.12  # of the prompts on a window that shows a target
LEAST_VISIBLE = 0.15  # of a target's box: a window that shows less counts as not showing it
SMALLEST = 0.06  # of the window: a smaller target is left to a closer window
SMALLEST_BOXED = 0.25  # a smaller one gets only points, as a box's own window shows it larger
# Each kind of box, with its share and the most that a side is moved out, in lengths of the target.
BOX_KINDS = {
    "tight": (0.25, 0),
    "loose": (0.53, 0.25),
    "very loose": (0.12, 0.7),
    "cut": (0.1, 0.2),
}


def draw_prompt(example: Example, rng: np.random.Generator) -> tuple[np.ndarray, int | None]:
    """Return a (4,) box or point, and the index of the target that it is on, if any."""
    visible = example.boxes.clip(0, 1)
    shown = np.flatnonzero(area(visible) >= LEAST_VISIBLE * np.minimum(area(example.boxes), 1))
    is_point = rng.random() < (POINT_SHARE if len(shown) < 2 else POINT_SHARE_AMONG_OTHERS)
    if not len(shown) or rng.random() < MISS_SHARE:
        prompt = _prompt_on_nothing(visible[shown], is_point, rng)
        if prompt is not None:
            return prompt, None

    target = int(shown[0] if rng.random() < FIRST_SHARE else rng.choice(shown))
    low, high = visible[target].reshape(2, 2)
    sides = high - low
    if is_point or sides.max() < SMALLEST_BOXED:
        may_miss = len(shown) == 1  # among others, it could mean another target
        point = _point_near(example.masks[target], visible[target], may_miss, rng)
        return np.tile(point, 2), target if sides.max() > SMALLEST else None
    kind = str(rng.choice(list(BOX_KINDS), p=[share for share, _ in BOX_KINDS.values()]))
    slack = rng.uniform(0, BOX_KINDS[kind][1], (2, 2)) + rng.normal(0, 0.008, (2, 2))
    if kind == "cut":
        slack[rng.integers(2), rng.integers(2)] = -rng.uniform(0.1, 0.5)
    return np.concatenate([low - slack[0] * sides, high + slack[1] * sides]).clip(0, 1), target


def _point_near(
    mask: np.ndarray, box: np.ndarray, may_miss: bool, rng: np.random.Generator
) -> np.ndarray:
    """Mostly a click on the target, and else a charted position that is somewhat off."""
    centre, sides = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
    if may_miss and rng.random() < 0.2:
        return (centre + rng.uniform(-0.35, 0.35, 2) * sides.max()).clip(0, 1)
    cells = np.argwhere(mask > 127)
    if len(cells) and rng.random() < 0.45:
        return (np.flip(rng.choice(cells)) + 0.5) / MASK_SIDE
    return centre + rng.normal(0, 0.08, 2).clip(-0.4, 0.4) * sides


def _prompt_on_nothing(
    boxes: np.ndarray, is_point: bool, rng: np.random.Generator
) -> np.ndarray | None:
    """A prompt that keeps clear of all (N, 4) boxes, or None if there is no room for one."""
    room = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) * (0.25 if is_point else 0)
    kept_clear = boxes + room * (-1, -1, 1, 1)
    for _ in range(8):
        sides = rng.uniform(0.22, 0.6 if len(boxes) else 0.9, 2) * (not is_point)
        low = rng.uniform(0, 1 - sides)
        if not shared_area(np.concatenate([low, low + sides + 1e-3]), kept_clear).any():
            return np.concatenate([low, low + sides])
    return None
