"""GTEE for several repeats: extend a model by one extra execution at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rbsam.backbones.repeats import SAM, Extra, Repeat, extended
from rbsam.gtee.score import Selection


class Step(NamedTuple):
    """One extension, scored against the model that it extends."""

    base: Repeat
    extra: Extra
    Q: float
    confidence: float  # the share of resamples in which it is the best extension of `base`

    @property
    def repeat(self) -> Repeat:
        return extended(self.base, self.extra)


class Search(NamedTuple):
    """The best sequence of steps, and every step that was scored."""

    path: tuple[Step, ...]
    tried: list[Step]

    @property
    def repeat(self) -> Repeat:
        return self.path[-1].repeat if self.path else SAM


def search(
    rank: Callable[[Repeat], Selection], extras: Sequence[Extra], depth: int, width: int = 1
) -> Search:
    """The path of at most `depth` steps with the largest sum of Q. A width of 1 is greedy.

    `rank` scores `extras` on top of a model. A step helps if its Q is positive.
    """
    beam: dict[Repeat, tuple[Step, ...]] = {SAM: ()}
    best: tuple[Step, ...] = ()
    tried: list[Step] = []
    for _ in range(depth):
        longer = []
        for base, path in beam.items():
            ranked = rank(base)
            scored = zip(extras, ranked.scores.tolist(), ranked.votes.tolist())
            tried += (steps := [Step(base, *step) for step in scored])
            longer += [(*path, step) for step in steps if step.Q > 0]
        beam = {}
        for path in sorted(longer, key=_total, reverse=True):
            if len(beam) < width:
                beam.setdefault(path[-1].repeat, path)  # two orders may lead to one model
        best = max([best, *beam.values()], key=_total)
    return Search(best, tried)


def _total(path: Sequence[Step]) -> float:
    return sum(step.Q for step in path)
