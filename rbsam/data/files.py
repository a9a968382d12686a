"""Finding users' files among their clutter."""

import logging
import os
import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from rbsam.data.sonar_files import (
    LINE_SUFFIXES,
    UNREADABLE_FORMATS,
    export_advice,
    is_line,
    is_unreadable_recording,
)
from rbsam.errors import UserError

PART = "train|training|val|valid|validation|test|testing"
IMAGE_FOLDER = re.compile(rf"(?:({PART})[_-])?(?:images?|imgs?)", re.IGNORECASE)
MASK_FOLDER = re.compile(rf"(?:({PART})[_-])?(?:masks?|labels?|annotations?|gt)", re.IGNORECASE)
MASK_STEM = re.compile(r"(.+)[_-](?:mask|label|gt)", re.IGNORECASE)
CLUTTER_FOLDERS = {"__macosx", "@eadir", "$recycle.bin"}

# A run marks its folder with .hydra. That folder may be the user's own, with inputs in it.
RUN_MARK = ".hydra"
# The name that a run gives to a folder of its own.
OWN_RUN_FOLDER = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_\d{6}")
RESULTS = re.compile(
    r"overlays|figures|tables|predictions|wandb|tensorboard|(heatmap|reference)\.png|targets\.csv"
    r"|(outlines|shadows)\.\w+|tracks\.gpkg|(segment|selection|metrics|report)\.json"
    r"|accuracy\.json|finds\.csv"
)
# The app marks the folder of a project with the first, and hands its results over in the second.
PROJECT_FILE, PROJECT_EXPORTS = "project.sqlite", "exports"
# The picture of a line, or of a part of it. The first group is the line's stem.
WATERFALL = re.compile(r"(.+?)(\.xtf)?(_from_ping_\d+)?\.png", re.IGNORECASE)

log = logging.getLogger(__name__)


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path as a user typed it. A leading ~ is the home folder, unless it names no user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser would raise)


def find_files(root: Path, suffixes: Collection[str], notes: list[str] | None = None) -> list[Path]:
    """What `list_files` finds, without masks. There must be something."""
    found = list_files(root, suffixes, MASK_FOLDER, notes)
    masks = masks_among(found)
    found = [path for path in found if path not in masks]
    if not found:
        raise no_files_error(root, suffixes)
    return found


def list_files(
    root: Path,
    suffixes: Collection[str],
    skip: re.Pattern[str] | None = None,
    notes: list[str] | None = None,
) -> list[Path]:
    """`root` if it is a file, else what `walk` finds below it. It must exist.

    Where sonar lines are asked for, each recording in a format without a reader is named: in a
    warning, or in the error if there is nothing else. One sentence on them all is added to `notes`,
    for the results.
    """
    unreadable_suffixes = set(UNREADABLE_FORMATS) if LINE_SUFFIXES & set(suffixes) else set()
    if root.is_file():
        if root.suffix.lower() in unreadable_suffixes:
            raise UserError(export_advice(root))
        return [root]
    if not root.is_dir():
        raise UserError(f"{root} does not exist.")
    listed = walk(root, {*suffixes, *unreadable_suffixes}, skip)
    found = [path for path in listed if path.suffix.lower() in suffixes]
    unreadable = list(filter(is_unreadable_recording, listed))
    advice = [export_advice(path) for path in unreadable]
    if advice and not found:
        raise UserError("\n".join(advice))
    for message in advice:
        log.warning(message)
    if unreadable and notes is not None:
        names = ", ".join(path.relative_to(root).as_posix() for path in unreadable)
        notes.append(f"Recordings left out until they are exported as XTF: {names}.")
    return found


def no_files_error(root: Path, suffixes: Collection[str]) -> UserError:
    """The error for a folder that holds no input."""
    return UserError(f"{root} holds no files of these types: {' '.join(sorted(suffixes))}.")


def masks_among(paths: Collection[Path]) -> set[Path]:
    """The files named like a_mask.png that lie beside an image named a."""
    stems = {(path.parent, path.stem) for path in paths}
    masks = set()
    for path in paths:
        match = MASK_STEM.fullmatch(path.stem)
        if match and (path.parent, match[1]) in stems:
            masks.add(path)
    return masks


def walk(root: Path, suffixes: Collection[str], skip: re.Pattern[str] | None = None) -> list[Path]:
    """The files below a folder in a fixed order, without hidden files and earlier runs' results.

    Args:
        root: The folder. Links to other folders are followed, once each.
        suffixes: The endings of the wanted files, in lower case.
        skip: The names of folders to leave out.
    """
    found, visited, run_folders = [], set(), set()
    line_stems: set[str] = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        real = here.resolve()
        is_run = RUN_MARK in folders or "multirun.yaml" in files
        if real in visited or (is_run and here != root and OWN_RUN_FOLDER.fullmatch(here.name)):
            folders.clear()
            continue
        visited.add(real)
        if is_run or here.parent in run_folders:
            run_folders.add(here)
        left_out = _results_among(folders, files) if is_run else set()
        left_out.update(filter(is_clutter, folders + files))
        if PROJECT_FILE in files:
            left_out.add(PROJECT_EXPORTS)
        if skip:
            left_out.update(filter(skip.fullmatch, folders))
        folders[:] = sorted(set(folders) - left_out)
        paths = [here / name for name in sorted(set(files) - left_out)]
        line_stems.update(path.stem for path in paths if is_line(path))
        found += [path for path in paths if path.suffix.lower() in suffixes]

    def is_drawn_from_lines(path: Path) -> bool:
        match = WATERFALL.fullmatch(path.name)
        is_waterfall = match is not None and match[1] in line_stems
        is_mosaic = path.name == "mosaic.tif" and path.with_name("tracks.gpkg").exists()
        return (is_waterfall or is_mosaic) and path.parent in run_folders

    return [path for path in found if not is_drawn_from_lines(path)] if line_stems else found


def _results_among(folders: list[str], files: list[str]) -> set[str]:
    """The names in a run's folder that the run wrote. masks/ beside images/ is the user's."""
    results = set(filter(RESULTS.fullmatch, folders + files))
    if "targets.csv" in results and not any(map(IMAGE_FOLDER.fullmatch, folders)):
        results.add("masks")
    return results


def without_folders(name: PurePosixPath, kind: re.Pattern[str]) -> PurePosixPath:
    """The name less its folders of one kind; train_images leaves train."""
    folders = []
    for folder in name.parent.parts:
        match = kind.fullmatch(folder)
        folders.append((match[1] or "") if match else folder)
    return PurePosixPath(*folders, name.name)


def is_clutter(name: str) -> bool:
    """Whether a file or folder of this name was left by an operating system."""
    return name.startswith(".") or name.lower() in CLUTTER_FOLDERS
