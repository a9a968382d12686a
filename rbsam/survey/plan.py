"""Puts every box on its input, in pixels, before any long work starts."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

import numpy as np

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.geodesy import WGS84, direction, from_metres, reproject
from rbsam.data.source import Source
from rbsam.errors import UserError
from rbsam.outline.window import clip_box
from rbsam.survey.inputs import INPUT_SUFFIXES, InputOptions, open_source

POINT_SIZE = 30.0  # metres
MIN_SCORE = 0.25
LAYOUT_FOLDERS = {"", ".", "..", "images", "labels"}  # these say nothing about which image


@dataclass(frozen=True, eq=False)
class PlacedBox:
    """An annotation as a box in the pixels of one input."""

    annotation: Annotation
    box: np.ndarray  # (4,) the edges x_min, y_min, x_max, y_max, cut to the input
    is_clipped: bool  # whether it ran past the input


@dataclass
class Plan:
    """The boxes of each input that has any, and what the user should be told."""

    boxes: dict[Source, list[PlacedBox]] = field(default_factory=dict)
    uncovered: list[Annotation] = field(default_factory=list)  # those that no input holds
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def make_plan(
    paths: list[Path],
    boxes: list[Annotation],
    options: InputOptions,
    point_size: float = POINT_SIZE,
    min_score: float = MIN_SCORE,
) -> Plan:
    """A box goes to the input that it names; a map box that names none, to each that shows it."""
    plan = Plan()
    kept = [box for box in boxes if box.score is None or box.score >= min_score]
    if len(kept) < len(boxes):
        plan.notes.append(
            f"Boxes left out for a score below {min_score:g}: {len(boxes) - len(kept)}."
        )
    boxes = kept
    pairs = _candidates(paths, boxes, plan.notes)
    sources = {}
    for path in sorted({path for _, candidates in pairs for path in candidates}):
        try:
            sources[path] = open_source(path, options)
        except UserError as error:
            plan.failures.append(str(error))
    prompts = defaultdict(list)
    for box, candidates in pairs:
        readable = [sources[path] for path in candidates if path in sources]
        found = _locate(box, readable, point_size)
        if not found and len(readable) == len(candidates):
            raise UserError(_why_nowhere(box, readable, point_size))
        if not found and readable:
            plan.failures.append(f"{box} is outside every input that could be read.")
        for source, pixels in found.items():
            prompts[source].append(PlacedBox(box, pixels, _runs_past(box, source, point_size)))
    plan.boxes = {source: prompts[source] for source in sources.values() if source in prompts}
    plan.notes += [f"{source.path} {note}." for source in sources.values() for note in source.notes]
    if any(len(box.points) == 1 for box in boxes):
        plan.notes.append(f"Point contacts get boxes of {point_size:g} m (point_size=).")
    return plan


def _candidates(
    paths: list[Path], boxes: list[Annotation], notes: list[str]
) -> list[tuple[Annotation, list[Path]]]:
    """Each box with the inputs that it may lie on."""
    references = {box.image for box in boxes} - {""}
    if len(paths) == len(references) == 1 and boxes[0].fits_any_name:
        return [(box, paths) for box in boxes]  # one YOLO file for one image, whatever its name
    named = {**_match_names(references, paths), "": paths}
    for box in boxes:
        found = named[box.image]
        if len(found) > 1 and box.crs is None and not box.image:
            raise UserError(f"{box} names no image, and there are {len(paths)} inputs.")
        if len(found) > 1 and box.crs is None:
            raise UserError(
                f"{box} names {box.image}, which could be {found[0]} or {found[1]}: "
                "give its folder and extension."
            )
        if not found and (len(paths) > 1 or not any(named[other.image] for other in boxes)):
            raise UserError(f"{box} names {box.image}, which is not among the inputs.")
        if not found:  # one image, out of a set that was labelled together
            break
    pairs = [(box, named[box.image]) for box in boxes if named[box.image]]
    if len(pairs) < len(boxes):
        notes.append(f"Boxes left out because they name other images: {len(boxes) - len(pairs)}.")
    return pairs


def _match_names(references: set[str], paths: list[Path]) -> dict[str, list[Path]]:
    """The inputs that fit each name best: by stem, then by folders, extension and letter case."""
    by_stem, by_number = defaultdict(list), defaultdict(list)
    for path in paths:
        by_stem[_fold(path.stem)].append(path)
        if path.stem.isdecimal():
            by_number[str(int(path.stem))].append(path)  # detectors write 7 for 0007.png
    matches, depths, deepest = {}, {}, defaultdict[Path, int](int)
    for reference in references:
        *folders, name = _parts(reference)
        scores = {}
        stem, suffix = PurePosixPath(name).stem, PurePosixPath(name).suffix
        for path in (
            by_stem[stem if suffix in INPUT_SUFFIXES else name] or by_stem[name] or by_number[name]
        ):
            *own_folders, own_name = _parts(str(path.absolute()))
            shared = takewhile(lambda two: two[0] == two[1], zip(folders[::-1], own_folders[::-1]))
            is_exact = reference.endswith((path.name, path.stem))
            scores[path] = len(list(shared)), own_name == name, is_exact
        best = max(scores.values(), default=(0,))
        matches[reference] = [path for path, score in scores.items() if score == best]
        depths[reference] = best[0] if best[0] < len(folders) else np.inf
        for path in matches[reference]:
            deepest[path] = max(deepest[path], best[0])
    # If "day1/line.png" is an input, "day2/line.png" means another file, and so does "day2/b.png".
    least = int(any(deepest.values()))
    return {
        reference: [path for path in found if depths[reference] >= max(least, deepest[path])]
        for reference, found in matches.items()
    }


def _parts(name: str) -> list[str]:
    *folders, file = re.split(r"[/\\]", _fold(name))
    return [*(folder for folder in folders if folder not in LAYOUT_FOLDERS), file]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _locate(box: Annotation, sources: list[Source], point_size: float) -> dict[Source, np.ndarray]:
    """The box in each input that holds its centre; failing that, in each that it overlaps."""
    centred, overlapped = {}, {}
    for source in sources:
        pixels = _to_pixels(box, source, point_size)
        if pixels is not None and (clipped := clip_box(pixels, source.shape)) is not None:
            overlapped[source] = clipped
            if clip_box((pixels.min(axis=0) + pixels.max(axis=0)) / 2, source.shape) is not None:
                centred[source] = clipped
    return centred or overlapped


def _runs_past(box: Annotation, source: Source, point_size: float) -> bool:
    pixels = _to_pixels(box, source, point_size)
    return pixels is not None and bool((pixels < 0).any() or (pixels > source.shape[::-1]).any())


def _to_pixels(box: Annotation, source: Source, point_size: float) -> np.ndarray | None:
    """None for a map box on an input that is not on the map."""
    if box.crs is None:
        return _checked_pixels(box, source)
    if source.placement is None or source.placement.crs is None:
        return None
    points, crs = box.points, box.crs
    if len(points) == 1:  # a circle, so that the box has the size asked for on a turned grid too
        circle = direction(np.arange(0, 360, 15)) * point_size / 2
        points, crs = from_metres(circle, reproject(points, crs, WGS84)[0]), WGS84
    return source.placement.to_pixels(reproject(points, crs, source.placement.crs))


def _checked_pixels(box: Annotation, source: Source) -> np.ndarray:
    height, width = source.shape
    if box.drawn_on not in (None, source.shape) and box.drawn_on:
        raise UserError(
            f"{box} was drawn on {box.drawn_on[1]} x {box.drawn_on[0]} pixels, "
            f"but {source.path} has {width} x {height}."
        )
    pixels = box.points * (width, height) if box.is_relative else box.points
    if np.ptp(pixels, axis=0).max() < 1:
        raise UserError(
            f"{box} is smaller than a pixel. Give a box in pixels, or set boxes_crs= if these are "
            "map coordinates."
        )
    return pixels


def _why_nowhere(box: Annotation, sources: list[Source], point_size: float) -> str:
    where = str(sources[0].path) if len(sources) == 1 else "every input"
    is_mapped = any(source.placement and source.placement.crs for source in sources)
    if box.crs is None:
        height, width = sources[0].shape
        hint = " If it is in map coordinates, set boxes_crs=." if is_mapped else ""
        return f"{box} is outside {where}, which has {width} x {height} pixels.{hint}"
    if not is_mapped:
        return (
            f"{box} is in map coordinates, but {where} is without a CRS or positions. "
            "Give boxes in pixels, or set input_crs= if only the CRS is missing."
        )
    if _locate(replace(box, points=box.points[:, ::-1]), sources, point_size):
        return f"{box} has its axes swapped: x is the longitude or easting, and comes first."
    return f"{box} is outside {where} when read as {box.crs.name}. For another CRS, set boxes_crs=."
