"""Every study in the order of the page, the paper's figures beside them, and the conclusion."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import yaml

from rbsam.data.samples import FOLDS
from rbsam.report import on_accuracy, on_cost, on_selection, on_worth
from rbsam.report.document import Section
from rbsam.report.evidence import Evidence, Missing
from rbsam.report.studies.accuracy import cautions, differences
from rbsam.tables import RULES

CHAPTERS: dict[str, dict[str, Callable[[Evidence], Section]]] = {
    "Accuracy": {
        "Main result": on_accuracy.main,
        "Tests by fold": on_accuracy.fold_tests,
        "Tests by site": on_accuracy.site_tests,
        "Examples": on_accuracy.examples,
        "Looser boxes": on_accuracy.prompts,
    },
    "The choice of block": {
        "Selection": on_selection.selection,
        "Score rules": on_selection.score_rules,
        "Reference size": on_selection.reference_size,
        "Reference composition": on_selection.composition,
        "Constants": on_selection.constants,
    },
    "What the choice is worth": {
        "Score against IoU": on_worth.score_against_iou,
        "Leave one site out": on_worth.left_out,
        "Fixed and random repeats": on_worth.fixed_repeats,
        "Backbones": on_worth.backbones,
    },
    "What the repeat changes": {
        "Corrected and newly wrong pixels": on_accuracy.pixels,
        "Energy by fold": on_accuracy.energy_by_fold,
        "Energy by image": on_accuracy.energy_by_image,
    },
    "Cost": {"Time and memory": on_cost.cost, "Repeatability": on_cost.repeatability},
}
# The studies whose findings make up the conclusion.
CONCLUSION = ("selection", "main", "fold_tests", "site_tests", "score_against_iou", "constants")


class Study(NamedTuple):
    """A section, and its place on the page."""

    name: str
    chapter: str
    title: str
    section: Section


class Gap(NamedTuple):
    """What one reason keeps out of the report, and the commands that would supply it."""

    reason: str
    commands: tuple[str, ...]
    studies: list[str]


@dataclass(frozen=True)
class Report:
    """What the page says, from top to bottom."""

    headline: str
    findings: list[str]
    published: str  # the paper's own conclusion, on its data
    cautions: list[str]
    studies: list[Study]
    gaps: list[Gap]


def build_report(e: Evidence) -> Report:
    """Make every study that the evidence supports."""
    studies = []
    gaps: dict[str, Gap] = {}

    def leave_out(what: str, missing: Missing) -> None:
        gap = gaps.setdefault(missing.reason, Gap(missing.reason, missing.commands, []))
        gap.studies.append(what)

    for chapter, makers in CHAPTERS.items():
        for title, make in makers.items():
            try:
                section = make(e)
            except Missing as missing:
                leave_out(title, missing)
                continue
            studies.append(Study(make.__name__, chapter, title, section))
            for lack in section.lacks:
                leave_out(f"{title} (in part)", lack)
    theirs = _add_published(studies, e.backbone) if e.is_papers_data else ""
    found = {study.name: study.section.finding for study in studies}
    findings = [found[name] for name in CONCLUSION if name in found]
    return Report(_headline(e), findings, theirs, _cautions(e), studies, list(gaps.values()))


def _add_published(studies: list[Study], backbone: str) -> str:
    """Give the sections the paper's figures, and return its conclusion."""
    text = Path(__file__).with_name("published.yaml").read_text(encoding="utf-8")
    paper = yaml.load(text, yaml.BaseLoader)  # as text, so that 26.60 keeps its zero
    for published in (paper[key] for key in (backbone, "all") if key in paper):
        for name, _, _, section in studies:
            section.published = published["notes"].get(name, section.published)
            for table in section.tables:
                table.published = published["tables"].get(table.name, table.published)
    return paper.get(backbone, {}).get("conclusion", "")


def _headline(e: Evidence) -> str:
    """A gain or a loss is claimed only on five folds, where every interval of both rules agrees."""
    if isinstance(e.counts, Missing):
        if isinstance(e.selection, Missing):
            return "Nothing has been measured on this data yet."
        return f"GTEE selects block B{e.block}. Its effect on the masks has not been measured."
    by_rule = [differences(e.counts, e.model, rule, seed=e.seed) for rule in RULES]
    signs = {gain.sign for means in by_rule for gain in means.values() if gain.low is not None}
    token_0, best = (means["fold_mean"].mean for means in by_rule)
    if signs in ({1}, {-1}) and len(set(e.counts.folds)) == FOLDS:
        return (
            f"Repeating block B{e.block} {'raises' if best > 0 else 'lowers'} IoU by "
            f"{abs(best):.1f} points with best-score masks, and by {abs(token_0):.1f} with token-0."
        )
    return (
        f"Repeating block B{e.block} changes IoU by {best:+.1f} points with best-score masks and "
        f"{token_0:+.1f} with token-0, but the evidence is not conclusive."
    )


def _cautions(e: Evidence) -> list[str]:
    notes = []
    if e.simulated:
        notes.append("The data is simulated. These figures say nothing about real sonar.")
    if not isinstance(e.selection, Missing):
        notes += e.selection.cautions()
    elif not isinstance(e.counts, Missing):
        notes.append(f"No selection is stored. B{e.block} is the paper's choice for {e.backbone}.")
    if e.backbone != "vit_b":
        notes.append("The paper picked the constants for ViT-L and ViT-H after seeing its labels.")
    if not isinstance(e.counts, Missing):
        notes += cautions(e.counts)
        notes.append("Boxes are taken from the masks: this measures outlining, not detection.")
    if e.is_papers_data and e.image_size != 1024:
        notes.append(f"The paper scores masks at 1024 px, and this report at {e.image_size}.")
    return notes
