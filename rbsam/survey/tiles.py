"""Reference tiles for block selection, cut from lines, waterfalls and mosaics."""

import copy
from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from rbsam.data.rasters import read_header
from rbsam.data.source import XTF_SUFFIX, Source, Window
from rbsam.errors import UserError
from rbsam.store import digest
from rbsam.survey.inputs import InputOptions, open_source

LONGEST_PICTURE = 4096  # pixels; anything longer is cut into tiles
TILE = 1024  # pixels: the side of a mosaic's tiles, and the most that any tile is read at
MAX_TILES = 256  # from one file
MAX_TRIED = 8192  # places, in search of tiles that hold data
PROBE = 16  # pixels: the side of a patch that is checked for data


def is_survey_file(path: Path) -> bool:
    """Whether the file is a raw line, or too large to be one reference image."""
    if path.suffix.lower() == XTF_SUFFIX:
        return True
    try:
        return max(read_header(path)[0]) > LONGEST_PICTURE
    except UserError:
        return False  # whoever reads it as a picture will say what is wrong


def reference_tiles(
    path: Path, options: InputOptions | None = None
) -> list[tuple[str, Callable[[], np.ndarray]]]:
    """A name suffix and a lazy, picklable reader for square tiles that overlap by half.

    A tile spans one side of a raw line, the width of a waterfall, or 1024 pixels of a mosaic.
    A large file gives a seeded sample of them. Tiles that are mostly no-data are left out.
    """
    with open_source(path, options) as source:
        height, width = source.shape
        stretch = source.stretch(height / 2)
        if path.suffix.lower() == XTF_SUFFIX:
            side = min(width // 2, round(height * stretch))
        else:
            side = min(height, width) if min(height, width) <= LONGEST_PICTURE else TILE
        tall, wide = min(max(round(side / stretch), 1), height), max(side, 1)
        tops, lefts = _starts(height, tall), _starts(width, wide)
        places = len(tops) * len(lefts)
        tried = np.random.default_rng(0).choice(places, min(places, MAX_TRIED), replace=False)
        windows = (Window(tops[i // len(lefts)], lefts[i % len(lefts)], tall, wide) for i in tried)
        has_data = cache(partial(_has_data, source))
        filled = (window for window in windows if sum(map(has_data, _probes(window))) >= 3)
        kept = sorted(islice(filled, MAX_TILES))
    # The store knows a tile by its name, and options may change its pixels.
    variant = "" if options in (None, InputOptions()) else f"_{digest(repr(options))[:6]}"
    return [
        (f"_y{w.top}_x{w.left}{variant}", partial(_read_tile, source, w, stretch)) for w in kept
    ]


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
    with copy.copy(source) as own:  # readers may run in several threads
        return own.view(window, TILE, stretch)
