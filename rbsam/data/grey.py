"""The one rule that turns the values of any picture into 8-bit grey. docs/pictures.md states it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
lazy from scipy import ndimage

from rbsam.errors import UserError

LUMINANCE = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601, as in Pillow
POLARITIES = ("normal", "inverted")

# A fill value stands in for missing data, and files often do not declare theirs.
HUGE = 1e15  # no echo is this large, but fills such as 1.7e38 and -3.4e38 are
FILLS = {-999, -9999, -99_999, -999_999, -32_767, -32_768, 1 - 2**31, -(2**31), 99_999, 999_999}
# These may be real values too, so they are fills only where they lie along the picture's border.
BORDER_FILLS = {-99, -1, 0, 255, 999, 9999, 32_767, 65_535, 2**31 - 1, 2**32 - 1}
BORDER_PIXELS = 4
FILL_GAP = 0.1  # a fill lies at least this share of the data's range away from the data
FAR_BELOW, FAR_ABOVE = 3, 100  # ranges of the data: so far off, any value on the border is a fill
FEW_LEVELS = 16  # between so few distinct values, a gap means nothing


@dataclass(frozen=True)
class Reading:
    """What the user knows of a picture's values.

    Attributes:
        band: The band that holds the echoes, from 1. None takes the luminance of a colour
            picture, and band 1 of any other.
        polarity: "normal" if echoes are bright, or "inverted" if they are dark.
    """

    band: int | None = None
    polarity: str = "normal"

    def __post_init__(self) -> None:
        if self.polarity not in POLARITIES:
            raise UserError(f"polarity must be normal or inverted; got {self.polarity}.")
        if self.band is not None and not (isinstance(self.band, int) and self.band >= 1):
            raise UserError(f"band must be a whole number from 1; got {self.band}.")


def to_grey(pixels: np.ndarray, reading: Reading | None = None) -> np.ndarray:
    """A picture as grey, with bright echoes and black where there is no data.

    8-bit values are kept. Others are scaled to the whole range, without the missing ones.

    Args:
        pixels: (H, W) or (H, W, 1 to 4) of any type, as `echo_values` takes them.
        reading: The band and the polarity.

    Returns:
        (H, W) uint8.
    """
    reading = reading or Reading()
    values = echo_values(pixels, reading.band)
    is_inverted = reading.polarity == "inverted"
    if values.dtype == np.uint8 and not is_inverted:
        return values.filled(0)
    # A blank margin is kept in a normal picture, but inverting it would make it an echo.
    valid = holds_data(values) if is_inverted else _is_measured(values)
    if values.dtype == np.uint8:
        return (255 - values.data) * valid
    grey = np.zeros(values.shape, np.uint8)
    if valid.any():
        measured = values.data[valid]
        if is_inverted:  # for whole numbers, ~ reverses the order and cannot overflow
            measured = -measured if measured.dtype.kind == "f" else ~measured
        grey[valid] = _stretch(measured)
    return grey


def echo_values(pixels: np.ndarray, band: int | None = None) -> np.ma.MaskedArray:
    """One value for each pixel.

    Args:
        pixels: (H, W), or (H, W, channels) as grey, grey and alpha, RGB or RGBA. It may be masked.
        band: The channel to take, from 1. None takes the luminance of a colour picture.

    Returns:
        (H, W), masked where `pixels` is masked or transparent.
    """
    data = np.ma.getdata(pixels)
    check_shape(data)
    data = np.atleast_3d(data)
    channels = data.shape[2]
    check_band(band, channels, "The image")
    missing: Any = np.ma.getmask(pixels)  # a single False if nothing is masked
    if missing.ndim == 3:
        missing = missing.all(axis=2)
    if channels in (2, 4):
        missing = missing | ~(data[..., -1] > 0)

    if band is not None or channels < 3:
        values = data[..., (band or 1) - 1].copy()
    elif data.dtype == np.uint8:
        values = np.array(Image.fromarray(data[..., :3]).convert("L"))
    else:
        values = data[..., :3] @ LUMINANCE
    return np.ma.MaskedArray(values, missing)


def check_shape(pixels: np.ndarray) -> None:
    """Refuse an array that is no picture."""
    if pixels.size == 0 or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise UserError(f"An image must be (H, W) or (H, W, 1 to 4); got shape {pixels.shape}.")


def check_band(band: int | None, count: int, picture: str) -> None:
    """Refuse a `band` that a picture of `count` bands lacks. `picture` names it in the error."""
    if band is not None and band > count:
        raise UserError(f"{picture} has no band {band}: its last band is {count}.")


def holds_data(values: np.ma.MaskedArray) -> np.ndarray:
    """(H, W) bool: False for no-data, fill values and a blank margin, among `echo_values`."""
    return _is_measured(values) & ~_blank_margin(values.data)


def _is_measured(values: np.ma.MaskedArray) -> np.ndarray:
    """(H, W) bool: False for what is masked, not finite or a fill value."""
    data, valid = values.data, ~np.ma.getmaskarray(values)
    if data.dtype in (np.uint8, bool):
        return valid
    if data.dtype.kind == "f":
        valid &= np.abs(data) < np.float32(HUGE)  # which NaN is not
    while valid.any():  # a file that was made from several may hold several fills
        fill = _find_fill(data, valid)
        if fill is None:
            break
        valid &= data != fill
    return valid


def _find_fill(data: np.ndarray, valid: np.ndarray) -> np.generic | None:
    """The lowest or highest valid value, if it looks like a fill and lies apart from the rest."""
    measured = data[valid]
    border = np.concatenate([data[0], data[-1], data[:, 0], data[:, -1]])
    for extreme in (measured.min(), measured.max()):
        rounded = round(float(extreme), 3)
        is_customary = rounded in FILLS or rounded in BORDER_FILLS
        is_on_border = np.count_nonzero(border == extreme) >= BORDER_PIXELS
        if not (is_customary or is_on_border):
            continue
        rest = measured[measured != extreme]
        if not rest.size:
            return extreme if is_customary else None
        levels = np.unique(rest[:: rest.size // 4096 + 1])
        if rounded not in FILLS and not (is_on_border and len(levels) > FEW_LEVELS):
            continue
        low, high = float(rest.min()), float(rest.max())
        below, above, span = low - float(extreme), float(extreme) - high, high - low
        if is_customary and (max(below, above) > FILL_GAP * span or rounded < 0 <= low):
            return extreme
        if (rounded < 0 and below > FAR_BELOW * span) or above > FAR_ABOVE * span:
            return extreme
    return None


def _blank_margin(data: np.ndarray) -> np.ndarray:
    """(H, W) bool: solid black or white that spreads from a corner, as it does beside a swath."""
    margin = np.zeros(data.shape, bool)
    ends = slice(None, 3), slice(-3, None)
    corners = [(rows, columns) for rows in ends for columns in ends]
    for blank in (0, 255) if data.dtype == np.uint8 else (0,):
        for corner in corners:
            if (data[corner] == blank).all() and not margin[corner].any():
                # Opening cuts the links to single specks of black or white among the echoes.
                solid = ndimage.maximum_filter(ndimage.minimum_filter(data == blank, 3), 3)
                pieces, _ = ndimage.label(solid)
                margin |= pieces == pieces[corner].max()
    return margin


def _stretch(values: np.ndarray) -> np.ndarray:
    """Minimum to 0 and maximum to 255, linearly, but for a knee that tames bright outliers."""
    if values.dtype == bool:
        values = values.view(np.uint8)
    low, high = float(values.min()), float(values.max())
    if high == low:
        return np.full(values.shape, 128, np.uint8)
    # Echoes are heavy-tailed: the brightest 0.5% get the upper half of the scale at most.
    knee = float(np.quantile(values, 0.995, method="lower"))
    middle = knee if low < knee < (low + high) / 2 else (low + high) / 2
    pieces = []
    for piece in np.array_split(values, values.size // 2**20 + 1):  # interp takes 8 bytes a pixel
        scaled = np.interp(piece, [low, middle, high], [0, 127.5, 255])
        pieces.append(scaled.round().astype(np.uint8))
    return np.concatenate(pieces)
