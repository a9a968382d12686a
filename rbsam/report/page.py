"""Write a report: one self-contained page, each table as CSV and LaTeX, each figure as PDF."""

import base64
import re
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import matplotlib

from rbsam.data.csvfile import write_csv
from rbsam.report.contents import Report
from rbsam.report.document import Number, Plot, Table
from rbsam.report.figures import STYLE
from rbsam.templates import templates_in
from rbsam.writing import write_bytes, write_text

DPI = 160
LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "†": r"\dag{}"}
    | {"[": "{[}", "*": "{*}"}  # after a row's \\, these would be read as its options
    | {"ε": r"$\varepsilon$", "\N{GREEK SMALL LETTER NU}": r"$\nu$", "λ": r"$\lambda$"}
)
# The \resizebox shrinks a table only if it is too wide.
LATEX_TABLE = r"""\begin{table}
\centering\small
\caption{%(caption)s}
\label{tab:%(name)s}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
\begin{tabular}{%(columns)s}
\toprule
%(header)s
\midrule
%(rows)s
\bottomrule
\end{tabular}}
\end{table}
"""


def write_report(folder: Path, report: Report, facts: Mapping[str, str]) -> Path:
    """Write tables/, figures/ and report.html into `folder`, and return the page's path.

    `facts` describe the data, the model and the software; the page lists them by their keys.
    """
    for table in report.tables:
        header, *rows = table.flat()
        plain_rows = [list(map(_plain, row)) for row in rows]
        write_csv(folder / "tables" / f"{table.name}.csv", list(map(str, header)), plain_rows)
        write_text(folder / "tables" / f"{table.name}.tex", latex(table, report.data))
    pictures = {plot.name: _write_figure(folder / "figures", plot) for plot in report.plots}
    templates = templates_in(Path(__file__).parent)
    template = templates.get_template("page.html")
    page = folder / "report.html"
    write_text(page, template.render(report=report, facts=facts, pictures=pictures))
    return page


def _plain(cell: object) -> object:
    """A cell for a CSV file. As text, the paper's -0.63 would be guarded against as a formula."""
    if isinstance(cell, str) and re.fullmatch(r"[+-]\d+\.\d+", cell):
        return float(cell)
    return cell.value if isinstance(cell, Number) else cell


def latex(table: Table, data: str) -> str:
    """Return the table as a LaTeX float, which needs the packages booktabs and graphicx."""
    lines = []
    for row in table.flat():
        lines.append(" & ".join(str(cell).translate(LATEX_ESCAPES) for cell in row) + r" \\")
    caption = f"{table.caption} Data: {data}."
    if table.number:
        caption += f" It corresponds to Table {table.number} of Dai and He."
    return LATEX_TABLE % {
        "caption": caption.translate(LATEX_ESCAPES),
        "name": table.name,
        "columns": "l" + "r" * (len(table.flat()[0]) - 1),
        "header": lines[0],
        "rows": "\n".join(lines[1:]),
    }


def _write_figure(folder: Path, plot: Plot) -> str:
    """Save the figure as PDF and as a picture, and return the picture as a data address."""
    kind = "jpeg" if plot.imagery else "png"
    picture, pdf = BytesIO(), BytesIO()
    with matplotlib.rc_context(STYLE):
        figure = plot.draw()
        figure.set_dpi(DPI)
        layout = figure.get_layout_engine()
        if layout:  # while a figure has one, each saving draws it twice
            layout.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(picture, format=kind, dpi=DPI, pil_kwargs={"quality": 88})
        figure.savefig(pdf, format="pdf", dpi=DPI, metadata={"CreationDate": None})
    write_bytes(folder / f"{plot.name}.{kind}", picture.getvalue())
    write_bytes(folder / f"{plot.name}.pdf", pdf.getvalue())
    return f"data:image/{kind};base64,{base64.b64encode(picture.getvalue()).decode()}"
