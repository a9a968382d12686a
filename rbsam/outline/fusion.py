"""One mask from several views of a box, without training.

SAM's own score picks badly among its masks on sonar. Here every mask of every view votes, by how
well it fits the box, and the cast shadow is cut away. `corners` and the grid's side G
are as in voting.py.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage

from rbsam.backbones.devices import autocast
from rbsam.backbones.encoder import Embedding
from rbsam.backbones.model import Model
from rbsam.backbones.repeats import SAM, Repeat
from rbsam.data.prompts import Prompt
from rbsam.outline.encoding import as_batch
from rbsam.outline.fusion_constants import CONSTANTS
from rbsam.outline.views import View, Views
from rbsam.outline.voting import (
    cast_shadow,
    clicked_cells,
    faded,
    held_shadow,
    obey,
    salience,
    smoothed_scene,
    square_around,
    vote,
)


class EncodedView(NamedTuple):
    """One view's embedding, and the square of the picture that it shows."""

    view: View
    embedding: Embedding
    centre: np.ndarray  # (2,) x, y
    side: float  # in the picture's pixels

    def fractions(self, points: np.ndarray) -> np.ndarray:
        """Return (N, 2) positions on the picture as fractions of the encoder's input."""
        offsets = (points - self.centre) / self.side
        return 0.5 + offsets * (-1 if self.view.mirror else 1, 1)

    def shows(self, corners: np.ndarray) -> bool:
        """Whether a box lies within this view."""
        return bool(np.abs(corners - self.centre).max() <= self.side / 2 + 1e-6)


class FusedViews:
    """The embeddings of several views of one box. It is an `Encoding`.

    Args:
        model: The frozen model.
        repeat: The blocks that run again, in the views that ask for it.
        views: The ways in which the box is shown to the model.
        grey: The picture (H, W), as uint8.
        box: x_min, y_min, x_max, y_max, as the indices of the first and last pixels inside.
        precision: fp32, fp16 or bf16, for the encoder's blocks.
    """

    def __init__(
        self,
        model: Model,
        repeat: Repeat,
        views: Views,
        grey: np.ndarray,
        box: ArrayLike,
        precision: str = "fp32",
    ) -> None:
        self.model, self.repeat, self.views = model, repeat, views
        self.grey, self.precision = grey, precision
        corners = _corners(box, grey.shape)
        has_pixels = (corners[1] > corners[0]).all()
        self.encoded = [self._encode(view, corners) for view in views if has_pixels]

    @torch.inference_mode()
    def outline(self, prompt: Prompt, hint: np.ndarray | float = 0) -> tuple[np.ndarray, float]:
        """Outline what a prompt's box holds, by a vote among the masks of the views that show it.

        The views are encoded again only if none of them shows the box. To outline a shadow, give
        a box around it and an include point on it. `hint` is the locator's logits (G, G). They
        are added to the vote's, and the `held_shadow` is then cut from the sum.

        Returns:
            The mask (H, W), which lies inside the box, and the model's mean score for the masks
            that won. The score is NaN if any of the model's output was not finite.
        """
        mask = np.zeros(self.grey.shape, bool)
        (left, top), (right, bottom) = corners = _corners(prompt.box, mask.shape)
        if left == right or top == bottom:
            return mask, 0.0
        if not any(encoded.shows(corners) for encoded in self.encoded):
            self.encoded = [self._encode(view, corners) for view in self.views]

        showing = [encoded for encoded in self.encoded if encoded.shows(corners)]
        by_view = [self._decode(encoded, corners, prompt) for encoded in showing]
        logits = np.concatenate([logits for logits, _ in by_view])
        quality = np.concatenate([quality for _, quality in by_view])
        if not (np.isfinite(logits).all() and np.isfinite(quality).all()):
            return mask, math.nan

        scene, clicks = smoothed_scene(self.grey, corners), clicked_cells(prompt, corners)
        shadow = _unclicked(cast_shadow(scene), clicks)
        fused, weights = vote(logits, shadow, salience(scene), clicks)
        if np.ndim(hint):
            fused = fused + faded(hint, clicks)
            fused[_unclicked(held_shadow(scene, fused > 0), clicks)] = -CONSTANTS.max_logit
        fused = obey(fused, clicks)
        box_size = (right - left, bottom - top)
        restored = Image.fromarray(fused).resize(box_size, Image.Resampling.BILINEAR)
        mask[top:bottom, left:right] = np.asarray(restored) > 0
        return mask, float(weights @ quality)

    @torch.inference_mode()
    def _encode(self, view: View, corners: np.ndarray) -> EncodedView:
        sides = corners[1] - corners[0]
        side = sides.max() * (1 + 2 * view.margin)
        pixels = torch.from_numpy(square_around(self.grey, corners, sides / side, view.size))
        images = self.model.inputs([pixels.flip(-1) if view.mirror else pixels], view.size)
        with autocast(self.model.device.type, self.precision):
            embedding = self.model.image_encoder(images, self.repeat if view.repeat else SAM)
        return EncodedView(view, embedding, corners.mean(axis=0), side)

    def _decode(
        self, encoded: EncodedView, corners: np.ndarray, prompt: Prompt
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logits (4, G, G) of one view's four masks over the box, and their scores (4,)."""
        size = encoded.view.size
        low, high = encoded.fractions(corners)
        left, top, right, bottom = np.sort([low, high], axis=0).ravel() * size - 0.5
        include, exclude = (
            encoded.fractions(np.reshape(points, (-1, 2)) + 0.5) * size - 0.5
            for points in (prompt.include, prompt.exclude)
        )
        in_view = as_batch([Prompt((left, top, right, bottom), include, exclude)])
        decoded = self.model.decode(encoded.embedding, in_view, (size, size))

        # `affine_grid` counts from -1 to 1, both over the box and over the view.
        (x_scale, y_scale), (x_shift, y_shift) = (high - low).tolist(), (low + high - 1).tolist()
        box_to_view = torch.tensor([[[x_scale, 0, x_shift], [0, y_scale, y_shift]]])
        side = CONSTANTS.grid_side
        cells = F.affine_grid(box_to_view, [1, 1, side, side], align_corners=False)
        logits = decoded.logits.cpu()
        on_grid = F.grid_sample(logits, cells, padding_mode="border", align_corners=False)
        return on_grid[0].numpy(), decoded.quality[0].cpu().numpy()


def _unclicked(shadow: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """The areas of a `shadow` (G, G) that hold no include point."""
    return shadow & ~ndimage.binary_propagation(shadow & (clicks > 0), mask=shadow)


def _corners(box: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    """The (2, 2) int `corners` of a box of pixel indices, cut to a picture."""
    indices = np.asarray(box).reshape(2, 2).round(3)  # map boxes arrive with rounding noise
    edges = np.round(indices) + np.array([[0, 0], [1, 1]])
    return np.clip(edges, 0, shape[::-1]).astype(int)
