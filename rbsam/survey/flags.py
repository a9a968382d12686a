"""The reasons to doubt a target, which its row carries as `flags`.

An outline stays inside its box, and a tight box touches it on every side, so the outline alone
cannot tell whether the target goes on. The locator can, and so can the picture. On a small grid
over the box and its surroundings, each cell gets a *look*: its brightness and roughness. A look is
the target's if it is clearly more common inside the outline than outside.
"""

import numpy as np
import shapely
from PIL import Image
from scipy import ndimage

from rbsam.data.source import Source, Window
from rbsam.outline.window import Outline

CUT = "cut"  # the target runs past its box, or reaches the edge of its input's data
NO_CONTRAST = "no_contrast"  # nothing in the box stands out from its surroundings
NO_TARGET = "no_target"  # the locator saw nothing but seabed at the box or the point
NOT_COVERED = "not_covered"  # no input holds the contact
UNREADABLE = "unreadable"  # the box has no result, because its input cannot be read there
NOT_FINITE = "not_finite"  # the box has no result, because the model gave no finite numbers
END_ON = "end_on"  # the target points at the track, so its shadow may not show its highest part
HEIGHT_LOWER_BOUND = "height_lower_bound"  # the shadow runs out of range
# `Source.doubts` adds water_column and navigation.

BOX_CELLS = 48  # along each side of the box
RIM_CELLS = 16  # on each side of it
GRID = BOX_CELLS + 2 * RIM_CELLS
SMOOTHING = 2  # cells: the sigma over which brightness and roughness are measured
LEVELS = 12, 6  # of brightness and of roughness

# Chosen on the train and val parts of real side-scan pictures with people's boxes.
LIKENESS = 1.5  # a look of the target is this many times as common inside the outline as outside
# A cut target goes on for so many cells outside its box, with at least this share of its width:
# far and tapering, or a short way at nearly its full width.
OVERHANGS = {12: 0.45, 6: 0.85}
# The locator's chance above which a target is cut: if its look runs on too, and if it does not.
POSSIBLY_CUT, SURELY_CUT = 0.04, 0.5
NEAR_SIDE = 3  # cells: an outline that comes this near a side of its box reaches it
MOST_OVERLAP = 0.66  # of the looks inside and outside the outline, for a target that stands out
NEAR_EDGE = 0.02  # of the box: SAM stops about this short of a picture's edge
NO_DATA_SHARE = 0.1  # of the pixels just around an outline: with more, it borders on no-data


def find_flags(
    outline: Outline, in_pixels: shapely.MultiPolygon, source: Source
) -> tuple[str, ...]:
    """The flags of an outline, in alphabetical order. `in_pixels` is its polygon on `source`."""
    flags = set() if outline.is_on_target else {NO_TARGET}
    if in_pixels.is_empty:
        corners = shapely.get_coordinates(shapely.box(*outline.box))
        return tuple(sorted({NO_CONTRAST, *flags, *source.doubts(corners)}))
    flags |= source.doubts(shapely.get_coordinates(in_pixels))
    is_like_target, is_inside, overlap = _compare_looks(outline)
    if overlap > MOST_OVERLAP:
        flags.add(NO_CONTRAST)
    runs_on = NO_CONTRAST not in flags and _runs_past_box(is_like_target, is_inside)
    if outline.cut_chance is not None:
        runs_on = outline.cut_chance > (POSSIBLY_CUT if runs_on else SURELY_CUT)
    is_at_edge = _reaches_edge(in_pixels, outline.box, source) or _borders_no_data(outline, source)
    if runs_on or is_at_edge:
        flags.add(CUT)
    return tuple(sorted(flags))


def _reaches_edge(in_pixels: shapely.MultiPolygon, box: np.ndarray, source: Source) -> bool:
    """Whether the input ends just past one side of the outline, and within a pixel of the box."""
    low, high = np.reshape(in_pixels.bounds, (2, 2))
    tolerance = np.maximum(NEAR_EDGE * (box[2:] - box[:2]), 1)
    left, top = np.floor(np.maximum(low - tolerance, box[:2] - 1)).astype(int).tolist()
    right, bottom = np.ceil(np.minimum(high + tolerance, box[2:] + 1)).astype(int).tolist()
    height, width = bottom - top, right - left
    beyond = [
        Window(top, left - 1, height, 1),
        Window(top, right, height, 1),
        Window(top - 1, left, 1, width),
        Window(bottom, left, 1, width),
    ]
    return not all(source.covers(strip) for strip in beyond)


def _borders_no_data(outline: Outline, source: Source) -> bool:
    """Whether the outline lies against no-data that runs out of the window, as a swath's edge does.

    A black shadow may be stored as no-data too, but it ends within the window.
    """
    if outline.view.all():  # no-data is black
        return False
    has_data = Image.fromarray(source.has_data(outline.window, outline.view.shape))
    is_missing = ~np.asarray(has_data.resize(outline.view.shape[::-1]))
    pieces, _ = ndimage.label(is_missing)
    on_border = np.concatenate([pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]])
    around = ndimage.binary_dilation(outline.view_mask, iterations=2) & ~outline.view_mask
    is_beyond_swath = np.isin(pieces[around], on_border[on_border > 0])
    return bool(is_beyond_swath.sum() > NO_DATA_SHARE * around.sum())


def _runs_past_box(is_like_target: np.ndarray, is_inside: np.ndarray) -> bool:
    """Whether the target's look runs on, unbroken and wide, past a side that it reaches."""
    body = is_like_target & is_inside
    joined = ndimage.binary_propagation(body, mask=is_like_target)
    for turns in range(4):  # each side in turn lies on the left
        if not np.rot90(is_inside, turns)[:, : RIM_CELLS + NEAR_SIDE].any():
            continue  # the target ends inside a loose box, so what lies outside is something else
        width = max(np.rot90(body, turns).sum(axis=0).max(), BOX_CELLS / 8)
        rim = np.rot90(joined, turns)[RIM_CELLS:-RIM_CELLS, :RIM_CELLS]
        widths_outside = rim.sum(axis=0)[::-1]  # from the box outward
        for cells, share in OVERHANGS.items():
            if widths_outside[:cells].min() >= share * width:
                return True
    return False


def _compare_looks(outline: Outline) -> tuple[np.ndarray, np.ndarray, float]:
    """Compare the looks inside the outline with those outside it.

    Returns:
        (GRID, GRID) bool: the cells that look like the target.
        (GRID, GRID) bool: the cells inside the outline.
        The share that the two histograms of looks have in common, from 0 to 1.
    """
    brightness, roughness, is_seen = _measure_cells(outline)
    cover = _on_grid(outline.view_mask, outline.view_box, GRID)
    is_inside = cover >= cover.max() / 2  # so that a thin outline still has cells
    is_outside = is_seen & ~is_inside
    if not is_outside.any():  # the outline fills the picture, and has nothing to be compared with
        return is_inside, is_inside, float(np.ptp(outline.view) == 0)
    looks = _levels(brightness, is_seen, LEVELS[0]), _levels(roughness, is_seen, LEVELS[1])
    inside, outside = _histogram(looks, is_inside), _histogram(looks, is_outside)
    is_like_target = (inside > LIKENESS * outside)[looks] & is_seen
    return is_like_target, is_inside, float(np.minimum(inside, outside).sum())


def _measure_cells(outline: Outline) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's mean grey, its deviation, and whether it is in the picture: (GRID, GRID) each."""
    # At twice the grid's size, so that texture finer than a cell counts as roughness.
    grey = _on_grid(outline.view, outline.view_box, 2 * GRID)
    seen = _on_grid(np.ones_like(outline.view), outline.view_box, 2 * GRID)
    is_seen = seen > 0.99
    layers = np.stack([np.ones_like(grey), grey, grey**2]) * is_seen
    weight, total, squares = ndimage.gaussian_filter(layers, 2 * SMOOTHING, axes=(1, 2))
    mean = total / np.maximum(weight, 1e-9)
    variance = np.maximum(squares / np.maximum(weight, 1e-9) - mean**2, 0)
    return mean[::2, ::2], np.sqrt(variance)[::2, ::2], is_seen[::2, ::2]


def _on_grid(pixels: np.ndarray, box: np.ndarray, size: int) -> np.ndarray:
    """The box and its rim as (size, size) floats, with zeros beyond the picture."""
    low, high = box.reshape(2, 2)
    rim = (high - low) * RIM_CELLS / BOX_CELLS
    first, last = np.floor(low - rim), np.ceil(high + rim)
    crop = Image.fromarray(pixels.astype(np.uint8)).crop((*first, *last)).convert("F")
    region = (*(low - rim - first), *(high + rim - first))
    return np.asarray(crop.resize((size, size), Image.Resampling.BOX, region), float)


def _levels(values: np.ndarray, is_seen: np.ndarray, count: int) -> np.ndarray:
    """Each value's level, from 0 to `count` - 1. No level is narrower than one step of grey."""
    step = max(np.ptp(values[is_seen]) / count, 1)
    return np.clip((values - values[is_seen].min()) / step, 0, count - 1).astype(int)


def _histogram(looks: tuple[np.ndarray, np.ndarray], cells: np.ndarray) -> np.ndarray:
    """The share of `cells` that has each look, smoothed over neighbouring levels."""
    counts = np.zeros(LEVELS)
    np.add.at(counts, (looks[0][cells], looks[1][cells]), 1)
    return ndimage.gaussian_filter(counts / cells.sum(), 0.7)
