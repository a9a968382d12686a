"""The ground that each input shows, and which inputs show each of many shapes on the map."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyproj
import shapely

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.geodesy import ELLIPSOID, WGS84, direction, from_metres, reproject, unwrap
from rbsam.data.source import Source
from rbsam.sonar.line import SonarLine
from rbsam.sonar.swath import swaths_of, unbroken_runs
from rbsam.survey.input_files import all_files

CIRCLE = direction(np.arange(0, 360, 15))  # (24, 2), of radius 1
# To find the shapes near an input, its ground is taken as a few strips, which follow a bend.
STRIPS, ROWS_PER_STRIP, COLUMNS = 32, 32, 5
SLACK = 0.05  # of an input's width: the room around a strip, for rows that swing between samples
TOLERANCE = 0.1  # metres by which a line's track and coverage are simplified
LONGEST_EDGE = 200  # metres: a longer edge would bend in another CRS
EDGES_PER_SIDE = 16  # of a picture's rectangle, for the same reason


class Footprint(NamedTuple):
    """Where an input lies, in WGS 84. On the antimeridian it stays whole, and passes 180 degrees.

    Attributes:
        track: The path of the sonar, with a part for each run between pauses of the recording.
            It is empty for a picture.
        coverage: The seabed that a line has heard, or the whole rectangle of a picture.
    """

    track: shapely.MultiLineString
    coverage: shapely.MultiPolygon


def is_on_map(source: Source) -> bool:
    """Whether an input's pixels have positions on the Earth."""
    return source.placement is not None and source.placement.crs is not None


def footprint_of(source: Source) -> Footprint | None:
    """An input's track and coverage, or None if it is not on the map. No echoes are read."""
    if not is_on_map(source):
        return None
    placement = source.placement
    assert placement is not None
    if isinstance(source, SonarLine):
        track, coverage = _line_on_its_plane(source)
    else:
        windows = [file.window for file in all_files(source)]
        tiles = [shapely.box(x, y, x + width, y + height) for y, x, height, width in windows]
        in_pixels = shapely.union_all(tiles).segmentize(max(source.shape) / EDGES_PER_SIDE)
        track, coverage = (
            shapely.MultiLineString(),
            shapely.transform(in_pixels, placement.to_ground),
        )

    def in_degrees(points: np.ndarray) -> np.ndarray:
        lonlat = reproject(points, placement.crs, WGS84)
        return unwrap(lonlat, lonlat[:1, 0])

    with np.errstate(invalid="ignore"):  # points beyond a projection's reach are infinite
        track, coverage = shapely.transform([track, coverage], in_degrees)
    if coverage.is_empty or not np.isfinite(shapely.get_coordinates(coverage)).all():
        return None
    coverage = shapely.make_valid(coverage, method="structure", keep_collapsed=False)
    return Footprint(
        track, shapely.multipolygons(shapely.get_parts(shapely.orient_polygons(coverage)))
    )


def _line_on_its_plane(line: SonarLine) -> tuple[shapely.MultiLineString, shapely.Geometry]:
    """A line's track and coverage, in the metres of its placement."""
    placement = line.placement
    assert placement is not None
    position = placement.navigation.position
    track = shapely.MultiLineString([position[run] for run in unbroken_runs(placement)])
    patches = [patch for swath in swaths_of(line.pings, placement) for patch in swath.patches()]
    coverage = shapely.union_all([patch for patch in patches if patch.area > 0])
    parts = shapely.get_parts(track.simplify(TOLERANCE).segmentize(LONGEST_EDGE))
    coverage = coverage.simplify(TOLERANCE).segmentize(LONGEST_EDGE)
    return shapely.MultiLineString(list(parts)), coverage


def locate_on_map(
    annotations: Sequence[Annotation], sources: Sequence[Source], point_size: float
) -> list[dict[Source, np.ndarray]]:
    """Where the inputs see each annotation.

    Args:
        annotations: Shapes and point contacts, each with a CRS.
        sources: The inputs. Those that are not on the map are passed over.
        point_size: The width in metres of the circle that stands for a point contact.

    Returns:
        For each annotation, its (N, 2) points in the pixels of every input that lies near it.
        They may still be outside that input, or NaN.
    """
    located: list[dict[Source, np.ndarray]] = [{} for _ in annotations]
    sources = [source for source in sources if is_on_map(source)]
    if not annotations or not sources:
        return located
    shapes = [annotation.points for annotation in annotations]
    systems = [annotation.crs for annotation in annotations]
    in_degrees = _reproject_all(shapes, systems, WGS84)
    for number, annotation in enumerate(annotations):
        if annotation.is_point:  # a circle, so that the box has its size on a turned grid too
            circle = from_metres(CIRCLE * point_size / 2, in_degrees[number][0])
            shapes[number], systems[number], in_degrees[number] = circle, WGS84, circle

    for source, nearby in _nearby_shapes(sources, in_degrees):
        assert source.placement is not None
        nearby_shapes = [shapes[number] for number in nearby]
        nearby_systems = [systems[number] for number in nearby]
        on_ground = _reproject_all(nearby_shapes, nearby_systems, source.placement.crs)
        for number, points in zip(nearby, on_ground):
            if np.isfinite(points).all():
                located[number][source] = source.placement.to_pixels(points)
    return located


def _reproject_all(
    shapes: Sequence[np.ndarray], systems: Sequence[pyproj.CRS | None], target: pyproj.CRS
) -> list[np.ndarray]:
    """Each (N, 2) shape in the target CRS, with one transformation for all that share a CRS."""
    groups = defaultdict(list)
    for number, crs in enumerate(systems):
        groups[id(crs)].append(number)  # a file's shapes share one object, whose hash is slow
    results = list(shapes)
    for numbers in groups.values():
        crs = systems[numbers[0]]
        assert crs is not None
        points = reproject(np.concatenate([shapes[number] for number in numbers]), crs, target)
        ends = np.cumsum([len(shapes[number]) for number in numbers])
        for number, shape in zip(numbers, np.split(points, ends[:-1])):
            results[number] = shape
    return results


def _nearby_shapes(
    sources: Sequence[Source], in_degrees: Sequence[np.ndarray]
) -> Iterator[tuple[Source, np.ndarray]]:
    """Each input, with the numbers of the shapes that touch its strips or nearly do."""
    on_earth = np.flatnonzero([(np.abs(shape) <= (720, 90)).all() for shape in in_degrees])
    if not len(on_earth):
        return
    shapes = [in_degrees[number] for number in on_earth.tolist()]
    centre = np.quantile([shape[0] for shape in shapes], 0.5, axis=0, method="lower")
    owners = np.repeat(np.arange(len(shapes)), [len(shape) for shape in shapes])
    points = _from_above(np.concatenate(shapes), centre)
    tree = shapely.STRtree(shapely.convex_hull(shapely.multipoints(points, indices=owners)))
    for source in sources:
        strips = _strips(source)
        if not np.isfinite(strips).all():  # a part of it lies beyond its projection's reach
            yield source, on_earth
            continue
        strips = _from_above(strips, centre)
        width = np.linalg.norm(strips[:, :, 0] - strips[:, :, COLUMNS // 2], axis=-1).max() * 2
        hulls = shapely.convex_hull(shapely.linestrings(strips.reshape(STRIPS, -1, 2)))
        _, hits = tree.query(hulls, "dwithin", SLACK * width)
        yield source, on_earth[np.unique(hits)]


def _strips(source: Source) -> np.ndarray:
    """(STRIPS, ROWS_PER_STRIP, COLUMNS, 2) longitudes and latitudes of a grid over an input."""
    assert source.placement is not None
    height, width = source.shape
    rows = (np.arange(STRIPS)[:, None] + np.linspace(0, 1, ROWS_PER_STRIP)) * height / STRIPS
    columns = np.linspace(0, width, COLUMNS)
    pixels = np.stack(np.broadcast_arrays(columns, rows[:, :, None]), axis=-1)
    on_ground = source.placement.to_ground(pixels.reshape(-1, 2))
    return reproject(on_ground, source.placement.crs, WGS84).reshape(pixels.shape)


def _from_above(lonlat: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """(..., 2) metres east and north on a globe seen from far above `centre`.

    Unlike longitudes, this view has no seam and no pole. Places that are near stay near in it.
    """
    east, latitude = np.radians(lonlat[..., 0] - centre[0]), np.radians(lonlat[..., 1])
    tilt = np.radians(centre[1])
    x = np.cos(latitude) * np.sin(east)
    y = np.cos(tilt) * np.sin(latitude) - np.sin(tilt) * np.cos(latitude) * np.cos(east)
    return ELLIPSOID.a * np.stack([x, y], axis=-1)
