"""Writes masks, overlays and the run's tables."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from affine import Affine
from PIL import Image, ImageDraw
from rasterio import features
from scipy import ndimage

from rbsam.data.csvfile import write_csv
from rbsam.data.images import MAX_PIXELS, write_png
from rbsam.data.rasters import Raster
from rbsam.data.source import Source, Window
from rbsam.outline.window import Outline
from rbsam.survey.targets import DECIMALS, LABELS, Target
from rbsam.writing import atomic_write

FORMAT_VERSION = 1
TABLES = ("targets.csv", "outlines.geojson", "outlines.gpkg")
BLOCK = 512  # pixels: a mask's tiles, of which only those under a target are stored
OVERLAY = 800  # pixels on the longer side
MAGENTA, YELLOW = (255, 0, 255), (255, 220, 0)
COLOURS = [(0, 0, 0), *[(255, 255, 255), MAGENTA, (0, 220, 255), YELLOW, (0, 220, 90)] * 51]


def mask_suffix(source: Source) -> str:
    """A TIFF for a TIFF, for whatever has a map grid, and where a PNG would be too large."""
    is_map = isinstance(source, Raster) and (source.driver == "GTiff" or source.transform)
    return ".tif" if is_map or source.shape[0] * source.shape[1] > MAX_PIXELS else ".png"


def write_mask(path: Path, source: Source, targets: list[Target]) -> None:
    """Each target's number on the input's grid. Where they overlap, the smaller is on top."""
    dtype = "uint8" if len(targets) < 256 else "uint16"
    drawn = [target for target in targets if not target.in_pixels.is_empty]
    drawn.sort(key=lambda target: -target.in_pixels.area)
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
        x_min, y_min, x_max, y_max = map(round, target.in_pixels.bounds)
        for top in range(y_min - y_min % BLOCK, y_max, BLOCK):
            for left in range(x_min - x_min % BLOCK, x_max, BLOCK):
                blocks.setdefault((top, left), []).append(target)
    profile = {"height": height, "width": width, "count": 1, "dtype": dtype, "nodata": 0}
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "sparse_ok": True}
    if isinstance(source, Raster) and source.transform:
        profile |= {"transform": source.transform, "crs": source.crs and source.crs.to_wkt()}
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        atomic_write(path) as scratch,
        rasterio.open(scratch, "w", "GTiff", compress="deflate", **profile, **layout) as mask,
    ):
        if dtype == "uint8":
            mask.write_colormap(1, dict(enumerate(COLOURS)))
        for (top, left), touching in blocks.items():
            block = Window(top, left, min(BLOCK, height - top), min(BLOCK, width - left))
            part = rasterio.windows.Window.from_slices(*block.slices)
            mask.write(_paint(touching, block, dtype), 1, window=part)


def _paint(targets: list[Target], window: Window, dtype: str) -> np.ndarray:
    labels = np.zeros(window[2:], dtype)
    if shapes := [(target.in_pixels, target.fields["target"]) for target in targets]:
        features.rasterize(
            shapes, out=labels, transform=Affine.translation(window.left, window.top)
        )
    return labels


def write_overlay(path: Path, outline: Outline) -> None:
    """The window that the model saw, with the outline in magenta and the box in yellow."""
    scale = OVERLAY / max(outline.view.shape)
    height, width = (max(1, round(side * scale)) for side in outline.view.shape)
    pixels = np.array(Image.fromarray(outline.view).resize((width, height)).convert("RGB"))
    mask = np.asarray(Image.fromarray(outline.view_mask).resize((width, height)))
    pixels[mask] = 0.85 * pixels[mask] + 0.15 * np.array(MAGENTA)
    pixels[mask & ~ndimage.binary_erosion(mask, iterations=2)] = MAGENTA
    image = Image.fromarray(pixels)
    ImageDraw.Draw(image).rectangle((outline.view_box * scale).tolist(), outline=YELLOW)
    write_png(path, image)


def write_tables(folder: Path, targets: list[Target]) -> None:
    """The same targets as CSV, GeoJSON and GeoPackage.

    A target that is not on the map has no geometry; its `pixel_outline` holds it as WKT instead.
    """
    table, geojson, geopackage = (folder / name for name in TABLES)
    write_csv(table, [*LABELS, *DECIMALS], [list(target.fields.values()) for target in targets])
    records = [{**target.fields, "pixel_outline": _pixel_outline(target)} for target in targets]
    _write_geojson(geojson, targets, records)
    _write_geopackage(geopackage, targets, records)


def _pixel_outline(target: Target) -> str | None:
    return None if target.on_map else shapely.to_wkt(target.in_pixels, rounding_precision=2)


def _write_geojson(path: Path, targets: list[Target], records: list[dict]) -> None:
    shapes = [target.on_map.__geo_interface__ if target.on_map else None for target in targets]
    collection = {
        "type": "FeatureCollection",
        "format_version": FORMAT_VERSION,
        "features": [
            {"type": "Feature", "properties": record, "geometry": shape}
            for record, shape in zip(records, shapes)
        ],
    }
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(collection) + "\n")


def _write_geopackage(path: Path, targets: list[Target], records: list[dict]) -> None:
    types = {**dict.fromkeys(records[0], object), **dict.fromkeys(DECIMALS, float), "target": int}
    content = io.BytesIO()  # pyogrio would take a path with ! in it for an archive
    pyogrio.raw.write(
        content,
        shapely.to_wkb([target.on_map for target in targets]),
        [np.array([record[key] for record in records], dtype) for key, dtype in types.items()],
        list(types),
        layer=path.stem,
        driver="GPKG",
        geometry_type="MultiPolygon",
        crs="EPSG:4326",
        layer_metadata={"format_version": str(FORMAT_VERSION)},
        dataset_options={"VERSION": "1.2"},  # GDAL before 3.7 warns of the newest
    )
    with atomic_write(path) as scratch:
        scratch.write_bytes(content.getvalue())
