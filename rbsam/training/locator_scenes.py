"""The pictures that the locator learns from: real ones, and simulated objects on seabed.

A box is x_min, y_min, x_max, y_max in pixel edges.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from rbsam.data.images import read_grey
from rbsam.data.masks import read_labels
from rbsam.data.prompts import tight_box
from rbsam.data.scene import rotate, smooth_noise
from rbsam.detection.boxes import shared_area
from rbsam.detection.windows import into_window, out_of_window
from rbsam.outline.window import EDGES_TO_INDICES, grown, window_of

LARGEST_SEABED = 448  # pixels along a side of the piece on which an object is laid


class Scene(NamedTuple):
    """A picture with its N targets."""

    grey: np.ndarray  # (H, W) uint8
    boxes: np.ndarray  # (N, 4)
    masks: list[np.ndarray]  # N of (H, W) bool. An empty mask stands for one that is not known.


def masked_scene(grey: np.ndarray, masks: list[np.ndarray]) -> Scene:
    """Return the scene of an (H, W) uint8 picture whose targets are given as (H, W) masks."""
    masks = [mask for mask in masks if mask.any()]
    boxes = [tight_box(mask) + EDGES_TO_INDICES for mask in masks]
    return Scene(grey, np.reshape(boxes, (-1, 4)), masks)


def read_masked_scene(path: Path) -> Scene:
    """Read a picture in images/, and its namesake in masks/, in which each value is one target."""
    labels = read_labels(path.parent.with_name("masks") / path.name)
    return masked_scene(read_grey(path), [labels == value for value in np.unique(labels) if value])


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def even_seabed(rng: np.random.Generator) -> np.ndarray:
    """Simulate a square uint8 picture of one grey, with anything from no speckle to a lot."""
    side = int(rng.integers(128, LARGEST_SEABED))
    return _as_grey(rng.uniform(20, 130) * _speckle(rng, (side, side)))


def with_object(seabed: np.ndarray, rng: np.random.Generator, is_even: bool) -> Scene:
    """Lay a simulated block, cylinder, boulder or piece of debris on an (H, W) uint8 seabed.

    Targets on pictures of real seabed also keep the locator from going by the look of the sonar.

    Args:
        seabed: The picture, of which a piece is used.
        rng: The source of every random choice.
        is_even: Whether the object has one grey and sharp edges, as a container may have.
    """
    size = np.minimum(seabed.shape, LARGEST_SEABED)
    top, left = rng.integers(0, seabed.shape - size + 1)
    seabed = seabed[top : top + size[0], left : left + size[1]]
    radius = log_uniform(rng, 6, size.min() / 5 + 7)
    mask = _object_mask(seabed.shape, radius, rng, is_even)

    shadow = np.zeros_like(mask)
    direction, axis = rng.choice([-1, 1]), int(rng.random() < 0.7)
    shadow_length = radius * rng.uniform(-2 if is_even else -0.5, 3)  # below zero, there is none
    for step in range(int(shadow_length)):
        shadow |= np.roll(mask, direction * step, axis)

    echo = (np.median(seabed[mask]) + rng.uniform(35, 170)) * _speckle(rng, seabed.shape)
    blur = 0 if is_even else rng.uniform(0.5, 1.2)
    if not is_even:
        texture = smooth_noise(rng, int(rng.uniform(1.5, 6) * size[1] / radius), seabed.shape)
        echo *= 1 + rng.uniform(0.05, 0.35) * texture
    in_shadow = ndimage.gaussian_filter((shadow & ~mask).astype(np.float32), blur)
    on_object = ndimage.gaussian_filter(mask.astype(np.float32), blur)
    shaded = seabed * (1 - rng.uniform(0.5, 0.97) * in_shadow)
    return masked_scene(_as_grey(shaded * (1 - on_object) + echo * on_object), [mask])


def with_wrecks(
    seabed: np.ndarray, wrecks: list[Scene], lengths: tuple[float, float], rng: np.random.Generator
) -> Scene:
    """Lay real wrecks, with their shadows, on a square of other seabed, as far as there is room.

    Args:
        seabed: An (H, W) uint8 picture, of which a piece is used.
        wrecks: The scenes whose first targets are taken.
        lengths: The least and the most of the square's side that a wreck's patch takes.
        rng: The source of every random choice.
    """
    side = LARGEST_SEABED
    piece = min(*seabed.shape, 2 * side)
    top, left = rng.integers(0, np.subtract(seabed.shape, piece) + 1)
    grey = _resized(seabed[top : top + piece, left : left + piece], (side, side))
    boxes, masks = np.empty((0, 4)), []
    for wreck in wrecks:
        window = window_of(grown(wreck.boxes[0], rng.uniform(0.2, 0.45)), wreck.grey.shape)
        size = np.array([window.width, window.height])
        size = np.ceil(size / size.max() * side * log_uniform(rng, *lengths)).astype(int)
        places = np.tile(rng.integers(0, side - size, (30, 2)), 2) + np.pad(size, (2, 0))
        free = [place for place in places if not shared_area(grown(place, -0.08), boxes).any()]
        if not free:
            continue
        place = window_of(free[0], grey.shape)
        _blend(grey[place.slices], _resized(wreck.grey[window.slices], size))
        boxes = np.vstack([boxes, out_of_window(into_window(wreck.boxes[0], window), place)])
        masks.append(np.zeros(grey.shape, bool))
        masks[-1][place.slices] = _resized(wreck.masks[0][window.slices], size) > 0.5
    return Scene(_as_grey(grey), boxes, masks)


def with_shadow(scene: Scene, rng: np.random.Generator) -> Scene:
    """Give a scene's first target a simulated shadow, mostly on one of its long sides.

    Some of people's boxes take in a shadow, so real pictures alone do not teach to leave it out.
    """
    width, height = scene.boxes[0, 2:] - scene.boxes[0, :2]
    turns = 2 * int(rng.integers(2)) + ((width > height) == (rng.random() < 0.85))
    grey, mask = np.rot90(scene.grey, turns), np.rot90(scene.masks[0], turns)  # it falls rightwards
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return scene
    # The shadow's length in each row follows the target's height, which falls towards its ends.
    along = np.linspace(0, 1, len(rows))
    heights = np.interp(along, np.linspace(0, 1, 12), rng.normal(1, rng.uniform(0, 0.25), 12))
    heights *= np.sin(np.pi * along).clip(0) ** rng.uniform(0, 0.8)
    lengths = (heights * mask.sum(axis=1).max() * log_uniform(rng, 0.25, 1.2))[:, None]
    columns = np.arange(mask.shape[1])
    behind = columns - (mask[rows] * columns).max(axis=1, keepdims=True)  # pixels past the target
    is_dark = (behind > 0) & (behind < lengths)
    if rng.random() < 0.5:  # sound passes between the ribs, or under a rail
        is_open = (np.sin(along * rng.uniform(8, 60)) > rng.uniform(-0.9, 0.5))[:, None]
        is_dark &= ~is_open | (np.abs(behind - 0.85 * lengths) > 0.06 * lengths)
    shadow = np.zeros(mask.shape, np.float32)
    shadow[rows] = is_dark
    shadow = ndimage.gaussian_filter(shadow, rng.uniform(0.3, 1.5)) * rng.uniform(0.75, 1)
    shadow[np.rot90(np.any(scene.masks, axis=0), turns)] = 0
    return scene._replace(grey=np.rot90(_as_grey(grey * (1 - shadow)), -turns).copy())


def _blend(place: np.ndarray, patch: np.ndarray) -> None:
    """Lay `patch` on `place` at a like brightness. It fades out, so that no seam shows."""
    gain = np.clip((np.median(place) + 10) / (np.median(patch) + 10), 0.6, 1.5)
    ramps = [(4 - 4 * np.abs(np.linspace(-1, 1, length))).clip(0, 1) for length in patch.shape]
    place += np.outer(*ramps) * (gain * patch - place)


def _object_mask(
    shape: tuple[int, ...], radius: float, rng: np.random.Generator, is_even: bool
) -> np.ndarray:
    """A mask of `shape` with one ellipse or rectangle, or else with several that overlap."""
    height, width = shape
    y, x = np.ogrid[:height, :width]
    centre = rng.uniform(0.3, 0.7, 2) * (width, height)
    mask = np.zeros(shape, bool)
    mask[int(centre[1]), int(centre[0])] = True
    part_count = 1 if is_even else rng.choice([1, 1, 2, 3, 4])
    for _ in range(part_count):
        is_upright = is_even and rng.random() < 0.5
        angle = float(rng.choice([0, np.pi / 2])) if is_upright else rng.uniform(0, np.pi)
        along, across = rotate(x - centre[0], y - centre[1], angle)
        slimness = log_uniform(rng, 1 if part_count == 1 else 2.5, 6)
        along, across = np.abs(along), np.abs(across) * min(slimness, radius / 2)
        is_block = rng.random() < (0.75 if is_even else 0.3)
        distance = np.maximum(along, across) if is_block else np.hypot(along, across)
        grain = smooth_noise(rng, int(2.5 * width / radius), shape).clip(-2, 2)
        roughness = 0 if is_even else rng.uniform(0, 0.2)
        mask |= distance / radius + roughness * grain < 1
        centre = np.flip(rng.choice(np.argwhere(mask)))  # the next part starts on this one
        radius *= rng.uniform(0.6, 0.9)
    return mask


def _speckle(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Factors of `shape` whose mean is 1."""
    deviation = log_uniform(rng, 0.02, 0.6)
    return rng.gamma(1 / deviation**2, deviation**2, shape)


def _resized(pixels: np.ndarray, size: np.ndarray | tuple[int, int]) -> np.ndarray:
    """An (H, W) picture as float32, at a `size` that is its width and height."""
    image = Image.fromarray(pixels.astype(np.float32))
    return np.array(image.resize((int(size[0]), int(size[1])), Image.Resampling.BILINEAR))


def _as_grey(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)
