"""The maps: tracks, coverage and numbered contacts, with one map for each site of a survey."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.spatial import KDTree

from rbsam.data.geodesy import on_globe, to_metres, unwrap
from rbsam.survey.contact_report.drawing import round_length, svg_path
from rbsam.survey.contact_report.wording import degrees_and_minutes
from rbsam.survey.contacts import Contact
from rbsam.survey.footprints import Footprint

WIDTH, HEIGHT = 900, 600  # a map's size, in the units of its drawing
FILLED = 0.86  # of that size
SMALLEST_SPAN = 60.0  # metres
SITE_CELL = 20_000  # metres: things in neighbouring cubes of this side share a map
MOST_MAPS = 8
DETAIL = 8  # shapes stay smooth when a map is enlarged so many times
GRID_MINUTES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 3600)


@dataclass(frozen=True)
class Chart:
    """One map, with north up. Shapes are SVG path data."""

    coverage: list[str]
    tracks: list[tuple[str, str]]  # each with its line's name
    starts: list[tuple[str, float, float]]  # each line's name, and the x and y where it begins
    outlines: str
    marks: list[tuple[Contact, float, float]]  # each with its x and y
    meridians: list[tuple[float, str]]  # each x with its label
    parallels: list[tuple[float, str]]
    bar: float  # the scale bar's length
    bar_metres: float


def make_charts(contacts: Sequence[Contact], footprints: Mapping[str, Footprint]) -> list[Chart]:
    """A map for each of the largest sites. `footprints` are those of the inputs, by name."""
    mapped = [contact for contact in contacts if contact.position]
    points = [contact.position for contact in mapped]
    points += [footprint.coverage.centroid.coords[0] for footprint in footprints.values()]
    if not points:
        return []
    sites = _sites(np.array(points))
    contacts_at: dict[int, list[Contact]] = defaultdict(list)
    footprints_at: dict[int, dict[str, Footprint]] = defaultdict(dict)
    for contact, site in zip(mapped, sites):
        contacts_at[site].append(contact)
    for (name, footprint), site in zip(footprints.items(), sites[len(mapped) :]):
        footprints_at[site][name] = footprint
    # A contact that lies far from every input is in the list, and needs no map of its own.
    surveyed = [
        site
        for site in dict.fromkeys(sites)
        if footprints_at[site] or any(contact.sightings for contact in contacts_at[site])
    ]
    surveyed.sort(key=lambda site: -len(contacts_at[site]))
    return [_chart(contacts_at[site], footprints_at[site]) for site in surveyed[:MOST_MAPS]]


def _sites(lonlat: np.ndarray) -> list[int]:
    """The number of the site of each of (N, 2) positions."""
    cells, cell_of = np.unique(on_globe(lonlat) // SITE_CELL, axis=0, return_inverse=True)
    if np.ptp(cells, axis=0).max() <= 1:  # all are neighbours, as in most surveys
        return [0] * len(lonlat)
    tree = KDTree(cells)
    neighbours = tree.sparse_distance_matrix(tree, 1, p=np.inf)
    _, site_of_cell = connected_components(neighbours)
    return site_of_cell[cell_of.ravel()].tolist()


def _chart(contacts: list[Contact], footprints: dict[str, Footprint]) -> Chart:
    outlines = [target.on_map for each in contacts for target in each.sightings if target.on_map]
    coverage = [footprint.coverage for footprint in footprints.values()]
    marks = np.reshape([contact.position for contact in contacts], (-1, 2))
    points = np.concatenate([marks, shapely.get_coordinates([*coverage, *outlines])])
    points = unwrap(points, points[0, 0])
    low, high = points.min(axis=0), points.max(axis=0)
    centre = (low + high) / 2
    metres_per_degree = to_metres(centre + 1e-4 * np.eye(2), centre).diagonal() / 1e-4
    span = np.maximum((high - low) * metres_per_degree, SMALLEST_SPAN)
    units_per_metre = FILLED * min(WIDTH / span[0], HEIGHT / span[1])
    scale = metres_per_degree * units_per_metre * (1, -1)

    def to_drawing(lonlat: np.ndarray) -> np.ndarray:
        return (unwrap(lonlat, centre[0]) - centre) * scale + (WIDTH / 2, HEIGHT / 2)

    def path(shape: shapely.Geometry) -> str:
        return svg_path(shapely.transform(shape, to_drawing), DETAIL)

    tracks = {name: footprint.track for name, footprint in footprints.items() if footprint.track}
    starts = np.reshape([track.geoms[0].coords[0] for track in tracks.values()], (-1, 2))
    bar_metres = round_length(WIDTH / 5 / units_per_metre)
    return Chart(
        coverage=[path(shape) for shape in coverage],
        tracks=[(path(track), name) for name, track in tracks.items()],
        starts=[
            (Path(name).stem, x, y)
            for name, (x, y) in zip(tracks, to_drawing(starts).round(2).tolist())
        ],
        outlines="".join(map(path, outlines)),
        marks=[(each, x, y) for each, (x, y) in zip(contacts, to_drawing(marks).round(2).tolist())],
        meridians=_grid_lines(centre[0], scale[0], WIDTH, "EW"),
        parallels=_grid_lines(centre[1], scale[1], HEIGHT, "NS"),
        bar=round(bar_metres * units_per_metre, 1),
        bar_metres=bar_metres,
    )


def _grid_lines(middle: float, scale: float, size: int, letters: str) -> list[tuple[float, str]]:
    """The places and labels of round coordinates, along a side with `scale` units to a degree."""
    reach = 0.44 * size / abs(scale)  # degrees each way, which leaves the corners free
    step = next((each for each in GRID_MINUTES if each / 60 * abs(scale) > 130), 3600) / 60
    multiples = range(math.ceil((middle - reach) / step), math.floor((middle + reach) / step) + 1)
    return [
        (
            round(size / 2 + (k * step - middle) * scale, 1),
            degrees_and_minutes(k * step, letters, 3),
        )
        for k in multiples
    ]
