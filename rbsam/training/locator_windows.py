"""What the locator learns from: windows on targets that have masks, and prompts on any window.

A box is x_min, y_min, x_max, y_max in edges.
"""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from rbsam.data.files import find_files
from rbsam.data.images import read_grey
from rbsam.data.masks import read_labels
from rbsam.data.prompts import tight_box
from rbsam.data.scene import rotate, smooth_noise
from rbsam.data.simulate import simulate_tile
from rbsam.data.source import ArraySource, Window
from rbsam.detection.boxes import shared_area
from rbsam.detection.windows import into_window, read_square, window_at
from rbsam.outline.locator_head import EDGE_BINS

SUFFIXES = (".png", ".jpg")
NEAR, FAR = (1.3, 2.8), (2.5, 12)  # how many times as large as its target a window is
SMALLEST = 0.07  # of a window: a smaller target is left to a closer window


class Scene(NamedTuple):
    """A picture with its targets."""

    grey: np.ndarray  # (H, W) uint8
    boxes: np.ndarray  # (N, 4)
    masks: list[np.ndarray]  # N of (H, W) bool


class Example(NamedTuple):
    """One window. Its positions are fractions of its sides."""

    grey: np.ndarray  # (SIDE, SIDE) uint8
    boxes: np.ndarray  # (N, 4), of which the first is the one that prompts aim at
    mask: np.ndarray | None  # (EDGE_BINS, EDGE_BINS) of that target, from 0 to 1, if known


def masked_examples(masked: Path, empty: Path, count: int) -> Iterator[Example]:
    """Yield `count` seeded windows on targets whose masks are known. Most of them are no wrecks.

    Args:
        masked: A folder with images/ and masks/, in which each target has a value of its own.
        empty: A folder of pictures of seabed, on which boulders are simulated.
    """
    rng = np.random.default_rng(0)
    masked_paths = cycle(rng.permutation(np.array(find_files(masked / "images", SUFFIXES))))
    empty_paths = cycle(rng.permutation(np.array(find_files(empty, SUFFIXES))))

    def debris() -> Scene:
        path = next(masked_paths)
        labels = read_labels(masked / "masks" / path.name)
        masks = [labels == value for value in np.unique(labels) if value]
        return masked_scene(read_grey(path), masks)

    def wreck() -> Scene:
        grey, mask = simulate_tile(1000, int(rng.integers(2**20)), 0, 0, 256)
        return masked_scene(grey, [mask])

    def boulder() -> Scene:
        return with_boulder(read_grey(next(empty_paths)), rng)

    recipes = [*[(debris, NEAR)] * 5, *[(boulder, NEAR)] * 3, *[(wreck, NEAR)] * 2]
    recipes += [(debris, FAR), (boulder, FAR)]
    for number in range(count):
        make_scene, zoom = recipes[number % len(recipes)]
        yield draw_example(make_scene(), rng, zoom)


def masked_scene(grey: np.ndarray, masks: list[np.ndarray]) -> Scene:
    """A picture whose targets are given as masks."""
    boxes = [np.add(tight_box(mask), (0, 0, 1, 1)) for mask in masks]
    return Scene(grey, np.reshape(boxes, (-1, 4)), masks)


def with_boulder(seabed: np.ndarray, rng: np.random.Generator) -> Scene:
    """Real seabed with a simulated boulder or piece of debris, which mostly casts a shadow.

    Targets on these pictures also keep the head from telling targets by the look of the sonar.
    """
    seabed = seabed[:512, :512]
    height, width = seabed.shape
    length = np.exp(rng.uniform(np.log(5), np.log(min(height, width) / 5 + 6)))
    centre_x, centre_y = rng.uniform(0.25, 0.75, 2) * (width, height)
    y, x = np.ogrid[:height, :width]
    along, across = rotate(x - centre_x, y - centre_y, rng.uniform(0, np.pi))
    power, slimness = rng.choice([2, 2, 6]), np.exp(rng.uniform(0, 1.4))
    radius = (np.abs(along) ** power + np.abs(across * slimness) ** power) ** (1 / power) / length
    grain = smooth_noise(rng, int(2.5 * width / length), seabed.shape)
    mask = radius + rng.uniform(0, 0.2) * grain.clip(-2, 2) < 1

    shadow = np.zeros_like(mask)
    direction, axis = rng.choice([-1, 1]), int(rng.random() < 0.7)
    for step in range(0, int(length * rng.uniform(-0.5, 3)), 2):
        shadow |= np.roll(mask, direction * step, axis)
    is_in_shadow = ndimage.gaussian_filter((shadow & ~mask).astype(np.float32), 1)
    is_on_boulder = ndimage.gaussian_filter(mask.astype(np.float32), 0.8)
    level = np.median(seabed[mask])
    texture = rng.uniform(0.05, 0.35) * smooth_noise(rng, int(6 * width / length), seabed.shape)
    echo = (level + rng.uniform(35, 130)) * (1 + texture + 0.15 * rng.standard_normal(mask.shape))
    grey = seabed * (1 - rng.uniform(0.5, 0.95) * is_in_shadow)
    grey = grey * (1 - is_on_boulder) + echo * is_on_boulder
    return masked_scene(grey.clip(0, 255).astype(np.uint8), [mask])


def draw_example(scene: Scene, rng: np.random.Generator, zoom: tuple[float, float]) -> Example:
    """A window on one of the targets, `zoom` times as large."""
    order = rng.permutation(len(scene.boxes))
    low, high = scene.boxes[order[0]].reshape(2, 2)
    sides = (high - low) * ((high - low).max() / (high - low)) ** rng.uniform(0.3, 1)
    sides = sides * np.exp(rng.uniform(*np.log(zoom)) + rng.normal(0, 0.08, 2))
    centre = (low + high) / 2 + rng.uniform(-0.25, 0.25, 2) * np.abs(sides - (high - low))
    window = window_at(centre, sides, scene.grey.shape)

    grey = read_square(ArraySource(scene.grey), window) / 255
    grey = grey ** np.exp(rng.normal(0, 0.25)) * rng.uniform(0.7, 1.15)
    if rng.random() < 0.25:
        grey = grey * (1 + rng.uniform(0.05, 0.3) * smooth_noise(rng, 112, grey.shape))
    mask = _mask_in(scene.masks[order[0]], window)
    example = Example(
        (255 * grey.clip(0, 1)).astype(np.uint8), into_window(scene.boxes[order], window), mask
    )
    return turned(example, int(rng.integers(8)))


def _mask_in(mask: np.ndarray, window: Window) -> np.ndarray:
    cells = Image.fromarray(mask[window.slices].astype(np.float32))
    cells = cells.resize((2 * EDGE_BINS - 2,) * 2, Image.Resampling.BILINEAR)
    around_corners = np.pad(np.asarray(cells), 1, mode="edge")
    return around_corners.reshape(EDGE_BINS, 2, EDGE_BINS, 2).mean(axis=(1, 3))


def turn_map(cells: np.ndarray, way: int) -> np.ndarray:
    """A map (side, side, ...) in one of its eight orientations, which `way` numbers from 0."""
    cells = cells[:, ::-1] if way & 1 else cells
    cells = cells[::-1] if way & 2 else cells
    return np.ascontiguousarray(cells.swapaxes(0, 1) if way & 4 else cells)


def turned(example: Example, way: int) -> Example:
    """The example as `turn_map` turns it."""
    corners = example.boxes.reshape(-1, 2, 2)
    corners = np.where([way & 1, way & 2], 1 - corners[:, ::-1], corners)
    boxes = (corners[:, :, ::-1] if way & 4 else corners).reshape(-1, 4)
    mask = None if example.mask is None else turn_map(example.mask, way)
    return Example(turn_map(example.grey, way), boxes, mask)


def draw_prompt(example: Example, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """A (4,) box or point as a user might give it, and whether it is on the first target."""
    is_point = rng.random() < 0.4
    if not len(example.boxes) or rng.random() < 0.12:
        prompt = _prompt_on_nothing(example.boxes, is_point, rng)
        if prompt is not None:
            return prompt, False
    low, high = example.boxes[0].reshape(2, 2).clip(0, 1)
    sides = high - low
    if is_point or sides.max() < 0.25:  # a window that is laid on a box shows it larger
        return np.tile(_point_near(example, low, high, rng), 2), bool(sides.max() > SMALLEST)
    kind = rng.choice(["tight", "loose", "very loose", "cut"], p=[0.3, 0.47, 0.15, 0.08])
    least, most = {"tight": (0, 0), "very loose": (0, 0.7)}.get(kind, (0, 0.25))
    slack = rng.uniform(least, most, (2, 2)) + rng.normal(0, 0.01, (2, 2))
    if kind == "cut":
        slack[rng.integers(2), rng.integers(2)] = -rng.uniform(0.05, 0.5)
    return np.concatenate([low - slack[0] * sides, high + slack[1] * sides]).clip(0, 1), True


def _point_near(
    example: Example, low: np.ndarray, high: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Mostly a click on the target, and else a charted position that is somewhat off."""
    centre, sides = (low + high) / 2, high - low
    if rng.random() < 0.2:
        return (centre + rng.uniform(-0.35, 0.35, 2) * sides.max()).clip(0, 1)
    if example.mask is not None and (example.mask > 0.5).any():
        return rng.choice(np.argwhere(example.mask > 0.5))[::-1] / (EDGE_BINS - 1)
    return centre + rng.normal(0, 0.15, 2).clip(-0.4, 0.4) * sides


def _prompt_on_nothing(
    boxes: np.ndarray, is_point: bool, rng: np.random.Generator
) -> np.ndarray | None:
    """A prompt that keeps clear of all (N, 4) boxes, or None if there is no room for one."""
    room = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) * (0.25 if is_point else 0)
    kept_clear = boxes + room * (-1, -1, 1, 1)
    for _ in range(8):
        sides = rng.uniform(0.2, 0.6 if len(boxes) else 0.9, 2) * (not is_point)
        low = rng.uniform(0, 1 - sides)
        if not shared_area(np.concatenate([low, low + sides + 1e-3]), kept_clear).any():
            return np.concatenate([low, low + sides])
    return None
