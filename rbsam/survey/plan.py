"""Puts every box on its input, in pixels, before any long work starts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.source import Source
from rbsam.errors import UserError
from rbsam.outline.window import window_of
from rbsam.survey.footprints import is_on_map, locate_on_map
from rbsam.survey.input_files import InputFiles, input_name
from rbsam.survey.matching import Match, match_annotations
from rbsam.survey.placing import PlacedBox, place_map_box, place_pixel_box

POINT_REACH = 10.0  # metres: an input holds a contact if it shows part of a circle this wide
MIN_SCORE = 0.25


@dataclass
class Plan:
    """The boxes of each input that has any, and what the user should be told."""

    boxes: dict[Source, list[PlacedBox]] = field(default_factory=dict)
    uncovered: list[Annotation] = field(default_factory=list)  # those that no input holds
    unread: dict[Annotation, str] = field(default_factory=dict)  # with their unreadable input
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def make_plan(
    inputs: InputFiles,
    annotations: Sequence[Annotation],
    point_size: float | None = None,
    min_score: float = MIN_SCORE,
) -> Plan:
    """Put each box on the input that it names, or else on every input that shows it.

    Args:
        inputs: The survey's files.
        annotations: The user's boxes and contacts.
        point_size: The side in metres of the box around a contact on the map. Without one, the
            model finds the box.
        min_score: Annotations with a lower score are left out, and counted in a note.

    Raises:
        UserError: If a pixel box does not fit its input, or no box lies on any input.
    """
    plan, paths = Plan(notes=list(inputs.notes)), list(inputs.paths.values())
    for annotation in annotations:
        plan.notes += [note for note in annotation.notes if note not in plan.notes]
    matches = _match_inputs(_confident(annotations, min_score, plan.notes), paths, plan.notes)
    files, plan.failures = inputs.open(_wanted_paths(matches, paths))
    sources = list(dict.fromkeys(file.source for file in files.values()))

    on_map = [annotation for annotation in matches if annotation.crs is not None]
    circle = point_size or POINT_REACH
    seen = dict(zip(on_map, locate_on_map(on_map, sources, circle)))
    boxes: dict[Source, list[PlacedBox]] = {source: [] for source in sources}
    for annotation, match in matches.items():
        placed = {}
        if annotation.crs is not None:
            views = seen[annotation]
            if not match.is_any:
                named = [files[path].source for path in match.paths if path in files]
                views = {source: pixels for source, pixels in views.items() if source in named}
            placed = place_map_box(annotation, views, has_size=point_size is not None)
        elif annotation.has_position:
            if match.paths[0] not in files:
                plan.unread[annotation] = input_name(match.paths[0], inputs.root)
                continue  # its input is named among the failures
            file = files[match.paths[0]]
            placed = {file.source: place_pixel_box(annotation, file, match.first_ping)}
        for source, box in placed.items():
            boxes[source].append(box)
    plan.boxes = {source: found for source, found in boxes.items() if found}
    if not plan.boxes and not plan.failures:
        raise UserError(_why_nowhere(list(matches), sources, circle))

    _leave_blank_ground(plan)
    _list_unplaced(plan, list(matches))
    for file in files.values():
        plan.notes += [f"{file.file.path} {note}." for note in file.file.notes]
    if point_size and any(annotation.is_point for annotation in on_map):
        plan.notes.append(f"Point contacts get boxes of {point_size:g} m (point_size=).")
    plan.notes += _uncovered_notes(plan.uncovered)
    return plan


def refuse_degrees(plan: Plan) -> None:
    """Refuse a point that was read as pixels of a mapped input, but looks like degrees."""
    for source in filter(is_on_map, plan.boxes):
        for annotation in [placed.annotation for placed in plan.boxes[source]]:
            points = annotation.points
            has_decimals = np.abs(points - points.round(2)).max() > 1e-9
            is_pixel_point = annotation.is_point and annotation.crs is None
            if is_pixel_point and has_decimals and np.abs(points).max() <= 180:
                raise UserError(
                    f"{annotation} could be pixels or degrees. Set boxes_crs=pixels, or a CRS "
                    "such as boxes_crs=EPSG:4326."
                )


def _leave_blank_ground(plan: Plan) -> None:
    """Take map boxes off the inputs that have no data there, though their rectangles hold them."""
    for source, boxes in plan.boxes.items():
        with source, suppress(UserError):  # damage is named when the box is outlined
            plan.boxes[source] = [
                placed
                for placed in boxes
                if placed.annotation.crs is None
                or not source.is_blank(window_of(placed.box, source.shape))
            ]
    plan.boxes = {source: boxes for source, boxes in plan.boxes.items() if boxes}


def _list_unplaced(plan: Plan, annotations: list[Annotation]) -> None:
    """Account for each annotation without a box: as uncovered, unless its input is unreadable."""
    held = {placed.annotation for boxes in plan.boxes.values() for placed in boxes}
    unplaced = [annotation for annotation in annotations if annotation not in held]
    plan.uncovered = [each for each in unplaced if each.crs is not None or not each.has_position]


def _confident(
    annotations: Sequence[Annotation], min_score: float, notes: list[str]
) -> list[Annotation]:
    """The annotations that have no score, or one of at least `min_score`."""
    kept = [each for each in annotations if each.score is None or each.score >= min_score]
    if annotations and not kept:
        best = max(annotation.score or 0 for annotation in annotations)
        raise UserError(f"No box reaches min_score={min_score:g}: the best score is {best:g}.")
    if len(kept) < len(annotations):
        count = len(annotations) - len(kept)
        notes.append(f"Boxes left out because they score below min_score={min_score:g}: {count}.")
    return kept


def _match_inputs(
    annotations: list[Annotation], paths: list[Path], notes: list[str]
) -> dict[Annotation, Match]:
    """The inputs that each annotation may lie on, which for a pixel box is exactly one."""
    matches = match_annotations(annotations, paths)
    # One input may be one picture out of a set that was labelled together.
    is_named = any(match.paths and each.image for each, match in zip(annotations, matches))
    is_one_of_a_set = len(paths) == 1 and is_named
    kept: dict[Annotation, Match] = {}
    misnamed = []
    for annotation, match in zip(annotations, matches):
        if annotation in kept:  # the caller has given one object twice
            annotation = replace(annotation)
        if not annotation.has_position:
            match = Match([])
        elif not match.paths and is_one_of_a_set:
            continue
        elif annotation.crs is None:
            _check_one_input(annotation, match.paths)
        elif not match.paths:  # such a name may be a thumbnail's, and the position still holds
            misnamed.append(annotation)
            match = Match(paths, is_any=True)
        kept[annotation] = match
    if len(kept) < len(annotations):
        count = len(annotations) - len(kept)
        notes.append(f"Boxes left out because they name other images: {count}.")
    if misnamed:
        notes.append(
            f"Boxes placed by position alone, because the image that they name is no input: "
            f"{len(misnamed)}, such as {misnamed[0]} with {misnamed[0].image}."
        )
    return kept


def _check_one_input(annotation: Annotation, found: list[Path]) -> None:
    if not found:
        raise UserError(f"{annotation} names {annotation.image}, which is not among the inputs.")
    if len(found) > 1 and not annotation.image:
        raise UserError(f"{annotation} names no image, and there are {len(found)} inputs.")
    if len(found) > 1:
        raise UserError(
            f"{annotation} names {annotation.image}, which could be {found[0]} or {found[1]}: "
            "give its folder and extension."
        )


def _wanted_paths(matches: dict[Annotation, Match], paths: list[Path]) -> set[Path]:
    wanted = set()
    for match in matches.values():
        if match.is_any:
            return set(paths)
        wanted.update(match.paths)
    return wanted


def _uncovered_notes(uncovered: list[Annotation]) -> list[str]:
    outside = [annotation for annotation in uncovered if annotation.has_position]
    unplaced = [annotation for annotation in uncovered if not annotation.has_position]
    notes = []
    for kind, found in (("that no input holds", outside), ("without a position", unplaced)):
        if found:
            notes.append(f"Contacts {kind}, flagged not_covered: {len(found)}, from {found[0]}.")
    return notes


def _why_nowhere(annotations: list[Annotation], sources: list[Source], point_size: float) -> str:
    """The likely cause when not one box lies on an input."""
    on_map = [annotation for annotation in annotations if annotation.crs is not None]
    if not on_map:
        return "No box with a position is left to outline."
    first, crs = on_map[0], on_map[0].crs
    assert crs is not None
    where = str(sources[0].path) if len(sources) == 1 else "every input"
    if not any(is_on_map(source) for source in sources):
        return (
            f"{first} is in map coordinates, but {where} is without a CRS or positions. Set "
            "input_crs= if only the CRS is missing, or boxes_crs=pixels if the boxes are pixels."
        )

    def fits_when(order: list[int], signs: tuple[int, int]) -> bool:
        changed = [replace(each, points=each.points[:, order] * signs) for each in on_map]
        views = locate_on_map(changed, sources, point_size)
        return any(map(place_map_box, changed, views))

    if fits_when([1, 0], (1, 1)):
        return f"{first} has its axes swapped: x is the longitude or easting, and comes first."
    if crs.is_geographic and any(
        fits_when([0, 1], signs) for signs in [(-1, 1), (1, -1), (-1, -1)]
    ):
        return f"{first} is in the wrong hemisphere: west and south need a minus sign, or W and S."
    others = ", and so is every other box" if len(on_map) > 1 else ""
    return (
        f"{first} is outside {where} when read as {crs.name}{others}. "
        "For another CRS, set boxes_crs=."
    )
