"""Every study in the order of the paper, and the conclusion that they allow."""

from dataclasses import dataclass
from typing import NamedTuple

from rbsam.data.samples import FOLDS
from rbsam.report.document import Plot, Section, Table
from rbsam.report.inputs import ReportInputs, Unavailable
from rbsam.report.paper import add_published_figures, comparison_table
from rbsam.report.sections import accuracy, candidates, cost, mechanism, selection
from rbsam.report.studies.accuracy import cautions, differences

CHAPTERS = {
    "The choice and its result": {
        "Selection": selection.selection,
        "Main result": accuracy.main,
        "Tests by fold": accuracy.fold_tests,
        "Tests by site": accuracy.site_tests,
        "Score against IoU": candidates.score_against_iou,
        "Leave one site out": candidates.left_out,
        "Examples": accuracy.examples,
    },
    "Ablations": {
        "Fixed and random repeats": candidates.fixed_repeats,
        "Score rules": selection.score_rules,
    },
    "Sensitivity": {
        "Reference size": selection.reference_size,
        "Reference composition": selection.composition,
        "Constants": selection.constants,
        "Looser boxes": accuracy.prompts,
    },
    "Cost": {"Repeatability": cost.repeatability, "Time and memory": cost.cost},
    "What the repeat changes": {
        "Corrected and newly wrong pixels": mechanism.pixels,
        "Energy by fold": mechanism.energy_by_fold,
        "Energy by image": mechanism.energy_by_image,
    },
    "Other models": {"Backbones": candidates.backbones},
}
# The studies whose findings make up the conclusion.
CONCLUSION = ("selection", "main", "fold_tests", "site_tests", "score_against_iou", "constants")


class Study(NamedTuple):
    """A section, and its place on the page."""

    name: str
    chapter: str
    title: str
    section: Section


class Omission(NamedTuple):
    """The studies that one reason keeps out of the report, and the commands that supply them."""

    reason: str
    commands: tuple[str, ...]
    studies: list[str]


@dataclass(frozen=True)
class Report:
    """What the page says, from top to bottom."""

    data: str
    data_cautions: list[str]
    headline: str
    findings: list[str]
    cautions: list[str]
    comparison: Table | None  # ours against the paper
    studies: list[Study]
    omissions: list[Omission]

    @property
    def tables(self) -> list[Table]:
        """Every table of the page."""
        first = [self.comparison] if self.comparison else []
        return first + [table for study in self.studies for table in study.section.tables]

    @property
    def plots(self) -> list[Plot]:
        """Every figure of the page."""
        return [plot for study in self.studies for plot in study.section.plots]


def build_report(inputs: ReportInputs) -> Report:
    """Make every study that the inputs support, and list the others with their reasons."""
    studies = []
    omissions: dict[str, Omission] = {}

    def omit(title: str, why: Unavailable) -> None:
        omission = omissions.setdefault(why.reason, Omission(why.reason, why.commands, []))
        omission.studies.append(title)

    for chapter, functions in CHAPTERS.items():
        for title, make_section in functions.items():
            try:
                section = make_section(inputs)
            except Unavailable as why:
                omit(title, why)
                continue
            studies.append(Study(make_section.__name__, chapter, title, section))
            for absent in section.left_out:
                omit(f"{title} (in part)", absent)
    sections = {study.name: study.section for study in studies}
    if inputs.is_papers_data:
        add_published_figures(inputs, sections)
    return Report(
        data=inputs.data,
        data_cautions=list(inputs.data_cautions),
        headline=_headline(inputs),
        findings=[sections[name].finding for name in CONCLUSION if name in sections],
        cautions=_cautions(inputs),
        comparison=comparison_table(inputs, sections),
        studies=studies,
        omissions=list(omissions.values()),
    )


def _headline(inputs: ReportInputs) -> str:
    """A gain or a loss is claimed only on five folds, where every interval of both rules agrees."""
    if isinstance(inputs.counts, Unavailable):
        if isinstance(inputs.selection, Unavailable):
            return "Nothing has been measured on this data yet."
        return (
            f"{selection.selector_name(inputs.score)} selects block B{inputs.selection.block}. The "
            f"effect of repeating {inputs.repeat_name} on the masks has not been measured."
        )
    token_0 = differences(inputs.counts, inputs.model, "token0", inputs.seed)
    best = differences(inputs.counts, inputs.model, "best", inputs.seed)
    signs = {gain.sign for gain in [*token_0.values(), *best.values()] if gain.low is not None}
    token_0_gain, best_gain = token_0["fold_mean"].mean, best["fold_mean"].mean
    if signs in ({1}, {-1}) and len(set(inputs.counts.folds)) == FOLDS:
        return (
            f"Repeating {inputs.repeat_name} {'raises' if best_gain > 0 else 'lowers'} IoU by "
            f"{abs(best_gain):.2f} points with best-score masks, and by {abs(token_0_gain):.2f} "
            "with token-0."
        )
    return (
        f"Repeating {inputs.repeat_name} changes IoU by {best_gain:+z.2f} points with best-score "
        f"masks and by {token_0_gain:+z.2f} with token-0, but the evidence is not conclusive."
    )


def _cautions(inputs: ReportInputs) -> list[str]:
    notes = list(inputs.cautions)
    if inputs.backbone in ("vit_l", "vit_h"):
        notes.append("The paper picked the constants for ViT-L and ViT-H after seeing its labels.")
    if not isinstance(inputs.counts, Unavailable):
        notes += cautions(inputs.counts)
        notes.append("Prompts are taken from the masks: this measures outlining, not detection.")
    if inputs.is_papers_data and inputs.image_size != 1024:
        notes.append(f"The paper scores masks at 1024 px, and this report at {inputs.image_size}.")
    return notes
