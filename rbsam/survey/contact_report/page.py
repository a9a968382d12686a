"""Gathers what the contact report shows, and writes the page."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyproj
from tqdm import tqdm

from rbsam.data.sonar_files import is_line
from rbsam.data.source import SIMULATED, InputFile, LockedSource, Source
from rbsam.errors import UserError
from rbsam.survey.contact_report import charts, profiles, snippets, wording
from rbsam.survey.contacts import Contact
from rbsam.survey.footprints import footprint_of
from rbsam.survey.input_files import InputFiles
from rbsam.survey.merging import REACH
from rbsam.survey.targets import Target
from rbsam.templates import templates_in
from rbsam.threads import THREADS, ahead
from rbsam.writing import write_text

PAGE = "contacts.html"
# Snippets shrink as they grow in number, so that the page can still be sent and opened.
MOST_SNIPPETS = 3000
ALL_PIXELS, LARGEST_SNIPPET, SMALLEST_SNIPPET = 80_000_000, 600, 200


def write_contact_report(
    folder: Path, contacts: Sequence[Contact], inputs: InputFiles, record: Mapping[str, Any]
) -> None:
    """Write contacts.html.

    Args:
        folder: Where it goes.
        contacts: Those to show, with their eastings.
        inputs: The survey's files, from which the snippets are read.
        record: The run's segment.json, for its model, its notes and its failures.
    """
    sightings = [target for contact in contacts for target in contact.sightings]
    files = _files_to_show(inputs, sightings)
    sources = {file.source: name for name, file in files.items()}
    footprints = {name: footprint_of(source) for source, name in sources.items()}
    on_map = {name: footprint for name, footprint in footprints.items() if footprint}
    file_notes = {name: wording.without_advice(file.file.notes) for name, file in files.items()}
    files_by_note = defaultdict(list)
    for name, notes in file_notes.items():
        for note in notes:
            files_by_note[note].append(name)
    of_files = {f"{file.file.path} {note}." for file in files.values() for note in file.file.notes}
    run_notes = [note for note in record["notes"] if note not in of_files]
    run_notes = wording.without_advice(_without_folders(run_notes, inputs, record))
    grids = sorted({contact.fields["crs"] for contact in contacts} - {None})

    templates = templates_in(Path(__file__).parent)
    templates.globals.update(wording=wording, charts=charts, profiles=profiles)
    templates.globals.update(SIDE=snippets.SIDE, REACH=REACH, SIMULATED=SIMULATED)
    html = templates.get_template("page.html").render(
        title=inputs.root.resolve().name,
        contacts=contacts,
        sightings=sightings,
        input_count=len(inputs.paths),
        times=sorted(target.time for target in sightings if target.time),
        is_simulated=SIMULATED in files_by_note,
        maps=charts.make_charts(contacts, on_map),
        snippets=_make_snippets(contacts, inputs),
        grids={grid: _grid_name(grid) for grid in grids},
        notes=[*wording.given_settings(inputs.options), *run_notes],
        file_notes=file_notes,
        files_by_note=files_by_note,
        failures=_without_folders(record["failures"], inputs, record),
        record=record,
        version=version("rbsam"),
    )
    write_text(folder / PAGE, html)


def _files_to_show(inputs: InputFiles, sightings: Sequence[Target]) -> dict[str, InputFile]:
    """The inputs that were searched, and every line: one without contacts has a track too."""
    wanted = {path for path in inputs.paths.values() if is_line(path)}
    if any(target.position for target in sightings):
        wanted = set(inputs.paths.values())
    opened, _ = inputs.open(wanted | inputs.opened_paths)
    return {name: opened[path] for name, path in inputs.paths.items() if path in opened}


def _without_folders(
    messages: Iterable[str], inputs: InputFiles, record: Mapping[str, Any]
) -> list[str]:
    """The messages without the folders of the user's machine, which a client need not see."""
    folders = [inputs.root if inputs.root.is_dir() else inputs.root.parent]
    boxes = record.get("config", {}).get("boxes")
    if boxes:
        folders.append(Path(boxes).expanduser().parent)
    prefixes = sorted((f"{folder}{os.sep}" for folder in folders if folder.name), key=len)
    shortened = []
    for message in messages:
        for prefix in reversed(prefixes):
            message = message.replace(prefix, "")
        shortened.append(message)
    return shortened


def _make_snippets(
    contacts: Sequence[Contact], inputs: InputFiles
) -> dict[Target, snippets.Snippet]:
    """The snippets of all sightings or, where these are too many, of each contact's best first."""
    ranked = [pair for contact in contacts for pair in enumerate(contact.sightings)]
    shown = [target for _, target in sorted(ranked, key=lambda pair: pair[0])[:MOST_SNIPPETS]]
    pixels = round((ALL_PIXELS / max(len(shown), 1)) ** 0.5)
    pixels = min(max(pixels, SMALLEST_SNIPPET), LARGEST_SNIPPET)
    on_source = defaultdict(list)
    for target in shown:
        on_source[inputs.file(target.image).source].append(target)
    reading = threading.Lock()  # an open file serves one thread at a time

    def snippet_of(source: Source, target: Target) -> snippets.Snippet:
        locked = LockedSource(source, reading)
        return snippets.make_snippet(locked, inputs.on_source(target), pixels)

    made = {}
    with tqdm(total=len(shown), desc="Report", unit="snippet", disable=None, leave=False) as bar:
        for source, targets in on_source.items():
            with source, ThreadPoolExecutor(THREADS) as pool:
                futures = ahead(pool, partial(snippet_of, source), targets, THREADS)
                for target, future in zip(targets, futures):
                    with suppress(UserError):  # the page says that this one has no picture
                        made[target] = future.result()
                    bar.update()
    return made


def _grid_name(grid: str) -> str:
    crs = pyproj.CRS(grid)
    name = f"{crs.name} ({grid})" if len(grid) < 20 or crs.name == "unknown" else crs.name
    unit = crs.axis_info[0].unit_name
    return name if unit == "metre" else f"{name}, in units of one {unit}"
