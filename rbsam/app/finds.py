"""New sightings: from a person, from the detector and from an earlier run.

The last two only ever add rows, and only where the project has nothing yet. So they cannot undo
a person's edit, nor bring back what a person rejected or deleted.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rbsam.app.inputs import Inputs
from rbsam.app.project import Project, Transaction
from rbsam.app.records import Sighting
from rbsam.detection.boxes import area, shared_area
from rbsam.survey.inputs import InputOptions
from rbsam.survey.merging import number_contacts
from rbsam.survey.targets import Target

NEARBY_DEGREES = 0.005  # of latitude: sightings further apart than this are not compared
SAME_PLACE = 0.5  # of the smaller box: two boxes that share more show the same thing
SMALLEST_PART = 0.25  # of a find: a box counts as no smaller, so that no speck hides a wreck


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


def add_finds(
    project: Project, inputs: Inputs, targets: Sequence[Target], tiles: dict[str, tuple[int, int]]
) -> int:
    """Add those finds on one source that are new to the project, and return their number."""
    with project.writing() as rows:
        new = new_among(rows, inputs, targets, tiles)
        for target, contact in zip(new, contacts_for(rows, inputs, new, list(tiles))):
            add_find(rows, inputs, target, contact)
    return len(new)


def new_among(
    rows: Transaction, inputs: Inputs, targets: Sequence[Target], tiles: dict[str, tuple[int, int]]
) -> list[Target]:
    """Those targets on the source made of `tiles` that lie where the project has nothing yet."""
    taken = boxes_taken(rows, inputs, tiles)
    boxes = [np.asarray(target.box) + tiles[target.image] * 2 for target in targets]
    return [target for target, box in zip(targets, boxes) if not is_taken(box, taken)]


def add_find(
    rows: Transaction,
    inputs: Inputs,
    target: Target,
    contact: int,
    measured_with: InputOptions | None = None,
) -> None:
    """Store a find for review. `measured_with` are its run's options, if not the app's own."""
    sighting = new_sighting(inputs, target, contact)
    is_drawn = target.quality is None and not target.in_pixels.is_empty  # no model made it
    placing = inputs.placing(target.image, measured_with)
    rows.save(replace(sighting, is_drawn=is_drawn, placing=placing))
    rows.note_offered(sighting.fingerprint, sighting.place)
