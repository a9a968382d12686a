"""The unlabelled images on which a block is chosen."""

import filecmp
import hashlib
import unicodedata
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError

POOL_SIZE = 1000
REFERENCE_IMAGE_SIZE = 256  # the paper's input size for selection


def reference_pool(dataset: Dataset, size: int = POOL_SIZE) -> list[Sample]:
    """The first `size` eligible images, in the order of their file names' hashes.

    A folder's test part is held out, and so is fold 0 where there are masks. Of several copies of
    one file under one name, one is kept.
    """
    eligible = [sample for sample in dataset.samples if sample.part != "test"]
    if dataset.has_masks:
        folds = dataset.folds()
        eligible = [sample for sample in eligible if folds[sample.name] != 0] or eligible
    namesakes: dict[str, list[Sample]] = defaultdict(list)
    for sample in eligible:
        namesakes[_name_hash(sample)].append(sample)
    pool: list[Sample] = []
    for _, samples in sorted(namesakes.items()):
        room = size - len(pool)
        pool += islice(_without_copies(samples) if len(samples) > 1 else samples, room)
    return pool


def _name_hash(sample: Sample) -> str:
    name = unicodedata.normalize("NFC", sample.name.rpartition("/")[2])
    return hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()


def _without_copies(samples: Sequence[Sample]) -> Iterator[Sample]:
    """The samples whose files differ. Only files that look alike are compared in full."""
    kept_by_look: dict[tuple[int, bytes], list[Path]] = defaultdict(list)
    for sample in samples:
        if sample.path is not None:
            alike = kept_by_look[_size_and_middle(sample.path)]
            if any(filecmp.cmp(sample.path, kept, shallow=False) for kept in alike):
                continue
            alike.append(sample.path)
        yield sample


def _size_and_middle(path: Path) -> tuple[int, bytes]:
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(size // 2)
        return size, file.read(4096)


@dataclass(frozen=True)
class ReferenceSampler(ABC):
    """Takes the reference images from the pool. A subclass gives `choose`.

    Attributes:
        size: How many images to take.
        image_size: The encoder's input while they are measured, in pixels.
        seed: For a sampler that draws at random.
    """

    size: int = 100
    image_size: int = REFERENCE_IMAGE_SIZE
    seed: int = 0

    @property
    def name(self) -> str:
        """The name in reports: that of the class, without "Sampler"."""
        return type(self).__name__.removesuffix("Sampler").lower()

    @abstractmethod
    def choose(self, pool: Sequence[Sample]) -> Sequence[Sample]:
        """Return up to `size` of the pool's images."""


class PrefixSampler(ReferenceSampler):
    """The first images of the pool, as in the paper."""

    def choose(self, pool: Sequence[Sample]) -> Sequence[Sample]:
        return pool[: self.size]


class UniformSampler(ReferenceSampler):
    """A draw without replacement."""

    def choose(self, pool: Sequence[Sample]) -> Sequence[Sample]:
        return self._draw(pool, sites=None)

    def _draw(self, pool: Sequence[Sample], sites: np.ndarray | None) -> Sequence[Sample]:
        if self.size >= len(pool):
            return pool
        [indices] = draw_sets(len(pool), self.size, 1, np.random.default_rng(self.seed), sites)
        return [pool[index] for index in sorted(indices)]


class StratifiedSampler(UniformSampler):
    """One image of every site, and then the rest drawn uniformly."""

    def choose(self, pool: Sequence[Sample]) -> Sequence[Sample]:
        if not all(sample.site for sample in pool):
            raise UserError("reference=stratified needs sites: set data.table or data.pattern.")
        return self._draw(pool, np.array([sample.site for sample in pool]))


def draw_sets(
    pool: int, size: int, draws: int, rng: np.random.Generator, sites: np.ndarray | None = None
) -> np.ndarray:
    """(draws, size) indices, without replacement. With `sites`, every site comes first once."""
    order = rng.random((draws, pool))
    if sites is not None:
        names = np.unique(sites)
        if size < len(names):
            raise UserError(f"reference.size must be at least {len(names)}, the number of sites.")
        for name in names:
            order[np.arange(draws), rng.choice(np.flatnonzero(sites == name), draws)] = -1
    return np.argpartition(order, size - 1, axis=1)[:, :size]
