"""The vote among SAM's masks for one box, and what it reads from the picture.

All of it happens on one small grid laid over the box, so the cost does not depend on the box's
size. G below is that grid's side, and `corners` are the box's pixel edges, as
[[left, top], [right, bottom]].
"""

import numpy as np
from PIL import Image
from scipy import ndimage

from rbsam.data.prompts import Prompt
from rbsam.outline.fusion_constants import (
    CLICK_LOGIT,
    CLICK_RADIUS,
    CLICK_WEIGHT,
    CONSTANTS,
    FADE_RADIUS,
)
from rbsam.outline.locator_constants import CONSTANTS as LOCATOR


def clicked_cells(prompt: Prompt, corners: np.ndarray) -> np.ndarray:
    """Return the box's cells (G, G): 1 at an include point, -1 at an exclude point, and else 0."""
    side = CONSTANTS.grid_side
    clicks = np.zeros((side, side), np.float32)
    for points, sign in ((prompt.include, 1), (prompt.exclude, -1)):
        fractions = (np.reshape(points, (-1, 2)) + 0.5 - corners[0]) / (corners[1] - corners[0])
        is_in_box = ((fractions >= 0) & (fractions < 1)).all(axis=1)
        columns, rows = (fractions[is_in_box] * side).astype(int).T
        clicks[rows, columns] = sign
    return clicks


def obey(logits: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """Return logits (G, G), bent around any of the `clicked_cells` that they contradict."""
    for row, column in np.argwhere(clicks):
        if clicks[row, column] * logits[row, column] < 1:
            pull = nearness(np.array([row, column]), len(logits), CLICK_RADIUS)
            logits = logits + pull * (CLICK_LOGIT * clicks[row, column] - logits[row, column])
    return logits


def faded(hint: np.ndarray | float, clicks: np.ndarray) -> np.ndarray | float:
    """Return the locator's logits (G, G), faded around any `clicked_cells` that they contradict."""
    for cell in np.argwhere(clicks * hint < 0):
        hint = hint * (1 - nearness(cell, len(clicks), FADE_RADIUS))
    return hint


def nearness(cell: np.ndarray, side: int, radius: float) -> np.ndarray:
    """Return a bell (side, side) that is 1 at a (2,) row and column. `radius` is its deviation."""
    rows, columns = np.arange(side, dtype=np.float32) - cell[:, None].astype(np.float32)
    return np.exp(-0.5 * (np.hypot.outer(rows, columns) / radius) ** 2)


def vote(
    logits: np.ndarray, shadow: np.ndarray, salient: np.ndarray, clicks: np.ndarray | int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Average some masks, each weighted by how well it fits the box.

    Args:
        logits: The masks' logits (N, G, G).
        shadow: The cells (G, G) that are cut from every mask, from `cast_shadow`.
        salient: How much each cell (G, G) stands out, from `salience`.
        clicks: The user's points (G, G), from `clicked_cells`.

    Returns:
        The mean logits (G, G), and the weights (N,), which add up to 1.
    """
    shadow_share = _area((logits > 0) & shadow) / (_area(logits > 0) + 1)
    limit = CONSTANTS.max_logit
    logits = np.where(shadow, -limit, logits.clip(-limit, limit))
    masks = logits > 0

    reach = masks.any(axis=1).mean(axis=1) * masks.any(axis=2).mean(axis=1)
    reach[_is_seabed(masks, shadow, salient)] = 0
    shift = CONSTANTS.stability_logit
    stability = _area(logits > shift) / (_area(logits > -shift) + 1)
    rim_share = masks[:, _rim(len(shadow))].mean(axis=1)  # a true outline only touches the rim
    merit = (
        CONSTANTS.reach_weight * reach
        + CONSTANTS.stability_weight * stability
        - CONSTANTS.rim_weight * rim_share.clip(max=CONSTANTS.max_rim_share)
        - CONSTANTS.shadow_weight * shadow_share
        + CLICK_WEIGHT * _area(masks * clicks)
    )
    weights = np.exp(merit - merit.max()).astype(np.float32)
    weights /= weights.sum()
    return np.tensordot(weights, logits, 1), weights


def _is_seabed(masks: np.ndarray, shadow: np.ndarray, salient: np.ndarray) -> np.ndarray:
    """Which masks (N,) are the seabed around the wreck, which SAM also offers in a loose box.

    Such a mask lies towards the box's sides, and stands out less than what it leaves.
    """
    near, far = CONSTANTS.seabed_band
    band = _rim(len(shadow), far) & ~_rim(len(shadow), near)
    lies_outwards = masks[:, band].mean(axis=1) > masks.mean(axis=(1, 2))
    rest = ~masks & ~shadow
    # The two means are compared without dividing, since either area may be zero.
    is_duller = _area(salient * masks) * _area(rest) <= _area(salient * rest) * _area(masks)
    return lies_outwards & is_duller


def smoothed_scene(grey: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return the grey of the box's cells and of its surround, with the speckle smoothed."""
    side = CONSTANTS.grid_side + 2 * CONSTANTS.surround
    box_share = np.full(2, CONSTANTS.grid_side / side)
    scene = square_around(grey, corners, box_share, side)
    return ndimage.gaussian_filter(scene.astype(np.float32), CONSTANTS.smoothing)


def salience(scene: np.ndarray) -> np.ndarray:
    """Return how far each cell (G, G) of a `smoothed_scene` is from the grey around the box."""
    seabed = np.median(scene[_rim(len(scene), CONSTANTS.surround)])
    return np.abs(_inside_box(scene) - seabed)


def cast_shadow(scene: np.ndarray) -> np.ndarray:
    """Return the cells (G, G) of a `smoothed_scene`'s dark areas that run out of the box.

    A dark hold is enclosed by the hull, and a dark hull by the box, so neither counts.
    """
    disc = _disc(CONSTANTS.gap_radius)
    dark = scene < CONSTANTS.shadow_grey * _inside_box(scene).mean()
    cores = ndimage.binary_erosion(dark, disc, border_value=1)
    leaving = ndimage.binary_propagation(cores & _rim(len(scene)), mask=cores)
    return _inside_box(ndimage.binary_dilation(leaving, disc))


def held_shadow(scene: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the cells (G, G) of a `mask` that are a shadow which ends within its box.

    Such a shadow is a wide, black area at the mask's edge. A dark hold has the hull around it.
    `scene` is a `smoothed_scene`.
    """
    if not mask.any():
        return mask
    grey, disc = _inside_box(scene), _disc(CONSTANTS.gap_radius)
    black = mask & ndimage.binary_opening(grey < LOCATOR.black_share * grey[mask].mean(), disc)
    areas, count = ndimage.label(black)
    numbers, rims = np.arange(1, count + 1), areas * ~ndimage.binary_erosion(black)
    is_near_edge = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1] <= LOCATOR.edge_cells
    openness = ndimage.mean(is_near_edge, rims, numbers)
    shadow = np.isin(areas, numbers[openness > LOCATOR.least_openness])
    # The lit specks at a shadow's far end, and the fringe along it, go with it.
    pieces, _ = ndimage.label(ndimage.binary_opening(mask & ~shadow, iterations=2))
    is_large = np.bincount(pieces.ravel()) > LOCATOR.speck_share * mask.sum()
    body = ndimage.binary_dilation(is_large[pieces] & (pieces > 0), iterations=2) & ~shadow
    return ndimage.binary_propagation(shadow, mask=mask & ~body)


def _disc(radius: int) -> np.ndarray:
    offsets = np.arange(-radius, radius + 1)
    return np.hypot.outer(offsets, offsets) <= radius


def _area(masks: np.ndarray) -> np.ndarray:
    return masks.sum(axis=(1, 2))


def _inside_box(scene: np.ndarray) -> np.ndarray:
    inside = slice(CONSTANTS.surround, -CONSTANTS.surround)
    return scene[inside, inside]


def _rim(side: int, width: int = 1) -> np.ndarray:
    """The cells (side, side) that lie within `width` of a square's sides."""
    inner = side - 2 * width
    return np.pad(np.zeros((inner, inner), bool), width, constant_values=True)


def square_around(
    grey: np.ndarray, corners: np.ndarray, box_share: np.ndarray, size: int
) -> np.ndarray:
    """A square (size, size) uint8, of whose width and height the box takes the central `box_share`.

    Beyond the image, its edge pixels go on. Every pair below is x, y.
    """
    step = (corners[1] - corners[0]) / (box_share * size)  # image pixels in a pixel of the square
    origin = corners.mean(axis=0) - step * size / 2
    image_size = np.array(grey.shape[::-1])
    # The part of the square that lies on the image.
    first = np.minimum(np.ceil(-origin / step - 1e-6).clip(0), size // 2).astype(int)
    last = np.floor((image_size - origin) / step + 1e-6).clip(first + 1, size).astype(int)
    source = np.clip(origin + step * [first, last], 0, image_size)
    shown = Image.fromarray(grey).resize(
        tuple(last - first), Image.Resampling.BICUBIC, tuple(source.ravel())
    )
    (left, top), (right, bottom) = first, size - last
    return np.pad(np.asarray(shown), [(top, bottom), (left, right)], mode="edge")
