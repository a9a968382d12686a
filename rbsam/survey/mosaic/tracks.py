"""What is kept of each line while a mosaic is made, and its track and coverage as a GeoPackage."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyogrio.raw
import shapely

from rbsam.data.geodesy import ELLIPSOID
from rbsam.sonar.line import SonarLine
from rbsam.sonar.navigation import MIN_STEP
from rbsam.sonar.swath import unbroken_runs
from rbsam.survey.footprints import Footprint, footprint_of
from rbsam.writing import WriteError, write_bytes

FORMAT_VERSION = 1  # of the mosaic and of its tracks


class LineSummary(NamedTuple):
    """A line that is on the map, without its pings."""

    name: str  # its path below the survey's folder
    path: Path
    footprint: Footprint
    pings: int
    start: str | None  # the first time by the recorder's clock, in ISO 8601
    end: str | None
    sample_spacing: float  # metres of range
    ping_spacing: float  # the usual metres along the track


def summarise(line: SonarLine, name: str) -> LineSummary | None:
    """The summary of a line, or None if it has no positions."""
    footprint = footprint_of(line)
    if footprint is None or line.placement is None:
        return None
    times = line.pings.time[~np.isnat(line.pings.time)]
    start, end = np.datetime_as_string(times[[0, -1]], "s").tolist() if len(times) else (None, None)
    position = line.placement.navigation.position
    moves = [np.diff(position[run], axis=0) for run in unbroken_runs(line.placement)]
    steps = np.hypot(*np.concatenate(moves).T).clip(MIN_STEP)
    # Each step counts by its length, so that time spent lying still does not.
    step = float(np.quantile(steps, 0.5, weights=steps, method="inverted_cdf"))
    return LineSummary(
        name, line.path, footprint, len(line.pings), start, end, line.placement.spacing, step
    )


def write_tracks(path: Path, lines: Sequence[LineSummary]) -> None:
    """Write the layers `tracks` and `coverage` in WGS 84, each with a feature for every line."""
    tracks = [line.footprint.track for line in lines]
    coverages = [line.footprint.coverage for line in lines]
    columns = {
        "image": np.array([line.name for line in lines], object),
        "start_time": np.array([line.start for line in lines], object),
        "end_time": np.array([line.end for line in lines], object),
        "pings": np.array([line.pings for line in lines]),
        "length_m": np.round([ELLIPSOID.geometry_length(track) for track in tracks], 1),
        "area_m2": np.round([ELLIPSOID.geometry_area_perimeter(area)[0] for area in coverages]),
    }
    layers = {"tracks": ("MultiLineString", tracks), "coverage": ("MultiPolygon", coverages)}
    # pyogrio adds no second layer in memory, and would take a user's path with ! for an archive.
    with TemporaryDirectory() as folder:
        draft = Path(folder, path.name)
        for layer, (geometry_type, shapes) in layers.items():
            try:
                pyogrio.raw.write(
                    draft,
                    shapely.to_wkb(shapes),
                    list(columns.values()),
                    list(columns),
                    layer=layer,
                    driver="GPKG",
                    geometry_type=geometry_type,
                    crs="EPSG:4326",
                    layer_metadata={"format_version": str(FORMAT_VERSION)},
                    dataset_options={"VERSION": "1.2"},  # GDAL before 3.7 warns of the newest
                )
            except RuntimeError as error:  # which is how pyogrio reports a full disk
                raise WriteError(None, str(error), str(draft)) from error
        write_bytes(path, draft.read_bytes())
