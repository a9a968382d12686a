"""What the page says about given tables, and the files that go with it."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest
import yaml

from rbsam.locations import PACKAGE
from rbsam.report import on_accuracy
from rbsam.report.contents import build_report
from rbsam.report.evidence import Missing
from rbsam.report.page import write_report

ODD_SITES = ["<b>x</b>", "=1+1", r"$\oops$", "a_b & 5%", "[1]", "Épave"]


def tables(report):
    return {table.name: table for study in report.studies for table in study.section.tables}


def test_every_published_figure_finds_its_cell(synthetic):
    report = build_report(replace(synthetic(), is_papers_data=True))
    text = (PACKAGE / "report" / "published.yaml").read_text(encoding="utf-8")
    paper, ours = yaml.load(text, yaml.BaseLoader), tables(report)
    for published in (paper["vit_b"], paper["all"]):
        assert set(published["notes"]) - {study.name for study in report.studies} <= {"examples"}
        for name, columns in published["tables"].items():
            assert set(columns) <= set(ours[name].header)
            rows = {row for column in columns.values() for row in column}
            assert rows - set(ours[name].rows) <= {"B10", "vit_l", "vit_h"}
    header, sam, *_ = ours["main"].flat()
    assert sam[header.index("Best-score IoU (paper)")] == "26.60"


def test_the_paper_is_quoted_only_for_its_data_and_backbone(evidence):
    def quoted(**changes):
        found = tables(build_report(replace(evidence, **changes)))
        return {name for name, table in found.items() if table.published}

    assert quoted() == set()
    assert quoted(is_papers_data=True, backbone="vit_l") == {"backbones"}


def test_the_headline_claims_only_what_the_intervals_show(evidence):
    def headline(counts):
        lean = replace(evidence, pool=Missing(""), candidates=Missing(""))
        return build_report(replace(lean, counts=replace(evidence.prompts, counts=counts))).headline

    counts = evidence.prompts.counts
    assert "B1 raises IoU" in headline(counts)
    assert "B1 lowers IoU" in headline(counts[:, ::-1])
    assert "not conclusive" in headline(counts[:, [0, 0]])


def test_many_sites_are_said_to_be_sampled(evidence):
    assert "exact over all 64 ways" in on_accuracy.site_tests(evidence).notes[0]
    many = replace(evidence.counts, sites=(np.arange(90) // 2).astype(str))
    assert "samples 9,999 swaps" in on_accuracy.site_tests(replace(evidence, counts=many)).notes[0]


@pytest.fixture(scope="module")
def written(evidence, tmp_path_factory):
    counts = replace(evidence.counts, sites=np.resize(ODD_SITES, 90))
    odd = replace(evidence, data=r"<i>$\R&D$", counts=counts)
    return write_report(tmp_path_factory.mktemp("page"), build_report(odd), odd.data, {}).parent


def test_the_page_stands_alone_with_its_conclusion_first(written):
    html = (written / "report.html").read_text(encoding="utf-8")
    assert html.index("Conclusion") < html.index("simulated") < html.index("<table")
    assert set(re.findall(r'(?:src|href)="(#|data:|.)', html)) == {"#", "data:"}
    assert html.count("<table") == len(list(written.glob("tables/*.tex"))) == 22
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
