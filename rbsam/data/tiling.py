"""AI4Shipwrecks' tiling: overlapping squares as wide as the strip, resized to 1024 px."""

from collections.abc import Iterator

import numpy as np

STRIDE = 100
TILE_SIZE = 1024


def tile_starts(height: int, width: int) -> range:
    """Return the first row of each tile of a strip. Rows past the strip's end are zeros."""
    if height < width / 4:
        return range(0)
    if height <= width:
        return range(1)
    padded = height + STRIDE - (height - width) % STRIDE
    return range(0, padded - width + 1, STRIDE)


def cut_tiles(strip: np.ndarray, size: int = TILE_SIZE) -> Iterator[np.ndarray]:
    """Yield the (size, size) uint8 tiles of an image or a 0/1 label (H, W), resized and rounded."""
    height, width = strip.shape
    # Bilinear, with pixel centres aligned and no antialiasing; the same along both axes.
    position = np.clip((np.arange(size) + 0.5) * width / size - 0.5, 0, width - 1)
    before = position.astype(int)
    after = np.minimum(before + 1, width - 1)
    weight = (position - before).astype(np.float32)

    # Tiles overlap by 94%, so the columns are resized once for all of them.
    narrow = np.zeros((height + width + STRIDE, size), np.float32)
    narrow[:height] = strip[:, before] * (1 - weight) + strip[:, after] * weight
    for start in tile_starts(height, width):
        tile = (
            narrow[start + before] * (1 - weight[:, None]) + narrow[start + after] * weight[:, None]
        )
        yield tile.round().astype(np.uint8)
