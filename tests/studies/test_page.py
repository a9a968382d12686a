"""What the page says about given tables, and the files that go with it."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest

from rbsam.gtee.score import Score
from rbsam.gtee.selection import select
from rbsam.measure.cost import Timing
from rbsam.report.contents import build_report
from rbsam.report.inputs import Unavailable
from rbsam.report.page import write_report
from rbsam.report.paper import read_published
from rbsam.report.sections import accuracy, cost, mechanism, selection
from rbsam.tables import Components

ODD_SITES = ["<b>x</b>", "=1+1", r"$\oops$", "a_b & 5%", "[1]", "Épave"]


def tables(report):
    return {table.name: table for table in report.tables}


def text_of(report):
    """Every sentence and cell of a report."""
    texts = [report.headline, *report.cautions, *(gap.reason for gap in report.omissions)]
    for study in report.studies:
        texts += [study.section.finding, *study.section.notes]
    for table in report.tables:
        texts += [table.caption, *(str(cell) for row in table.flat() for cell in row)]
    return "\n".join(texts)


@pytest.fixture(scope="module")
def on_papers_data(synthetic):
    return build_report(replace(synthetic(), is_papers_data=True))


def test_every_published_figure_finds_its_cell(on_papers_data):
    paper, ours = read_published(), tables(on_papers_data)
    for published in (paper["vit_b"], paper["all"]):
        assert set(published["notes"]) - {s.name for s in on_papers_data.studies} <= {"examples"}
        for name, columns in published["tables"].items():
            assert set(columns) <= set(ours[name].header)
            rows = {row for column in columns.values() for row in column}
            assert rows - set(ours[name].rows) <= {"B10", "vit_l", "vit_h"}
    assert list(ours["against_paper"].rows) == list(paper["vit_b"]["key_figures"])
    for backbone in ("vit_l", "vit_h"):
        assert set(paper[backbone]["key_figures"]) <= set(ours["against_paper"].rows)


def test_tight_boxes_are_compared_with_tight_boxes(on_papers_data):
    header, sam, *_ = tables(on_papers_data)["main"].flat()
    assert sam[header.index("Best-score IoU (paper)")] == "27.23"
    first = on_papers_data.tables[0].rows["SAM, tight boxes: best-score IoU (%)"]
    assert first == [sam[header.index("Best-score IoU")], "27.23", "Table 4"]


def test_tables_and_figures_bear_the_papers_numbers_in_order(on_papers_data):
    numbered = {table.name: table.number for table in on_papers_data.tables if table.number}
    assert list(numbered.values()) == list(range(1, 9))
    assert (numbered["main"], numbered["prompts"], numbered["backbones"]) == (1, 4, 8)
    assert [plot.number for plot in on_papers_data.plots if plot.number] == [3, 5]


def test_cells_quote_the_paper_only_for_its_data_backbone_and_boxes(inputs):
    def quoted(**changes):
        report = build_report(replace(inputs, pool=Unavailable(""), **changes))
        return {table.name for table in report.tables if table.published}

    assert quoted() == set()
    assert quoted(is_papers_data=True, backbone="vit_l") == {"backbones"}
    with_other_boxes = quoted(is_papers_data=True, prompt="full")
    assert "prompts" in with_other_boxes and not {"main", "fold_tests"} & with_other_boxes
    assert "different experiments" in build_report(inputs).comparison.caption


def test_the_headline_claims_only_what_the_intervals_show(inputs):
    def headline(counts):
        lean = replace(inputs, pool=Unavailable(""), candidates=Unavailable(""))
        return build_report(replace(lean, counts=replace(inputs.counts, counts=counts))).headline

    counts = inputs.counts.counts
    assert "B1 raises IoU" in headline(counts)
    assert "B1 lowers IoU" in headline(counts[:, ::-1])
    assert "not conclusive" in headline(counts[:, [0, 0]])


def test_many_sites_are_said_to_be_sampled(inputs):
    assert "exact over all 64 ways" in accuracy.site_tests(inputs).notes[0]
    many = replace(inputs.counts, sites=(np.arange(90) // 2).astype(str))
    assert "samples 9,999 swaps" in accuracy.site_tests(replace(inputs, counts=many)).notes[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("energy", "images", "targets", "sites"),
    [((1, 2), 1, 1, 1), ((0, 0), 2, 2, 2), ((1, 1), 1, 4, 2), ((1, 1 + 1e-9), 12, 10, 3)],
)
def test_degenerate_tables_give_a_readable_report(synthetic, energy, images, targets, sites):
    inputs = synthetic(images, targets, sites)
    same_masks = inputs.counts.counts[:, [0, 0]]
    counts = replace(inputs.counts, counts=same_masks, energy=np.tile(energy, (targets, 1)))
    text = text_of(build_report(replace(inputs, counts=counts, changes=0 * inputs.changes)))
    assert f"The energy falls on 0 of {targets} image" in text
    assert not re.search(r"\bnan\b|\binf\b|-0\.0+\b|\b1 (\w+ )?(images|folds|sites|targets)", text)


def test_one_candidate_is_enough(inputs):
    table = inputs.reference
    only = Components(table.images, *(x[:, :1] for x in (table.g_local, table.D, table.M)))
    section = selection.selection(replace(inputs, selection=select(only, Score())))
    assert "selects B0" in section.finding and "ahead" not in section.finding


def test_a_sentence_gives_a_number_as_its_table_does(inputs):
    section = mechanism.energy_by_fold(inputs)
    cells = {str(row[0]) for row in section.tables[0].rows.values()}
    assert set(re.findall(r"[+-]\d+\.\d+", section.finding)) <= cells


def test_columns_are_named_by_their_blocks(synthetic, inputs):
    """With blocks 20 to 31 in place of 0 to 11, nothing changes but their names."""
    shifted = text_of(build_report(synthetic(130, 90, 6, blocks=range(20, 32))))
    renamed = re.sub(r"\bB([23]\d)\b", lambda match: f"B{int(match[1]) - 20}", shifted)
    assert renamed == text_of(build_report(inputs))
    assert re.findall(r"\bB1?\d\b", shifted) == ["B1"]  # the paper's own choice


def test_a_score_from_outside_stands_beside_the_papers_five(inputs):
    class Drifting(Score):
        def __init__(self, power):
            super().__init__()
            self.power = power

        def image_scores(self, table):
            return table.M**self.power

    inputs = replace(inputs, score=Drifting(power=2))
    rows = selection.score_rules(inputs).tables[0].rows
    assert len(rows) == 6 and list(rows)[-1] == "Drifting"
    Q = inputs.score.aggregate(inputs.reference.M**2)
    assert rows["Drifting"][0] == f"B{Q.argmax()}"
    assert rows["Drifting"][0] in selection.constants(inputs).tables[0].rows


def test_the_overhead_comes_with_its_spread_and_only_from_turns(inputs):
    seconds = {"selection": [1], "exhaustive": [9], "sam": [1.0], "repeat": [1.44]}
    of_0_1_0 = Timing("a CPU", "fp32", 2, 12, seconds, dict.fromkeys(seconds, 1))
    section = cost.cost(replace(inputs, timings=[of_0_1_0]))
    assert "%" not in section.finding and "one model after the other" in section.tables[1].caption
    in_turns = replace(of_0_1_0, overheads=[0.06, 0.07, 0.08, 0.09, 2.0])
    finding = cost.cost(replace(inputs, timings=[of_0_1_0, in_turns])).finding
    assert "by +8.0%" in finding and "from +7.0 to +9.0%" in finding


@pytest.fixture(scope="module")
def written(inputs, tmp_path_factory):
    counts = replace(inputs.counts, sites=np.resize(ODD_SITES, 90))
    odd = replace(inputs, data=r"<i>$\R&D$", counts=counts)
    return write_report(tmp_path_factory.mktemp("page"), build_report(odd), {}).parent


def test_the_page_stands_alone_with_its_cautions_and_conclusion_first(written):
    html = (written / "report.html").read_text(encoding="utf-8")
    assert html.index("simulated") < html.index("Conclusion") < html.index("<table")
    assert set(re.findall(r'(?:src|href)="(#|data:|.)', html)) == {"#", "data:"}
    assert html.count("<table") == len(list(written.glob("tables/*.tex"))) == 23
    assert html.count("<img") == len(list(written.glob("figures/*.pdf"))) == 6


def test_names_stay_text(written):
    html = (written / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;x" in html and "<b>x" not in html and "<i>$" not in html
    with (written / "tables" / "sites.csv").open(encoding="utf-8") as file:
        rows = {name: numbers for name, *numbers in csv.reader(file)}
    assert 0 < float(rows["'=1+1"][0]) < 100
    latex = (written / "tables" / "sites.tex").read_text(encoding="utf-8")
    for escaped in (r"a\_b \& 5\% &", r"\$\textbackslash{}oops\$ &", "{[}1] &", r"R\&D"):
        assert escaped in latex
