"""All that a report is made from, and why any part of it is absent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from rbsam.data.prompts import Example
from rbsam.gtee.score import Score
from rbsam.gtee.selection import Selection
from rbsam.measure.cost import Timing
from rbsam.report.studies.candidates import candidate_gains
from rbsam.tables import Components, Counts

T = TypeVar("T")
UNKNOWN = "No {} are known. Name them with data.table or data.pattern."


class Missing(Exception):
    """Why a study cannot be made. Without `commands`, the data itself cannot support it."""

    def __init__(self, reason: str, *commands: str) -> None:
        super().__init__(reason)
        self.reason, self.commands = reason, commands


def need(part: T | Missing) -> T:
    """A part of the evidence that a study cannot do without."""
    if isinstance(part, Missing):
        raise part
    return part


class Comparator(NamedTuple):
    """SonarSAM-LoRA, each fold scored with the adapter that did not see it."""

    ious: np.ndarray  # (fold, rule)
    image_sizes: set[int]
    epochs: set[int]


class Backbone(NamedTuple):
    """One backbone's choice, and its scores as far as they are stored."""

    name: str
    score: Score
    block: int
    counts: Counts | None  # SAM and every candidate, or else SAM and the chosen block


@dataclass(frozen=True)
class Evidence:
    """The measured tables, and the settings under which they are analysed."""

    data: str
    simulated: bool
    backbone: str
    image_size: int
    score: Score
    seed: int
    block: int  # the selected one; the paper's while no selection is stored
    selection: Selection | Missing
    pool: Components | Missing
    counts: Counts | Missing  # SAM and `block` at least, with tight boxes
    candidates: Counts | Missing  # SAM, then every candidate
    prompts: Counts | Missing  # SAM and `block`, under the standard prompts
    changes: np.ndarray | Missing  # (target, rule, 4): pixels corrected and newly wrong
    examples: Sequence[Example] | Missing
    comparator: Comparator | Missing
    backbones: Sequence[Backbone | Missing]
    timings: Sequence[Timing] | Missing
    twice: Sequence[Components] | Missing
    is_papers_data: bool = False  # AI4Shipwrecks, tiled as in the paper

    @property
    def model(self) -> str:
        """`block`, as the counts table names it."""
        return f"b{self.block}"

    def candidate_gains(self) -> np.ndarray:
        """Each candidate's IoU less SAM's (block, rule), as a mean over folds."""
        table = need(self.candidates)
        return candidate_gains(table, table.folds).mean(axis=0)


def several(units: np.ndarray | None, name: str) -> np.ndarray:
    """The folds or sites of a table, for a study that compares them."""
    if units is None:
        raise Missing(UNKNOWN.format(name))
    if len(np.unique(units)) < 2:
        raise Missing(f"The images must come from two {name} or more.")
    return units
