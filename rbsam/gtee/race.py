"""The full table's choice for less work: candidates leave as soon as they are out of the race."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rbsam.gtee.score import RESAMPLES, Score
from rbsam.tables import Components

FIRST_ROUND = 16  # images; fewer cannot show how widely q varies
OUT = 0.005  # a candidate with less chance than this of winning the full table leaves

Measure = Callable[[Sequence[int], Sequence[int]], Components]  # of some images and blocks


def race(measure: Measure, images: int, blocks: int, score: Score, seed: int = 0) -> Components:
    """The table of the images that it took, with NaN where a candidate had already left."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(images).tolist()  # a folder's own order may well be by kind
    values = np.full((3, images, blocks), np.nan)
    running, names = np.arange(blocks), np.array([], str)
    while True:
        start = len(names)
        stop = min(images, start + start // 16 * 4 if start else FIRST_ROUND)
        part = measure(order[start:stop], running.tolist())
        values[:, start:stop, running] = part.g_local, part.D, part.M
        names = np.append(names, part.images)
        g_local, D, M = values[:, :stop]
        table = replace(part, images=names, g_local=g_local, D=D, M=M, sites=None)
        winners = score.choices(score.image_scores(table)[:, running], _endings(stop, images, rng))
        running = running[np.bincount(winners, minlength=len(running)) >= OUT * RESAMPLES]
        if len(running) == 1:
            return table


def _endings(measured: int, images: int, rng: np.random.Generator) -> np.ndarray:
    """Ways in which the table may end, (RESAMPLES, images): the Bayesian bootstrap.

    The measured images stay. Each further one copies any before it, so an ending is as uncertain
    as the measured images are few.
    """
    sets = np.tile(np.arange(images), (RESAMPLES, 1))
    for index in range(measured, images):
        sets[:, index] = sets[np.arange(RESAMPLES), rng.integers(index, size=RESAMPLES)]
    return sets
