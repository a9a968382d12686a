"""One target that a person corrects click by click."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rbsam.outline.sketch import Sketch
from rbsam.outline.window import Outline
from rbsam.survey.given_boxes import as_points
from rbsam.survey.placing import check_clicks
from rbsam.survey.targets import Target


class Draft:
    """What `Survey.draft` returns. It holds the embeddings of its window, a few megabytes.

    Attributes:
        target: The latest result.
        sketch: The kept window and embeddings, in the pixels of the input's whole mosaic.
    """

    target: Target

    def __init__(
        self, sketch: Sketch, offset: np.ndarray, measure: Callable[[Outline], Target]
    ) -> None:
        self.sketch, self._offset, self._measure = sketch, offset, measure

    def refine(self, include: ArrayLike | None = None, exclude: ArrayLike | None = None) -> Target:
        """Outline the target again, without running the encoder.

        Give all the points so far, since those of earlier calls do not count. So a click is undone
        by leaving it out. Only an include point beyond the kept views needs the encoder.

        Args:
            include: (N, 2) x, y in the input's pixels: points that are on the target.
            exclude: (N, 2) points that are not.
        """
        on_target = as_points(include, "include") + self._offset
        beside = as_points(exclude, "exclude") + self._offset
        check_clicks(on_target, beside, self.sketch.source)
        self.target = self._measure(self.sketch.outline(on_target, beside))
        return self.target
