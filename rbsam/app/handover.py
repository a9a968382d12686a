"""The two exports: the report with its GIS files, and the labels. Each gets a new folder."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from rbsam.app.inputs import Inputs
from rbsam.app.processes import Report
from rbsam.app.project import Project
from rbsam.app.records import Verdict
from rbsam.app.setup import Setup
from rbsam.data.files import PROJECT_EXPORTS
from rbsam.errors import UserError
from rbsam.survey.contacts import Contact, group_by_contact
from rbsam.survey.labels import write_labels
from rbsam.survey.targets import Target
from rbsam.wording import counted

NOTHING_ACCEPTED = "Nothing is accepted yet. Outline a wreck, or accept a find."
FEWEST_TO_TRAIN = 3  # contacts: one each for train, val and test


def export_report(report: Report, setup: Setup) -> str:
    """The task that writes all that `segment` does, for the accepted sightings."""
    inputs = Inputs(setup)
    targets, set_aside = _by_verdict(Project(setup.project), inputs)
    if not targets["accepted"]:
        raise UserError(NOTHING_ACCEPTED)
    contacts = group_by_contact(targets["accepted"])
    left_out = _left_out(len(targets["undecided"]), set_aside)
    notes = ["A person has accepted each sighting in this report.", *left_out]
    with _new_folder(report, setup.project, "report") as folder, inputs.survey as survey:
        survey.write(contacts, folder, notes=notes)
    sightings = counted(len(targets["accepted"]), "sighting")
    return " ".join([f"{counted(len(contacts), 'contact')}, from {sightings}.", *left_out])


def export_labels(report: Report, setup: Setup) -> str:
    """The task that writes the verdicts as a labelled folder."""
    inputs = Inputs(setup)
    targets, set_aside = _by_verdict(Project(setup.project), inputs)
    if not (targets["accepted"] or targets["rejected"]):
        raise UserError(NOTHING_ACCEPTED)
    # A rejected view of a contact that is real has a poor outline, but it is not empty seabed.
    real = {target.contact for target in targets["accepted"]}
    poor = [target for target in targets["rejected"] if target.contact in real]
    empty = [target for target in targets["rejected"] if target.contact not in real]
    unclear = targets["undecided"] + poor
    with _new_folder(report, setup.project, "labels") as folder:
        counts = write_labels(folder, inputs.survey.files, targets["accepted"], empty, unclear)
    sentences = [
        f"{counted(counts.accepted, 'picture')} with a target, and {counts.rejected} without.",
        *_left_out(len(targets["undecided"]), set_aside),
    ]
    if poor or counts.left_out:
        unclear_count = counted(len(poor) + counts.left_out, "sighting")
        sentences.append(f"Left out as neither a clear target nor empty seabed: {unclear_count}.")
    if len(real) < FEWEST_TO_TRAIN:
        sentences.append(f"Training needs at least {FEWEST_TO_TRAIN} accepted contacts.")
    return " ".join(sentences)


def _by_verdict(project: Project, inputs: Inputs) -> tuple[dict[Verdict, list[Target]], int]:
    """The targets with their contacts' numbers and words; and how many are set aside."""
    targets: dict[Verdict, list[Target]] = defaultdict(list)
    set_aside = 0
    with project.reading() as rows:
        sightings = rows.sightings()
        descriptions = {each.contact: rows.description(each.contact) for each in sightings}
    for sighting in sightings:
        if inputs.problem(sighting):
            set_aside += 1
            continue
        words = descriptions[sighting.contact]
        contact = Contact(sighting.contact, [replace(sighting.target, number=1)])
        columns = {"class": words["class"], "notes": words["notes"]}
        targets[sighting.verdict] += contact.described(words["name"], columns).targets
    for found in targets.values():
        found.sort(key=lambda target: (target.image, target.contact))
    return targets, set_aside


def _left_out(undecided: int, set_aside: int) -> list[str]:
    reasons = {"not yet reviewed": undecided, "on missing or changed files": set_aside}
    return [
        f"Left out as {reason}: {counted(count, 'sighting')}."
        for reason, count in reasons.items()
        if count
    ]


@contextmanager
def _new_folder(report: Report, project: Path, kind: str) -> Iterator[Path]:
    """A folder to fill, which gets its name among the exports only once it is complete."""
    exports = project / PROJECT_EXPORTS
    exports.mkdir(exist_ok=True)
    report(message="Writing")
    with tempfile.TemporaryDirectory(prefix=".", dir=exports) as scratch:
        yield Path(scratch) / kind
        folder = exports / f"{kind}_{datetime.now():%Y-%m-%d_%H-%M-%S}"
        while folder.exists():
            folder = folder.with_name(f"{folder.name}+")
        (Path(scratch) / kind).rename(folder)
    report(folder=str(folder))
