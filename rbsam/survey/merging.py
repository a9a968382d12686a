"""Decides which sightings show the same thing on the seabed. docs/contacts.md gives the rules."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
lazy from scipy.sparse import coo_array, eye_array, hstack
lazy from scipy.sparse.csgraph import min_weight_full_bipartite_matching
lazy from scipy.spatial import KDTree

from rbsam.data.geodesy import on_globe, to_metres
from rbsam.survey.flags import CUT
from rbsam.survey.targets import Target

REACH = 15.0  # metres: 10 by which two lines' navigation may differ, and 5 for the outlines
CENTRE_SHIFT = 0.25  # of a wreck's length: its centre moves with the side that the sonar lights
LENGTH_RATIO = 4.0  # a whole outline that is this many times as long shows another thing
UNPAIRED_COST = 400.0  # square metres, as the cost of a link is
SHIFT_WEIGHT = 2  # to shift a whole line costs as much as so many links of that length
SAME_SHIFT, SHIFTS_TRIED = 2.0, 500  # metres within which offsets agree; how many are tried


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
    mapped = np.flatnonzero([bool(target.on_map) for target in targets])
    if len({lines[index] for index in mapped}) < 2:
        return []
    centres = on_globe(np.array([target.position or (0, 0) for target in targets]))
    sizes = np.array([(target.length_m or 0, target.width_m or 0) for target in targets])
    tree = KDTree(centres[mapped])
    nearby = tree.query_ball_point(centres[mapped], REACH + sizes[mapped, 0])
    pairs = set()
    for one, others in zip(mapped.tolist(), nearby):
        for other in mapped[others].tolist():
            if lines[one] != lines[other]:
                pairs.add((one, other) if lines[one] < lines[other] else (other, one))

    between_lines = defaultdict(list)
    for first, second in sorted(pairs):
        if _may_be_one(targets[first], targets[second], math.dist(centres[first], centres[second])):
            between_lines[lines[first], lines[second]].append((first, second))
    links = []
    for candidates in between_lines.values():
        links += _pair_two_lines(np.array(candidates), centres, sizes)
    return links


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


def _pair_two_lines(pairs: np.ndarray, centres: np.ndarray, sizes: np.ndarray) -> list[Link]:
    """The links between two lines, either as they lie or with one of them shifted as a whole.

    Nearest neighbours would pair wrongly where wrecks lie closer than the lines' navigation agrees.

    Args:
        pairs: (P, 2) the indices of a sighting on each line, for all that may be one thing.
        centres: (N, 3) of all targets, in metres.
        sizes: (N, 2) their lengths and widths.
    """
    first, second = pairs.T
    offsets = centres[second] - centres[first]
    size_costs = np.square(sizes[second] - sizes[first]).sum(axis=1)
    costs = size_costs + np.square(offsets).sum(axis=1)
    if len(set(first)) < len(pairs) or len(set(second)) < len(pairs):
        shift = _commonest(offsets)
        shifted_costs = size_costs + np.square(offsets - shift).sum(axis=1)
        is_chosen, total = _cheapest_pairing(pairs, costs)
        is_chosen_if_shifted, shifted_total = _cheapest_pairing(pairs, shifted_costs)
        if shifted_total + SHIFT_WEIGHT * np.square(shift).sum() < total:
            is_chosen, costs = is_chosen_if_shifted, shifted_costs
        pairs, costs = pairs[is_chosen], costs[is_chosen]
    return [Link(cost, *pair) for cost, pair in zip(costs.tolist(), pairs.tolist())]


def _commonest(offsets: np.ndarray) -> np.ndarray:
    """The one among (P, 3) offsets that has most others close to it."""
    tried = offsets[:: math.ceil(len(offsets) / SHIFTS_TRIED)]
    support = KDTree(offsets).query_ball_point(tried, SAME_SHIFT, return_length=True)
    return tried[support.argmax()]


def _cheapest_pairing(pairs: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, float]:
    """Which of (P, 2) pairs to take, with no sighting in two of them; and their cost in all."""
    _, rows = np.unique(pairs[:, 0], return_inverse=True)
    _, columns = np.unique(pairs[:, 1], return_inverse=True)
    # The solver wants whole numbers above 0. Each row has a column of its own for staying unpaired.
    weights = 1 + np.round(100 * np.minimum(costs, UNPAIRED_COST - 1))
    paired = coo_array((weights, (rows, columns)))
    unpaired = eye_array(rows.max() + 1) * 100 * UNPAIRED_COST
    choices = hstack([paired, unpaired], format="csr")
    every_row, chosen = min_weight_full_bipartite_matching(choices)
    return chosen[rows] == columns, choices[every_row, chosen].sum() / 100
