"""How the store knows an image: by its pixels, whatever its name and file format."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from rbsam.data.images import READER_VERSION, sidecars
from rbsam.data.samples import Sample
from rbsam.store import Store
from rbsam.threads import ahead

READERS = 2  # threads that decode images; each holds one in memory


@dataclass(frozen=True)
class Pixels:
    """What identifies an image, whatever its name and file format."""

    digest: str
    shape: tuple[int, int]


def identify(store: Store, sample: Sample) -> Pixels:
    """Return the sample's digest and shape. A damaged image is found here, before any long work."""

    def answer(grey: np.ndarray) -> tuple[str, tuple[int, ...]]:
        content = hashlib.sha256(repr(grey.shape).encode())
        content.update(np.ascontiguousarray(grey).data)
        return content.hexdigest()[:32], grey.shape

    digest, (height, width) = remember(store, "pixels", answer, sample)
    return Pixels(digest, (height, width))


def remember(
    store: Store, question: str, answer: Callable[[np.ndarray], Any], sample: Sample
) -> Any:
    """Return `answer` of a sample's (H, W) uint8 pixels, read only if they may have changed.

    They may have if the file, a sidecar, the way it is read or the reader's rule is new.
    `question` names the answer, which must be a value that JSON can hold.
    """
    if sample.path is None:
        return answer(sample.grey())
    question += f", {sample.reading}, reader v{READER_VERSION}"
    if sample.reader:
        question += f", of the tile {sample.name}"
    return store.remember(
        sample.path, question, lambda: answer(sample.grey()), sidecars(sample.path)
    )


def in_threads[Answer](
    function: Callable[[Sample], Answer], samples: Sequence[Sample], readers: int = READERS
) -> list[Answer]:
    """Return `function` of each sample, in their order. Image decoders run well in threads."""
    # The tiles of one file are read together, while it is still decoded.
    order = sorted(range(len(samples)), key=lambda index: str(samples[index].path))
    with ThreadPoolExecutor(readers) as pool:
        futures = ahead(pool, function, (samples[index] for index in order), lead=2 * readers)
        answers = {index: future.result() for index, future in zip(order, futures)}
    return [answers[index] for index in range(len(samples))]
