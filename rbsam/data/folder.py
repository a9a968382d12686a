"""Any folder of images, with masks, sites and groups where it has them."""

import re
import unicodedata
from collections import defaultdict
from functools import partial
from pathlib import Path, PurePosixPath

from rbsam.data.files import (
    IMAGE_FOLDER,
    MASK_FOLDER,
    MASK_STEM,
    PART,
    list_files,
    masks_among,
    no_files_error,
    walk,
    without_folders,
)
from rbsam.data.grey import Reading
from rbsam.data.images import IMAGE_SUFFIXES
from rbsam.data.samples import Sample
from rbsam.data.sites import sites_from_pattern, sites_from_table
from rbsam.data.sonar_files import LINE_SUFFIXES
from rbsam.errors import UserError

SUFFIXES = {*IMAGE_SUFFIXES, *LINE_SUFFIXES}

type Names = dict[Path, PurePosixPath]  # each file, with its path below the root


def folder_samples(
    root: Path,
    table: Path | None = None,
    pattern: str | None = None,
    band: int | None = None,
    polarity: str = "normal",
) -> list[Sample]:
    """The images and lines below a folder, each with its mask if it has one. None is opened.

    Args:
        root: The folder, or a single file.
        table: A CSV file that gives each image's site, group or both.
        pattern: Or a regular expression that finds them in its name.
        band: The band that holds the echoes, as in `Reading`.
        polarity: "inverted" if echoes are dark.
    """
    if table and pattern:
        raise UserError("data.table and data.pattern both name sites and groups; give only one.")
    describe = None
    if table:
        describe = sites_from_table(table)
    elif pattern:
        describe = sites_from_pattern(pattern)
    reading = Reading(band, polarity)

    base = root.parent if root.is_file() else root
    names = {path: _below(base, path) for path in list_files(root, SUFFIXES)}
    names, mask_names = _images_and_masks(base, names)
    if root.is_dir():
        mask_names |= _masks_beside(root)
    masks = _by_pairing_key(mask_names)
    if any(_pairing_key(name) in masks for name in names.values()):
        # Raw lines cannot have masks, so they are no part of a labelled set.
        names = {path: name for path, name in names.items() if _is_picture(path)}
    if not names:
        raise no_files_error(root, SUFFIXES)

    # In results, images/a.png is called a.png.
    short = [without_folders(name, IMAGE_FOLDER) for name in names.values()]
    parts = [_part(name) for name in short]
    has_parts = "test" in parts and len(set(parts) - {None}) > 1
    if len(set(short)) < len(short):
        short = list(names.values())

    samples = []
    for (path, name), shown, part in zip(names.items(), short, parts):
        known = describe(path, name) if describe else {}
        site, group = known.get("site"), known.get("group")
        found = masks.get(_pairing_key(name), [])
        samples.append(
            Sample(
                name=str(shown),
                path=path,
                mask=min(found, key=partial(_preference, path), default=None),
                site=site,
                # Line 1 of one site is not line 1 of the next.
                group="/".join(filter(None, (site, group))) or None,
                part=part if has_parts else None,
                reading=reading,
            )
        )
    return samples


def _below(folder: Path, path: Path) -> PurePosixPath:
    return PurePosixPath(*path.parts[len(folder.parts) :])


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _part(name: PurePosixPath) -> str | None:
    """train, val or test, by the first folder of `name` that is called so."""
    for folder in map(str.lower, name.parts):
        if re.fullmatch(PART, folder):
            return next(part for part in ("train", "val", "test") if folder.startswith(part))
    return None


def _images_and_masks(root: Path, names: Names) -> tuple[Names, Names]:
    """Tell images from masks. Other pictures beside images/ and masks/ are neither."""
    folders = {folder for name in names.values() for folder in name.parents[:-1]}
    with_images = {folder.parent for folder in folders if IMAGE_FOLDER.fullmatch(folder.name)}
    labelled_sets = {folder for folder in with_images if _has_mask_folder(root / folder)}
    named_as_masks = masks_among(names)
    images, masks = {}, {}
    for path, name in names.items():
        if path in named_as_masks or any(map(MASK_FOLDER.fullmatch, name.parts[:-1])):
            if _is_picture(path):
                masks[path] = name
            continue
        labelled_set = next((folder for folder in name.parents if folder in labelled_sets), None)
        if labelled_set is not None:
            inner_folders = name.parts[len(labelled_set.parts) : -1]
            if not any(map(IMAGE_FOLDER.fullmatch, inner_folders)):
                continue  # such as overlays/a.png or preview.png
        images[path] = name
    return images, masks


def _has_mask_folder(folder: Path) -> bool:
    return any(MASK_FOLDER.fullmatch(path.name) and path.is_dir() for path in folder.iterdir())


def _masks_beside(root: Path) -> Names:
    """The masks in the folders beside `root`, if it is the image folder itself."""
    root = root.resolve()
    own = IMAGE_FOLDER.fullmatch(root.name)
    if not own:
        return {}
    masks: Names = {}
    for folder in sorted(root.parent.iterdir()):
        other = MASK_FOLDER.fullmatch(folder.name)
        if other and other[1] == own[1]:  # train_images goes with train_masks
            masks |= {path: _below(folder, path) for path in walk(folder, IMAGE_SUFFIXES)}
    return masks


def _by_pairing_key(masks: Names) -> dict[str, list[Path]]:
    """The masks that fit each image's key. a_mask.png fits both a and a_mask."""
    by_key = defaultdict(list)
    for path, name in masks.items():
        key = _pairing_key(name)
        by_key[key].append(path)
        named_as_mask = MASK_STEM.fullmatch(key)
        if named_as_mask:
            by_key[named_as_mask[1]].append(path)
    return by_key


def _preference(image: Path, mask: Path) -> tuple[bool, bool]:
    """Of several masks for one image: the one under masks/, then the one of the image's name."""
    return "masks" not in str(mask.parent).lower(), mask.name != image.name


def _pairing_key(name: PurePosixPath) -> str:
    """What an image's path and its mask's have in common."""
    common = without_folders(without_folders(name, IMAGE_FOLDER), MASK_FOLDER).with_suffix("")
    return unicodedata.normalize("NFC", str(common))
