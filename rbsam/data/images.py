"""The one reader of picture files: TIFFs by windows through GDAL, others whole through Pillow."""

import io
import warnings
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageFile
lazy import rasterio
lazy from rasterio.enums import Resampling

from rbsam.data.grey import Reading, check_band, echo_values, to_grey
from rbsam.data.orientation import exif_orientation, tiff_orientation
from rbsam.data.source import Shape, Window
from rbsam.errors import UserError
from rbsam.writing import atomic_write

# Raised whenever some picture or sonar line is read as other pixels than before.
READER_VERSION = 2

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".pgm", ".ppm", ".tif", ".tiff"}
MAX_PIXELS = 500_000_000  # read whole; sixteen times the longest AI4Shipwrecks strip
MAX_SIDE = 1_000_000  # of a TIFF: 50 km at 5 cm
BLOCK_CACHE = 256 * 2**20  # bytes; GDAL's default grows with the machine's memory
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# GDAL's driver for each of Pillow's formats. Naming it keeps GDAL from following other formats.
DRIVERS = {"PNG": "PNG", "JPEG": "JPEG", "BMP": "BMP", "WEBP": "WEBP", "PPM": "PNM"}
NO_DATA_SIDECARS = (".aux.xml", ".msk")  # in which a GIS may declare no-data for any picture


def read_grey(
    path: Path, stream: IO[bytes] | None = None, reading: Reading | None = None
) -> np.ndarray:
    """The whole picture at `path` (or in `stream`, named `path`) as (H, W) uint8."""
    reading = reading or Reading()
    with Picture(path, reading.band, stream) as picture:
        check_size(path, picture.shape)
        values = picture.values(Window(0, 0, *picture.shape), picture.shape)
    return to_grey(values, Reading(polarity=reading.polarity))


def write_png(path: Path, pixels: np.ndarray | Image.Image) -> None:
    """Save a picture. Speckle hardly compresses, so only runs of one value are looked for."""
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    with atomic_write(path) as scratch:
        image.save(scratch, "PNG", compress_type=zlib.Z_RLE)


def sidecars(path: Path) -> list[str]:
    """The paths, existing or not, of the files that can change how a picture is read or placed."""
    stem, suffix = str(path).removesuffix(path.suffix), path.suffix
    world_files = [f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"]  # .pgw, .pngw
    after_name = [f"{path}{ending}" for ending in (*NO_DATA_SIDECARS, ".ovr", ".aux")]
    return after_name + [f"{stem}{ending}" for ending in (*world_files, ".prj", ".aux")]


class Picture(AbstractContextManager):
    """A picture file as viewers show it. Only the header is read until values are asked for.

    A `with` block ends by freeing the open file and the decoded pixels; a later read restores them.

    Args:
        path: The file. Its content, not its suffix, tells its format.
        band: The band to read, from 1. None takes the luminance of colours, or else band 1.
        stream: The content of a picture that is not a TIFF, if `path` is only its name.

    Attributes:
        shape: The height and width as shown.
        orientation: How the stored pixels are turned to be shown.
        driver: GDAL's name for the format, such as GTiff, PNG or JPEG.
    """

    def __init__(self, path: Path, band: int | None = None, stream: IO[bytes] | None = None):
        self.path, self.band = path, band
        self._content = stream.read() if stream else None
        self._dataset: Any = None
        self._roles: list[str] = []  # of the data set's bands, such as red, alpha or palette
        self._decoded: np.ma.MaskedArray | None = None
        with naming(path):
            if stream is None and _is_tiff(path):
                self.driver, self.orientation = "GTiff", tiff_orientation(path)
                stored_shape, bands = self.dataset.shape, self.dataset.count
                if max(stored_shape) > MAX_SIDE:
                    raise ValueError(f"a side of {max(stored_shape):,} pixels is over {MAX_SIDE:,}")
            else:
                with self.open_image() as image:
                    self.driver = DRIVERS.get(image.format or "", "JPEG")  # else a camera's MPO
                    self.orientation = exif_orientation(image)
                    stored_shape = image.size[::-1]
                    bands = 3 if image.mode == "P" else len(image.getbands())
                check_size(path, stored_shape)
        check_band(band, bands, str(path))
        self.shape: Shape = self.orientation.turn_shape(stored_shape)

    @property
    def dataset(self) -> Any:
        """The file as an open rasterio data set, whose pixels are as they are stored."""
        if self._dataset is None:
            file = self.path if self._content is None else io.BytesIO(self._content)
            unplaced = rasterio.errors.NotGeoreferencedWarning
            with warnings.catch_warnings(action="ignore", category=unplaced):
                self._dataset = rasterio.open(file, driver=self.driver)
            # Asked later, GDAL would answer with the error of any damaged file read meanwhile.
            self._roles = [role.name for role in self._dataset.colorinterp]
        return self._dataset

    def open_image(self) -> ImageFile.ImageFile:
        """A picture that is not a TIFF as Pillow opens it, with its pixels as they are stored."""
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is below a long waterfall
        file = self.path if self._content is None else io.BytesIO(self._content)
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(file, formats=list(DRIVERS))

    def values(self, window: Window, shape: Shape) -> np.ma.MaskedArray:
        """The values that `to_grey` takes, masked where the file declares no data.

        Args:
            window: A part of the picture as it is shown.
            shape: The shape of the result: the window's own, or a smaller one to thin it to.
        """
        stored_window = self.orientation.stored_window(window, self.shape)
        stored_shape = self.orientation.turn_shape(shape)
        with naming(self.path):
            if self.driver == "GTiff":
                values = self._read_with_gdal(stored_window, stored_shape)
            else:
                values = _thin(self.decode()[stored_window.slices], stored_shape)
        return np.ma.asarray(self.orientation.show(values))

    def decode(self) -> np.ma.MaskedArray:
        """All the stored values of a picture that is not a TIFF. They are kept until `close`."""
        if self._decoded is None:
            with naming(self.path):
                decoded = self._decode()
            self.close()  # copies of this picture may share pixels, but not an open file
            self._decoded = decoded
        return self._decoded

    def _decode(self) -> np.ma.MaskedArray:
        with self.open_image() as image:
            shape = image.size[::-1]
            if _is_deep_colour(image):
                return self._read_with_gdal(Window(0, 0, *shape), shape)
            if image.mode == "L" or image.mode.startswith(("I", "F")):
                values = np.ma.asarray(np.asarray(image))
                if "transparency" in image.info:
                    values = np.ma.masked_equal(values, image.info["transparency"])
            else:
                values = echo_values(np.asarray(image.convert("RGBA")), self.band)
        if any(Path(f"{self.path}{ending}").is_file() for ending in NO_DATA_SIDECARS):
            values = np.ma.masked_where(self.dataset.dataset_mask() == 0, values)
        return values

    def _read_with_gdal(self, window: Window, shape: Shape) -> np.ma.MaskedArray:
        dataset = self.dataset  # opening it finds the roles
        return _read_dataset(dataset, self._roles, self.band, window, shape)

    def close(self) -> None:
        """Free the open file and the decoded pixels."""
        if self._dataset is not None:
            self._dataset.close()
        self._dataset = self._decoded = None

    def __exit__(self, *error: object) -> None:
        self.close()


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in TIFF_SIGNATURES


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether a picture has several 16-bit channels, of which Pillow keeps the upper 8 bits."""
    if len(image.getbands()) == 1:
        return False
    if image.format == "PNG":
        return ";16" in str(image.tile[0].args)
    if image.format == "PPM" and image.tile[0].codec_name == "ppm":
        decoder: Any = image.tile[0]
        _, largest_value = decoder.args
        return largest_value > 255
    return False


def _thin(values: np.ma.MaskedArray, shape: Shape) -> np.ma.MaskedArray:
    if values.shape == shape:
        return values
    rows = (np.arange(shape[0]) + 0.5) * values.shape[0] / shape[0]
    columns = (np.arange(shape[1]) + 0.5) * values.shape[1] / shape[1]
    return values[np.ix_(rows.astype(int), columns.astype(int))]


def _read_dataset(
    dataset: Any, roles: list[str], band: int | None, window: Window, shape: Shape
) -> np.ma.MaskedArray:
    """`echo_values` of a window of a rasterio data set, thinned to `shape`."""
    if band is None and {"red", "green", "blue"} <= set(roles):
        bands = [roles.index(colour) + 1 for colour in ("red", "green", "blue")]
    else:  # further bands that are not colours hold such things as angles and weights
        bands = [band or 1]
    has_palette = roles[bands[0] - 1] == "palette"
    # An average would blend palette indices, and undeclared fill values with their neighbours.
    can_average = dataset.dtypes[0] == "uint8" and not has_palette
    resampling = Resampling.average if can_average else Resampling.nearest
    part = {"window": rasterio.windows.Window.from_slices(*window.slices), "out_shape": shape}
    with rasterio.Env(GDAL_CACHEMAX=BLOCK_CACHE):
        pixels = np.moveaxis(dataset.read(bands, resampling=resampling, **part), 0, -1)
        valid = dataset.read_masks(bands, **part).any(axis=0)
        if "alpha" in roles:  # GDAL's mask heeds alpha only in some files
            valid &= dataset.read(roles.index("alpha") + 1, **part) > 0

    if has_palette:
        pixels = read_palette(dataset)[pixels[..., 0]]
    elif np.iscomplexobj(pixels):
        pixels = np.abs(pixels)
    else:
        pixels = _as_shown(dataset, pixels)
    return np.ma.MaskedArray(echo_values(pixels).data, ~valid)


def _as_shown(dataset: Any, pixels: np.ndarray) -> np.ndarray:
    """A TIFF's values with 0 as black, and with fewer than 8 bits spread over a byte."""
    bits = int(dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8))
    if bits < 8:
        pixels = (pixels * (255 / (2**bits - 1))).round().astype(np.uint8)
    if is_min_white(dataset):
        pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
    return pixels


def is_min_white(dataset: Any) -> bool:
    """Whether a TIFF, as a rasterio data set, shows its lowest value as white."""
    return dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"


def read_palette(dataset: Any) -> np.ndarray:
    """The (N, 3) uint8 colours of a rasterio data set that has a palette."""
    return np.array([rgba[:3] for _, rgba in sorted(dataset.colormap(1).items())], np.uint8)


def check_size(path: Path, shape: Shape) -> None:
    """Refuse a picture that is too large to be read whole."""
    height, width = shape
    if width * height > MAX_PIXELS:
        raise UserError(
            f"{path} has {width} x {height} pixels; the limit is {MAX_PIXELS:,}. "
            "A larger survey picture must be a TIFF."
        )


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn a decoder's complaint into an error that names the file."""
    try:
        yield
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read {path}: {error.__cause__ or error}") from error
