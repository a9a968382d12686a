"""TIFFs, read by windows, and ordinary pictures, read whole; either may be georeferenced."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import rasterio
from affine import Affine
from PIL import ExifTags, Image
from rasterio.errors import RasterioIOError

from rbsam.data.images import MAX_PIXELS, TIFF_SUFFIXES, open_raster, read_grey, read_window
from rbsam.data.source import Shape, Source, Window
from rbsam.errors import UserError

MAX_SIDE = 1_000_000  # of a TIFF: 50 km at 5 cm
BLOCK_CACHE = 256 * 2**20  # bytes; GDAL's default grows with the machine's memory
# GDAL's driver for each of Pillow's formats. Naming it keeps GDAL from following other formats.
DRIVERS = {
    "PNG": "PNG",
    "JPEG": "JPEG",
    "BMP": "BMP",
    "WEBP": "WEBP",
    "PPM": "PNM",
    "TIFF": "GTiff",
}


@dataclass(frozen=True)
class Grid:
    """The placement of a raster: an affine map, which may rotate and shear."""

    transform: Affine
    crs: pyproj.CRS | None

    def to_ground(self, pixels: np.ndarray) -> np.ndarray:
        return _apply(self.transform, pixels)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        if self.crs is not None and self.crs.is_geographic:  # some grids run from 0 to 360
            points = points - (360 * np.round((points[0, 0] - self.transform.c) / 360), 0)
        return _apply(~self.transform, points)


class Raster(Source):
    """A TIFF or a picture. `crs` and `pixel_size` (x, y metres) stand in for what it lacks."""

    transform: Affine | None = None  # the file's map grid, which may lack a CRS
    crs: pyproj.CRS | None = None

    def __init__(
        self,
        path: Path,
        crs: pyproj.CRS | None = None,
        pixel_size: tuple[float, float] | None = None,
    ) -> None:
        self.path = path
        self.shape, self.driver, self.by_window = read_header(path)
        # A picture that only Pillow can open is simply not georeferenced.
        with suppress(RasterioIOError, UnicodeError), open_raster(path, self.driver) as raster:
            if not (raster.transform.is_identity or raster.transform.is_degenerate):
                self._place(raster, crs)
            elif raster.gcps[0]:
                self.notes = ("has control points but no grid: warp it to get positions",)
        if self.placement is None and pixel_size:
            self.placement = Grid(Affine.scale(pixel_size[0], -pixel_size[1]), None)

    def _place(self, raster: Any, fallback: pyproj.CRS | None) -> None:
        if raster.shape != self.shape:
            self.notes = ("is turned by an EXIF tag, so its world file is not used",)
            return
        self.transform = raster.transform
        self.crs = crs = _declared_crs(self.path, raster) or fallback
        if crs is None:
            self.notes = ("has a map grid but no CRS: set input_crs= to get positions and metres",)
        elif crs.is_geographic and abs(raster.transform.f) > 90.5:
            raise UserError(f"{self.path} is not in degrees, as {crs.name} is: check its CRS.")
        else:
            self.placement = Grid(raster.transform, crs)

    def read(self, window: Window, shape: Shape) -> np.ndarray:
        if not self.by_window:
            return self._grey[window.slices]
        part = rasterio.windows.Window.from_slices(*window.slices)
        with _naming(self.path), rasterio.Env(GDAL_CACHEMAX=BLOCK_CACHE):
            return read_window(self._raster, part, shape)

    @cached_property
    def _grey(self) -> np.ndarray:
        return read_grey(self.path)

    @cached_property
    def _raster(self) -> Any:
        return open_raster(self.path, self.driver)

    def __exit__(self, *error: object) -> None:
        vars(self).pop("_grey", None)
        if raster := vars(self).pop("_raster", None):
            raster.close()


def read_header(path: Path) -> tuple[Shape, str, bool]:
    """An image's shape as it is displayed, its GDAL driver, and whether GDAL reads its pixels."""
    with _naming(path), warnings.catch_warnings():
        if path.suffix.lower() in TIFF_SUFFIXES:
            with open_raster(path, "GTiff") as raster:
                if max(raster.shape) > MAX_SIDE:
                    raise ValueError(f"a side of {max(raster.shape):,} pixels is over {MAX_SIDE:,}")
                return raster.shape, "GTiff", True
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        with Image.open(path, formats=list(DRIVERS)) as image:
            # The base class reads the header alone; the PNG plugin would decode the picture.
            is_turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            shape = image.size if is_turned else image.size[::-1]
            # Deep pixels are scaled window by window, as a TIFF's are.
            is_deep = image.mode.startswith("I") and not is_turned
            return shape, DRIVERS.get(image.format or "", "JPEG"), is_deep  # else a camera's MPO


def _declared_crs(path: Path, raster: Any) -> pyproj.CRS | None:
    """The CRS in the file, or in the .prj beside it, if it is tied to the Earth."""
    prj = path.with_suffix(".prj")
    if not raster.crs and not prj.is_file():
        return None
    with _naming(path if raster.crs else prj):
        crs = pyproj.CRS(raster.crs.to_wkt() if raster.crs else prj.read_text("utf-8-sig"))
    return crs if crs.is_projected or crs.is_geographic else None


def _apply(transform: Affine, points: np.ndarray) -> np.ndarray:
    matrix = np.reshape(transform[:6], (2, 3))
    with np.errstate(invalid="ignore"):  # points beyond a projection's reach are infinite
        return points @ matrix[:, :2].T + matrix[:, 2]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    too_large = Image.DecompressionBombError, Image.DecompressionBombWarning
    try:
        yield
    except too_large as error:
        raise UserError(f"{path} has over {MAX_PIXELS:,} pixels: save it as a TIFF.") from error
    except (OSError, SyntaxError, ValueError, pyproj.exceptions.CRSError) as error:
        raise UserError(f"Cannot read {path}: {error.__cause__ or error}") from error
