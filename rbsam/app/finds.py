"""New sightings: from a person, from the detector and from an earlier run.

The last two only ever add rows, and only where the project has nothing yet. So they cannot undo
a person's edit, nor bring back what a person rejected or deleted.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from rbsam.app.inputs import Inputs
from rbsam.app.locations import run_record
from rbsam.app.processes import Report
from rbsam.app.project import Project, Transaction
from rbsam.app.records import Description, Sighting
from rbsam.app.setup import Setup
from rbsam.detection.boxes import area, shared_area
from rbsam.errors import UserError
from rbsam.locations import cache_folder
from rbsam.store import Store
from rbsam.survey.contacts import group_by_contact
from rbsam.survey.digests import LARGEST_HASHED, file_digest
from rbsam.survey.inputs import InputOptions
from rbsam.survey.merging import number_contacts
from rbsam.survey.plan import Plan
from rbsam.survey.scan import SurveyScan
from rbsam.survey.survey import IncompleteError
from rbsam.survey.targets import Target
from rbsam.wording import counted

NEARBY_DEGREES = 0.005  # of latitude: sightings further apart than this are not compared
SAME_PLACE = 0.5  # of the smaller box: two boxes that share more show the same thing
SMALLEST_PART = 0.25  # of a find: a box counts as no smaller, so that no speck hides a wreck
SECONDS_BETWEEN_OFFERS = 30  # on a long line, finds are added before its search has ended


def new_sighting(
    inputs: Inputs, target: Target, contact: int, place: Sequence[float] | None = None
) -> Sighting:
    """An undecided sighting. The model outlines it again from `place`, or else from its box."""
    place = np.asarray(target.box if place is None else place, float).tolist()
    fingerprint = inputs.fingerprint(target.image) or ""
    return Sighting(target, contact, fingerprint, inputs.placing(target.image), list(place))


def contacts_for(
    rows: Transaction, inputs: Inputs, targets: Sequence[Target], tiles: Sequence[str]
) -> list[int]:
    """For each new target on the source made of `tiles`, the contact that it shows or a new one."""
    latitudes = [target.latitude for target in targets if target.latitude is not None]
    nearby = []
    if latitudes:
        band = min(latitudes) - NEARBY_DEGREES, max(latitudes) + NEARBY_DEGREES
        nearby = rows.sightings("latitude BETWEEN ? AND ?", *band)
    # A source shows a contact only once, so those that this one has already are ruled out.
    taken = {sighting.contact for sighting in nearby if sighting.target.image in tiles}
    nearby = [each for each in nearby if each.contact not in taken and not inputs.problem(each)]
    sources = [sighting.target.image for sighting in nearby] + [tiles[0]] * len(targets)
    merged = number_contacts([*(sighting.target for sighting in nearby), *targets], sources)
    known = {target.contact: sighting.contact for target, sighting in zip(merged, nearby)}
    contacts = []
    for target in merged[len(nearby) :]:
        contact = known.get(target.contact)
        contacts.append(contact if contact and contact not in contacts else rows.new_contact())
    return contacts


def boxes_taken(rows: Transaction, inputs: Inputs, tiles: dict[str, tuple[int, int]]) -> np.ndarray:
    """(N, 4) on a source: the boxes of its sightings, and of all finds that were ever added."""
    boxes = []
    for name, corner in tiles.items():
        fingerprint = inputs.fingerprint(name) or ""
        sightings = rows.sightings("image = ? AND fingerprint = ?", name, fingerprint)
        outlines = [sighting.target.in_pixels for sighting in sightings]
        on_file = [outline.bounds for outline in outlines if outline] + rows.offered(fingerprint)
        boxes += [np.add(box, corner * 2) for box in on_file]
    return np.reshape(boxes, (-1, 4))


def is_taken(box: np.ndarray, taken: np.ndarray) -> bool:
    """Whether a (4,) box shows the same thing as any of (N, 4) others."""
    smaller = area(taken).clip(SMALLEST_PART * area(box), area(box))
    return bool((shared_area(box, taken) > SAME_PLACE * smaller).any())


def search(report: Report, setup: Setup, names: Sequence[str]) -> str:
    """The task that searches these inputs, and adds its finds. The store lets it resume."""
    report(message="Loading the detector", share=0)
    inputs, project = Inputs(setup), Project(setup.project)
    detector, load_predictor = setup.load_detector(), cache(setup.load_predictor)
    store = Store(cache_folder(setup.cache_dir))
    added = 0
    failures: list[str] = []
    searched: set[str] = set()

    def offer(scan: SurveyScan, tiles: dict[str, tuple[int, int]]) -> int:
        with project.reading() as rows:
            taken = boxes_taken(rows, inputs, tiles)
        plan = Plan()
        for source, boxes in scan.plan(setup.min_score).boxes.items():
            plan.boxes[source] = [placed for placed in boxes if not is_taken(placed.box, taken)]
        if not any(plan.boxes.values()):
            return 0
        try:
            targets = inputs.survey.outline(plan, load_predictor())
        except IncompleteError as error:
            targets = error.targets
            failures.extend(error.failures)
        return add_finds(project, inputs, targets, tiles)

    for position, name in enumerate(names):
        if name in searched:  # as a tile of a mosaic
            continue
        message = f"Searching file {position + 1} of {len(names)}"
        report(message=message, share=position / len(names))
        try:
            tiles = inputs.tiles_of(name)
        except (UserError, KeyError) as error:
            failures.append(str(error))
            continue
        searched.update(tiles)
        scan = SurveyScan(inputs.survey.files, setup.min_size, store, [name])
        last_offer = time.monotonic()
        for progress in scan.steps(detector):
            report(share=(position + progress.done / progress.total) / len(names))
            if time.monotonic() - last_offer > SECONDS_BETWEEN_OFFERS:
                added += offer(scan, tiles)
                last_offer = time.monotonic()
        added += offer(scan, tiles)
        failures += scan.failures
    report(failures=list(dict.fromkeys(failures)))
    return f"Searched {counted(len(searched), 'file')}: {counted(added, 'new find')}."


def add_finds(
    project: Project, inputs: Inputs, targets: Sequence[Target], tiles: dict[str, tuple[int, int]]
) -> int:
    """Add those finds on one source that are new to the project, and return their number."""
    with project.writing() as rows:
        new = _new_among(rows, inputs, targets, tiles)
        for target, contact in zip(new, contacts_for(rows, inputs, new, list(tiles))):
            _add_find(rows, inputs, target, contact)
    return len(new)


def add_run(project: Project, inputs: Inputs, folder: Path) -> list[str]:
    """Add an earlier run's targets, in their contacts. Returns sentences on what was done."""
    record = run_record(folder)
    digests, config = record.get("digests", {}), record.get("config") or {}
    earlier = inputs.options_with(config)
    targets = inputs.survey.read(folder)
    on_input = defaultdict(list)
    for target in targets:
        on_input[target.image if target.number else ""].append(target)
    notices, usable = [], []
    for name, found in on_input.items():
        recorded = digests.get(name, {}).get(f"the input {name}")
        reason = _unusable(inputs, name, found[0], recorded, earlier)
        if reason:
            notices.append(f"Left out {counted(len(found), 'target')} of the run: {reason}.")
        else:
            usable.append((found, inputs.tiles_of(name)))

    with project.writing() as rows:
        new = [each for found, tiles in usable for each in _new_among(rows, inputs, found, tiles)]
        for contact in group_by_contact(new):
            own = {key: str(contact.columns.get(key) or "") for key in ("class", "notes")}
            words: Description = {
                "name": contact.name,
                "class": own["class"],
                "notes": own["notes"],
            }
            number = rows.new_contact(words)
            for target in contact.targets:
                _add_find(rows, inputs, target, number, earlier)
    return [f"Added {counted(len(new), 'sighting')} from {folder}.", *notices]


def _unusable(
    inputs: Inputs, name: str, target: Target, recorded: str | None, earlier: InputOptions
) -> str | None:
    """Why a run's targets on an input cannot be placed, given its digest and the run's options."""
    if not name:
        return "no input covered them, or they failed"
    if name not in inputs.indices:
        return f"{name} is not among the inputs"
    path = inputs.path(name)
    try:
        shape = inputs.survey.source(name).shape
    except UserError as error:
        return str(error).rstrip(".")
    if inputs.layout(name, earlier) != inputs.layout(name):
        return f"it read {name} with another xtf.frequency or xtf.port_order"
    # The digest of a larger file changes when it is only copied.
    is_comparable = recorded is not None and path.stat().st_size <= LARGEST_HASHED
    if shape != target.image_shape or (is_comparable and file_digest([path]) != recorded):
        return f"{name} has changed since"
    return None


def _new_among(
    rows: Transaction, inputs: Inputs, targets: Sequence[Target], tiles: dict[str, tuple[int, int]]
) -> list[Target]:
    taken = boxes_taken(rows, inputs, tiles)
    boxes = [np.asarray(target.box) + tiles[target.image] * 2 for target in targets]
    return [target for target, box in zip(targets, boxes) if not is_taken(box, taken)]


def _add_find(
    rows: Transaction,
    inputs: Inputs,
    target: Target,
    contact: int,
    measured_with: InputOptions | None = None,
) -> None:
    sighting = new_sighting(inputs, target, contact)
    is_drawn = target.quality is None and not target.in_pixels.is_empty  # no model made it
    placing = inputs.placing(target.image, measured_with)
    rows.save(replace(sighting, is_drawn=is_drawn, placing=placing))
    rows.note_offered(sighting.fingerprint, sighting.place)
