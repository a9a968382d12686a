"""The PNG tiles of the inputs and of the map."""

import io
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image

from rbsam.app.inputs import Inputs
from rbsam.data.rasters import Raster
from rbsam.data.sonar_files import is_line
from rbsam.survey.inputs import open_source
from rbsam.survey.map_tiles import map_tile, tile_bounds
from rbsam.survey.pyramid import Pyramid

KEPT_TILES = 1024  # about 70 MB
KEPT_PYRAMIDS = 64
KEPT_ON_MAP = 8  # pictures, with their decoded pixels


class Pictures:
    """Draws tiles, and keeps the latest in memory. The browser is told to keep none on disk."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._map_lock = threading.Lock()  # the map has its own open files, and its own turns
        self._pyramid = lru_cache(KEPT_PYRAMIDS)(Pyramid)
        self.input_tile = lru_cache(KEPT_TILES)(self._input_tile)
        self._kept_map_tile = lru_cache(KEPT_TILES)(self._map_tile)
        self._on_map = lru_cache(KEPT_ON_MAP)(self._open_for_map)

    def open(self, name: str) -> Pyramid:
        """An input's pyramid. One pixel is read, so that a damaged picture is refused at once."""
        with self._inputs.using(name) as file:
            pyramid = self._pyramid(file.source)
            pyramid.sample(*np.zeros((2, 1, 1)))
        return pyramid

    def map_tile(self, chart: dict[str, Any], zoom: int, column: int, row: int) -> bytes:
        """A tile of the chart's mosaics, over those inputs that are pictures on the map."""
        layers = []
        for name, entry in zip(self._inputs.names, chart["inputs"]):
            if "bounds" in entry and not is_line(self._inputs.path(name)):
                layers.append((self._inputs.path(name), True, entry["bounds"]))
        layers += [(Path(entry["path"]), False, entry["bounds"]) for entry in chart["mosaics"]]
        west, south, east, north = tile_bounds(zoom, column, row)
        # Bounds that hold the antimeridian pass 180 degrees.
        turns = (-360, 0, 360)
        tile = shapely.MultiPolygon([shapely.box(west + t, south, east + t, north) for t in turns])
        shown = [layer[:2] for layer in layers if tile.intersects(shapely.box(*layer[2]))]
        return self._kept_map_tile(tuple(shown), zoom, column, row)

    def _input_tile(self, name: str, zoom: int, column: int, row: int) -> bytes:
        with self._inputs.using(name) as file:
            tile = self._pyramid(file.source).tile(zoom, column, row)
        return _as_png(tile)

    def _map_tile(self, layers: tuple[tuple[Path, bool], ...], *place: int) -> bytes:
        with self._map_lock:
            tile = map_tile((self._on_map(*layer) for layer in layers), *place)
        return _as_png(tile)

    def _open_for_map(self, path: Path, is_input: bool) -> Pyramid:
        options = self._inputs.survey.files.options
        return Pyramid(open_source(path, options) if is_input else Raster(path))


def _as_png(tile: np.ndarray) -> bytes:
    stream = io.BytesIO()
    Image.fromarray(tile).save(stream, "PNG", compress_level=1)
    return stream.getvalue()
