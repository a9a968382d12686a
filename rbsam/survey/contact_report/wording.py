"""Figures and flags in plain words, for a reader who does not know rbsam."""

import math
import re
from collections.abc import Iterable
from typing import Any

from rbsam.survey.contacts import HIGHER_SIGHTING, Contact
from rbsam.survey.flags import END_ON, HEIGHT_LOWER_BOUND
from rbsam.survey.inputs import InputOptions
from rbsam.survey.targets import Target

# Each flag's short name, and what it means.
FLAGS = {
    "cut": (
        "Partly seen",
        "It goes on past its box or past the edge of the data, so it is larger than stated.",
    ),
    END_ON: (
        "Seen end on",
        "The shadows of its high parts may fall on its own deck, so it may be higher than stated.",
    ),
    HEIGHT_LOWER_BOUND: (
        "May be higher",
        "Its shadow runs past the sonar's range, so it is at least as high as stated.",
    ),
    HIGHER_SIGHTING: (
        "Higher in another view",
        "Another sighting gives a greater height, so it may be higher than stated.",
    ),
    "no_contrast": (
        "Faint",
        "It does not stand out from the seabed around it, so its outline and sizes are doubtful.",
    ),
    "no_target": (
        "Not found",
        "The model saw nothing but seabed here, so any outline is doubtful.",
    ),
    "not_covered": ("Not covered", "The data do not cover this contact, so it was not examined."),
    "water_column": (
        "In the water",
        "It lies between the sonar and the seabed, so its position on the seabed means little.",
    ),
    "navigation": (
        "Navigation",
        "The navigation is missing or doubtful here, so its position and sizes may be wrong.",
    ),
}
# What a note tells rbsam's user to type, as in ": set input_crs= to ..." or " (xtf.layback=)".
ADVICE = re.compile(r" \([\w.]+=\)|: [^:]*\bset [\w.]+=.*?(?=\.?$)")

type Figures = list[tuple[str, str]]  # each label with its text


def flag_words(flag: str) -> tuple[str, str]:
    """A flag's short name, and a sentence that explains it."""
    return FLAGS.get(flag, (flag.replace("_", " ").capitalize(), ""))


def without_advice(notes: Iterable[str]) -> list[str]:
    """The notes of a run without their advice on settings, which is of no use to a client."""
    return [ADVICE.sub("", note) for note in notes]


def given_settings(options: InputOptions) -> list[str]:
    """A sentence for each thing that the user has stated, and that moves positions or sizes."""
    xtf = options.xtf
    pixel_size = options.pixel_size and "{:g} by {:g}".format(*options.pixel_size)
    stated = {
        "Files that name no coordinate system are taken to be in {.name}.": options.crs,
        "Pictures that are not on a map are taken to have pixels of {} m.": pixel_size,
        "The sonar is taken to trail {:g} m behind the recorded position.": xtf.layback,
        "The sonar is taken to be {:g} m above the seabed.": xtf.altitude,
        "Recorded headings are corrected by {:+g} degrees.": xtf.declination or None,
        "The sonar is taken to point along its course.": xtf.heading == "course" or None,
    }
    return [sentence.format(value) for sentence, value in stated.items() if value is not None]


def degrees_and_minutes(degrees: float, letters: str, decimals: int = 4) -> str:
    """A coordinate as on a chart. `letters` is "NS" for a latitude, or "EW" for a longitude."""
    degrees -= 360 * round(degrees / 360)
    whole, minutes = divmod(round(abs(degrees) * 60, decimals), 60)
    return (
        f"{whole:.0f}° {minutes:0{decimals + 3}.{decimals}f}\N{PRIME} {letters[int(degrees < 0)]}"
    )


def position_text(longitude: float, latitude: float) -> str:
    """A position as on a chart."""
    return f"{degrees_and_minutes(latitude, 'NS')}, {degrees_and_minutes(longitude, 'EW')}"


def height_text(target: Target) -> str:
    """The height in metres for a column of a table, or nothing."""
    if target.height_m is None:
        return ""
    if HEIGHT_LOWER_BOUND in target.flags:
        rounded_down = math.floor(10 * target.height_m) / 10  # so that it stays a lower bound
        return f"\N{GREATER-THAN OR EQUAL TO} {rounded_down:.1f}"
    return f"{target.height_m:.1f} ± {max(target.height_error_m or 0, 0.1):.1f}"


def contact_figures(contact: Contact) -> tuple[Figures, Figures]:
    """Where a contact lies, and how large it is. What is not known is left out."""
    row, best = contact.fields, contact.best
    place = []
    if contact.position:
        longitude, latitude = row["longitude"], row["latitude"]  # rounded as in the list
        place.append(("Position", position_text(longitude, latitude)))
        place.append(("In degrees", f"{latitude:.6f}, {longitude:.6f}"))
    else:
        place.append(("Position", "not known"))
    if row["easting"] is not None:
        place.append(("On the grid", f"{row['easting']:.1f} E, {row['northing']:.1f} N"))
    place += _figure("Spread", "sightings lie within {:.1f} m of the position", row["spread_m"])
    place += _figure("Water depth", "{:.1f} m, not reduced for tide", best.water_depth_m)

    size = _figure("Size", "{}", _size(best))
    size += _figure("Height", "{} m", height_text(best) or None)
    higher = contact.higher_sighting
    if higher:
        size.append(("Greatest height", f"{height_text(higher)} m, in another sighting"))
    size += _figure("Area", "{:,.1f} m²", best.area_m2)
    size += _figure("Long axis", "{}", _axis(best.heading_deg))
    size += _figure("Detector's score", "{:.2f}", best.score)
    return place, size


def sighting_figures(target: Target) -> Figures:
    """When and from where a sighting was made, and what it measured."""
    return [
        ("File", f"{target.image}, target {target.number}"),
        *_figure("Time", "{}", target.time and target.time.replace("T", " ")),
        *_figure("Side", "{}", target.side),
        *_figure("Range", "{:.1f} m", target.range_m),
        *_figure("Altitude", "{:.1f} m", target.altitude_m),
        *_figure("Sonar depth", "{:.1f} m", target.depth_m),
        *_figure("Size", "{}", _size(target) or "nothing was outlined"),
        *_figure("Height", "{} m", height_text(target) or None),
    ]


def _figure(label: str, template: str, value: Any) -> Figures:
    return [] if value is None else [(label, template.format(value))]


def _size(target: Target) -> str | None:
    if target.length_m is not None:
        return f"{target.length_m:.1f} \N{MULTIPLICATION SIGN} {target.width_m:.1f} m"
    if target.length_px is not None:
        return f"{target.length_px:.0f} \N{MULTIPLICATION SIGN} {target.width_px:.0f} pixels"
    return None


def _axis(heading: float | None) -> str | None:
    if heading is None:
        return None
    whole = round(heading) % 180
    return f"{whole:03}° / {whole + 180:03}° true"
