"""The built-in data: a small simulated survey, written once to the cache."""

from itertools import product
from pathlib import Path

import numpy as np

from rbsam.data.images import write_png
from rbsam.data.samples import Sample
lazy from rbsam.data.simulate import simulate_tile

VERSION = 1  # raised whenever the simulator's pictures change


def demo_samples(
    cache_dir: Path, sites: int, lines: int, tiles: int, tile_size: int, seed: int
) -> list[Sample]:
    """Return `sites` x `lines` x `tiles` simulated images with exact masks; every third is empty.

    Each is `tile_size` pixels square, follows from `seed`, and is written once below `cache_dir`.
    """
    folder = cache_dir / "data" / f"demo-v{VERSION}-{tile_size}px-seed{seed}"
    samples = []
    for site, line, tile in product(range(sites), range(lines), range(tiles)):
        group = f"Sim{site}_{line:02d}"
        name = f"{group}_{tile}.png"
        image, mask = folder / "images" / name, folder / "masks" / name
        if not (image.exists() and mask.exists()):
            grey, wreck = simulate_tile(seed, site, line, tile, tile_size, (line + tile) % 3 != 2)
            write_png(image, grey)
            write_png(mask, wreck.astype(np.uint8) * 255)
        samples.append(Sample(name, image, mask, site=f"Sim{site}", group=group))
    return samples
