"""Write a report: one self-contained page, each table as CSV and LaTeX, each figure as PDF."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path

import jinja2
import matplotlib

from rbsam.data.csvfile import write_csv
from rbsam.report.contents import Report
from rbsam.report.document import Plot, Table, Value
from rbsam.report.figures import STYLE

DPI = 160
LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"[": "{[}", "*": "{*}"},  # after a row's \\, these would be read as its options
    **{"ε": r"$\varepsilon$", "\N{GREEK SMALL LETTER NU}": r"$\nu$", "λ": r"$\lambda$"},
}


def write_report(folder: Path, report: Report, data: str, facts: Mapping[str, object]) -> Path:
    """Write tables/, figures/ and report.html, and return the last. `facts` go under the title."""
    pictures = {}
    for study in report.studies:
        for table in study.section.tables:
            _write_table(folder / "tables", table, data)
        for plot in study.section.plots:
            pictures[plot.name] = _write_figure(folder / "figures", plot)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("page.html").render(
        report=report, data=data, facts=facts, pictures=pictures
    )
    page = folder / "report.html"
    page.write_text(html, encoding="utf-8", errors="backslashreplace")
    return page


def _write_table(folder: Path, table: Table, data: str) -> None:
    header, *rows = ([_plain(cell) for cell in row] for row in table.flat())
    write_csv(folder / f"{table.name}.csv", list(map(str, header)), rows)
    (folder / f"{table.name}.tex").write_text(latex(table, data), "utf-8", "backslashreplace")


def _plain(cell: object) -> object:
    """A number as a number. As text, the paper's -0.63 would be guarded against as a formula."""
    if isinstance(cell, str) and re.fullmatch(r"[+-]\d+\.\d+", cell):
        return float(cell)
    return cell.number if isinstance(cell, Value) else cell


def latex(table: Table, data: str) -> str:
    """The table as a float. It needs the packages booktabs and graphicx."""
    escapes = str.maketrans(LATEX)
    header, *rows = (
        " & ".join(str(cell).translate(escapes) for cell in row) + r" \\" for row in table.flat()
    )
    caption = f"{table.caption} Data: {data}.".translate(escapes)
    lines = [
        *(r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}"),
        rf"\label{{tab:{table.name}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # only if too wide
        rf"\begin{{tabular}}{{l{'r' * (len(table.flat()[0]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        *(r"\end{tabular}}", r"\end{table}", ""),
    ]
    return "\n".join(lines)


def _write_figure(folder: Path, plot: Plot) -> str:
    """Save the figure as PDF and as a picture; return the picture as a data address."""
    folder.mkdir(parents=True, exist_ok=True)
    kind = "jpeg" if plot.imagery else "png"
    picture = folder / f"{plot.name}.{kind}"
    with matplotlib.rc_context(STYLE):
        figure = plot.draw()
        figure.savefig(picture, dpi=DPI, pil_kwargs={"quality": 88})
        figure.set_layout_engine("none")  # the first drawing has settled it
        figure.savefig(picture.with_suffix(".pdf"), dpi=DPI, metadata={"CreationDate": None})
    return f"data:image/{kind};base64,{base64.b64encode(picture.read_bytes()).decode()}"
