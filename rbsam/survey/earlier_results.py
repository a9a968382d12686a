"""Reads the targets of a result folder back, whichever release wrote it."""

import json
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio import features

from rbsam.data.geodesy import WGS84, reproject
from rbsam.data.source import Source
from rbsam.errors import UserError
from rbsam.outline.window import window_of
from rbsam.survey import exports
from rbsam.survey.input_files import InputFiles
from rbsam.survey.journal import JOURNAL, WHOLE_TARGETS, read_journal
from rbsam.survey.measuring import repair
from rbsam.survey.results import MASKS, RECORD
from rbsam.survey.sonar_facts import sonar_facts
from rbsam.survey.targets import DECIMALS, EDGES, Target


def read_targets(folder: Path, inputs: InputFiles) -> list[Target]:
    """The targets in a result folder, which may be that of a stopped run.

    Those of a stopped run, and those of release 0.1.0, have no `contact` yet.
    """
    try:
        version = json.loads((folder / RECORD).read_bytes())["format_version"]
        if version == 1:
            return _read_format_1(folder, inputs)
        if version != exports.FORMAT_VERSION:
            raise UserError(f"A later release of rbsam wrote {folder}. Upgrade to read it.")
        if not (folder / JOURNAL).exists():
            return read_journal(folder / WHOLE_TARGETS)
        # The journal is the newer, but lacks the contacts that no input holds.
        stored = read_journal(folder / WHOLE_TARGETS) if (folder / WHOLE_TARGETS).exists() else []
        return read_journal(folder / JOURNAL) + [target for target in stored if not target.image]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"Cannot read the results in {folder}: {error}") from error


def _read_format_1(folder: Path, inputs: InputFiles) -> list[Target]:
    """Release 0.1.0 kept the pixels of a target that is on the map in its mask alone."""
    on_image = defaultdict(list)
    for feature in json.loads((folder / exports.GEOJSON).read_bytes())["features"]:
        on_image[feature["properties"]["image"]].append(_from_feature(feature))
    targets = []
    for image, found in on_image.items():
        source = inputs.file(image).file
        if any(target.on_map for target in found):
            with (
                warnings.catch_warnings(action="ignore"),  # that a PNG has no map grid
                rasterio.open(_mask_path(folder, image)) as mask,
            ):
                found = [_with_pixels(target, mask, source) for target in found]
        for target in found:
            centre = (target.in_pixels or shapely.box(*np.asarray(target.box))).centroid
            facts = sonar_facts(source, centre.x, centre.y)
            targets.append(replace(target, image_shape=source.shape, **facts))
    return targets


def _from_feature(feature: dict[str, Any]) -> Target:
    row, geometry = feature["properties"], feature["geometry"]
    return Target(
        image=row["image"],
        number=row["target"],
        name=row["name"] or "",
        box=np.array([row[edge] for edge in EDGES], float),
        in_pixels=shapely.from_wkt(row["pixel_outline"] or "MULTIPOLYGON EMPTY"),
        on_map=shapely.geometry.shape(geometry) if geometry else None,
        **{column: row.get(column) for column in DECIMALS},
    )


def _mask_path(folder: Path, image: str) -> Path:
    """A mask has its input's extension in its name only if that tells it from another."""
    for stem in (image, Path(image).with_suffix("")):
        for suffix in (".tif", ".png"):
            if (folder / MASKS / f"{stem}{suffix}").is_file():
                return folder / MASKS / f"{stem}{suffix}"
    raise FileNotFoundError(f"the mask of {image} is missing")


def _with_pixels(target: Target, mask: rasterio.DatasetReader, source: Source) -> Target:
    """The target with its outline from the mask, and from the map where another one hides it."""
    if not target.on_map:
        return target
    box = np.asarray(target.box)
    # Most outlines lie in their box, but a single pass could draw anywhere in its window.
    for reach in (2, (target.length_px or 0) + 2 * (box[2:] - box[:2]).max()):
        window = window_of(box + reach * np.array([-1, -1, 1, 1]), mask.shape)
        labels = mask.read(1, window=rasterio.windows.Window.from_slices(*window.slices))
        is_own = labels == target.number
        if is_own.sum() >= (target.area_px or 0):
            break
    to_input = Affine.translation(window.left, window.top)
    placement = source.placement
    if placement is not None and placement.crs is not None and labels[~is_own].any():
        on_ground = shapely.transform(target.on_map, lambda xy: reproject(xy, WGS84, placement.crs))
        seen = shapely.transform(on_ground, placement.to_pixels)
        is_own |= (labels > 0) & features.geometry_mask([seen], labels.shape, to_input, invert=True)
    shapes = features.shapes(is_own.astype(np.uint8), is_own, transform=to_input)
    polygons = [shapely.geometry.shape(shape) for shape, _ in shapes]
    return replace(target, in_pixels=repair(shapely.MultiPolygon(polygons)))
