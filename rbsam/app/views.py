"""Sightings, contacts and inputs as the page shows them."""

from typing import Any

import numpy as np
import shapely

from rbsam.app.inputs import Inputs
from rbsam.app.project import Transaction
from rbsam.app.records import Sighting
from rbsam.data.source import SIMULATED, Source
from rbsam.survey.contact_report import wording
from rbsam.survey.contacts import Contact
from rbsam.survey.pointing import few_corners, point_facts, shadow_handle
from rbsam.survey.pyramid import Pyramid
from rbsam.survey.targets import Target

type View = dict[str, Any]


def contact_view(rows: Transaction, inputs: Inputs, number: int) -> View:
    """A contact. One that has no `sightings` is gone."""
    sightings = rows.sightings("contact = ?", number)
    view: View = {"number": number}
    view.update(rows.description(number).items())
    usable = [sighting for sighting in sightings if not inputs.problem(sighting)]
    # As in the report, accepted sightings alone give the figures, once there are any.
    for verdict in ("accepted", "undecided", "rejected"):
        targets = [sighting.target for sighting in usable if sighting.verdict == verdict]
        if targets:
            contact = Contact(number, targets)
            view["size"] = dict(wording.sighting_figures(contact.best))["Size"]
            if contact.position:
                view["position"] = contact.position
                view["where"] = wording.position_text(*contact.position)
            break
    return view | {"sightings": [_sighting_view(inputs, sighting) for sighting in sightings]}


def _sighting_view(inputs: Inputs, sighting: Sighting) -> View:
    target = sighting.target
    problem = inputs.problem(sighting)
    own = ("id", "contact", "verdict", "stamp", "include", "exclude", "is_drawn")
    corners = target.in_pixels if sighting.is_drawn else few_corners(target.in_pixels)
    facts = []
    if target.range_m is not None:
        facts.append(f"{target.range_m:.1f} m to {target.side}")
    if target.altitude_m is not None:
        facts.append(f"altitude {target.altitude_m:.1f} m")
    return {key: getattr(sighting, key) for key in own} | {
        "image": target.image,
        "input": None if problem else inputs.indices[target.image],
        "problem": problem,
        "score": target.score,
        "box": np.asarray(target.in_pixels.bounds if target.in_pixels else target.box).tolist(),
        "outline": _polygons(target.in_pixels),
        "corners": _polygons(corners),
        "shadow": _polygons(target.shadow_in_pixels.simplify(0.5)),
        "shadow_handle": sighting.shadow_end or shadow_handle(target),
        "has_own_shadow": sighting.shadow_end is not None,
        "sizes": _sizes(target),
        "facts": " · ".join(facts),
        "flags": [wording.flag_words(flag) for flag in target.flags],
    }


def _sizes(target: Target) -> list[tuple[str, str, str]]:
    """The label, the figure and the unit of the length, the width and the height."""
    sizes = []
    for label, metres, pixels in (
        ("Length", target.length_m, target.length_px),
        ("Width", target.width_m, target.width_px),
    ):
        if metres is not None:
            sizes.append((label, f"{metres:.1f}", "m"))
        else:
            sizes.append((label, "", "") if pixels is None else (label, f"{pixels:.0f}", "px"))
    height, sign, error = wording.height_text(target).partition(" ± ")
    return [*sizes, ("Height", height, f"{sign}{error} m".strip() if height else "")]


def _polygons(shape: shapely.Geometry) -> list[list[list[list[float]]]]:
    """Each polygon's rings as lists of x, y, without the repeated first corner."""
    return [
        [shapely.get_coordinates(ring)[:-1].round(2).tolist() for ring in shapely.get_rings(part)]
        for part in shapely.get_parts(shape)
        if not part.is_empty
    ]


def input_view(inputs: Inputs, name: str, pyramid: Pyramid) -> View:
    """What the page needs to lay an input out. `corners` are those of its source's files."""
    source = pyramid.source
    return {
        "width": source.shape[1],
        "rows": pyramid.rows.tolist(),
        "sheet_y": pyramid.sheet_y.tolist(),
        "finest_zoom": pyramid.finest_zoom,
        "metres_per_unit": pyramid.metres_per_unit,
        "corners": {inputs.indices[tile]: xy for tile, xy in inputs.tiles_of(name).items()},
        "is_simulated": SIMULATED in source.notes,
        "notes": [f"This file {note}." for note in source.notes if note != SIMULATED],
    }


def point_view(source: Source, x: float, y: float) -> View:
    """What lies under the cursor, as a line of `text` and a `position` for the map."""
    facts = point_facts(source, x, y)
    position = (facts["longitude"], facts["latitude"]) if "longitude" in facts else None
    parts = [wording.position_text(*position) if position else "No position"]
    if "range_m" in facts:
        parts.append(f"{facts['range_m']:.1f} m to {facts['side']}")
    if "time" in facts:
        parts.append(facts["time"].partition("T")[2])
    return {"text": " · ".join([*parts, f"x {x:.0f}, y {y:.0f}"]), "position": position}
