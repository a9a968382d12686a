"""Decides which sightings show the same thing on the seabed. docs/contacts.md gives the rules."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from scipy import sparse, spatial

from rbsam.data.geodesy import on_globe, to_metres
from rbsam.survey.flags import CUT
from rbsam.survey.targets import Target

REACH = 15.0  # metres: 10 by which two lines' navigation may differ, and 5 for the outlines
CENTRE_SHIFT = 0.25  # of a wreck's length: its centre moves with the side that the sonar lights
LENGTH_RATIO = 4.0  # a whole outline that is this many times as long shows another thing
UNPAIRED_COST = 400.0  # square metres, as the cost of a link is


class Link(NamedTuple):
    """Two sightings on different inputs that may show one thing, by their places in a list."""

    cost: float  # the squared differences of position, length and width; lower is likelier
    first: int
    second: int


def number_contacts(targets: Sequence[Target], inputs: Sequence[Hashable]) -> list[Target]:
    """The targets, each with the number of its `contact`. Numbers follow the targets' order.

    Args:
        targets: Sightings, and contacts that no input holds. Those never merge.
        inputs: For each target, whatever tells its line or mosaic from the others.
    """
    numbered: dict[Hashable, int] = {}
    lines = [numbered.setdefault(key, len(numbered)) for key in inputs]
    links = [*_links_by_given_position(targets, lines), *_links_by_nearness(targets, lines)]

    # Each contact holds at most one sighting from each line: {line: the sighting's index}.
    contact_of = [{line: index} for index, line in enumerate(lines)]
    for _, first, second in sorted(links):
        smaller, larger = sorted([contact_of[first], contact_of[second]], key=len)
        if smaller.keys().isdisjoint(larger.keys()):
            larger.update(smaller)
            for index in smaller.values():
                contact_of[index] = larger
    numbers: dict[int, int] = {}
    return [
        replace(target, contact=numbers.setdefault(id(contact), len(numbers) + 1))
        for target, contact in zip(targets, contact_of)
    ]


def _links_by_given_position(targets: Sequence[Target], lines: list[int]) -> list[Link]:
    """A contact that the user gave on the map stays one, whatever each line makes of it."""
    repeats: dict[Hashable, int] = defaultdict(int)  # a list may hold one position twice
    first_seen: dict[Hashable, int] = {}
    links = []
    for index, target in enumerate(targets):
        if target.given_at and target.image:
            given = target.given_at, target.name
            repeats[given, lines[index]] += 1
            first = first_seen.setdefault((given, repeats[given, lines[index]]), index)
            links.append(Link(-1.0, first, index))
    return links


def _links_by_nearness(targets: Sequence[Target], lines: list[int]) -> list[Link]:
    """The likeliest pairing of the sightings on each two lines."""
    mapped = [index for index, target in enumerate(targets) if target.on_map]
    if not mapped:
        return []
    centres = on_globe(np.array([targets[index].position for index in mapped]))
    radii = [REACH + (targets[index].length_m or 0) for index in mapped]
    distances = {}
    for one, nearby in enumerate(spatial.KDTree(centres).query_ball_point(centres, radii)):
        apart = np.linalg.norm(centres[nearby] - centres[one], axis=1).tolist()
        for other, distance in zip(nearby, apart):
            first, second = sorted([mapped[one], mapped[other]], key=lines.__getitem__)
            if lines[first] != lines[second]:
                distances[first, second] = distance

    between_lines = defaultdict(list)
    for (first, second), distance in distances.items():
        if _may_be_one(targets[first], targets[second], distance):
            cost = _cost(targets[first], targets[second], distance)
            between_lines[lines[first], lines[second]].append(Link(cost, first, second))
    return [link for links in between_lines.values() for link in _best_pairing(links)]


def _may_be_one(first: Target, second: Target, distance: float) -> bool:
    """Whether two outlines, with centres so many metres apart, can show the same thing."""
    short, long = sorted([first.length_m or 0, second.length_m or 0])
    is_whole = CUT not in first.flags + second.flags  # a part says little of size and centre
    if is_whole and (long > LENGTH_RATIO * short or distance > REACH + CENTRE_SHIFT * long):
        return False
    if distance <= REACH:
        return True
    origin = np.array(first.position)
    hulls = shapely.convex_hull([first.on_map, second.on_map])
    return shapely.distance(*shapely.transform(hulls, lambda xy: to_metres(xy, origin))) <= REACH


def _cost(first: Target, second: Target, distance: float) -> float:
    length = (first.length_m or 0) - (second.length_m or 0)
    width = (first.width_m or 0) - (second.width_m or 0)
    return distance**2 + length**2 + width**2


def _best_pairing(links: list[Link]) -> list[Link]:
    """Those links between two lines that share no sighting, and cost least in all.

    Nearest neighbours would pair wrongly where wrecks lie closer than the lines' navigation agrees.
    A shift of one whole line does not change which pairing has the least sum of squares.
    """
    costs, firsts, seconds = zip(*links)
    if len(set(firsts)) == len(set(seconds)) == len(links):
        return links
    _, rows = np.unique(firsts, return_inverse=True)
    _, columns = np.unique(seconds, return_inverse=True)
    # The solver wants whole numbers above 0. Each row has a column of its own for staying unpaired.
    weights = 1 + np.round(100 * np.minimum(costs, UNPAIRED_COST - 1))
    paired = sparse.coo_array((weights, (rows, columns)))
    unpaired = sparse.eye_array(rows.max() + 1) * 100 * UNPAIRED_COST
    choices = sparse.hstack([paired, unpaired], format="csr")
    _, chosen = sparse.csgraph.min_weight_full_bipartite_matching(choices)
    return [link for link, row, column in zip(links, rows, columns) if chosen[row] == column]
