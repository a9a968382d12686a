"""The locator: from a rough box or a point to the tight box of the target, if there is one.

SAM outlines well what a tight box holds, but it takes the seabed of a loose box for part of the
target, and one point does not tell it how large the target is. A box is x_min, y_min, x_max, y_max
in the pixel edges of an input.
"""

from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from scipy import ndimage
from torch import Tensor

from rbsam.backbones.devices import autocast
from rbsam.data.source import Source, Window
from rbsam.detection.features import Extractor, Features, standardise
from rbsam.detection.windows import into_window, out_of_window, read_square, window_at
from rbsam.outline.locator_constants import CONSTANTS, HEAD_FILE
from rbsam.outline.locator_head import RIM, SIDE, LocatorHead, frames_of, grey_maps
from rbsam.outline.voting import nearness
from rbsam.outline.window import box_around, grown, within

# Those that the head was trained on. They stay as they are when a user changes the detector's.
FEATURES = Features(
    repo="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    width=384,
    heads=6,
    blocks=(8, 12),
)


class Located(NamedTuple):
    """The locator's answer to one prompt."""

    box: np.ndarray  # (4,) where the target lies
    presence: float  # from 0 to 1: how sure the locator is that the prompt is on a target
    frame: np.ndarray  # (4,) the box that the next two cover
    edges: np.ndarray  # (4, SIDE) the chance of each column or row, for each side of the target
    mask: np.ndarray  # (SIDE, SIDE) the logits of the target's mask

    @property
    def is_target(self) -> bool:
        """Whether the prompt is on a target. If it is not, `box` is only a guess."""
        return self.presence >= CONSTANTS.min_presence

    @property
    def looseness(self) -> float:
        """Minus the logarithm of the chance that the target reaches all four sides of a box."""
        reaches_sides = self._ends_within(RIM + CONSTANTS.touching_cells)
        return float(-np.log(reaches_sides.clip(1e-4)).sum())

    @property
    def cut_chance(self) -> float:
        """The chance that the target goes on well past the likeliest side of the prompt's box."""
        return float(self._ends_within(CONSTANTS.outermost_cells).max())

    def hint_over(self, box: np.ndarray, side: int) -> np.ndarray:
        """Return the logits (side, side) to add to SAM's, on a grid over a (4,) box.

        They are the locator's own mask. It counts for less where the locator doubts the target, so
        SAM alone outlines a thing that is unlike all that the locator knows.
        """
        corner, size = self.frame[:2], self.frame[2:] - self.frame[:2]
        low, high = (SIDE * (box.reshape(2, 2) - corner) / size)[..., None]
        columns, rows = low + (high - low) * (np.arange(side) + 0.5) / side - 0.5
        cells = np.meshgrid(rows, columns, indexing="ij")
        logits = ndimage.map_coordinates(self.mask, cells, order=1, mode="nearest")
        return logits * min(self.presence / CONSTANTS.min_presence, 1)

    def _ends_within(self, cells: int) -> np.ndarray:
        """The chances (4,) that the target's sides lie within so many cells of the frame's."""
        return np.vstack([self.edges[:2, :cells], self.edges[2:, -cells:]]).sum(axis=1)


class Look(NamedTuple):
    """One window as the head takes it. Any number of prompts can be answered from it."""

    window: Window
    features: Tensor  # (1, h, w, channels)
    grey: Tensor  # (1, 2, GREY_SIDE, GREY_SIDE)


class Locator:
    """The shipped head on the frozen features of DINOv2-small, which is downloaded once.

    `precision` is that of DINOv2's blocks. The head always runs in fp32.
    """

    def __init__(self, device: torch.device, precision: str = "fp32") -> None:
        self.device, self.precision = device, precision
        self.extractor = Extractor(FEATURES, FEATURES.find_weights()).to(device)
        self.head = LocatorHead(FEATURES.channels).eval().to(device)
        self.head.load_state_dict(load_file(HEAD_FILE))

    def tighten(self, source: Source, box: np.ndarray) -> Located:
        """Move the sides of a (4,) box in to its target. A box that may well be tight stays."""
        box = _with_size(box)
        found = self._answer(self._look(source, _window_on(box, CONSTANTS.box_zoom, source)), box)
        is_loose = found.is_target and found.looseness > CONSTANTS.clearly_loose
        return found._replace(box=within(found.box, box) if is_loose else box)

    def find(self, source: Source, point: np.ndarray) -> Located:
        """Return the box of the target at or beside a (2,) point x, y, whatever its size."""
        prompt = np.tile(point, 2)
        look, found = self._search(source, point)

        # A window that suits the target shows its sides better, and whether it goes on.
        for _ in range(CONSTANTS.closer_looks):
            window = _window_on(box_around(found.box, point), CONSTANTS.point_zoom, source)
            if _shows_well(look.window, window):
                break
            look = self._look(source, window)
            found = self._answer(look, prompt)

        # The head places the sides better from a loose box than from a point.
        whole_input = np.array([0, 0, *source.shape[::-1]])
        loose = _with_size(within(grown(found.box, CONSTANTS.slack), whole_input))
        window = _window_on(loose, CONSTANTS.box_zoom, source)
        if not _shows_well(look.window, window):
            look = self._look(source, window)
        final = self._answer(look, loose)
        return final._replace(box=within(final.box, whole_input), presence=found.presence)

    def _search(self, source: Source, point: np.ndarray) -> tuple[Look, Located]:
        """Try windows of several sizes on a (2,) point, and return the surest with its answer."""
        sizes = np.outer(CONSTANTS.search_sides, (1, 1 / source.stretch(point[1])))
        tried = []
        for window in dict.fromkeys(window_at(point, size, source.shape) for size in sizes):
            look = self._look(source, window)
            found = self._answer(look, np.tile(point, 2))
            tried.append((look, found))
            if found.presence > CONSTANTS.sure_presence:
                break
        return max(tried, key=lambda pair: pair[1].presence)

    @torch.inference_mode()
    def _look(self, source: Source, window: Window) -> Look:
        """Run the frozen model on a window. This takes nearly all of the locator's time."""
        grey = torch.from_numpy(read_square(source, window))[None].to(self.device)
        with autocast(self.device.type, self.precision):
            features = self.extractor(grey)
        return Look(window, features, grey_maps(standardise(grey)))

    @torch.inference_mode()
    def _answer(self, look: Look, prompt: np.ndarray) -> Located:
        """Answer a (4,) prompt. A box without a size is a point."""
        prompts = torch.from_numpy(into_window(prompt[None], look.window)).float().to(self.device)
        answer = self.head(look.features, look.grey, prompts)
        frame = out_of_window(frames_of(prompts)[0].cpu().numpy(), look.window)
        edges, mask = answer.edges[0].softmax(dim=-1).cpu().numpy(), answer.mask[0].cpu().numpy()
        box, mask = _median_box(edges, frame), reaching(mask + CONSTANTS.mask_shift, edges)
        return Located(box, answer.presence.sigmoid().item(), frame, edges, mask)


def reaching(mask: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Raise the logits `mask` around its likeliest cell on each side that the `edges` give.

    A mask tends to stop short of a faint bow or a thin wing, which the edges do take in. The
    shapes are those of a `Located`.
    """
    medians = (edges.cumsum(axis=1) < 0.5).sum(axis=1)
    left, top, right, bottom = np.add(medians, (1, 1, -1, -1)).clip(0, SIDE - 1)  # a cell inside
    rows, columns = np.indices(mask.shape)
    is_inside = (left <= columns) & (columns <= right) & (top <= rows) & (rows <= bottom)
    if not is_inside.any():
        return mask
    raised = mask.copy()
    for is_on_side in (columns == left, rows == top, columns == right, rows == bottom):
        best = np.where(is_on_side & is_inside, mask, -np.inf).argmax()
        cell = np.array(np.unravel_index(best, mask.shape))
        lift = np.clip(CONSTANTS.side_logit - mask.flat[best], 0, CONSTANTS.most_lift)
        raised += lift * nearness(cell, SIDE, CONSTANTS.lift_radius)
    return raised


def _median_box(edges: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The (4,) box whose sides are the medians of the `edges` of a `Located` over its `frame`."""
    medians = [np.interp(0.5, chances.cumsum(), np.arange(SIDE) + 0.5) for chances in edges]
    fractions = np.add(medians, (0, 0, 1, 1)).reshape(2, 2) / SIDE
    return box_around(frame[:2] + fractions * (frame[2:] - frame[:2]))


def _with_size(box: np.ndarray) -> np.ndarray:
    """A (4,) box that is at least a pixel wide and high, so that it is not taken for a point."""
    return box_around(box, box[:2] + 1)


def _shows_well(seen: Window, wanted: Window) -> bool:
    """Whether a window that has been looked at can stand in for another."""
    shared = wanted.overlap(seen)
    if shared is None:
        return False
    is_covered = shared.width * shared.height > CONSTANTS.least_cover * wanted.width * wanted.height
    scale = min(wanted.width / seen.width, wanted.height / seen.height)
    return is_covered and scale > CONSTANTS.least_scale


def _window_on(box: np.ndarray, zoom: float, source: Source) -> Window:
    """A window `zoom` times as long as a box. It is less oblong, so a slim box gets more seabed."""
    centre = (box[:2] + box[2:]) / 2
    to_square_pixels = np.array([1, source.stretch(centre[1])])
    sides = np.maximum((box[2:] - box[:2]) * to_square_pixels, CONSTANTS.least_side)
    return window_at(centre, zoom * np.sqrt(sides * sides.max()) / to_square_pixels, source.shape)
