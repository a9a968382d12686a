"""An input's mask file, which holds the number of each of its targets."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from PIL import Image
from rasterio import features

from rbsam.data.images import MAX_PIXELS, write_png
from rbsam.data.rasters import Raster
from rbsam.data.source import Source, Window
from rbsam.survey.overlays import BLUE, MAGENTA, YELLOW
from rbsam.survey.targets import Target
from rbsam.writing import write_bytes

BLOCK = 512  # pixels: a mask's tiles, of which only those under a target are stored
COLOURS = [(0, 0, 0), *[(255, 255, 255), MAGENTA, BLUE, YELLOW, (0, 220, 90)] * 51]


def mask_suffix(source: Source) -> str:
    """A TIFF for a TIFF, for whatever has a map grid, and where a PNG would be too large."""
    is_map = isinstance(source, Raster) and (source.driver == "GTiff" or source.transform)
    return ".tif" if is_map or source.shape[0] * source.shape[1] > MAX_PIXELS else ".png"


def write_mask(path: Path, source: Source, targets: Sequence[Target]) -> None:
    """Write each target's number on the input's grid. Where they overlap, the smaller is on top."""
    dtype = "uint8" if max(target.number or 0 for target in targets) < 256 else "uint16"
    drawn = [target for target in targets if not target.in_pixels.is_empty]
    drawn.sort(key=lambda target: (-target.in_pixels.area, target.number))
    if path.suffix == ".tif":
        _write_sparse_tiff(path, source, drawn, dtype)
        return
    image = Image.fromarray(_paint(drawn, Window(0, 0, *source.shape), dtype))
    if dtype == "uint8":
        image.putpalette(np.array(COLOURS, np.uint8).tobytes())
    write_png(path, image)


def _write_sparse_tiff(path: Path, source: Source, targets: list[Target], dtype: str) -> None:
    height, width = source.shape
    blocks: dict[tuple[int, int], list[Target]] = {}
    for target in targets:
        # A target on a mosaic may reach past this tile.
        bounds = np.clip(target.in_pixels.bounds, 0, (width, height, width, height))
        x_min, y_min, x_max, y_max = map(round, bounds)
        for top in range(y_min - y_min % BLOCK, y_max, BLOCK):
            for left in range(x_min - x_min % BLOCK, x_max, BLOCK):
                blocks.setdefault((top, left), []).append(target)
    profile = {"height": height, "width": width, "count": 1, "dtype": dtype, "nodata": 0}
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "sparse_ok": True}
    if isinstance(source, Raster) and source.transform:
        profile |= {"transform": source.transform, "crs": source.crs and source.crs.to_wkt()}
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.MemoryFile() as memory,  # on a full disk, GDAL would close half a file silently
    ):
        with memory.open(driver="GTiff", compress="deflate", **profile, **layout) as mask:
            if dtype == "uint8":
                mask.write_colormap(1, dict(enumerate(COLOURS)))
            for (top, left), touching in blocks.items():
                block = Window(top, left, min(BLOCK, height - top), min(BLOCK, width - left))
                part = rasterio.windows.Window.from_slices(*block.slices)
                mask.write(_paint(touching, block, dtype), 1, window=part)
        write_bytes(path, memory.read())


def _paint(targets: list[Target], window: Window, dtype: str) -> np.ndarray:
    labels = np.zeros((window.height, window.width), dtype)
    if targets:
        shapes = [(target.in_pixels, target.number) for target in targets]
        to_input = Affine.translation(window.left, window.top)
        features.rasterize(shapes, out=labels, transform=to_input)
    return labels
