"""Masks as users save them, read into class values."""

from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image
lazy from scipy import ndimage

from rbsam.data.images import Picture, check_size, is_min_white, naming, read_palette
from rbsam.errors import UserError

# Pascal VOC and its heirs number their classes from 1, and mark pixels to ignore with 255.
VOID_VALUES = (255, 65_535)
LAST_CLASS_BESIDE_VOID = 40  # with a higher value in the mask, 255 is a grey level like the others
VOC_VOID_COLOUR = (224, 224, 192)


class Mask(NamedTuple):
    """What a mask file marks."""

    labels: np.ndarray  # (H, W) integers: 0 is the background, and each other value is a class
    has_void: bool = False  # 255 stood for "ignore", and has joined the background
    is_blurred: bool = False  # by JPEG or by smoothing, so that `labels` is only 0 and 1


def read_labels(path: Path, stream: IO[bytes] | None = None) -> np.ndarray:
    """The `labels` of `read_mask`."""
    return read_mask(path, stream).labels


def read_mask(path: Path, stream: IO[bytes] | None = None) -> Mask:
    """The mask at `path` (or in `stream`, named `path`), turned as viewers show it."""
    with Picture(path, stream=stream) as picture, naming(path):
        check_size(path, picture.shape)
        if picture.driver == "GTiff":
            mask = _from_tiff(picture.dataset)
        else:
            with picture.open_image() as image:
                mask = _from_image(image, is_jpeg=picture.driver == "JPEG")
    return mask._replace(labels=picture.orientation.show(mask.labels))


def foreground(labels: np.ndarray, path: Path) -> np.ndarray:
    """(H, W) bool: everything but the background. `path` names the mask if it has none."""
    if labels.all() and labels.min() != labels.max():
        raise UserError(f"{path} has several values but no background, which must be 0 or black.")
    return labels != 0


def _from_image(image: Image.Image, is_jpeg: bool) -> Mask:
    if image.mode == "P":
        palette = np.zeros((256, 3), np.uint8)
        colours = np.reshape(image.getpalette() or [], (-1, 3))
        palette[: len(colours)] = colours
        if not image.has_transparency_data:
            return _from_palette(np.asarray(image), palette)
    if image.mode == "P" or len(image.getbands()) > 1:
        return _from_colours(np.array(image.convert("RGBA")), is_jpeg)
    dtype = np.uint8 if image.mode in ("1", "L") else np.int32
    return _from_values(np.asarray(image).astype(dtype), is_jpeg)


def _from_tiff(dataset: Any) -> Mask:
    roles = [role.name for role in dataset.colorinterp]
    if dataset.count >= 3:
        colours = dataset.read([1, 2, 3])
        alpha = dataset.dataset_mask()
        if dataset.nodata and not colours[:, alpha > 0].any() and alpha.any():
            alpha[:] = 255  # as below: only the target has the no-data value
        return _from_colours(np.dstack([*colours, alpha]), is_jpeg=False)

    stored = dataset.read(1, masked=True)
    if "alpha" in roles:
        stored[dataset.read(roles.index("alpha") + 1) == 0] = np.ma.masked
    values = stored.filled(0)
    # A GIS often declares 255 as no-data in a mask of 0 and 255, whose target it then hides.
    is_hidden = dataset.nodata in (1, *VOID_VALUES) and stored.count() and not values.any()
    if is_hidden:
        values = (stored.data == dataset.nodata) * stored.data
    if is_min_white(dataset):
        # Libraries write arrays in this way unasked, so the border says which end is background.
        border = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
        if np.median(border) > 0:
            values = values.max() - values
    elif roles[0] == "palette":
        return _from_palette(values, read_palette(dataset))
    if values.dtype != np.uint8:  # negative and huge values are fills, or mark pixels to ignore
        values = np.where((values > 0) & (values < 2**31), values, 0).round().astype(np.int32)
    mask = _from_values(values, is_jpeg=False)
    if dataset.nodata in VOID_VALUES and values.any() and not is_hidden:
        return mask._replace(has_void=True)
    return mask


def _from_values(values: np.ndarray, is_jpeg: bool) -> Mask:
    highest = values.max()
    if is_jpeg or (highest <= 255 and _looks_blurred(values)):
        return Mask(_sharpen(values, values), is_blurred=True)
    if highest in VOID_VALUES:
        without_void = np.where(values == highest, 0, values)
        if 0 < without_void.max() <= LAST_CLASS_BESIDE_VOID:
            return Mask(without_void, has_void=True)
    return Mask(values)


def _from_palette(indices: np.ndarray, palette: np.ndarray) -> Mask:
    """Indices are classes, unless an editor has renumbered them: then black is the background."""
    used = np.flatnonzero(np.bincount(indices.ravel()))
    colours = palette[used]
    if used[-1] == 255 and tuple(colours[-1]) == VOC_VOID_COLOUR:
        without_void = _from_palette(np.where(indices == 255, 0, indices), palette)
        return without_void._replace(has_void=True)
    if not used.any() or len(np.unique(colours, axis=0)) < len(used):
        return _from_values(indices, is_jpeg=False)
    if (colours == colours[:, :1]).all():  # a grey picture, stored with a palette
        return _from_values(palette[:, 0][indices], is_jpeg=False)
    if _looks_blurred(palette.max(axis=1)[indices]):
        return _from_colours(np.dstack([palette[indices], np.ones_like(indices)]), is_jpeg=True)
    black = used[~colours.any(axis=1)]
    if len(black) == 0 or black[0] == 0:
        return _from_values(indices, is_jpeg=False)
    return Mask(np.where(indices == black[0], 0, indices.astype(np.int32) + 1))


def _from_colours(rgba: np.ndarray, is_jpeg: bool) -> Mask:
    """Grey levels as they are, and colours as 0xRRGGBB. Transparent pixels are background."""
    red, green, blue, alpha = np.moveaxis(rgba, -1, 0)
    is_voc_void = (red == 224) & (green == 224) & (blue == 192)
    rgba[(alpha == 0) | is_voc_void, :3] = 0
    strength = np.maximum(np.maximum(red, green), blue)
    if not strength.any() and not alpha.all():  # painted in black on a clear layer
        return Mask((alpha > 0).astype(np.uint8))
    if (red == green).all() and (green == blue).all():
        return _from_values(strength, is_jpeg)
    if is_jpeg or (rgba.dtype == np.uint8 and _looks_blurred(strength)):
        luminance = np.asarray(Image.fromarray(rgba[..., :3].astype(np.uint8)).convert("L"))
        return Mask(_sharpen(luminance, strength), is_blurred=True)
    red, green, blue = (channel.astype(np.int32) for channel in (red, green, blue))
    return Mask(red << 16 | green << 8 | blue)


def _looks_blurred(strength: np.ndarray) -> bool:
    """Whether the faint values of an (H, W) mask are scattered noise. A class would form areas."""
    peak = int(strength.max())
    if peak < 64:
        return False
    is_faint = (strength > 0) & (strength < peak // 4)
    levels = np.unique(strength[strength > 0])
    if np.count_nonzero(is_faint) < 8 or len(levels) < 4 or levels[-2] < peak // 2:
        return False
    # An area has pixels that equal their neighbours both to the right and below.
    inner = strength[:-1, :-1]
    is_flat = (inner == strength[:-1, 1:]) & (inner == strength[1:, :-1])
    in_areas = np.count_nonzero(is_flat & is_faint[:-1, :-1])
    return bool(in_areas < 0.4 * np.count_nonzero(is_faint))


def _sharpen(luminance: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """A blurred mask as (H, W) uint8 of 0 and 1, with each edge at half its own height.

    JPEG keeps luminance at full resolution, so that places the edges. `strength`, the strongest
    channel, finds the areas of dark colours, and tells them from the ripples around bright ones.
    """
    is_bright = luminance > luminance.max() // 2
    is_area = ndimage.minimum_filter(strength, 3) > strength.max() // 4
    is_near_area = ndimage.maximum_filter(is_area, 5)
    is_above_half = luminance > ndimage.maximum_filter(luminance, 5) // 2
    is_solid = strength > 0.75 * strength.max()
    return (is_bright | is_solid | (is_near_area & is_above_half)).astype(np.uint8)
