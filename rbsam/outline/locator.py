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

from rbsam.data.source import Source, Window
from rbsam.detection.features import Extractor, Features, standardise
from rbsam.detection.windows import into_window, out_of_window, read_square, window_at
from rbsam.outline.locator_constants import CONSTANTS, HEAD_FILE
from rbsam.outline.locator_head import EDGE_BINS, LocatorHead, shrink
from rbsam.outline.plain import plain_target_at, plain_target_in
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

    box: np.ndarray  # (4,)
    presence: float  # from 0 to 1: how sure it is that the prompt is on a target
    window: Window  # what it looked at
    hint: np.ndarray  # (EDGE_BINS, EDGE_BINS) logits of a rough mask, from corner to corner of that

    @property
    def is_target(self) -> bool:
        """Whether the prompt is on a target. If it is not, `box` is only a guess."""
        return self.presence >= CONSTANTS.min_presence

    def hint_over(self, box: np.ndarray, side: int) -> np.ndarray:
        """The `hint` on a grid (side, side) over a (4,) box."""
        low, high = into_window(box, self.window).reshape(2, 2, 1) * (EDGE_BINS - 1)
        columns, rows = low + (high - low) * (np.arange(side) + 0.5) / side
        cells = np.meshgrid(rows, columns, indexing="ij")
        return ndimage.map_coordinates(self.hint, cells, order=1, mode="nearest")


class Locator:
    """The shipped head on the frozen features of DINOv2-small, which is downloaded once."""

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = device
        self.extractor = Extractor(FEATURES, FEATURES.find_weights()).to(device)
        self.head = LocatorHead(FEATURES.channels).eval().to(device)
        self.head.load_state_dict(load_file(HEAD_FILE))

    def tighten(self, source: Source, box: np.ndarray) -> Located:
        """Move the sides of a (4,) box in to its target, if the box is clearly loose.

        A box that may well be tight is left as it is, and its hint is weakened to nothing.
        """
        plain = plain_target_in(source, box)
        if plain is not None:
            return _certain(within(plain, box), source)
        window = _window_on(box, CONSTANTS.box_zoom, source)
        found, places = self._look(source, window, box)
        looseness = _looseness(places, into_window(box, window))
        found = found._replace(hint=found.hint * np.interp(looseness, CONSTANTS.hint_ramp, (0, 1)))

        inward = (found.box - box) * (1, 1, -1, -1)
        least_move = CONSTANTS.least_move * np.tile(box[2:] - box[:2], 2)
        tightened = np.where(inward > least_move, found.box, box)
        if looseness < CONSTANTS.clearly_loose or (tightened[2:] - tightened[:2]).min() < 1:
            return found._replace(box=box)
        return found._replace(box=tightened)

    def find(self, source: Source, point: np.ndarray) -> Located:
        """Return the box of the target at or beside a (2,) point x, y, whatever its size."""
        plain = plain_target_at(source, point)
        if plain is not None:
            return _certain(plain, source)
        prompt, stretch = np.tile(point, 2), source.stretch(point[1])
        sides = np.outer(CONSTANTS.search_sides, (1, 1 / stretch))
        answers = []
        for window in dict.fromkeys(window_at(point, size, source.shape) for size in sides):
            answers.append(self._look(source, window, prompt)[0])
            if answers[-1].presence > CONSTANTS.sure_presence:
                break
        found = max(answers, key=lambda answer: answer.presence)

        # A window that suits the target shows its sides better, and whether it goes on.
        for _attempt in range(CONSTANTS.closer_looks):
            window = _window_on(box_around(found.box, point), CONSTANTS.point_zoom, source)
            was_seen = window.overlap(found.window) == window
            if was_seen and window.width > CONSTANTS.similar_width * found.window.width:
                break
            found, _ = self._look(source, window, prompt)

        # The head places the sides better from a loose box than from a point.
        loose = within(grown(found.box, CONSTANTS.slack), np.array([0, 0, *source.shape[::-1]]))
        final, _ = self._look(source, _window_on(loose, CONSTANTS.box_zoom, source), loose)
        return final._replace(box=within(final.box, loose), presence=found.presence)

    @torch.inference_mode()
    def _look(
        self, source: Source, window: Window, prompt: np.ndarray
    ) -> tuple[Located, np.ndarray]:
        """The answer to a (4,) prompt in one window, and each side's chances (4, EDGE_BINS).

        A box without a size is a point.
        """
        grey = torch.from_numpy(read_square(source, window))[None].to(self.device)
        prompts = torch.from_numpy(into_window(prompt[None], window)).float().to(self.device)
        answer = self.head(self.extractor(grey), shrink(standardise(grey)), prompts)
        corners = np.sort(answer.boxes().cpu().numpy().reshape(2, 2), axis=0)
        box, presence = out_of_window(corners.ravel(), window), answer.presence.sigmoid().item()
        hint = CONSTANTS.hint_weight * answer.mask[0].cpu().numpy()
        return Located(box, presence, window, hint), answer.edges[0].softmax(dim=-1).cpu().numpy()


def _certain(box: np.ndarray, source: Source) -> Located:
    """A target that is known to fill its (4,) box, and needs no hint."""
    return Located(box, 1.0, _window_on(box, CONSTANTS.box_zoom, source), np.zeros((2, 2), "f4"))


def _looseness(places: np.ndarray, box: np.ndarray) -> float:
    """Minus the logarithm of the chance that the target comes within one bin of all four sides.

    Args:
        places: (4, EDGE_BINS) the chance of each place, for each of the target's sides.
        box: (4,) as fractions of the window.
    """
    bins_inward = (np.arange(EDGE_BINS) - box[:, None] * (EDGE_BINS - 1)) * [[1], [1], [-1], [-1]]
    reaches_side = (places * (1.5 - bins_inward).clip(0, 1)).sum(axis=1)
    return float(-np.log(reaches_side.clip(1e-4)).sum())


def _window_on(box: np.ndarray, zoom: float, source: Source) -> Window:
    """A window `zoom` times as long as a box. It is less oblong, so a slim box gets more seabed."""
    centre = (box[:2] + box[2:]) / 2
    to_square_pixels = np.array([1, source.stretch(centre[1])])
    sides = np.maximum((box[2:] - box[:2]) * to_square_pixels, CONSTANTS.least_side)
    return window_at(centre, zoom * np.sqrt(sides * sides.max()) / to_square_pixels, source.shape)
