"""Time and peak memory of `rbsam segment`, on a small GeoTIFF and on a 40,000 x 40,000 mosaic.

    python benchmarks/survey.py [--rounds 3] [setting=value ...]

Both files hold the same simulated pixels; the rest of the mosaic is no-data and is not stored.
"""

import argparse
import json
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from harness import in_new_process

SIDE, MOSAIC, OFFSET = 1024, 40_000, 23_456  # pixels
PIXEL = 0.1  # metres
WEST, NORTH = 512_000, 5_365_000  # of the data, in UTM zone 19N
BOX = [WEST + 38, NORTH - 56, WEST + 64, NORTH - 46]


def simulated_wreck() -> np.ndarray:
    """A bright 24 x 8 m hull and its shadow, under speckle."""
    y, x = np.indices((SIDE, SIDE))
    echo = np.full((SIDE, SIDE), 70.0)
    for centre, level in ((550, 8), (510, 170)):
        echo[np.hypot((x - 510) / 120, (y - centre) / 40) < 1] = level
    speckle = np.random.default_rng(0).gamma(8, 1 / 8, echo.shape)
    return (echo * speckle).clip(1, 255).astype(np.uint8)


def write_geotiff(path: Path, side: int, offset: int) -> None:
    """A square raster that holds the wreck `offset` pixels from its corner."""
    transform = Affine(PIXEL, 0, WEST - offset * PIXEL, 0, -PIXEL, NORTH + offset * PIXEL)
    layout = {"tiled": True, "sparse_ok": True, "compress": "deflate", "nodata": 0}
    with rasterio.open(
        path, "w", "GTiff", side, side, 1, "EPSG:32619", transform, "uint8", **layout
    ) as raster:
        raster.write(simulated_wreck(), 1, window=((offset, offset + SIDE),) * 2)


def measure(path: Path, settings: list[str]) -> tuple[float, float]:
    """Seconds and peak GB of one whole command, start-up included."""
    command = ["-m", "rbsam", "segment", f"input={path}", "boxes_crs=EPSG:32619", f"box={BOX}"]
    shutil.rmtree(path.with_suffix(""), ignore_errors=True)  # the previous round's results
    return in_new_process([*command, f"hydra.run.dir={path.with_suffix('')}", *settings])


def area(path: Path) -> float:
    """Square metres of the outline that the command found in `path`."""
    collection = json.loads((path.with_suffix("") / "outlines.geojson").read_bytes())
    return collection["features"][0]["properties"]["area_m2"]


def main() -> None:
    """Print one table row for each file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("settings", nargs="*")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = {side: Path(folder, f"{side}.tif") for side in (SIDE, MOSAIC)}
        write_geotiff(paths[SIDE], SIDE, 0)
        write_geotiff(paths[MOSAIC], MOSAIC, OFFSET)
        rounds = [
            [measure(path, arguments.settings) for path in paths.values()]
            for _ in range(arguments.rounds)
        ]
        print("| pixels | median time (s) | peak memory (GB) | outline (m²) |\n|---|---|---|---|")
        for (side, path), runs in zip(paths.items(), zip(*rounds)):
            seconds, peaks = zip(*runs)
            cells = f"{statistics.median(seconds):.1f} | {max(peaks):.2f} | {area(path)}"
            print(f"| {side:,} x {side:,} | {cells} |")


if __name__ == "__main__":
    main()
