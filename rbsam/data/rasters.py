"""A picture file as a survey input, with its place on the map if it has one."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from affine import Affine

from rbsam.data.grey import Reading
from rbsam.data.images import Picture, naming
from rbsam.data.source import SIMULATED, Shape, ValueSource, Window
from rbsam.errors import UserError


@dataclass(frozen=True)
class Grid:
    """The placement of a raster: an affine map, which may rotate and shear."""

    transform: Affine
    crs: pyproj.CRS | None

    def to_ground(self, pixels: np.ndarray) -> np.ndarray:
        """Where (N, 2) pixel positions lie, in the units of `crs`."""
        return apply_affine(self.transform, pixels)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """The pixel positions of the (N, 2) points of one shape."""
        if self.crs is not None and self.crs.is_geographic:  # some grids run from 0 to 360
            turns = np.round((points[0, 0] - self.transform.c) / 360)
            points = points - (360 * turns, 0)
        return apply_affine(~self.transform, points)


class Raster(ValueSource):
    """A TIFF or any other picture, of which only the header is read at first.

    Args:
        path: The file.
        crs: The CRS of its map grid, if it declares none that can be used.
        pixel_size: Metres across and down, if it is not on a map.
        reading: Its band and polarity.

    Attributes:
        transform: From the pixels as they are shown to the file's map grid, if it has one.
        crs: The CRS of that grid, if it is known.
        driver: GDAL's name for the file's format.
        stored_type: The type of its values, such as uint8 or float32.
    """

    transform: Affine | None = None
    crs: pyproj.CRS | None = None
    stored_type: str | None = None

    def __init__(
        self,
        path: Path,
        crs: pyproj.CRS | None = None,
        pixel_size: tuple[float, float] | None = None,
        reading: Reading | None = None,
    ) -> None:
        reading = reading or Reading()
        self.path, self.polarity = path, reading.polarity
        with Picture(path, reading.band) as picture:
            self.picture, self.shape, self.driver = picture, picture.shape, picture.driver
            # A picture that only Pillow can open is simply not on a map.
            with suppress(OSError, UnicodeError):
                self._describe(picture.dataset, crs)
        if self.placement is None and pixel_size:
            self.placement = Grid(Affine.scale(pixel_size[0], -pixel_size[1]), None)

    def _describe(self, dataset: Any, given_crs: pyproj.CRS | None) -> None:
        """Take the notes and the place on the map from a rasterio data set."""
        self.stored_type = dataset.dtypes[0]
        if dataset.tags().get("simulated") == "True":  # a mosaic of simulated lines
            self.notes += (SIMULATED,)
        roles = [role.name for role in dataset.colorinterp if role.name != "alpha"]
        if len(roles) > 1 and self.picture.band is None and "red" not in roles:
            self.notes += (f"has {len(roles)} bands that are not colours: band 1 is read (band=)",)
        if dataset.transform.is_identity or dataset.transform.is_degenerate:
            if dataset.gcps[0]:
                self.notes += ("has control points but no grid: warp it to get positions",)
            return

        # A world file places the stored pixels, as in a GIS, whichever way a viewer turns them.
        to_stored = Affine(*self.picture.orientation.to_stored(self.shape))
        self.transform = dataset.transform @ to_stored
        self.crs = _declared_crs(self.path, dataset) or given_crs
        if self.crs is None:
            has_prj = _prj_beside(self.path) is not None
            lack = "no CRS that can be read from its .prj" if has_prj else "no CRS"
            self.notes += (
                f"has a map grid but {lack}: set input_crs= to get positions and metres",
            )
        elif self.crs.is_geographic and abs(dataset.transform.f) > 90.5:
            raise UserError(f"{self.path} is not in degrees, as {self.crs.name} is: check its CRS.")
        else:
            self.placement = Grid(self.transform, self.crs)

    def values(self, window: Window, shape: Shape) -> np.ma.MaskedArray:
        return self.picture.values(window, shape)

    def __exit__(self, *error: object) -> None:
        self.picture.close()


def _declared_crs(path: Path, dataset: Any) -> pyproj.CRS | None:
    """The CRS in the file, or else in the .prj beside it."""
    crs = _parse_map_crs(dataset.crs.to_wkt()) if dataset.crs else None
    prj = None if crs else _prj_beside(path)
    if prj is None:
        return crs
    with naming(prj):
        return _parse_map_crs(prj.read_text("utf-8-sig", errors="replace"))


def _prj_beside(path: Path) -> Path | None:
    candidates = (path.with_suffix(suffix) for suffix in (".prj", ".PRJ"))
    return next(filter(Path.is_file, candidates), None)


@lru_cache(maxsize=64)  # the tiles of a mosaic all have the same text
def _parse_map_crs(text: str) -> pyproj.CRS | None:
    """None for text that cannot be parsed, and for a CRS that is not tied to the Earth."""
    try:
        crs = pyproj.CRS(text)
    except pyproj.exceptions.CRSError:
        return None
    return crs if crs.is_projected or crs.is_geographic else None


def apply_affine(transform: Affine, points: np.ndarray) -> np.ndarray:
    """Return the (N, 2) points x, y after `transform`."""
    matrix = np.reshape(transform[:6], (2, 3))
    with np.errstate(invalid="ignore"):  # points beyond a projection's reach are infinite
        return points @ matrix[:, :2].T + matrix[:, 2]
