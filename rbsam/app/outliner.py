"""The model that answers boxes and clicks. It loads and runs in a process of its own."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from rbsam.app.processes import DIED, explain, start_process
from rbsam.app.setup import Setup
from rbsam.errors import UserError
from rbsam.survey.draft import Draft
from rbsam.survey.survey import Survey
from rbsam.survey.targets import Target

KEPT_DRAFTS = 16  # the embeddings of so many targets stay in memory

type Points = Sequence[Sequence[float]]


class Outliner:
    """The server's end of the model's process. Calls are answered in turn.

    Attributes:
        status: The model's `state` (loading, ready or failed), and a `message` if it failed.
    """

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._turns = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._preparing: Future | None = None
        self.status = {"state": "failed", "message": ""}
        self.load()

    def load(self) -> None:
        """Load the model, unless it is loaded or loading."""
        with self._lock:
            if self.status["state"] == "failed":
                self.status = {"state": "loading", "message": ""}
                self._process, self._pipe = start_process(_answer_calls, self._setup)
                self._turns.submit(self._await_model)

    def outline(
        self, image: str, place: Sequence[float], include: Points = (), exclude: Points = ()
    ) -> Target:
        """The target at a box or a point, with all its clicks. It waits for the model to load."""
        return self._turns.submit(self._call, image, tuple(place), include, exclude).result()

    def prepare(self, image: str, place: Sequence[float] = ()) -> None:
        """Open an input, and encode a place on it, ahead of the click that will need them."""
        if self._preparing:
            self._preparing.cancel()
        self._preparing = self._turns.submit(self._call, image, tuple(place), (), ())

    def close(self) -> None:
        """End the model's process."""
        self._process.kill()
        self._turns.shutdown(cancel_futures=True)
        self._process.join()

    def _await_model(self) -> None:
        try:
            failure = self._pipe.recv()
        except EOFError, OSError:
            failure = DIED
        self.status = {"state": "failed" if failure else "ready", "message": failure}

    def _call(self, *request: object) -> Target:
        if self.status["state"] == "ready":
            try:
                self._pipe.send(request)
                target, failure = self._pipe.recv()
            except EOFError, OSError:
                self.status = {"state": "failed", "message": DIED}
            else:
                if failure:
                    raise UserError(failure)
                return target
        raise UserError("The model is not loaded. You can still draw an outline by hand.")


def _answer_calls(pipe: Any, setup: Setup) -> None:
    """Load the model, say so or why not, and then answer each request."""
    try:
        survey = Survey(setup.input, **setup.reading)
        predictor = setup.load_predictor()
        # The first outline loads the locator and packs the weights, so no click should be it.
        speckle = np.random.default_rng(0).integers(0, 255, (128, 128), np.uint8)
        Survey(speckle).draft([40, 40, 90, 90], predictor)
    except Exception as error:
        pipe.send(explain(error))
        return
    pipe.send("")

    @lru_cache(KEPT_DRAFTS)
    def draft_at(image: str, place: tuple[float, ...]) -> tuple[Draft, Target]:
        draft = survey.draft(place, predictor, image)
        return draft, draft.target

    def answer(image: str, place: tuple, include: Points, exclude: Points) -> Target | None:
        if not place:
            survey.picture(image, box=[0, 0, 1, 1])  # opens it, and evens out its gain
            return None
        draft, without_clicks = draft_at(image, place)
        return (
            draft.refine(include or None, exclude or None) if include or exclude else without_clicks
        )

    while True:
        try:
            request = pipe.recv()
        except EOFError, OSError:
            return
        try:
            pipe.send((answer(*request), ""))
        except Exception as error:
            pipe.send((None, explain(error)))
