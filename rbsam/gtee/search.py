"""GTEE for several repeats: extend a model by one extra execution at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rbsam.backbones.repeats import SAM, Extra, Repeat, extended
from rbsam.gtee.selection import Selection


class Step(NamedTuple):
    """One extension, scored against the model that it extends."""

    base: Repeat
    extra: Extra
    Q: float
    confidence: float  # the share of resamples in which it is the best extension of `base`

    @property
    def repeat(self) -> Repeat:
        """The model after this step."""
        return extended(self.base, self.extra)


class SearchResult(NamedTuple):
    """The best sequence of steps, and every step that was scored."""

    path: tuple[Step, ...]
    tried: list[Step]

    @property
    def repeat(self) -> Repeat:
        """The model at the end of the path."""
        return self.path[-1].repeat if self.path else SAM


@dataclass(frozen=True)
class Search:
    """A beam search for the steps with the largest sum of Q. A width of 1 makes it greedy."""

    depth: int = 0  # the most steps; 0 asks for no search
    span: int = 1  # the most blocks that one step repeats
    width: int = 1  # the models that go on after each step

    def run(self, rank: Callable[[Repeat], Selection]) -> SearchResult:
        """Search with `rank`, which scores every extension of a model. A positive Q helps."""
        beam: dict[Repeat, tuple[Step, ...]] = {SAM: ()}
        best: tuple[Step, ...] = ()
        tried: list[Step] = []
        for _ in range(self.depth):
            longer_paths = []
            for base, path in beam.items():
                ranked = rank(base)
                for extra, Q, votes in zip(ranked.blocks, ranked.scores, ranked.votes):
                    step = Step(base, extra, float(Q), float(votes))
                    tried.append(step)
                    if Q > 0:
                        longer_paths.append((*path, step))
            beam = {}
            for path in sorted(longer_paths, key=_total, reverse=True):
                if len(beam) < self.width:
                    beam.setdefault(path[-1].repeat, path)  # two orders may lead to one model
            best = max([best, *beam.values()], key=_total)
        return SearchResult(best, tried)


def _total(path: Sequence[Step]) -> float:
    return sum(step.Q for step in path)
