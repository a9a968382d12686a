"""The eight ways in which an EXIF or TIFF tag turns stored pixels into the shown picture."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from rbsam.data.source import Shape, Window


class Orientation(NamedTuple):
    """The steps from the stored pixels to the shown ones, in their order."""

    transposed: bool = False
    rows_reversed: bool = False
    columns_reversed: bool = False

    def show(self, stored: np.ndarray) -> np.ndarray:
        """(h, w) or (h, w, channels) stored pixels, as they are shown."""
        shown = stored.swapaxes(0, 1) if self.transposed else stored
        return shown[:: -1 if self.rows_reversed else 1, :: -1 if self.columns_reversed else 1]

    def turn_shape(self, shape: Shape) -> Shape:
        """A stored shape as it is shown, or a shown shape as it is stored."""
        return shape[::-1] if self.transposed else shape

    def stored_window(self, window: Window, shown_shape: Shape) -> Window:
        """Where a window of the shown picture lies in the stored one."""
        top, left, height, width = window
        if self.rows_reversed:
            top = shown_shape[0] - top - height
        if self.columns_reversed:
            left = shown_shape[1] - left - width
        if self.transposed:
            return Window(left, top, width, height)
        return Window(top, left, height, width)

    def to_stored(self, shown_shape: Shape) -> tuple[int, ...]:
        """The six coefficients of the affine map from a shown x, y to the stored x, y."""
        height, width = shown_shape
        x = (-1, 0, width) if self.columns_reversed else (1, 0, 0)
        y = (0, -1, height) if self.rows_reversed else (0, 1, 0)
        return y + x if self.transposed else x + y


BY_TAG = {
    2: Orientation(False, False, True),
    3: Orientation(False, True, True),
    4: Orientation(False, True, False),
    5: Orientation(True, False, False),
    6: Orientation(True, False, True),
    7: Orientation(True, True, True),
    8: Orientation(True, True, False),
}


def exif_orientation(image: Image.Image) -> Orientation:
    """The orientation in the header of a picture that Pillow has opened."""
    exif = Image.Image.getexif(image)  # the PNG plugin's own method would decode the picture
    return BY_TAG.get(exif.get(ExifTags.Base.Orientation, 1), Orientation())


def tiff_orientation(path: Path) -> Orientation:
    """A TIFF's orientation. GDAL does not tell it, and Pillow opens only some kinds of TIFF."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        header = file.read(16)
        if len(header) < 16:  # GDAL will name the damage
            return Orientation()
        # Pillow knows a BigTIFF only by its little-endian signature, but takes the order apart.
        start = b"II+\0" + header[4:] if 43 in header[2:4] else header[:8]
        tags = TiffImagePlugin.ImageFileDirectory_v2(start, prefix=header[:2])
        file.seek(tags.next)
        tags.load(file)
        return BY_TAG.get(tags.get(ExifTags.Base.Orientation, 1), Orientation())
