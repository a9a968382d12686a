"""The paper's published figures beside ours: in a first table, and under the studies' cells."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from rbsam.report.document import Cell, Rows, Section, Table
from rbsam.report.inputs import ReportInputs

# The paper's figures in these tables hold whatever the report's prompt is.
TABLES_FOR_ANY_PROMPT = (
    "selection",
    "reference_size",
    "composition",
    "constants",
    "prompts",
    "cost",
    "inference",
    "repeatability",
)


def read_published() -> dict[str, Any]:
    """Return published.yaml. All its values are text, so that 26.60 keeps its zero."""
    text = Path(__file__).with_name("published.yaml").read_text(encoding="utf-8")
    return yaml.load(text, yaml.BaseLoader)


def comparison_table(inputs: ReportInputs, sections: Mapping[str, Section]) -> Table | None:
    """Return the sections' key figures beside the paper's, or None if there are none yet."""
    published = read_published()
    paper = published.get(inputs.backbone, published["vit_b"])
    ours: dict[str, Cell] = {}
    for section in sections.values():
        ours.update(section.key_figures)
    rows: Rows = {}
    for label, (figure, source) in paper["key_figures"].items():
        if label in ours:
            rows[label] = [ours[label], figure, source]
    if not rows:
        return None
    caption = (
        f"This report on {inputs.data} with {inputs.backbone}, against the paper by Dai and He on "
        f"AI4Shipwrecks with {paper['name']}."
    )
    if not inputs.is_papers_data or inputs.backbone not in published:
        caption += " These are different experiments, so the figures need not agree."
    if any("†" in str(cells[-1]) for cells in rows.values()):
        caption += (
            " † marks a figure that the paper has only for the boxes of its Table 1, which it does "
            f"not specify; ours is for the {inputs.prompt} prompt."
        )
    return Table("against_paper", caption, ["Measure", "This report", "The paper", "Where"], rows)


def add_published_figures(inputs: ReportInputs, sections: Mapping[str, Section]) -> None:
    """Give the sections, by name, the figures that the paper has for this backbone and prompt."""
    published = read_published()
    for paper in (published.get(inputs.backbone, {}), published["all"]):
        for name, note in paper.get("notes", {}).items():
            if name in sections:
                sections[name].published = note
        figures = paper.get("tables", {})
        for section in sections.values():
            for table in section.tables:
                is_comparable = inputs.prompt == "tight" or table.name in TABLES_FOR_ANY_PROMPT
                if table.name in figures and is_comparable:
                    table.published = figures[table.name]
