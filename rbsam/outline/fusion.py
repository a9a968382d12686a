"""One mask from several views of a box, without training.

SAM's own score picks badly among its masks on sonar. Here every mask of every view votes, by how
well it fits the box, and the cast shadow is cut away. All of it happens on one small grid laid
over the box, so the cost does not depend on the box's size. G below is that grid's side, and
`corners` are the box's pixel edges, as [[left, top], [right, bottom]].
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage

from rbsam.backbones.devices import autocast
from rbsam.backbones.model import Model, PromptBatch
from rbsam.backbones.repeats import SAM, Repeat
from rbsam.outline.fusion_constants import CONSTANTS
from rbsam.outline.views import View, Views


@torch.inference_mode()
def fused_mask(
    model: Model,
    repeat: Repeat,
    views: Views,
    grey: np.ndarray,
    box: ArrayLike,
    precision: str = "fp32",
) -> tuple[np.ndarray, float]:
    """Outline what one box holds, by a vote among the masks of several views.

    Args:
        model: The frozen model.
        repeat: The blocks that run again, in the views that ask for it.
        views: The ways in which the box is shown to the model.
        grey: The image (H, W), as uint8.
        box: x_min, y_min, x_max, y_max, as the indices of the first and last pixels inside.
        precision: fp32, fp16 or bf16, for the encoder's blocks.

    Returns:
        The mask (H, W), which lies inside the box, and the model's mean score for the masks that
        won. The score is NaN if any of the model's output was not finite.
    """
    mask = np.zeros(grey.shape, bool)
    indices = np.reshape(box, (2, 2)).round(3)  # map boxes arrive with rounding noise
    edges = np.round(indices) + np.array([[0, 0], [1, 1]])
    corners = np.clip(edges, 0, grey.shape[::-1]).astype(int)
    (left, top), (right, bottom) = corners
    if left == right or top == bottom:
        return mask, 0.0

    by_view = [view_logits(model, repeat, view, grey, corners, precision) for view in views]
    logits = np.concatenate([logits for logits, _ in by_view])
    quality = np.concatenate([quality for _, quality in by_view])
    if not (np.isfinite(logits).all() and np.isfinite(quality).all()):
        return mask, math.nan

    scene = smoothed_scene(grey, corners)
    fused, weights = vote(logits, cast_shadow(scene), salience(scene))
    box_size = (right - left, bottom - top)
    restored = Image.fromarray(fused).resize(box_size, Image.Resampling.BILINEAR)
    mask[top:bottom, left:right] = np.asarray(restored) > 0
    return mask, float(weights @ quality)


def view_logits(
    model: Model, repeat: Repeat, view: View, grey: np.ndarray, corners: np.ndarray, precision: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the logits (4, G, G) of one view's four masks over the box, and their scores (4,)."""
    sides = corners[1] - corners[0]
    box_share = sides / (sides.max() * (1 + 2 * view.margin))  # of the view's width and height
    pixels = torch.from_numpy(_square_around(grey, corners, box_share, view.size))
    images = model.inputs([pixels.flip(-1) if view.mirror else pixels], view.size)
    with autocast(model.device.type, precision):
        embedding = model.image_encoder(images, repeat if view.repeat else SAM)
    edges = view.size * np.concatenate([1 - box_share, 1 + box_share]) / 2
    prompts = PromptBatch(boxes=torch.from_numpy(edges - 0.5)[None])
    decoded = model.decode(embedding, prompts, (view.size, view.size))

    # The box lies in the view's middle, so its cells are the view's, scaled by `box_share`.
    x_scale, y_scale = box_share.tolist()
    scaling = torch.tensor([[[-x_scale if view.mirror else x_scale, 0, 0], [0, y_scale, 0]]])
    side = CONSTANTS.grid_side
    cells = F.affine_grid(scaling, [1, 1, side, side], align_corners=False)
    on_grid = F.grid_sample(decoded.logits.cpu(), cells, padding_mode="border", align_corners=False)
    return on_grid[0].numpy(), decoded.quality[0].cpu().numpy()


def vote(
    logits: np.ndarray, shadow: np.ndarray, salient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Average some masks, each weighted by how well it fits the box.

    Args:
        logits: The masks' logits (N, G, G).
        shadow: The cells (G, G) that are cut from every mask, from `cast_shadow`.
        salient: How much each cell (G, G) stands out, from `salience`.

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
    scene = _square_around(grey, corners, box_share, side)
    return ndimage.gaussian_filter(scene.astype(np.float32), CONSTANTS.smoothing)


def salience(scene: np.ndarray) -> np.ndarray:
    """Return how far each cell (G, G) of a `smoothed_scene` is from the grey around the box."""
    seabed = np.median(scene[_rim(len(scene), CONSTANTS.surround)])
    return np.abs(_inside_box(scene) - seabed)


def cast_shadow(scene: np.ndarray) -> np.ndarray:
    """Return the cells (G, G) of a `smoothed_scene`'s dark areas that run out of the box.

    A dark hold is enclosed by the hull, and a dark hull by the box, so neither counts.
    """
    radius = CONSTANTS.gap_radius
    offsets = np.arange(-radius, radius + 1)
    disc = np.hypot.outer(offsets, offsets) <= radius
    dark = scene < CONSTANTS.shadow_grey * _inside_box(scene).mean()
    cores = ndimage.binary_erosion(dark, disc, border_value=1)
    leaving = ndimage.binary_propagation(cores & _rim(len(scene)), mask=cores)
    return _inside_box(ndimage.binary_dilation(leaving, disc))


def _area(masks: np.ndarray) -> np.ndarray:
    return masks.sum(axis=(1, 2))


def _inside_box(scene: np.ndarray) -> np.ndarray:
    inside = slice(CONSTANTS.surround, -CONSTANTS.surround)
    return scene[inside, inside]


def _rim(side: int, width: int = 1) -> np.ndarray:
    """The cells (side, side) that lie within `width` of a square's sides."""
    inner = side - 2 * width
    return np.pad(np.zeros((inner, inner), bool), width, constant_values=True)


def _square_around(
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
