"""The tables that a report is made from, and the reason for any that is absent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rbsam.backbones.repeats import Repeat, label
from rbsam.data.prompts import Example
from rbsam.gtee.score import Score
from rbsam.gtee.search import SearchResult
from rbsam.gtee.selection import Selection
from rbsam.measure.cost import Timing
from rbsam.report.studies.stability import ReferencePool
from rbsam.tables import Components, Counts


class Unavailable(Exception):
    """Why a study cannot be made. Without `commands`, the data itself cannot support it."""

    def __init__(self, reason: str, *commands: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.commands = commands


def require[Part](part: Part | Unavailable) -> Part:
    """Return a part of the inputs, or raise the reason for its absence."""
    if isinstance(part, Unavailable):
        raise part
    return part


def require_several(units: np.ndarray | None, name: str) -> np.ndarray:
    """Return a table's `units`, called "folds" or "sites", if there are two or more to compare."""
    if units is None:
        raise Unavailable(f"No {name} are known. Name them with data.table or data.pattern.")
    if len(np.unique(units)) < 2:
        raise Unavailable(f"The images must come from two {name} or more.")
    return units


class Comparator(NamedTuple):
    """SonarSAM-LoRA under one recipe, each fold scored with the adapter that did not see it."""

    recipe: str  # in words
    ious: np.ndarray  # (fold, rule)
    notes: Sequence[str] = ()
    test_images: Sequence[str] | None = None  # if it is scored on the data's own test part alone


class BackboneResult(NamedTuple):
    """One backbone's choice, and its counts as far as they are stored."""

    name: str
    score: Score
    selection: Selection
    counts: Counts | None  # SAM and every candidate, or else SAM and the chosen block


@dataclass(frozen=True)
class ReportInputs:
    """The measured tables, and the settings under which they are analysed."""

    data: str
    data_cautions: Sequence[str]  # such as that it is simulated
    is_papers_data: bool  # AI4Shipwrecks, tiled as in the paper
    backbone: str
    image_size: int
    prompt: str  # its label, such as "tight"
    score: Score
    seed: int
    repeat: Repeat  # the model under study; it need not be the selected block
    cautions: Sequence[str]  # about the choice of `repeat`
    selection: Selection | Unavailable
    search: SearchResult | None
    reference: Components | Unavailable  # every candidate on the images that carry the selection
    pool: ReferencePool | Unavailable
    counts: Counts | Unavailable  # SAM and `repeat`, under `prompt` and then the standard prompts
    candidates: Counts | Unavailable  # SAM and then every candidate, under `prompt`
    fused: Counts | Unavailable | None  # `repeat` with fused views; None if no views are set
    changes: np.ndarray | Unavailable  # (target, rule, 4): pixels corrected and newly wrong
    examples: Sequence[Example] | Unavailable
    comparator: Comparator | Unavailable
    backbones: Sequence[BackboneResult | Unavailable]
    timings: Sequence[Timing] | Unavailable
    reruns: Sequence[Components] | Unavailable  # the first reference images, measured twice more

    @property
    def model(self) -> str:
        """`repeat` as the counts table names it, such as b1+b2."""
        return label(self.repeat)

    @property
    def repeat_name(self) -> str:
        """`repeat` as the page names it, such as B1+B2."""
        return self.model.upper()

    @property
    def precision(self) -> str:
        """What the selection and the counts were measured in, such as "fp16 and fp32"."""
        precisions = []
        if isinstance(self.selection, Selection):
            precisions.append(self.selection.components.precision)
        if isinstance(self.counts, Counts):
            precisions.append(self.counts.precision)
        return " and ".join(dict.fromkeys(precisions))
