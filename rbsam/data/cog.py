"""Writes a cloud-optimised GeoTIFF of any size from its tiles.

GDAL's own writer works through every pixel, also in the empty sea between lines that lie far
apart, and may not report a full disk. So GDAL only spells the georeferencing here.
"""

import io
import math
import struct
import zlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import rasterio
from PIL import Image

from rbsam.data.rasters import Grid
from rbsam.data.source import Shape
from rbsam.writing import atomic_write

TILE = 512  # pixels on each side
NO_DATA = 0
SMALLEST_OVERVIEW = 256  # overviews are added until one has no side longer than this
MOST_BLANK_TILES = 10_000  # Some viewers need empty tiles stored. A larger raster leaves them out.
DEFLATE_EFFORT = 1  # more gains nothing on speckle
CLASSIC_TIFF_BYTES = 4_000_000_000  # a file that may be larger is a BigTIFF
FIRST_GEO_TAG = 33_550  # GeoTIFF's tags, and GDAL's for metadata and no-data, begin here
TIFF_TYPES = {"uint8": 2, "uint16": 3, "uint32": 4, "float64": 12, "uint64": 16}  # 2 is text
# This follows the header, and tells GDAL's readers that the file is cloud-optimised.
LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)

type TileKey = tuple[int, int, int]  # level (0 is full size, 1 is half size, ...), row and column
type Tags = dict[int, np.ndarray]


class TileFile(AbstractContextManager):
    """(TILE, TILE) uint8 tiles in a nameless scratch file in `folder`. Unwritten ones are zeros."""

    def __init__(self, folder: Path) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115 (closed by __exit__)
        self._slots: dict[TileKey, int] = {}

    def written(self, level: int) -> list[TileKey]:
        """The tiles of a level that have been written, row by row."""
        return sorted(key for key in self._slots if key[0] == level)

    def __getitem__(self, key: TileKey) -> np.ndarray:
        tile = np.zeros((TILE, TILE), np.uint8)
        if key in self._slots:
            self._file.seek(self._slots[key] * tile.size)
            self._file.readinto(tile.data)
        return tile

    def __setitem__(self, key: TileKey, tile: np.ndarray) -> None:
        self._file.seek(self._slots.setdefault(key, len(self._slots)) * tile.size)
        self._file.write(tile.tobytes())

    def __exit__(self, *error: object) -> None:
        self._file.close()


def write_cog(
    path: Path,
    tiles: TileFile,
    shape: Shape,
    grid: Grid,
    metadata: Mapping[str, object],
    progress: Callable[[float], None],
) -> None:
    """Write an 8-bit grey raster in which 0 is no-data, with overviews.

    Args:
        path: The file, which appears only once it is complete.
        tiles: The raster's tiles, as level 0. The overviews are added to them.
        shape: Its height and width.
        grid: Its place on the map.
        metadata: What the file should say of itself.
        progress: Is called with the share of the tiles that has been written.
    """
    level_count = 1 + max(1, math.ceil(math.log2(max(shape) / SMALLEST_OVERVIEW)))
    for level in range(1, level_count):
        _add_overview(tiles, level)
    sizes = [np.ceil(np.divide(shape, 2**level)).astype(int) for level in range(level_count)]
    layouts = [tuple(np.ceil(size / TILE).astype(int)) for size in sizes]  # tiles down and across
    keys = []
    for level in reversed(range(level_count)):  # the format puts the smallest overview first
        if math.prod(layouts[0]) <= MOST_BLANK_TILES:
            keys += [(level, row, column) for row, column in np.ndindex(layouts[level])]
        else:
            keys += tiles.written(level)

    is_big = len(keys) * TILE**2 > CLASSIC_TIFF_BYTES
    offsets = [np.zeros(layout, "<u8" if is_big else "<u4") for layout in layouts]
    lengths = [np.zeros(layout, "<u4") for layout in layouts]
    directories = list(map(_image_tags, range(level_count), sizes, offsets, lengths))
    directories[0] |= _geo_tags(grid, metadata)
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        _write_header(file, directories, is_big)  # to make room, since the offsets are yet unknown
        for done, (level, row, column) in enumerate(keys):
            progress(done / len(keys))
            packed = zlib.compress(tiles[level, row, column].data, DEFLATE_EFFORT)
            file.write(struct.pack("<I", len(packed)))
            offsets[level][row, column], lengths[level][row, column] = file.tell(), len(packed)
            file.write(packed + packed[-4:])
        _write_header(file, directories, is_big)


def _add_overview(tiles: TileFile, level: int) -> None:
    """Make a level from the one below it. A pixel is the mean of four, without no-data."""
    for row, column in {(row // 2, column // 2) for _, row, column in tiles.written(level - 1)}:
        four = [tiles[level - 1, 2 * row + y, 2 * column + x] for y, x in np.ndindex(2, 2)]
        finer = np.block([four[:2], four[2:]])
        corners = np.stack([finer[y::2, x::2] for y, x in np.ndindex(2, 2)])
        count = (corners != NO_DATA).sum(axis=0, dtype=np.uint8).clip(1)
        mean = (corners.sum(axis=0, dtype=np.uint16) + count // 2) // count
        tiles[level, row, column] = mean.astype(np.uint8)


def _image_tags(level: int, size: np.ndarray, offsets: np.ndarray, lengths: np.ndarray) -> Tags:
    """The TIFF tags of one level, by their numbers."""
    return {
        254: np.array(level > 0, "<u4"),  # whether it is an overview
        256: np.array(size[1], "<u4"),  # width
        257: np.array(size[0], "<u4"),  # height
        258: np.array(8, "<u2"),  # bits in a sample
        259: np.array(8, "<u2"),  # compressed by deflate
        262: np.array(1, "<u2"),  # 0 is black
        277: np.array(1, "<u2"),  # samples in a pixel
        322: np.array(TILE, "<u2"),
        323: np.array(TILE, "<u2"),
        324: offsets,
        325: lengths,
        42113: _text(str(NO_DATA)),
    }


def _geo_tags(grid: Grid, metadata: Mapping[str, object]) -> Tags:
    """The tags that GDAL gives a one-pixel GeoTIFF on this grid."""
    content = io.BytesIO()
    with rasterio.open(content, "w", "GTiff", 1, 1, 1, grid.crs, grid.transform, "uint8") as model:
        model.update_tags(**metadata)
    picture: Any = Image.open(content)
    tags = {}
    for number, value in picture.tag_v2.items():
        if number >= FIRST_GEO_TAG and isinstance(value, str):
            tags[number] = _text(value)
        elif number >= FIRST_GEO_TAG:
            values = np.array(value)
            tags[number] = values.astype("<f8" if values.dtype.kind == "f" else "<u2")
    return tags


def _text(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("latin-1") + b"\0", np.uint8)


def _write_header(file: IO[bytes], directories: list[Tags], is_big: bool) -> None:
    """Write each level's directory of tags at the file's start, and then the tags' long values."""
    signature = b"II+\0\x08\0\0\0" if is_big else b"II*\0"
    address = struct.Struct("<Q" if is_big else "<I")
    tag_count = struct.Struct("<Q" if is_big else "<H")
    entry = struct.Struct("<HHQ8s" if is_big else "<HHI4s")  # number, type, count, value or address
    layout = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%b\0" % (len(LAYOUT), LAYOUT)
    starts = [len(signature) + address.size + len(layout)]
    for tags in directories:
        starts.append(starts[-1] + tag_count.size + len(tags) * entry.size + address.size)
    values_start = starts.pop()

    file.seek(0)
    file.write(signature + address.pack(starts[0]) + layout)
    long_values = bytearray()
    for tags, next_start in zip(directories, [*starts[1:], 0]):
        file.write(tag_count.pack(len(tags)))
        for number, values in sorted(tags.items()):
            content = values.tobytes()
            if len(content) > address.size:
                place = address.pack(values_start + len(long_values))
                long_values += content + bytes(len(content) % 2)  # addresses must be even
                content = place
            file.write(entry.pack(number, TIFF_TYPES[values.dtype.name], values.size, content))
        file.write(address.pack(next_start))
    file.write(long_values)
