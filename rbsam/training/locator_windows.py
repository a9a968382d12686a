"""The seeded windows that the locator learns from.

A box is x_min, y_min, x_max, y_max in edges.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from rbsam.data.images import read_grey
from rbsam.data.scene import smooth_noise
from rbsam.data.simulate import simulate_tile
from rbsam.data.source import ArraySource, Window
from rbsam.detection.windows import into_window, read_square, window_at
from rbsam.training import locator_scenes as scenes
from rbsam.training.locator_scenes import Scene, log_uniform

MASK_SIDE = 112  # cells along a window's mask
# The least and the most times that a window is as large as its target.
NEAR, AMONG_OTHERS, FAR = (1.45, 2.5), (1.8, 3.5), (2.5, 12)
ANYWHERE = None  # in place of those: a window that is laid without regard to the targets


class Example(NamedTuple):
    """One window. Its positions are fractions of its sides."""

    grey: np.ndarray  # (SIDE, SIDE) uint8
    boxes: np.ndarray  # (N, 4), of which the window was laid on the first
    masks: list[np.ndarray]  # N of (MASK_SIDE, MASK_SIDE) uint8: all zero if one is not known


def draw_examples(
    wrecks: Sequence[Scene], debris: Sequence[Path], seabeds: Sequence[Path]
) -> Iterator[Example]:
    """Yield the training windows. Each depends only on its recipe and its number.

    Args:
        wrecks: Real pictures with people's boxes.
        debris: Real pictures with people's masks, as `read_masked_scene` takes them.
        seabeds: Real pictures without a target.
    """
    outlined = [scene for scene in wrecks if scene.masks[0].any()]

    def wreck(number: int, rng: np.random.Generator) -> Scene:
        scene = wrecks[number % len(wrecks)]
        order = rng.permutation(len(scene.boxes))
        return Scene(scene.grey, scene.boxes[order], [scene.masks[index] for index in order])

    def real_debris(number: int, rng: np.random.Generator) -> Scene:
        scene = scenes.read_masked_scene(debris[number % len(debris)])
        return scenes.masked_scene(scene.grey, list(rng.permutation(scene.masks)))

    def seabed(number: int, rng: np.random.Generator) -> Scene:
        return scenes.masked_scene(read_grey(seabeds[number % len(seabeds)]), [])

    def even_seabed(number: int, rng: np.random.Generator) -> Scene:
        return scenes.masked_scene(scenes.even_seabed(rng), [])

    def moved_wrecks(number: int, rng: np.random.Generator, lengths: tuple[float, float]) -> Scene:
        chosen = [wreck(int(index), rng) for index in rng.integers(len(wrecks), size=5)]
        return scenes.with_wrecks(seabed(number, rng).grey, chosen, lengths, rng)

    def shadowed_wreck(number: int, rng: np.random.Generator) -> Scene:
        scene = outlined[int(rng.integers(len(outlined)))]
        if number % 2:
            scene = scenes.with_wrecks(seabed(number, rng).grey, [scene], (0.5, 0.9), rng)
        return scenes.with_shadow(scene, rng)

    def simulated_wreck(number: int, rng: np.random.Generator) -> Scene:
        grey, mask = simulate_tile(1000, int(rng.integers(2**20)), 0, 0, 256, number % 5 > 0)
        return scenes.masked_scene(grey, [mask])

    def simulated_object(number: int, rng: np.random.Generator) -> Scene:
        ground = even_seabed if number % 3 == 0 else seabed
        is_even = rng.random() < (0.75 if ground is even_seabed else 0.15)
        return scenes.with_object(ground(int(rng.integers(len(seabeds))), rng).grey, rng, is_even)

    def simulated_objects(number: int, rng: np.random.Generator) -> Scene:
        first = simulated_object(number, rng)
        second = scenes.with_object(first.grey, rng, is_even=number % 3 == 0)
        if (first.masks[0] & second.masks[0]).any():
            return first
        return scenes.masked_scene(second.grey, first.masks + second.masks)

    recipes: list[tuple[Callable[..., Scene], tuple[float, float] | None, int]] = [
        (wreck, NEAR, 5 * len(wrecks) // 2),
        (wreck, ANYWHERE, 200),
        (partial(moved_wrecks, lengths=(0.15, 0.45)), FAR, 170),
        (real_debris, NEAR, len(debris)),
        (real_debris, FAR, 70),
        (simulated_object, NEAR, 330),
        (simulated_object, FAR, 150),
        (simulated_wreck, NEAR, 150),
        (seabed, ANYWHERE, 3 * len(seabeds) // 2),
        (even_seabed, ANYWHERE, 24),
        (partial(moved_wrecks, lengths=(0.4, 0.8)), AMONG_OTHERS, 330),
        (simulated_objects, FAR, 90),
        (shadowed_wreck, AMONG_OTHERS, 600),
    ]
    for recipe_number, (make_scene, zoom, count) in enumerate(recipes):
        for number in range(count):
            rng = np.random.default_rng([recipe_number, number])
            yield draw_example(make_scene(number, rng), rng, zoom)


def draw_example(
    scene: Scene, rng: np.random.Generator, zoom: tuple[float, float] | None
) -> Example:
    """Draw a window on a scene's first target, with another gain and in another orientation.

    Args:
        scene: The picture and its targets.
        rng: The source of every random choice.
        zoom: The least and the most times that the window is as large as the target, or ANYWHERE.
    """
    window = _draw_window(scene, rng, zoom)
    grey = read_square(ArraySource(scene.grey), window) / 255
    grey = grey ** np.exp(rng.normal(0, 0.25)) * rng.uniform(0.7, 1.15)
    if rng.random() < 0.25:
        grey = grey * (1 + rng.uniform(0.05, 0.3) * smooth_noise(rng, 112, grey.shape))
    example = Example(
        (255 * grey.clip(0, 1)).astype(np.uint8),
        into_window(scene.boxes, window),
        [_reduced(mask[window.slices]) for mask in scene.masks],
    )
    return turned(example, int(rng.integers(8)))


def _reduced(mask: np.ndarray) -> np.ndarray:
    """The share of each cell (MASK_SIDE, MASK_SIDE) that an (H, W) mask covers, from 0 to 255."""
    cells = Image.fromarray(255 * mask.astype(np.uint8))
    return np.array(cells.resize((MASK_SIDE, MASK_SIDE), Image.Resampling.BILINEAR))


def _draw_window(
    scene: Scene, rng: np.random.Generator, zoom: tuple[float, float] | None
) -> Window:
    shape = scene.grey.shape
    if zoom is None or not len(scene.boxes):
        sides = min(*shape, 1024) * log_uniform(rng, 0.2, 1.2) * np.exp(rng.normal(0, 0.2, 2))
        return window_at(rng.uniform(0, shape[::-1]), sides, shape)
    low, high = scene.boxes[0].reshape(2, 2)
    size = high - low
    squareness = rng.uniform(0.3, 0.8) if zoom == NEAR else 1
    sides = size * (size.max() / size) ** squareness
    sides = sides * log_uniform(rng, *zoom) * np.exp(rng.normal(0, 0.08, 2))
    centre = (low + high) / 2 + rng.uniform(-0.2, 0.2, 2) * np.abs(sides - size)
    return window_at(centre, sides, shape)


def turn_map(cells: np.ndarray, way: int) -> np.ndarray:
    """Return a map (side, side, ...) in one of its eight orientations, numbered from 0 by `way`."""
    cells = cells[:, ::-1] if way & 1 else cells
    cells = cells[::-1] if way & 2 else cells
    return np.ascontiguousarray(cells.swapaxes(0, 1) if way & 4 else cells)


def turned(example: Example, way: int) -> Example:
    """Return the example as `turn_map` turns it."""
    corners = example.boxes.reshape(-1, 2, 2)
    corners = np.where([way & 1, way & 2], 1 - corners[:, ::-1], corners)
    boxes = (corners[:, :, ::-1] if way & 4 else corners).reshape(-1, 4)
    masks = [turn_map(mask, way) for mask in example.masks]
    return Example(turn_map(example.grey, way), boxes, masks)
