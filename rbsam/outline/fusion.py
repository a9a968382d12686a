"""One mask from several views of a box, without training.

SAM's own score picks badly among its masks on sonar. Here every mask of every view votes, by how
well it fits the box, and the cast shadow is cut away. All of it happens on one small grid laid
over the box, so the cost does not depend on the box's size.
"""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage

from rbsam.backbones.devices import autocast
from rbsam.backbones.model import Model, PromptBatch
from rbsam.backbones.repeats import SAM, Repeat
from rbsam.outline.views import View, Views

GRID = 96  # cells along each side of the box
SUREST = 8  # logits are clipped, so that no single mask outvotes the rest

# A mask's merit, in log weight; chosen on marine-debris's train and val, and on simulated wrecks.
REACH = 20  # for the share of the box's rows and columns that it touches, unless it is seabed
STABILITY = 5  # for keeping its area when the threshold moves
PRESSING = 40  # against the share of the box's rim that it covers: an outline only touches it
MOST_PRESSED = 0.3  # more counts no more, or a barge that fills its box would lose to its parts
SHADOW = 20  # against its share that lies in shadow

DARK = 0.35  # of the box's mean grey
GAP = 4  # cells: shadow does not pass through a gap in the hull narrower than twice this
BEYOND = 12  # cells: a cast shadow goes on at least this far outside the box
INSIDE = np.s_[BEYOND:-BEYOND, BEYOND:-BEYOND]


@torch.inference_mode()
def fused_mask(
    model: Model,
    repeat: Repeat,
    views: Views,
    grey: np.ndarray,
    box: ArrayLike,
    precision: str = "fp32",
) -> tuple[np.ndarray, float]:
    """The mask (H, W) for a box of pixel indices, and SAM's mean score for the masks that won."""
    mask = np.zeros(grey.shape, bool)
    indices = np.reshape(box, (2, 2)).round(3)  # map boxes arrive with rounding noise
    # From here on, (2, 2) corners are pixel edges: [[left, top], [right, bottom]].
    corners = np.clip(np.round(indices) + np.array([[0], [1]]), 0, grey.shape[::-1]).astype(int)
    (left, top), (right, bottom) = corners
    if left == right or top == bottom:
        return mask, 0.0
    logits, quality = map(
        np.concatenate,
        zip(*(view_logits(model, repeat, view, grey, corners, precision) for view in views)),
    )
    if not (np.isfinite(logits).all() and np.isfinite(quality).all()):
        return mask, np.nan
    scene = scene_of(grey, corners)
    fused, weights = vote(logits, cast_shadow(scene), salience(scene))
    restored = Image.fromarray(fused).resize(
        (right - left, bottom - top), Image.Resampling.BILINEAR
    )
    mask[top:bottom, left:right] = np.asarray(restored) > 0
    return mask, float(weights @ quality)


def view_logits(
    model: Model, repeat: Repeat, view: View, grey: np.ndarray, corners: np.ndarray, precision: str
) -> tuple[np.ndarray, np.ndarray]:
    """SAM's four masks over the box, (4, GRID, GRID), and its four scores."""
    sides = corners[1] - corners[0]
    extent = sides / (sides.max() * (1 + 2 * view.margin))  # the box's share of the window
    pixels = torch.from_numpy(_window(grey, corners, extent, view.size)).to(model.device)
    image = model.inputs([pixels.flip(-1) if view.mirror else pixels], view.size)
    with autocast(model.device.type, precision):
        embedding = model.image_encoder(image, repeat if view.repeat else SAM)
    box = torch.tensor(view.size * (1 + np.r_[-extent, extent]) / 2 - 0.5)
    [logits], [quality] = model.decode(
        embedding, PromptBatch(boxes=box[None]), (view.size, view.size)
    )
    # The box lies in the window's middle, so its cells are the window's, scaled by `extent`.
    scaling = np.diag(extent * (-1 if view.mirror else 1, 1)) @ np.eye(2, 3)
    cells = F.affine_grid(torch.tensor(scaling).float()[None], [1, 1, GRID, GRID], False)
    [on_grid] = F.grid_sample(logits[None].cpu(), cells, padding_mode="border", align_corners=False)
    return on_grid.numpy(), quality.cpu().numpy()


def vote(
    logits: np.ndarray, shadow: np.ndarray, salient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean (GRID, GRID) of logits (N, GRID, GRID), and the weights (N,)."""

    def area(masks: np.ndarray) -> np.ndarray:
        return masks.sum(axis=(1, 2))

    shaded = area((logits > 0) & shadow) / (area(logits > 0) + 1)
    logits = np.where(shadow, -SUREST, logits.clip(-SUREST, SUREST))
    masks = logits > 0
    # In a loose box, SAM also offers the seabed around the wreck, which reaches furthest. It lies
    # towards the box's sides, and stands out less than what it leaves.
    outer, rest = _rim(GRID, 16) & ~_rim(GRID, 4), ~masks & ~shadow
    is_seabed = (masks[:, outer].mean(axis=1) > masks.mean(axis=(1, 2))) & (
        area(salient * masks) * area(rest) <= area(salient * rest) * area(masks)
    )
    merit = (
        REACH * ~is_seabed * masks.any(axis=1).mean(axis=1) * masks.any(axis=2).mean(axis=1)
        + STABILITY * area(logits > 1) / (area(logits > -1) + 1)
        - PRESSING * masks[:, _rim(GRID)].mean(axis=1).clip(max=MOST_PRESSED)
        - SHADOW * shaded
    )
    weights = np.exp(merit - merit.max()).astype(np.float32)
    weights /= weights.sum()
    return np.tensordot(weights, logits, 1), weights


def scene_of(grey: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The box's cells and BEYOND more on each side, with the speckle smoothed."""
    side = GRID + 2 * BEYOND
    window = _window(grey, corners, np.full(2, GRID / side), side)
    return ndimage.gaussian_filter(window.astype(np.float32), 1)


def salience(scene: np.ndarray) -> np.ndarray:
    """How far each cell (GRID, GRID) is from the grey of the seabed around the box."""
    return np.abs(scene[INSIDE] - np.median(scene[_rim(len(scene), BEYOND)]))


def cast_shadow(scene: np.ndarray) -> np.ndarray:
    """The cells (GRID, GRID) of dark areas that run out of the box.

    A dark hold is enclosed by the hull, and a dark hull by the box, so neither counts.
    """
    disc = np.hypot(*np.ogrid[-GAP : GAP + 1, -GAP : GAP + 1]) <= GAP
    cores = ndimage.binary_erosion(scene < DARK * scene[INSIDE].mean(), disc, border_value=1)
    cast = ndimage.binary_propagation(cores & _rim(len(scene)), mask=cores)
    return ndimage.binary_dilation(cast, disc)[INSIDE]


def _rim(side: int, width: int = 1) -> np.ndarray:
    return np.pad(np.zeros((side - 2 * width,) * 2, bool), width, constant_values=True)


def _window(grey: np.ndarray, corners: np.ndarray, extent: np.ndarray, size: int) -> np.ndarray:
    """(size, size) uint8, of which the box takes the central share `extent`.

    Beyond the image, its edge pixels go on.
    """
    step = (corners[1] - corners[0]) / (extent * size)  # image pixels in a window pixel
    origin, limit = corners.mean(axis=0) - step * size / 2, np.array(grey.shape[::-1])
    first = np.minimum(np.ceil(-origin / step - 1e-6).clip(0), size // 2).astype(int)
    last = np.floor((limit - origin) / step + 1e-6).clip(first + 1, size).astype(int)
    source = np.clip(origin + step * [first, last], 0, limit)
    shown = Image.fromarray(grey).resize(
        tuple(last - first), Image.Resampling.BICUBIC, tuple(source.ravel())
    )
    return np.pad(np.asarray(shown), np.stack([first, size - last], axis=1)[::-1], mode="edge")
