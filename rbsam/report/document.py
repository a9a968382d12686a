"""The parts of a report, before they take the form of HTML, CSV, LaTeX or PDF."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.figure import Figure

from rbsam.report.inputs import Unavailable

RULE_NAMES = ("Token-0", "Best-score")  # in the order of tables.RULES
TOKEN_0, BEST = 0, 1  # their places on an axis of rules
RULE_HEADER = ("Measure", *RULE_NAMES)
GAIN_COLUMNS = ("Token-0 gain", "Best-score gain")
NO_VALUE = "n/a"


@dataclass(frozen=True)
class Number:
    """A number, and how the page shows it. A CSV file gets all its digits."""

    value: float | None
    spec: str = ".2f"  # a format; its z keeps the minus off a number that rounds to zero

    def __str__(self) -> str:
        return NO_VALUE if self.value is None else format(self.value, self.spec)


type Cell = str | int | Number
type Rows = dict[str, Sequence[Cell]]  # by label


def numbers(values: Iterable[Any], spec: str = ".2f") -> list[Number]:
    """Return several numbers in one format."""
    return [Number(value, spec) for value in values]


def signed(values: Iterable[Any]) -> list[Number]:
    """Return changes, such as gains in IoU, to be shown with their sign."""
    return numbers(values, "+z.2f")


@dataclass
class Table:
    """Rows of cells, each under a label."""

    name: str  # of its files
    caption: str
    header: Sequence[str]  # the labels' column first
    rows: Mapping[str, Sequence[Cell]]
    number: int | None = None  # of the same table in the paper
    folded: bool = False  # it is long, so the page shows it on request
    published: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by column and row

    def paired(self, label: str) -> list[tuple[Cell, str]]:
        """Return a row's cells, each with the paper's figure or an empty text."""
        theirs = [self.published.get(column, {}).get(label, "") for column in self.header[1:]]
        return list(zip(self.rows[label], theirs, strict=True))

    def flat(self) -> list[list[Cell]]:
        """Return the header and the rows, with the paper's figures in columns of their own."""
        columns: list[list[Cell]] = [[self.header[0], *self.rows]]
        for index, name in enumerate(self.header[1:]):
            columns.append([name, *(cells[index] for cells in self.rows.values())])
            theirs = [self.published.get(name, {}).get(label, "") for label in self.rows]
            if any(theirs):
                columns.append([f"{name} (paper)", *theirs])
        return [list(row) for row in zip(*columns)]


@dataclass(frozen=True)
class Plot:
    """A figure, which is drawn when it is written."""

    name: str  # of its files
    caption: str
    draw: Callable[[], Figure]
    number: int | None = None  # of the same figure in the paper
    imagery: bool = False  # it shows sonar images, which may be confidential


@dataclass
class Section:
    """What one study found, and the tables and figures that show it."""

    finding: str
    parts: Sequence[Table | Plot]
    notes: Sequence[str] = ()
    left_out: Sequence[Unavailable] = ()  # the reasons for rows or columns that are absent
    key_figures: Mapping[str, Cell] = field(default_factory=dict)  # for the first table, by label
    published: str = ""  # where the paper has this study, and how it differs

    @property
    def tables(self) -> list[Table]:
        """The parts that are tables."""
        return [part for part in self.parts if isinstance(part, Table)]

    @property
    def plots(self) -> list[Plot]:
        """The parts that are figures."""
        return [part for part in self.parts if isinstance(part, Plot)]


def unavailable_among(*parts: object) -> list[Unavailable]:
    """Return those parts of the inputs that are absent, for `Section.left_out`."""
    return [part for part in parts if isinstance(part, Unavailable)]
