"""Where a job sends its results besides the run folder. By default, nowhere."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rbsam.data.prompts import Example


class Tracker:
    """The tracker of `logger=none`: it keeps nothing."""

    def scalars(self, values: Mapping[str, float], step: int | None = None) -> None:
        """Numbers: final results, or points of a curve at `step`."""

    def table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """A table that holds no positions."""

    def plot(self, name: str, path: Path) -> None:
        """A PNG figure that holds no sonar imagery."""

    def examples(self, name: str, examples: Sequence[Example], step: int | None = None) -> None:
        """Sonar imagery with masks, which may be confidential."""

    def finish(self, failed: bool) -> None:
        """The job has ended."""
