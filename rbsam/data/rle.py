"""Masks as short text: run lengths in row order, background first, compressed."""

import base64
import zlib

import numpy as np


def encode(mask: np.ndarray) -> str:
    """Return a boolean mask (H, W) as text, which does not hold its shape."""
    changes = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    runs = np.diff(changes, prepend=0, append=mask.size).astype("<u4")
    return base64.b64encode(zlib.compress(runs.tobytes())).decode()


def decode(text: str, shape: tuple[int, int]) -> np.ndarray:
    """Return the boolean mask of `shape` that `encode` made `text` from."""
    runs = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<u4")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape)
