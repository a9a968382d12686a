"""A result folder, written as each target finishes, so that a stopped run can go on."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from PIL import Image

from rbsam.data.csvfile import csv_lines, write_csv
from rbsam.data.images import write_png
from rbsam.data.source import SIMULATED, Source
from rbsam.errors import UserError
from rbsam.outline.window import window_of
from rbsam.survey import exports
from rbsam.survey.contact_report.page import PAGE, write_contact_report
from rbsam.survey.contacts import group_by_contact
from rbsam.survey.digests import Digests, find_changes
from rbsam.survey.eastings import with_eastings
from rbsam.survey.input_files import InputFiles, all_files, output_names
from rbsam.survey.journal import (
    JOURNAL,
    WHOLE_TARGETS,
    append_to_journal,
    read_journal,
    write_journal,
)
from rbsam.survey.mask_files import mask_suffix, write_mask
from rbsam.survey.merging import number_contacts
from rbsam.survey.targets import Target
from rbsam.writing import append_text, remove_scratch_files, write_json

RECORD = "segment.json"
MASKS, OVERLAYS = "masks", "overlays"
CONTENTS = (
    *(RECORD, JOURNAL, exports.CSV, exports.GEOJSON, exports.GEOPACKAGE, exports.KML),
    *(exports.CONTACTS, PAGE, WHOLE_TARGETS, MASKS, OVERLAYS),
    *(exports.SHADOWS_GEOJSON, exports.SHADOWS_GEOPACKAGE, exports.PROFILES),
)


def refuse_taken(folder: Path, names: Iterable[str] = CONTENTS) -> None:
    """Stop if `folder` already holds one of these files, or one of these folders with files."""
    for name in names:
        path = folder / name
        is_taken = any(path.iterdir()) if path.is_dir() else path.exists()
        if is_taken:
            raise UserError(f"{path} exists and would be overwritten: use another folder.")


def read_record(folder: Path) -> dict[str, Any]:
    """The segment.json of a run that is to be resumed."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        version = record["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"resume: {folder} holds no readable {RECORD}. Start a new run.") from error
    if version != exports.FORMAT_VERSION:
        raise UserError(f"resume: another release of rbsam wrote {folder}. Start a new run.")
    return record


def is_done(record: dict[str, Any]) -> bool:
    """Whether a run, by its segment.json, has nothing left that resuming it could do."""
    can_retry = record.get("failures") and "digests" in record
    return record["complete"] and not can_retry


class ResultFolder(AbstractContextManager):
    """The outputs of one run. `Survey.open_results` makes one.

    `add` puts a target's overlay, its journal line and its row of targets.csv on disk at once. The
    end of the `with` block, however it comes, writes the masks that are due, merges the sightings
    into contacts, and writes every table and the contact report.
    The journal is deleted only when every box has its result. A new run that a `UserError` ends
    before its first target leaves nothing behind.

    Attributes:
        record: The contents of segment.json.
        finished: The targets on inputs so far, by image and number.
        failed: The rows of boxes that have no result. They are no sightings, so only the tables
            of targets list them, last.
    """

    def __init__(
        self,
        folder: Path,
        inputs: InputFiles,
        sources: Iterable[Source],
        headers: dict[str, str],
        uncovered: list[Target],
        output_crs: pyproj.CRS | None = None,
        merges: bool = True,
    ) -> None:
        """Nothing is written before `start` or `resume`.

        Args:
            folder: Where the results go.
            inputs: The survey's files.
            sources: Those that targets will lie on.
            headers: The output header of each of the user's columns.
            uncovered: The rows of contacts that no input holds.
            output_crs: That of eastings and northings, if not the UTM zone.
            merges: Whether to work out the contacts. If not, each target must name its own.
        """
        self.folder, self._inputs = folder, inputs
        sources = list(sources)
        paths = [tile.file.path for source in sources for tile in all_files(source)]
        self._stems = output_names(paths, inputs.root)
        self._headers, self._uncovered = headers, uncovered
        self._output_crs, self._merges = output_crs, merges
        self._is_new = False
        self.record: dict[str, Any] = {"format_version": exports.FORMAT_VERSION, "complete": False}
        self.record["simulated"] = any(SIMULATED in source.notes for source in sources)
        self.finished: dict[tuple[str, int | None], Target] = {}
        self.failed: list[Target] = []
        # The targets whose masks are still to be written, in the pixels of their sources.
        self._unpainted: dict[Source, list[Target]] = defaultdict(list)

    def start(self, **facts: Any) -> None:
        """Begin a new run, unless that would overwrite anything. `facts` go to segment.json."""
        refuse_taken(self.folder)
        self._is_new = True
        self.note(**facts)
        self._rewrite_progress()

    def resume(self, digests: Digests, **facts: Any) -> None:
        """Take up a run that was stopped, or in which something failed.

        A change to its inputs or boxes is refused, unless something failed: then the user may have
        mended it, and whatever lies on a changed input is outlined again.

        Args:
            digests: The `plan_digests` as they are now.
            **facts: What is to be brought up to date in segment.json.
        """
        self.record = read_record(self.folder)
        if is_done(self.record):
            raise UserError(f"resume: the run in {self.folder} is complete.")
        stored = self.folder / JOURNAL
        if not stored.is_file():
            stored = self.folder / WHOLE_TARGETS
        targets = [each for each in read_journal(stored) if each.image] if stored.is_file() else []

        changes = find_changes(self.record["digests"], digests)
        gone = {target.image for target in targets} - digests.keys()
        for name, change in changes.items():
            if name in gone or not self.record["failures"]:
                raise UserError(
                    f"resume: {change} in {self.folder}. Undo that, or start a new run."
                )
        changed_sources = {
            self._inputs.file(name).source for name in changes if name and name in digests
        }
        outdated = []
        for target in targets:
            if self._inputs.file(target.image).source in changed_sources:
                outdated.append(target)
            else:
                self._keep(target)
        remove_scratch_files(self.folder)
        self._rewrite_progress()
        for target in outdated:
            self._overlay_path(target).unlink(missing_ok=True)
        self.note(**facts, digests=digests, complete=False)

    def note(self, **facts: Any) -> None:
        """Add facts to segment.json."""
        self.record |= facts
        write_json(self.folder / RECORD, self.record)

    def add(self, target: Target, overlay: Image.Image) -> None:
        """Write one finished target. The targets of one input must come one after another."""
        write_png(self._overlay_path(target), overlay)
        append_to_journal(self.folder / JOURNAL, target)
        self._keep(target)
        row = exports.as_row(target, self._headers)
        append_text(self.folder / exports.CSV, csv_lines([list(row.values())]))

    def write_masks(self, source: Source) -> None:
        """Write the mask of each of a source's files that a target lies on."""
        on_file = defaultdict(list)
        for target in self._unpainted.get(source, []):
            for file, _, window in source.files_in(window_of(np.asarray(target.box), source.shape)):
                on_file[file].append(target.shifted(-window.left, -window.top))
        for file, targets in on_file.items():
            name = self._stems[file.path] + mask_suffix(file)
            write_mask(self.folder / MASKS / name, file, targets)
        self._unpainted.pop(source, None)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, UserError) and self._is_new and not self.finished:
            for name in (JOURNAL, exports.CSV, RECORD):  # the mended command may use this folder
                (self.folder / name).unlink()
            return
        targets = self._targets()
        if self._merges:
            targets = merged(targets, self._inputs, self.record.get("best_first", False))
        targets = with_eastings(targets, self._output_crs)
        contacts = group_by_contact(targets)
        exports.write_tables(self.folder, [*targets, *self.failed], self._headers)
        exports.write_shadows(self.folder, targets)
        exports.write_contacts(self.folder, contacts, self._headers)
        write_journal(self.folder / WHOLE_TARGETS, targets)
        for source in list(self._unpainted):
            self.write_masks(source)
        is_complete = len(self.finished) == self.record["boxes"]
        empty = sum(target.in_pixels.is_empty for target in self.finished.values())
        self.record.update(
            complete=is_complete,
            targets=len(self.finished),
            contacts=len(contacts),
            merged=self._merges,
            empty=empty,
            not_covered=len(self._uncovered),
        )
        write_contact_report(self.folder, contacts, self._inputs, self.record)
        self.note()  # last, so that a run that is stopped before this can be resumed
        if is_complete:
            (self.folder / JOURNAL).unlink()

    def _keep(self, target: Target) -> None:
        source = self._inputs.file(target.image).source
        self._unpainted[source].append(self._inputs.on_source(target))
        self.finished[target.image, target.number] = target

    def _overlay_path(self, target: Target) -> Path:
        stem = self._stems[self._inputs.file(target.image).file.path]
        return self.folder / OVERLAYS / f"{stem}-{target.number}.png"

    def _targets(self) -> list[Target]:
        return in_table_order([*self.finished.values(), *self._uncovered])

    def _rewrite_progress(self) -> None:
        write_journal(self.folder / JOURNAL, self.finished.values())
        rows = [list(exports.as_row(target, self._headers).values()) for target in self._targets()]
        write_csv(self.folder / exports.CSV, [*exports.OWN_COLUMNS, *self._headers.values()], rows)


def merged(targets: Iterable[Target], inputs: InputFiles, best_first: bool = False) -> list[Target]:
    """The targets in table order, each with its `contact`. A mosaic's tiles count as one input."""
    targets = in_table_order(targets, best_first)
    sources = [inputs.file(target.image).source if target.image else None for target in targets]
    return number_contacts(targets, sources)


def in_table_order(targets: Iterable[Target], best_first: bool = False) -> list[Target]:
    """By input and number, and then the contacts that no input holds, as the user listed them.

    With `best_first`, that order holds only among equal scores.
    """
    targets = sorted(targets, key=lambda t: (not t.image, t.image.split("/"), t.number or 0))
    return sorted(targets, key=lambda t: -(t.score or 0)) if best_first else targets
