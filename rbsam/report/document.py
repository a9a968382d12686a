"""The parts of a report, before they take the form of HTML, CSV, LaTeX or PDF."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.figure import Figure

from rbsam.report.evidence import Missing

RULE_NAMES = ("Token-0", "Best-score")  # in the order of tables.RULES
BEST = 1
NONE = "n/a"


@dataclass(frozen=True)
class Value:
    """A number, and the format in which people see it. A CSV file gets all its digits."""

    number: float | None
    spec: str = ".2f"

    def __str__(self) -> str:
        return NONE if self.number is None else format(self.number, self.spec)


Cell = str | int | Value
Rows = dict[str, Sequence[Cell]]  # by label


def values(numbers: Iterable[Any], spec: str = ".2f") -> list[Value]:
    """Several numbers in one format."""
    return [Value(number, spec) for number in numbers]


def points(numbers: Iterable[Any]) -> list[Value]:
    """Changes of IoU, with their sign."""
    return values(numbers, "+z.2f")


@dataclass
class Table:
    """Rows by their label. `published` holds the paper's figures, by column and then by row."""

    name: str
    caption: str
    header: Sequence[str]  # the labels' column first
    rows: Mapping[str, Sequence[Cell]]
    folded: bool = False  # long, so the page shows it on request
    published: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def paired(self, label: str) -> list[tuple[Cell, str]]:
        """A row's cells, each with the paper's figure or an empty text."""
        theirs = (self.published.get(column, {}).get(label, "") for column in self.header[1:])
        return list(zip(self.rows[label], theirs, strict=True))

    def flat(self) -> list[list[Cell]]:
        """The header and the rows, with the paper's figures in columns of their own."""
        columns: list[list[Cell]] = [[self.header[0], *self.rows]]
        for name, pairs in zip(self.header[1:], zip(*map(self.paired, self.rows))):
            ours, theirs = zip(*pairs)
            columns.append([name, *ours])
            if any(theirs):
                columns.append([f"{name} (paper)", *theirs])
        return [list(row) for row in zip(*columns)]


def rule_table(name: str, caption: str, rows: Mapping[str, Sequence[Cell]]) -> Table:
    """A table with one column for each decoding rule."""
    return Table(name, caption, ["Measure", *RULE_NAMES], rows)


@dataclass(frozen=True)
class Plot:
    """A figure, drawn when it is written."""

    name: str
    caption: str
    draw: Callable[[], Figure]
    imagery: bool = False  # shows sonar images, which may be confidential


@dataclass
class Section:
    """One study: what it found, and the tables and figures that show it."""

    finding: str
    parts: Sequence[Table | Plot]
    notes: Sequence[str] = ()
    lacks: Sequence[Missing] = ()  # rows that had to be left out
    published: str = ""  # where the paper has this study, and how it differs

    @property
    def tables(self) -> list[Table]:
        return [part for part in self.parts if isinstance(part, Table)]

    @property
    def plots(self) -> list[Plot]:
        return [part for part in self.parts if isinstance(part, Plot)]
