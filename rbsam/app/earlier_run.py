"""Adds the targets of an earlier detect or segment run for review."""

from collections import defaultdict
from pathlib import Path

from rbsam.app.finds import add_find, new_among
from rbsam.app.inputs import Inputs
from rbsam.app.locations import run_record
from rbsam.app.project import Project
from rbsam.app.records import Description
from rbsam.errors import UserError
from rbsam.survey.contacts import group_by_contact
from rbsam.survey.digests import LARGEST_HASHED, file_digest
from rbsam.survey.inputs import InputOptions
from rbsam.survey.targets import Target
from rbsam.wording import counted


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
        new = [each for found, tiles in usable for each in new_among(rows, inputs, found, tiles)]
        for contact in group_by_contact(new):
            own = {key: str(contact.columns.get(key) or "") for key in ("class", "notes")}
            words: Description = {
                "name": contact.name,
                "class": own["class"],
                "notes": own["notes"],
            }
            number = rows.new_contact(words)
            for target in contact.targets:
                add_find(rows, inputs, target, number, earlier)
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
