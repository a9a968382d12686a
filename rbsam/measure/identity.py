"""How the store knows an image: by its pixels, whatever its name and file format."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from rbsam.data.samples import Sample
from rbsam.store import Store

READERS = 2  # threads that decode images; each holds one in memory

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Pixels:
    """What identifies an image, whatever its name and file format."""

    digest: str
    shape: tuple[int, int]


def identify(store: Store, sample: Sample) -> Pixels:
    """Read the whole image, so that a damaged one is found before any long work."""

    def answer(grey: np.ndarray) -> tuple[str, tuple[int, ...]]:
        content = hashlib.sha256(repr(grey.shape).encode())
        content.update(np.ascontiguousarray(grey).data)
        return content.hexdigest()[:32], grey.shape

    digest, (height, width) = remember(store, "pixels, v1", answer, sample)
    return Pixels(digest, (height, width))


def remember(
    store: Store, question: str, answer: Callable[[np.ndarray], Any], sample: Sample
) -> Any:
    """`answer` of a sample's pixels, which are read only if their file is new or has changed."""
    if sample.path is None:
        return answer(sample.grey())
    question += f" of {sample.name}" if sample.reader else ""  # a tile of the file
    return store.remember(sample.path, question, lambda: answer(sample.grey()))


def in_threads(function: Callable[[Sample], Answer], samples: Sequence[Sample]) -> list[Answer]:
    """`function` of each sample. Image decoders release the interpreter lock."""
    pool = ThreadPoolExecutor(READERS)
    try:
        return list(pool.map(function, samples))
    finally:
        pool.shutdown(cancel_futures=True)
