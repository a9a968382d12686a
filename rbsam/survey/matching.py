"""Finds the input that a box names, however its file spells that name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.sonar_files import is_line
from rbsam.survey.inputs import INPUT_SUFFIXES

# These folders say nothing about which picture is meant.
LAYOUT_FOLDERS = {"", ".", "..", "images", "labels", "annotations", "jpegimages"}
UPLOAD_PREFIX = re.compile(r"(^|[/\\])[0-9a-f]{8}(-|__)(?=[^/\\]+$)")  # Label Studio adds one
WATERFALL_PART = re.compile(r"(.+)_from_ping_(\d+)(\.\w+)?", re.IGNORECASE)


class Match(NamedTuple):
    """The inputs that a name may mean."""

    paths: list[Path]
    first_ping: int | None = None  # if the name is that of one part of a line's waterfall
    is_any: bool = False  # whether no name narrows the choice, so that `paths` are all inputs


def match_annotations(annotations: Sequence[Annotation], paths: list[Path]) -> list[Match]:
    """For each annotation, the inputs that it names: none, one or several alike, or else all."""
    images = {annotation.image for annotation in annotations} - {""}
    matches = {image: Match(found) for image, found in _match_names(images, paths).items()}
    unknown = [image for image, match in matches.items() if not match.paths]
    matches.update(_match_renamed(unknown, paths))

    # A fallback name may be stale, so it gets no input that another file's own name has claimed.
    claimed = set()
    for match in matches.values():
        claimed.update(match.paths)
    fallback_images = {annotation.fallback_image for annotation in annotations} - {""}
    fallbacks = _match_names(fallback_images, [path for path in paths if path not in claimed])

    results = []
    for annotation in annotations:
        match = matches[annotation.image] if annotation.image else Match(paths, is_any=True)
        if not match.paths and annotation.fallback_image:
            match = Match(fallbacks[annotation.fallback_image])
        if not match.paths and annotation.fits_any_name and len(paths) == 1:
            part = WATERFALL_PART.fullmatch(annotation.image)
            match = match if part and is_line(paths[0]) else Match(paths)
        results.append(match)
    return results


def _match_renamed(images: list[str], paths: list[Path]) -> dict[str, Match]:
    """Match the names that Label Studio gives to uploads, and `rbsam waterfall` to parts."""
    originals = {image: UPLOAD_PREFIX.sub(r"\1", image) for image in images}
    uploads = _match_names(set(originals.values()) - set(images), paths)
    matches, parts = {}, {}
    for image, original in originals.items():
        matches[image] = Match(uploads.get(original, []))
        part = WATERFALL_PART.fullmatch(original)
        if part and not matches[image].paths:
            parts[image] = f"{part[1]}.png", int(part[2])
    line_names = {line_name for line_name, _ in parts.values()}
    lines = _match_names(line_names, [path for path in paths if is_line(path)])
    for image, (line_name, first_ping) in parts.items():
        matches[image] = Match(lines[line_name], first_ping)
    return matches


class _Fit(NamedTuple):
    """How well a name fits an input with its stem. The greater tuple is the better fit."""

    shared_folders: int
    has_same_extension: bool
    has_same_case: bool


def _match_names(images: Collection[str], paths: list[Path]) -> dict[str, list[Path]]:
    """The inputs that fit each name best: by stem, then by folders, extension and letter case."""
    by_stem, by_number = defaultdict(list), defaultdict(list)
    for path in paths:
        by_stem[_fold(path.stem)].append(path)
        if path.stem.isdecimal():
            by_number[str(int(path.stem))].append(path)  # detectors write 7 for 0007.png

    best_paths, unmatched_depths = {}, {}
    deepest: dict[Path, int] = defaultdict(int)  # the most folders that any name shares with it
    for image in images:
        *folders, name = _parts(image)
        file = PurePosixPath(name)
        stem = file.stem if file.suffix in INPUT_SUFFIXES else name
        fits = {
            path: _fit(image, path) for path in by_stem[stem] or by_stem[name] or by_number[name]
        }
        best = max(fits.values(), default=_Fit(0, False, False))
        best_paths[image] = [path for path, fit in fits.items() if fit == best]
        if best.shared_folders < len(folders):  # the name has a folder that the input has not
            unmatched_depths[image] = best.shared_folders
        for path in best_paths[image]:
            deepest[path] = max(deepest[path], best.shared_folders)

    # If "day1/line.png" is an input, "day2/line.png" means another file, and so does "day2/b.png".
    least = 1 if any(deepest.values()) else 0
    for image, depth in unmatched_depths.items():
        best_paths[image] = [
            path for path in best_paths[image] if depth >= max(least, deepest[path])
        ]
    return best_paths


def _fit(image: str, path: Path) -> _Fit:
    *folders, name = _parts(image)
    *own_folders, own_name = _parts(str(path.absolute()))
    shared = 0
    for folder, own_folder in zip(reversed(folders), reversed(own_folders)):
        if folder != own_folder:
            break
        shared += 1
    return _Fit(shared, own_name == name, image.endswith((path.name, path.stem)))


def _parts(name: str) -> list[str]:
    """The telling folders of a path from any system, and then its file."""
    *folders, file = re.split(r"[/\\]", _fold(name))
    return [*(folder for folder in folders if folder not in LAYOUT_FOLDERS), file]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
