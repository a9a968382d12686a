"""Tables as plain text."""

from collections.abc import Iterable, Sequence


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return aligned columns: the first to the left, the others to the right."""
    lines = [[_cell(value) for value in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines)]
    aligned = []
    for first, *rest in lines:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        aligned.append("  ".join(cells).rstrip())
    return "\n".join(aligned)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:z.4g}"
    return "" if value is None else str(value)
