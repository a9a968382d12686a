"""What a column's header means, however it is spelled and whatever unit it names."""

import re
from dataclasses import dataclass
from functools import lru_cache

METRES_PER_UNIT = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "feet"), 0.3048),
    **dict.fromkeys(("usft", "ftus"), 1200 / 3937),
    "km": 1000.0,
}
DEGREE_UNITS = {"deg", "degree", "degrees", "d", "dd", "ddd", "dec", "decimal", "decdeg"}
MINUTE_UNITS = {"dm", "ddm", "dmm", "dms", "ddmm", "dddmm", "ddmmss", "dddmmss", "nmea"}
RADIAN_UNITS = {"rad", "radians"}
UNITS = {*METRES_PER_UNIT, *DEGREE_UNITS, *MINUTE_UNITS, *RADIAN_UNITS, "px", "pixel", "pixels"}
# A datum or a CRS in a header, such as WGS 84, ED50 or EPSG:32619.
CRS_NAME = re.compile(
    r"(?<![a-z])(wgs|nad|ed|etrs|osgb|gda|agd|nzgd|epsg)[\s_:-]?(\d{2,5})", re.IGNORECASE
)
COMPASS = {"n": "N", "north": "N", "s": "S", "south": "S"}
COMPASS |= {"e": "E", "east": "E", "w": "W", "west": "W"}
SYNONYMS = {"latitude": "lat", "longitude": "lon", "long": "lon", "lng": "lon", "centre": "center"}
SYNONYMS |= {"latdec": "lat", "londec": "lon", "xcoord": "x", "ycoord": "y"}
COORDINATES = {"lat", "lon", "x", "y", "easting", "northing"}
# Beside a coordinate these add nothing, as in "Target Latitude" and "POINT_X".
FILLERS = {"target", "contact", "wreck", "click", "point", "position", "gps", "coord", "coordinate"}


@dataclass(frozen=True)
class Header:
    """The parts of a header: "Longitude (°W, ED50)" is lon, in degrees, W and ED50."""

    key: str  # what the column holds, in lower case and without punctuation
    units: frozenset[str]
    hemisphere: str
    crs_name: str


@lru_cache(maxsize=1024)
def parse_header(text: str) -> Header:
    """Take a header apart."""
    crs = CRS_NAME.search(text)
    crs_name = ""
    if crs:
        authority, number = crs[1].upper(), crs[2]
        crs_name = f"EPSG:{number}" if authority == "EPSG" else f"{authority}{number}"
    text = CRS_NAME.sub(" ", text).replace("°", " deg ")
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()  # decimalLatitude
    text = re.sub(r"\butm(\s*(zone)?\s*\d+[a-z]?)?(?![a-z])", " ", text)
    text = re.sub(r"\b(us (survey )?(ft|feet)|ft us)\b", "usft", text)
    outside, *bracketed = re.split(r"[(\[]", text)
    words = [SYNONYMS.get(word, word) for word in _words(outside)]
    remarks = _words(" ".join(bracketed))
    units = UNITS.intersection(words + remarks)
    words = [word for word in words if word not in UNITS and word != "in"]
    essential = [word for word in words if word not in FILLERS]
    if essential[:1] and essential[0] in COORDINATES:
        words = essential
    letters = set()
    if words[:1] in (["lat"], ["lon"]):
        if "mm" in words + remarks or {"deg", "min"} <= set(remarks) or {"d", "m"} <= set(remarks):
            units.add("ddm")  # (dd mm.mmm), (deg min), (d m s)
            words, remarks = words[:1], [word for word in remarks if word != "s"]
        elif remarks in (["min"], ["minutes"], ["sec"], ["seconds"]):
            words += remarks
        letters = {COMPASS[word] for word in words + remarks if word in COMPASS}
        if len(letters) == 1:
            words = [word for word in words if word not in COMPASS]
    hemisphere = letters.pop() if len(letters) == 1 else ""
    return Header("".join(words), frozenset(units), hemisphere, crs_name)


def distinct_headers(headers: list[str]) -> list[str]:
    """The headers, with a name for each that is blank or repeats an earlier one."""
    distinct: dict[str, None] = {}
    for number, header in enumerate(headers, 1):
        if not header:
            header = f"column {number}"
        elif header in distinct:
            header = f"{header} (column {number})"
        distinct[header] = None
    return list(distinct)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)
