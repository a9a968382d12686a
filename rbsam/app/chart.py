"""The task that prepares the map: each input's track and coverage, and a mosaic of each site.

All of it is kept in a hidden folder of the project, under names that follow the inputs' contents.
"""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapely

from rbsam.app.inputs import Inputs
from rbsam.app.processes import Report
from rbsam.app.setup import Setup
from rbsam.data.images import READER_VERSION
from rbsam.data.sonar_files import is_line
from rbsam.errors import UserError
from rbsam.store import digest
from rbsam.survey.footprints import footprint_of
from rbsam.survey.mosaic.build import MOSAIC, mosaic
from rbsam.writing import write_json

FOLDER = ".map"
SITE_GAP = 0.005  # degrees: lines that come within twice this of each other share a mosaic
LONGEST_MOSAIC = 6144  # pixels
REPORTS = 20  # so often, at most, the map is told of further tracks


def draw_chart(report: Report, setup: Setup, names: Sequence[str]) -> str:
    """Report the `chart` each time that it grows.

    It has `inputs`, each with its `track`, `coverage` and `bounds` in degrees, or with the `error`
    that keeps it from being read; and `mosaics`, each with its `path` and `bounds`.
    """
    inputs, folder = Inputs(setup), setup.project / FOLDER
    chart: dict[str, list] = {"inputs": [], "mosaics": []}
    keys = {name: _key(inputs, name) for name in names if inputs.fingerprint(name)}
    for position, name in enumerate(names, 1):
        try:
            if name not in keys:
                raise UserError(f"Cannot read {name}.")
            chart["inputs"].append(_footprint(inputs, name, folder / f"{keys[name]}.json"))
        except UserError as error:
            chart["inputs"].append({"error": str(error)})
        if position % (len(names) // REPORTS + 1) == 0 or position == len(names):
            report(chart=chart, message="Reading the tracks", share=position / len(names))

    bounds = {name: entry.get("bounds") for name, entry in zip(names, chart["inputs"])}
    lines = {name: box for name, box in bounds.items() if box and is_line(inputs.path(name))}
    in_use, failures = {f"{key}.json" for key in keys.values()}, []
    reading = {key: value for key, value in setup.reading.items() if key != "output_crs"}
    for site in _sites(lines):
        site_folder = folder / digest([keys[name] for name in site], LONGEST_MOSAIC)
        in_use.add(site_folder.name)
        try:
            if not (site_folder / MOSAIC).exists():
                mosaic(
                    setup.input,
                    site_folder,
                    images=site,
                    longest=LONGEST_MOSAIC,
                    progress=lambda share: report(message="Drawing the mosaic", share=share),
                    **reading,
                )
        except UserError as error:
            failures.append(str(error))
            continue
        whole = shapely.total_bounds([shapely.box(*lines[name]) for name in site])
        chart["mosaics"].append({"path": str(site_folder / MOSAIC), "bounds": whole.tolist()})
        report(chart=chart)

    for outdated in folder.glob("*"):
        if outdated.is_dir() and outdated.name not in in_use:
            shutil.rmtree(outdated, ignore_errors=True)
    if failures:
        raise UserError(failures[0])
    return ""


def _key(inputs: Inputs, name: str) -> str:
    return digest(inputs.fingerprint(name), inputs.placing(name), READER_VERSION)


def _footprint(inputs: Inputs, name: str, kept: Path) -> dict[str, Any]:
    """Where an input lies, or nothing if it is not on the map. It is opened only once."""
    if not kept.exists():
        footprint = footprint_of(inputs.survey.source(name))
        entry = {}
        if footprint:
            entry = {key: shape.__geo_interface__ for key, shape in footprint._asdict().items()}
            entry["bounds"] = footprint.coverage.bounds
        write_json(kept, entry)
    return json.loads(kept.read_bytes())


def _sites(bounds: dict[str, list[float]]) -> list[list[str]]:
    """The names in groups that lie near each other, given the bounds of each."""
    boxes = {name: shapely.box(*box) for name, box in bounds.items()}
    sites = shapely.get_parts(shapely.union_all([box.buffer(SITE_GAP) for box in boxes.values()]))
    groups = [[name for name, box in boxes.items() if site.intersects(box)] for site in sites]
    return [group for group in groups if group]
