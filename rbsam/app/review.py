"""Every edit that a person can make. Each is one step of the project, which undo takes back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from rbsam.app.finds import contacts_for, new_sighting
from rbsam.app.inputs import Inputs
from rbsam.app.outliner import Outliner
from rbsam.app.project import ConflictError, Project
from rbsam.app.records import Field, Sighting, Verdict
from rbsam.app.upkeep import follow_inputs, measured_again
from rbsam.errors import UserError
from rbsam.survey.flags import NO_TARGET
from rbsam.survey.measuring import with_height
from rbsam.survey.targets import Target

OUTDATED = "Another tab has changed this outline, so your edit was not made. This is the new one."
VERDICT_LABELS = {"accepted": "accept", "rejected": "reject", "undecided": "reopen"}


class Review:
    """The edits to one project. Positions are in the pixels of the input that an edit names."""

    def __init__(self, project: Project, inputs: Inputs, outliner: Outliner) -> None:
        self.project, self.inputs, self.outliner = project, inputs, outliner

    def outline(self, image: str, points: np.ndarray) -> Sighting:
        """Add what the model makes of a (1, 2) click, or of the (2, 2) corners of a box."""
        image, points = self.inputs.home_of(image, points)
        place = np.sort(points, axis=0).ravel().tolist()
        return self._add(self.outliner.outline(image, place), place)

    def draw(self, image: str, corners: np.ndarray) -> Sighting:
        """Add an outline with these (N, 2) corners. No model runs."""
        image, corners = self.inputs.home_of(image, corners)
        with self.inputs.using(image):
            target = self.inputs.survey.measure(corners, like=image)
        return self._add(target, None)

    def click(self, id: int, point: list[float], is_on_target: bool) -> Sighting:
        """Have the model outline a sighting again, with one more point on it or beside it."""
        old = self._editable(id)
        if old.is_drawn:
            raise UserError(
                "You have edited this outline, so the model leaves it alone. "
                "Move its corners, or choose Outline again."
            )
        include = (*old.include, point) if is_on_target else old.include
        exclude = old.exclude if is_on_target else (*old.exclude, point)
        target = self.outliner.outline(old.target.image, old.place, include, exclude)
        label = "include click" if is_on_target else "exclude click"
        return self._reshape(old, target, label, include=include, exclude=exclude)

    def outline_again(self, id: int, stamp: str) -> Sighting:
        """Give up a person's corners, clicks and shadow for the model's own outline."""
        old = self._editable(id, stamp)
        target = self.outliner.outline(old.target.image, old.place)
        untouched = {"include": (), "exclude": (), "shadow_end": None, "is_drawn": False}
        return self._reshape(old, target, "outline again", **untouched)

    def move_corners(self, id: int, stamp: str, shape: shapely.Geometry) -> Sighting:
        """Replace the outline that had this `stamp` by a person's own."""
        old = self._editable(id, stamp)
        with self.inputs.using(old.target.image):
            target = self.inputs.survey.measure(shape, like=old.target)
        return self._reshape(old, target, "move corners", is_drawn=True)

    def move_shadow(self, id: int, stamp: str, end: list[float] | None) -> Sighting:
        """Put the end of the shadow at x, y. None leaves it to the library again."""
        old = self._editable(id, stamp)
        with self.inputs.using(old.target.image) as (_, source, window):
            on_source = self.inputs.survey.files.on_source(old.target)
            target = with_height(on_source, source, end).shifted(-window.left, -window.top)
        return self._commit(old, "move shadow", target=target, shadow_end=end)

    def keep_on_changed_input(self, id: int) -> Sighting:
        """Take a sighting's outline, pixel for pixel, for one on its input as that is now."""
        with self.project.reading() as rows:
            old = rows.sighting(id)
        if self.inputs.problem(old) != "changed":
            raise UserError(f"{old.target.image} is missing, or has not changed.")
        new = measured_again(self.inputs, old)
        changes = {key: getattr(new, key) for key in ("target", "fingerprint", "placing")}
        return self._commit(old, "keep on changed file", verdict="undecided", **changes)

    def judge(self, id: int, verdict: Verdict) -> Sighting:
        """Accept or reject a sighting, or take the verdict back."""
        with self.project.editing(VERDICT_LABELS[verdict]) as rows:
            return rows.save(replace(rows.sighting(id), verdict=verdict))

    def delete(self, id: int) -> None:
        """Remove a sighting, without teaching that the seabed there is empty."""
        with self.project.editing("delete") as rows:
            rows.delete(rows.sighting(id).id)

    def part(self, id: int) -> Sighting:
        """Make a sighting a contact of its own."""
        with self.project.editing("part") as rows:
            sighting = rows.sighting(id)
            if len(rows.sightings("contact = ?", sighting.contact)) == 1:
                raise UserError("This sighting is a contact of its own already.")
            return rows.save(replace(sighting, contact=rows.new_contact()))

    def join(self, contact: int, other: int) -> None:
        """Move the sightings of `other` into `contact`. Nothing that was written on it is lost."""
        with self.project.editing("join") as rows:
            moved = rows.sightings("contact = ?", other)
            if contact == other or not (moved and rows.sightings("contact = ?", contact)):
                raise UserError("Joining needs two different contacts.")
            for sighting in moved:
                rows.save(replace(sighting, contact=contact))
            ours, theirs = rows.description(contact), rows.description(other)
            for field in ours:
                texts = dict.fromkeys(filter(None, [ours[field], theirs[field]]))
                ours[field] = ("\n" if field == "notes" else "; ").join(texts)
            rows.describe(contact, ours)

    def describe(self, contact: int, field: Field, text: str, was: str) -> None:
        """Change a contact's name, class or notes, unless they no longer read as `was`."""
        with self.project.editing(f"edit {field}", topic=f"{field} of {contact}") as rows:
            description = rows.description(contact)
            if description[field] not in (was, text):
                raise ConflictError(f"Another tab has changed the {field}. You had typed: {text}")
            rows.describe(contact, description | {field: text})

    def take_step(self, is_redo: bool) -> tuple[str, int | None]:
        """Undo or redo. Returns the step's label, and the id of a sighting that it changed."""
        with self.project.writing() as rows:
            label = rows.take_step(is_redo)
            table, id, _, _ = rows.changes[-1] if rows.changes else ("", 0, None, None)
            changed = rows.sightings("contact = ?" if table == "contacts" else "id = ?", id)
        follow_inputs(self.project, self.inputs)  # the step may be from before an input was moved
        return label, changed[0].id if changed else None

    def prepare_clicks(self, id: int) -> None:
        """Have the model encode a sighting now, so that the first click on it is quick."""
        sighting = self._editable(id)
        self.outliner.prepare(sighting.target.image, sighting.place)

    def _add(self, target: Target, place: Sequence[float] | None) -> Sighting:
        """What a person marks is accepted, unless the model sees nothing there."""
        is_doubtful = NO_TARGET in target.flags or target.in_pixels.is_empty
        verdict: Verdict = "undecided" if is_doubtful else "accepted"
        tiles = list(self.inputs.tiles_of(target.image))
        with self.project.editing("new outline") as rows:
            [contact] = contacts_for(rows, self.inputs, [target], tiles)
            sighting = new_sighting(self.inputs, target, contact, place)
            return rows.save(replace(sighting, verdict=verdict, is_drawn=place is None))

    def _editable(self, id: int, stamp: str | None = None) -> Sighting:
        with self.project.reading() as rows:
            sighting = rows.sighting(id)
        problem = self.inputs.problem(sighting)
        if problem:
            raise UserError(f"{sighting.target.image} is {problem}, so this cannot be edited.")
        if stamp not in (None, sighting.stamp):
            raise ConflictError(OUTDATED)
        return sighting

    def _reshape(self, old: Sighting, target: Target, label: str, **changes: Any) -> Sighting:
        """Store a new outline. It keeps the old one's score and columns, and a person's shadow."""
        kept = {key: getattr(old.target, key) for key in ("score", "columns", "given_at")}
        target = replace(target, **kept)
        shadow_end = changes.get("shadow_end", old.shadow_end)
        if shadow_end is not None:
            with self.inputs.using(target.image) as (_, source, _):
                try:
                    target = with_height(target, source, shadow_end)
                except UserError as error:
                    raise UserError(f"{error} Move the shadow's end first.") from error
        return self._commit(old, label, target=target, **changes)

    def _commit(self, old: Sighting, label: str, **changes: Any) -> Sighting:
        """Store what was worked out from `old`, unless its outline has changed meanwhile."""
        with self.project.editing(label) as rows:
            current = rows.sighting(old.id)
            if current.stamp != old.stamp:
                raise ConflictError(OUTDATED)
            return rows.save(replace(current, **changes))
