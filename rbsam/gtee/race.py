"""The full table's choice for less work: candidates leave as soon as they are out of the race."""

from collections.abc import Callable, Sequence

import numpy as np

from rbsam.gtee.score import Score
from rbsam.gtee.selection import RESAMPLES
from rbsam.tables import Components

FIRST_ROUND = 16  # images; fewer cannot show how widely q varies
LEAST_CHANCE = 0.005  # a candidate with less chance than this of winning the full table leaves

type Measure = Callable[[Sequence[int], Sequence[int]], Components]  # of some images and blocks


def race(
    measure: Measure, images: int, blocks: Sequence[int], score: Score, seed: int = 0
) -> Components:
    """Measure in rounds, each with the candidates that can still win.

    Args:
        measure: gives the table of some image indices and some of `blocks`.
        images: how many images there are.
        blocks: the candidates.
        score: decides who can still win.
        seed: fixes the order of the images, and the simulated endings.

    Returns:
        The table of the images that the race took, with NaN where a candidate had already left.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(images).tolist()  # a folder's own order may well be by kind
    values = np.full((3, images, len(blocks)), np.nan)
    names: list[str] = []
    running = np.arange(len(blocks))  # the columns that are still in the race
    while True:
        start = len(names)
        round_size = start // 16 * 4 if start else FIRST_ROUND  # a quarter more, in whole batches
        stop = min(images, start + round_size)
        part = measure(order[start:stop], [blocks[column] for column in running.tolist()])
        values[:, start:stop, running] = part.g_local, part.D, part.M
        names += part.images.tolist()
        g_local, D, M = values[:, :stop]
        table = Components(np.array(names), g_local, D, M, None, part.precision, tuple(blocks))

        q = score.image_scores(table)[:, running]
        winners = score.choices(q, _endings(stop, images, rng))
        wins = np.bincount(winners, minlength=len(running))
        running = running[wins >= LEAST_CHANCE * RESAMPLES]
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
