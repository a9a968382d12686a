"""The unlabelled images on which a block is chosen."""

import filecmp
import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError

POOL_SIZE = 1000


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
        start = len(pool)
        for sample in samples:
            if len(pool) == size:
                return pool
            if not any(_same_file(sample, kept) for kept in pool[start:]):
                pool.append(sample)
    return pool


def _name_hash(sample: Sample) -> str:
    name = unicodedata.normalize("NFC", sample.name.rpartition("/")[2])
    return hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()


def _same_file(a: Sample, b: Sample) -> bool:
    return a.path is not None and b.path is not None and filecmp.cmp(a.path, b.path, shallow=False)


def choose_reference(pool: Sequence[Sample], kind: str, size: int, seed: int) -> list[Sample]:
    """A prefix, uniform or stratified set of `size` images; the whole pool if it is no larger."""
    sites = None
    if kind == "stratified":
        if not all(sample.site for sample in pool):
            raise UserError("reference=stratified needs sites: set data.table or data.pattern.")
        sites = np.array([sample.site for sample in pool])
    if kind == "prefix" or size >= len(pool):
        return list(pool[:size])
    [indices] = draw_sets(len(pool), size, 1, np.random.default_rng(seed), sites)
    return [pool[index] for index in sorted(indices)]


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
