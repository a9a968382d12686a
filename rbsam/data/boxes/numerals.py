"""Numbers as spreadsheets in any locale write them, and degrees as mariners write them.

Each parser raises a ValueError whose message goes on from the cell's text: "is not a number".
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")  # as 1,234 is, whether or not it means 1234
NO_VALUE = re.compile(r"nan|#?n/?a|none|null|tb[acd]|\?+|#.+[!?]", re.IGNORECASE)  # or #DIV/0!
MINUS_SIGNS = re.compile("[\N{MINUS SIGN}\N{EN DASH}]")
# Keyboards offer many look-alikes for the marks of degrees, minutes and seconds.
MARKS = "°\u00ba\u02da*'\u2032\u2018\u2019\u00b4`\"\u2033\u201c\u201d"
UNIT_WORDS = re.compile(r"deg(rees?)?|min(utes?)?|sec(onds?)?", re.IGNORECASE)
LETTER_UNITS = re.compile(r"(\d)\s*d\s*([\d.,]+)\s*m(?:\s*([\d.,]+)\s*s)?", re.IGNORECASE)
COMPASS_WORDS = re.compile(r"NORTH|SOUTH|EAST|WEST")


class Axis(NamedTuple):
    """Latitude or longitude."""

    name: str
    positive: str  # the letters of its hemispheres
    negative: str
    limit: float  # degrees


LATITUDE = Axis("latitude", "N", "S", 90)
LONGITUDE = Axis("longitude", "E", "W", 360)  # some lists count from 0 to 360


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark of some cells, or None if they do not show it.

    12,5 and 1.234,567 show it, and 1,234 does not. A point is taken to be decimal unless it is
    seen only as in 1.180 beside 165, where it may mark thousands.
    """
    for cell in cells:
        marks = re.findall("[.,]", cell)
        if len(set(marks)) == 2 or (marks and not GROUPED.fullmatch(cell)):
            return marks[-1]
    pointed = [cell for cell in cells if "." in cell]
    has_small_whole_number = any(re.fullmatch(r"\d{1,3}", cell) for cell in cells)
    may_be_thousands = all(re.fullmatch(r"[1-9]\d?\.\d{3}", cell) for cell in pointed)
    is_grouped = all(cell.count(".") > 1 for cell in pointed)
    return None if is_grouped or (has_small_whole_number and may_be_thousands) else "."


def parse_number(cell: str, mark: str | None) -> float:
    """A number that may have its thousands grouped. `mark` comes from `decimal_mark`."""
    text = MINUS_SIGNS.sub("-", re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", cell))
    if mark is None and len(re.findall("[.,]", text)) == 1:
        thousands, fraction = re.sub("[.,]", "", cell), cell.replace(",", ".") + "0"
        raise ValueError(f"could be {thousands} or {fraction}: write one of those")
    whole, point, fraction = text.partition(mark) if mark else (text, "", "")
    if GROUPED.fullmatch(whole):
        whole = re.sub("[.,]", "", whole)
    try:
        return float(f"{whole}.{fraction}" if point else whole)
    except ValueError:
        raise ValueError("is not a number") from None


def parse_degrees(cell: str, axis: Axis, hemisphere: str = "", has_minutes: bool = False) -> float:
    """A latitude or longitude in signed decimal degrees.

    Args:
        cell: Such as -68.828, 068° 49.684' W, W68 49 41.0, 68-49.684W or 06849.684W.
        axis: Which of the two it is.
        hemisphere: The letter that the header gives, for a cell that has no letter or sign.
        has_minutes: Whether the header says that the cell holds minutes.
    """
    text = _tidy(cell).replace(",", ".")
    if re.fullmatch(r"[-+]?\d(\.\d+)?E[-+]\d+", text):  # a spreadsheet's scientific notation
        text = f"{float(text):.12f}"
    letters = re.findall("[A-Z]", text)
    text = re.sub("[A-Z]", " ", text).strip()
    has_minus = text.startswith("-")
    parts = re.split(r"[\s:-]+", text.lstrip("+- "))
    parts[:-1] = [re.sub(r"\.0+$", "", part) for part in parts[:-1]]
    are_numbers = all(part.isdecimal() for part in parts[:-1])
    are_numbers = are_numbers and bool(re.fullmatch(r"\d+\.?\d*|\.\d+", parts[-1]))
    if not are_numbers or len(parts) > 3 or len(letters) > 1:
        raise ValueError(f"is not a {axis.name}")
    if letters and letters[0] not in (axis.positive, axis.negative):
        raise ValueError(f"is not a {axis.name}, which is {axis.positive} or {axis.negative}")
    if has_minus and letters == [axis.positive]:
        raise ValueError(f"has both a minus sign and {axis.positive}")
    if len(parts) == 1 and (letters or has_minutes):
        parts = _unpack(parts[0], axis, has_minutes)
    values = [float(part) for part in parts]
    if any(value > 60 for value in values[1:]):
        raise ValueError("has more than 60 minutes or seconds")
    degrees = sum(value / 60**place for place, value in enumerate(values))
    if degrees > axis.limit:
        raise ValueError(
            f"is beyond {axis.limit:g} degrees: the axes may be swapped, or boxes_crs= missing"
        )
    is_negative = has_minus or (letters[0] if letters else hemisphere) == axis.negative
    return -degrees if is_negative else degrees


def parse_position(cell: str, is_longitude_first: bool = False) -> tuple[float, float]:
    """The longitude and latitude in one cell. Hemisphere letters tell which is which."""
    text = _tidy(cell).strip("()[] ")
    letters = list(re.finditer("[NSEW]", text))
    if len(letters) == 2:
        cut = letters[1].start() if letters[0].start() == 0 else letters[0].end()
        halves = [text[:cut], text[cut:]]
        is_longitude_first = letters[0].group() in "EW"
    else:
        halves = _halves(text)
    first, second = (half.strip(",;/ ") for half in halves)
    longitude, latitude = (first, second) if is_longitude_first else (second, first)
    return parse_degrees(longitude, LONGITUDE), parse_degrees(latitude, LATITUDE)


def parse_score(value: object) -> float | None:
    """A confidence from 0 to 1, which may be written as 0,93 or 93%. None for anything else."""
    text = str(value).strip().replace(",", ".")
    with suppress(ValueError):
        score = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 <= score <= 1:
            return score
    return None


def _tidy(cell: str) -> str:
    """The cell with spaces for its marks and units, and capital letters for its hemispheres."""
    text = MINUS_SIGNS.sub("-", cell)
    text = LETTER_UNITS.sub(r"\1 \2 \3 ", UNIT_WORDS.sub(" ", text)).upper()
    text = COMPASS_WORDS.sub(lambda word: word.group()[0], text)
    text = re.sub(rf"(?<=\d)[{MARKS}]+(?=\.\d)", "", text)  # charts write 26'.743
    text = re.sub(r"(?<=\d)\N{MIDDLE DOT}", ".", text)
    return re.sub(rf"[{MARKS}\s]+", " ", text).strip()


def _unpack(number: str, axis: Axis, has_minutes: bool) -> list[str]:
    """Split NMEA's ddmm.mmm, or ddmmss.s, into its parts. Decimal degrees stay whole."""
    whole, point, fraction = number.partition(".")
    if len(whole) >= 6:
        return [whole[:-4], whole[-4:-2], whole[-2:] + point + fraction]
    if len(whole) >= 4 or (len(whole) == 3 and has_minutes):
        return [whole[:-2], whole[-2:] + point + fraction]
    if has_minutes:
        raise ValueError(f"has no minutes, though the header of the {axis.name} says that it has")
    return [number]


def _halves(text: str) -> list[str]:
    """The two coordinates of a position that has no hemisphere letters."""
    for separator in (";", "/", ", "):
        if text.count(separator) == 1:
            return text.split(separator)
    if text.count(",") == 1:
        return text.split(",")
    words = text.split()
    if len(words) not in (2, 4, 6):
        raise ValueError("is not a latitude and a longitude")
    middle = len(words) // 2
    return [" ".join(words[:middle]), " ".join(words[middle:])]
