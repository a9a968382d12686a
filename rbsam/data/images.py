"""Pictures and masks as users save them, read into plain arrays."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps

from rbsam.errors import UserError
from rbsam.writing import atomic_write

TIFF_SUFFIXES = {".tif", ".tiff"}
JPEG_SUFFIXES = {".jpg", ".jpeg"}
IMAGE_SUFFIXES = {".png", ".bmp", ".webp", ".pgm", ".ppm", *JPEG_SUFFIXES, *TIFF_SUFFIXES}
MAX_PIXELS = 500_000_000  # read whole; sixteen times the longest AI4Shipwrecks strip
LUMINANCE = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601, as in Pillow


def read_grey(path: Path, stream: IO[bytes] | None = None) -> np.ndarray:
    """The picture at `path` (or in `stream`, named `path`) as (H, W) uint8."""
    with _naming(path):
        if path.suffix.lower() in TIFF_SUFFIXES:
            with open_raster(path) as raster:
                _check_size(path, raster.width, raster.height)
                return read_window(raster)
        image = _open(path, stream)
        if image.mode == "L" or image.mode.startswith(("I", "F")):
            pixels = np.asarray(image)
            no_data = image.info.get("transparency")
            return to_grey(pixels, None if no_data is None else pixels != no_data)
        return to_grey(np.asarray(image.convert("RGBA")))


def to_grey(pixels: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """(H, W) or (H, W, channels) of any type as (H, W) uint8; no-data and NaN become black.

    Colour gives its luminance, and transparent pixels are no-data. 8-bit values are kept.
    """
    if isinstance(pixels, np.ma.MaskedArray):
        valid = np.any(~np.atleast_3d(np.ma.getmaskarray(pixels)), axis=-1)
        pixels = pixels.data
    if pixels.ndim == 3 and 1 <= pixels.shape[2] <= 4:
        if pixels.shape[2] in (2, 4):
            opaque = pixels[..., -1] > 0
            valid = opaque if valid is None else valid & opaque
        pixels = pixels[..., 0] if pixels.shape[2] < 3 else _luminance(pixels[..., :3])
    if pixels.ndim != 2 or pixels.size == 0:
        raise UserError(f"An image must be (H, W) or (H, W, 1 to 4); got shape {pixels.shape}.")
    if pixels.dtype == np.uint8:
        return pixels if valid is None else pixels * valid
    valid = np.isfinite(pixels) if valid is None else valid & np.isfinite(pixels)
    grey = np.zeros(pixels.shape, np.uint8)
    if valid.any():
        grey[valid] = _stretch(pixels[valid])
    return grey


def _luminance(rgb: np.ndarray) -> np.ndarray:
    if rgb.dtype == np.uint8:
        return np.asarray(Image.fromarray(rgb).convert("L"))
    return rgb @ LUMINANCE


def _stretch(values: np.ndarray) -> np.ndarray:
    """Minimum to 0 and maximum to 255, linearly, but for a knee that tames bright outliers."""
    low, high = float(values.min()), float(values.max())
    if high == low:
        return np.full(values.shape, 128, np.uint8)
    knee = float(
        np.quantile(
            values.view(np.uint8) if values.dtype == bool else values, 0.995, method="lower"
        )
    )
    # Echoes are heavy-tailed: the brightest 0.5% get the upper half of the scale at most.
    middle = knee if low < knee < (low + high) / 2 else (low + high) / 2
    pieces = np.array_split(values, values.size // 2**20 + 1)  # interp works in 8 bytes a pixel
    scaled = (np.interp(piece, [low, middle, high], [0, 127.5, 255]) for piece in pieces)
    return np.concatenate([piece.round().astype(np.uint8) for piece in scaled])


def open_raster(path: Path, driver: str = "GTiff") -> Any:
    """A file as a rasterio data set. Naming the driver keeps GDAL from following other formats."""
    import rasterio

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path, driver=driver)


def read_window(
    raster: Any, window: Any = None, shape: tuple[int, int] | None = None
) -> np.ndarray:
    """A window of a rasterio data set as (H, W) uint8, averaged down to `shape` if given."""
    from rasterio.enums import ColorInterp, Resampling

    has_palette = raster.colorinterp[0] == ColorInterp.palette
    bands = [1, 2, 3] if raster.count >= 3 else [1]
    resampling = Resampling.nearest if has_palette else Resampling.average
    pixels = raster.read(bands, window=window, out_shape=shape, resampling=resampling)
    valid = raster.read_masks(bands, window=window, out_shape=shape).any(axis=0)
    if has_palette:
        return to_grey(_palette(raster)[pixels[0]], valid)
    return to_grey(np.moveaxis(pixels, 0, -1), valid)


def _palette(raster: Any) -> np.ndarray:
    return np.array([rgba[:3] for _, rgba in sorted(raster.colormap(1).items())], np.uint8)


def read_labels(path: Path, stream: IO[bytes] | None = None) -> np.ndarray:
    """A mask as (H, W) integers: 0 is background, and every other value is a class."""
    with _naming(path):
        if path.suffix.lower() in TIFF_SUFFIXES:
            return _tiff_labels(path)
        image = _open(path, stream)
        if path.suffix.lower() in JPEG_SUFFIXES:  # lossy, so only a binary mask survives it
            grey = np.asarray(image.convert("L"))
            return (grey > grey.max() // 2).astype(np.uint8)
        if image.mode == "P" and not image.has_transparency_data:
            palette = np.zeros((256, 3), np.uint8)
            colours = np.reshape(image.getpalette() or [], (-1, 3))
            palette[: len(colours)] = colours
            return _palette_labels(np.asarray(image), palette)
        if image.mode == "P" or len(image.getbands()) > 1:
            return _colour_labels(np.asarray(image.convert("RGBA")))
        return np.asarray(image).astype(np.uint8 if image.mode in ("1", "L") else np.int32)


def foreground(labels: np.ndarray, path: Path) -> np.ndarray:
    """Everything but the background, without the halo of a 0/255 mask that was once lossy."""
    levels = np.unique(labels)
    if len(levels) > 1 and 0 not in levels:
        raise UserError(f"{path} has several values but no background, which must be 0 or black.")
    if levels[-1] <= 255 and min((levels < 32).sum(), (levels >= 224).sum()) > 4:
        return labels >= 128
    return labels != 0


def _tiff_labels(path: Path) -> np.ndarray:
    with open_raster(path) as raster:
        _check_size(path, raster.width, raster.height)
        if raster.count >= 3:
            rgba = np.dstack([*raster.read([1, 2, 3]), raster.dataset_mask()])
            return _colour_labels(rgba)
        values = raster.read(1, masked=True).filled(0)
        if raster.colorinterp[0].name == "palette":
            return _palette_labels(values, _palette(raster))
        return np.nan_to_num(values).round().astype(np.int32)


def _palette_labels(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """Indices are classes, unless an editor has renumbered them: then black is the background."""
    used = np.flatnonzero(np.bincount(indices.ravel()))
    colours = palette[used]
    if not used.any() or len(np.unique(colours, axis=0)) < len(used):
        return indices
    if (colours == colours[:, :1]).all():  # a grey picture, stored with a palette
        return palette[:, 0][indices]
    black = used[~colours.any(axis=1)]
    if len(black) == 0 or black[0] == 0:
        return indices
    return np.where(indices == black[0], 0, indices.astype(np.int32) + 1)


def _colour_labels(rgba: np.ndarray) -> np.ndarray:
    """Grey levels as they are, colours as 0xRRGGBB; transparent pixels are background."""
    red, green, blue, alpha = np.moveaxis(rgba, -1, 0)
    if (red == green).all() and (green == blue).all():
        labels = red.copy()
    else:
        labels = red.astype(np.int32)
        for channel in (green, blue):
            labels <<= 8
            labels |= channel
    labels[alpha == 0] = 0
    if not labels.any() and not alpha.all():  # painted in black on a clear layer
        return (alpha > 0).astype(np.uint8)
    return labels


def write_png(path: Path, pixels: np.ndarray | Image.Image) -> None:
    """Save a picture. Speckle hardly compresses, so little effort is spent on trying."""
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    with atomic_write(path) as scratch:
        image.save(scratch, "PNG", compress_level=1)


def _open(path: Path, stream: IO[bytes] | None) -> Image.Image:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is below a long waterfall
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        with Image.open(
            stream or path, formats=["PNG", "JPEG", "BMP", "WEBP", "PPM", "TIFF"]
        ) as image:
            _check_size(path, *image.size)
            return ImageOps.exif_transpose(image)


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UserError(f"{path} has {width} x {height} pixels; the limit is {MAX_PIXELS:,}.")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Turn a decoder's complaint into an error that names the file."""
    try:
        yield
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read {path}: {error.__cause__ or error}") from error
