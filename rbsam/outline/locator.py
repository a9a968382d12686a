"""The locator: from a rough box or a point to the tight box of the target, if there is one.

SAM outlines well what a tight box holds, but it takes the seabed of a loose box for part of the
target, and one point does not tell it how large the target is. A box is x_min, y_min, x_max, y_max
in the pixel edges of an input.
"""

from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file

from rbsam.data.source import Source, Window
from rbsam.detect.boxes import area
from rbsam.detect.features import Extractor, Features, standardise
from rbsam.detect.windows import into_window, out_of_window, read_square, window_at
from rbsam.outline.locator_constants import CONSTANTS, HEAD_FILE
from rbsam.outline.locator_head import LocatorHead, shrink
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

    @property
    def is_target(self) -> bool:
        """Whether the prompt is on a target. If it is not, `box` is only a guess."""
        return self.presence >= CONSTANTS.min_presence


class Locator:
    """The shipped head on the frozen features of DINOv2-small, which is downloaded once."""

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = device
        self.extractor = Extractor(FEATURES, FEATURES.find_weights()).to(device)
        self.head = LocatorHead(FEATURES.channels).eval().to(device)
        self.head.load_state_dict(load_file(HEAD_FILE))

    def tighten(self, source: Source, box: np.ndarray) -> Located:
        """Move the sides of a (4,) box in to its target. No side is ever moved out."""
        first = self._tighten_once(source, box)
        if area(first.box) > CONSTANTS.look_again_below * area(box):
            return first
        closer = within(grown(first.box, CONSTANTS.slack), box)
        return first._replace(box=self._tighten_once(source, closer).box)

    def find(self, source: Source, point: np.ndarray) -> Located:
        """Return the box of the target at or beside a (2,) point x, y, whatever its size."""
        prompt, stretch = np.tile(point, 2), source.stretch(point[1])
        sides = np.outer(CONSTANTS.search_sides, (1, 1 / stretch))
        answers = []
        for window in dict.fromkeys(window_at(point, size, source.shape) for size in sides):
            answers.append(self._look(source, window, prompt))
            if answers[-1].presence > CONSTANTS.sure_presence:
                break
        found = max(answers, key=lambda answer: answer.presence)

        # A window that suits the target shows its sides better, and whether it goes on.
        for _ in range(CONSTANTS.closer_looks):
            window = _window_on(box_around(found.box, point), CONSTANTS.point_zoom, source)
            earlier, found = found, self._look(source, window, prompt)
            if area(found.box) < CONSTANTS.still_growing * area(earlier.box):
                break
        return found

    def _tighten_once(self, source: Source, box: np.ndarray) -> Located:
        found = self._look(source, _window_on(box, CONSTANTS.box_zoom, source), box)
        # A side that would hardly move is left where the user put it.
        inward = (found.box - box) * (1, 1, -1, -1) / np.tile(box[2:] - box[:2] + 1e-9, 2)
        tightened = np.where(inward > CONSTANTS.least_move, found.box, box)
        if not found.is_target or (tightened[2:] - tightened[:2]).min() < 1:
            return found._replace(box=box)
        return found._replace(box=tightened)

    @torch.inference_mode()
    def _look(self, source: Source, window: Window, prompt: np.ndarray) -> Located:
        """The head's answer to a (4,) prompt in one window. A box without a size is a point."""
        grey = torch.from_numpy(read_square(source, window))[None].to(self.device)
        prompts = torch.from_numpy(into_window(prompt[None], window)).float().to(self.device)
        answer = self.head(self.extractor(grey), shrink(standardise(grey)), prompts)
        corners = np.sort(answer.boxes().cpu().numpy().reshape(2, 2), axis=0)
        return Located(out_of_window(corners.ravel(), window), answer.presence.sigmoid().item())


def _window_on(box: np.ndarray, zoom: float, source: Source) -> Window:
    """A window `zoom` times as long as a box. It is less oblong, so a slim box gets more seabed."""
    centre = (box[:2] + box[2:]) / 2
    to_square_pixels = np.array([1, source.stretch(centre[1])])
    sides = np.maximum((box[2:] - box[:2]) * to_square_pixels, CONSTANTS.least_side)
    return window_at(centre, zoom * np.sqrt(sides * sides.max()) / to_square_pixels, source.shape)
