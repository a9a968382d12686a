"""What every data set is made of."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rbsam.data.grey import Reading
from rbsam.data.images import read_grey

FOLDS = 5


@dataclass(frozen=True)
class Sample:
    """One image, and what is known of it without opening it."""

    name: str  # as in result tables: the path below the data set's root
    path: Path | None  # None for an array in memory
    mask: Path | None = None
    site: str | None = None
    group: str | None = None  # images that resemble each other, such as the tiles of one line
    part: str | None = None  # train, val or test, where the folder comes in such parts
    wreck_pixels: int = 0  # known for prepared data sets only, where it orders the folds
    reader: Callable[[], np.ndarray] | None = field(default=None, compare=False)  # for a tile
    reading: Reading = field(default_factory=Reading)  # the band and the polarity of `path`

    def grey(self) -> np.ndarray:
        """The pixels, (H, W) uint8."""
        if self.reader is not None:
            return self.reader()
        assert self.path is not None
        return read_grey(self.path, reading=self.reading)


@dataclass(frozen=True)
class Dataset:
    """Samples, and how to read and split them."""

    name: str
    samples: Sequence[Sample]
    classes: bool = False  # each mask value is a target of its own
    folds_by: str = "auto"  # "site" or "group"; "auto" is by site where there are two or more
    simulated: bool = False
    is_papers_data: bool = False  # AI4Shipwrecks, with exactly the paper's counts of tiles
    notes: tuple[str, ...] = ()  # sentences that a job prints when it has loaded the data
    cautions: tuple[str, ...] = ()  # likewise, and they go into its results too

    def __post_init__(self) -> None:
        if self.folds_by == "auto":
            sites = {sample.site for sample in self.samples}
            by_site = self.has_sites and len(sites) > 1
            object.__setattr__(self, "folds_by", "site" if by_site else "group")

    @property
    def has_masks(self) -> bool:
        """Whether any sample has a mask."""
        return any(sample.mask for sample in self.samples)

    @property
    def has_sites(self) -> bool:
        """Whether every sample's site is known."""
        return all(sample.site for sample in self.samples)

    @property
    def has_parts(self) -> bool:
        """Whether the samples come with their own train and test parts."""
        return {"train", "test"} <= {sample.part for sample in self.samples}

    def units(self) -> dict[str, str]:
        """For each sample's name, what no split may cut: its site, its group, or else itself."""
        if self.folds_by == "site":
            return {sample.name: sample.site or sample.name for sample in self.samples}
        return {sample.name: sample.group or sample.name for sample in self.samples}

    def folds(self) -> dict[str, int]:
        """Each sample's fold, by name. No mask is opened."""
        unit = self.units()
        if not any(sample.group or sample.site for sample in self.samples):
            # Neighbours by name are often neighbouring frames or tiles, so they stay together.
            folds = min(FOLDS, len(unit))
            return {name: rank * folds // len(unit) for rank, name in enumerate(sorted(unit))}
        wreck_pixels: Counter[str] = Counter()
        for sample in self.samples:
            wreck_pixels[unit[sample.name]] += sample.wreck_pixels
        fold_of = assign_folds(Counter(unit.values()), wreck_pixels)
        return {name: fold_of[key] for name, key in unit.items()}


def assign_folds(sizes: Mapping[str, int], wreck_pixels: Mapping[str, int]) -> dict[str, int]:
    """Each group's fold: the largest group first, each to the fold with the fewest images so far.

    `sizes` counts each group's images, and its `wreck_pixels` break ties.
    """
    load = [0] * FOLDS
    fold_of = {}
    for group in sorted(sizes, key=lambda group: (-sizes[group], -wreck_pixels[group], group)):
        fold_of[group] = load.index(min(load))
        load[fold_of[group]] += sizes[group]
    return fold_of
