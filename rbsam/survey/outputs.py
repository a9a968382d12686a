"""The pictures that a run writes: a mask for each input, and an overlay for each target."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from PIL import Image, ImageDraw
from rasterio import features

from rbsam.data.images import MAX_PIXELS, write_png
from rbsam.data.rasters import Raster
from rbsam.data.source import Source, Window
from rbsam.survey.targets import Target
from rbsam.writing import write_bytes

BLOCK = 512  # pixels: a mask's tiles, of which only those under a target are stored
OVERLAY = 800  # pixels on the longer side
MAGENTA, YELLOW, BLUE = (255, 0, 255), (255, 220, 0), (0, 220, 255)
COLOURS = [(0, 0, 0), *[(255, 255, 255), MAGENTA, BLUE, YELLOW, (0, 220, 90)] * 51]
TINT = 0.15  # of magenta, inside an outline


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


def draw_overlay(target: Target, window: Window, view: np.ndarray) -> Image.Image:
    """An RGB picture of a window, with an outline in magenta, its shadow blue and its box yellow.

    Args:
        target: What to draw.
        window: The part of the target's input that `view` shows.
        view: (h, w) uint8 grey, at any scale.
    """
    zoom = OVERLAY / max(view.shape)
    height, width = (max(1, round(side * zoom)) for side in view.shape)
    image = Image.fromarray(view).resize((width, height)).convert("RGB")
    origin = np.array([window.left, window.top])
    scale = np.array([width / window.width, height / window.height])
    shapes = [target.in_pixels, target.shadow_in_pixels]
    outline, shadow = shapely.transform(shapes, lambda xy: (xy - origin) * scale)

    pen = ImageDraw.Draw(image)
    for ring in shapely.get_rings(shapely.get_parts(shadow)):
        pen.line(shapely.get_coordinates(ring).ravel().tolist(), BLUE)
    if not outline.is_empty:
        tint = features.rasterize(
            [(outline, round(255 * TINT))], out_shape=(height, width), dtype="uint8"
        )
        image.paste(MAGENTA, mask=Image.fromarray(tint))
        for ring in shapely.get_rings(shapely.get_parts(outline)):
            pen.line(shapely.get_coordinates(ring).ravel().tolist(), MAGENTA, width=2)
    if target.box is not None:
        corners = (target.box.reshape(2, 2) - origin) * scale
        pen.rectangle(corners.ravel().tolist(), outline=YELLOW)
    return image
