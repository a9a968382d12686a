"""Reference tiles for block selection, cut from lines, waterfalls and mosaics."""

import copy
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from rbsam.data.images import Picture, sidecars
from rbsam.data.rasters import Raster
from rbsam.data.sonar_files import is_line
from rbsam.data.source import Shape, Source, Window
from rbsam.errors import UserError
from rbsam.store import digest, file_state
from rbsam.survey.inputs import InputOptions, open_source

LONGEST_PICTURE = 4096  # pixels; anything longer is cut into tiles
TILE = 1024  # pixels: the side of a mosaic's tiles, and the most that any tile is read at
MAX_TILES = 256  # from one file
MAX_TRIED = 8192  # places, in search of tiles that hold data
PROBE = 16  # pixels: the side of a patch that is checked for data
DECODED_BYTES = 2**29  # of pictures kept decoded, since tiles are read in no particular order

_decoded: dict[Hashable, Picture] = {}  # from the least recently read
_decoded_lock = threading.Lock()


def is_survey_file(path: Path) -> bool:
    """Whether the file is a raw line, or too large to be one reference image."""
    if is_line(path):
        return True
    try:
        with Picture(path) as picture:
            return max(picture.shape) > LONGEST_PICTURE
    except UserError:
        return False  # whoever reads it as a picture will say what is wrong


def reference_tiles(
    path: Path, options: InputOptions | None = None
) -> list[tuple[str, Callable[[], np.ndarray]]]:
    """A name suffix and a lazy, picklable reader for square tiles that overlap by half.

    A tile spans one side of a raw line, the width of a waterfall, or 1024 pixels of a mosaic.
    A large file gives a seeded sample of them. Tiles that are mostly no-data are left out.
    """
    source = open_source(path, options)
    height, width = source.shape
    stretch = source.stretch(height / 2)
    if not isinstance(source, Raster):
        side = min(width // 2, round(height * stretch))
    elif min(height, width) <= LONGEST_PICTURE:
        side = min(height, width)
    else:
        side = TILE
    tile_shape = min(max(round(side / stretch), 1), height), max(side, 1)
    with _own_copy(source) as own:
        windows = sorted(islice(_windows_with_data(own, tile_shape), MAX_TILES))
    # The store knows a tile by its name, and options may change its pixels.
    variant = "" if options in (None, InputOptions()) else f"_{digest(repr(options))[:6]}"
    return [
        (f"_y{window.top}_x{window.left}{variant}", partial(_read_tile, source, window, stretch))
        for window in windows
    ]


def _windows_with_data(source: Source, tile_shape: Shape) -> Iterator[Window]:
    """The tiles that have data in at least three quarters, in a seeded random order."""
    tops, lefts = _starts(source.shape[0], tile_shape[0]), _starts(source.shape[1], tile_shape[1])
    places = len(tops) * len(lefts)
    has_data = cache(partial(_has_data, source))
    for place in np.random.default_rng(0).choice(places, min(places, MAX_TRIED), replace=False):
        row, column = divmod(place, len(lefts))
        window = Window(tops[row], lefts[column], *tile_shape)
        if sum(map(has_data, _probes(window))) >= 3:
            yield window


def _starts(length: int, size: int) -> list[int]:
    return [*range(0, length - size, max(size // 2, 1)), length - size]


def _probes(window: Window) -> list[Window]:
    """A patch in each quarter of the window. Overlapping windows share them."""
    top, left, height, width = window
    size = min(PROBE, (height + 3) // 4), min(PROBE, (width + 3) // 4)
    return [
        Window(top + height // 4 + down, left + width // 4 + right, *size)
        for down in (0, height // 2)
        for right in (0, width // 2)
    ]


def _has_data(source: Source, patch: Window) -> bool:
    """No-data is often untagged black or white; echoes are never uniform."""
    return bool(np.ptp(source.read(patch, patch[2:])))


def _read_tile(source: Source, window: Window, stretch: float) -> np.ndarray:
    with _own_copy(source) as own:
        return own.view(window, TILE, stretch)


@contextmanager
def _own_copy(source: Source) -> Iterator[Source]:
    """The source for one thread to read. Only a picture's decoded pixels are shared."""
    own = copy.copy(source)
    if isinstance(own, Raster):
        is_read_whole = own.driver != "GTiff"
        own.picture = copy.copy(_decode_once(own.picture) if is_read_whole else own.picture)
    with own:
        yield own


def _decode_once(picture: Picture) -> Picture:
    """The picture with its pixels decoded: now, or for an earlier tile."""
    key = file_state(picture.path, sidecars(picture.path)), picture.band
    with _decoded_lock:
        decoded = _decoded.pop(key, None) or copy.copy(picture)
        decoded.decode()
        _decoded[key] = decoded
        while len(_decoded) > 1 and _bytes_held() > DECODED_BYTES:
            del _decoded[next(iter(_decoded))]
    return decoded


def _bytes_held() -> int:
    return sum(picture.decode().nbytes for picture in _decoded.values())
