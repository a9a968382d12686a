"""From any prompt on an input to its outline, which more points can then correct.

Boxes and points are in the input's pixel edges: the first pixel's centre is (0.5, 0.5).
"""

from dataclasses import replace

import numpy as np

from rbsam.data.boxes.annotation import NO_POINTS
from rbsam.data.prompts import Prompt
from rbsam.data.source import ArraySource, Source
from rbsam.outline import window as windows
from rbsam.outline.fusion_constants import CONSTANTS as FUSION
from rbsam.outline.locator_constants import CONSTANTS
from rbsam.outline.window import EDGES_TO_INDICES, Outline, box_around, grown, within
lazy from rbsam.outline.encoding import Encoding
lazy from rbsam.outline.locator import Located
lazy from rbsam.outline.predictor import Predictor


class Sketch:
    """One target while it is being outlined. It keeps its window's pixels and embeddings.

    Args:
        source: The input.
        predictor: The model.
        place: A (4,) box within the input, or a (2,) point on or beside the target.
        margin: The seabed on each side of the box, in lengths of its longer side. The default
            suits the predictor's views.

    Attributes:
        box: (4,) The box that holds the outline: the one given, or one around what was found.
        focus: (4,) The tight box within it, with which SAM is prompted.
        located: The locator's answer, if it was asked.
        window, view: The part of the input that the model is given, and its (h, w) uint8 pixels.
        encoding: The embeddings of `view`, once there is an outline. To outline something else
            in the view, such as the target's shadow, call `encoding.outline(prompt)` with what
            `prompt_in_view` makes of its box and a point on it. The encoder does not run again.
    """

    def __init__(
        self,
        source: Source,
        predictor: Predictor,
        place: np.ndarray,
        margin: float | None = None,
    ) -> None:
        self.source, self.predictor = source, predictor
        self.margin = windows.margin_for(predictor.views) if margin is None else margin
        self.whole_input = np.array([0.0, 0.0, *source.shape[::-1]])
        self.box = self.focus = place
        self.located: Located | None = None
        self.encoding: Encoding | None = None
        if len(place) == 2:
            self.located = predictor.locator.find(source, place)
            self.focus = self.located.box
            self.box = within(grown(self.focus, CONSTANTS.slack), self.whole_input).round()
        elif predictor.tighten:
            self.located = predictor.locator.tighten(source, place)
            self.focus = self.located.box
        self._read_around(self.box)

    def outline(self, include: np.ndarray = NO_POINTS, exclude: np.ndarray = NO_POINTS) -> Outline:
        """Outline the target. The points of earlier calls do not count.

        Args:
            include: (N, 2) points that are on the target. The box grows to hold them.
            exclude: (N, 2) points that are not.

        Raises:
            NotFiniteError: The model's score or mask is not a finite number.
        """
        box = within(_holding(self.box, include), self.whole_input)
        focus = within(_holding(self.focus, include), box)
        top, left, height, width = self.window
        if not np.array_equal(box, within(box, np.array([left, top, left + width, top + height]))):
            self._read_around(box)
        prompt = self.prompt_in_view(focus, include, exclude)
        hint = self.located.hint_over(focus, FUSION.grid_side) if self.located else 0

        def outliner(view: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, float]:
            if self.encoding is None:
                self.encoding = self.predictor.encode(view, np.array(prompt.box))
            return self.encoding.outline(prompt, hint)

        outline = windows.outline_in_view(box, self.source.shape, self.window, self.view, outliner)
        if self.located is None:
            return outline
        can_tell = self.located.is_target and np.array_equal(box, self.box)
        cut_chance = self.located.cut_chance if can_tell else None
        return replace(outline, is_on_target=self.located.is_target, cut_chance=cut_chance)

    def prompt_in_view(
        self, box: np.ndarray, include: np.ndarray = NO_POINTS, exclude: np.ndarray = NO_POINTS
    ) -> Prompt:
        """A (4,) box and (N, 2) points on the input, in the pixel indices of `view`."""
        return Prompt(
            windows.box_in_view(box, self.source.shape, self.window, self.view) - EDGES_TO_INDICES,
            windows.points_in_view(include, self.window, self.view) - 0.5,
            windows.points_in_view(exclude, self.window, self.view) - 0.5,
        )

    def _read_around(self, box: np.ndarray) -> None:
        self.window, self.view = windows.view_around(self.source, box, self.margin)
        self.encoding = None


def outline_prompt(
    grey: np.ndarray, prompt: Prompt, predictor: Predictor
) -> tuple[np.ndarray, float]:
    """The mask and the score for a prompt in the pixel indices of an (H, W) uint8 picture."""
    if prompt.box is not None and not predictor.tighten:
        return predictor.encode(grey, np.array(prompt.box)).outline(prompt)
    include, exclude = (np.reshape(xy, (-1, 2)) + 0.5 for xy in (prompt.include, prompt.exclude))
    if prompt.box is None:
        place = include[0]
    else:
        place = within(prompt.box + EDGES_TO_INDICES, np.array([0, 0, *grey.shape[::-1]]))
    outline = Sketch(ArraySource(grey), predictor, place).outline(include, exclude)
    return outline.mask_on(grey.shape), outline.quality


def _holding(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A (4,) box that holds (N, 2) points. Each side that must move goes a little past them."""
    room = np.maximum(CONSTANTS.slack * (box[2:] - box[:2]), 1)
    is_passed = box_around(box, points + 0.5, points - 0.5) != box
    return np.where(is_passed, box_around(box, points + room, points - room), box)
