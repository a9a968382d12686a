"""AI4Shipwrecks (Sethuraman et al., 2025), from its zip or folder to the paper's tiles."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from rbsam.data.files import walk
from rbsam.data.images import read_grey, write_png
from rbsam.data.masks import read_labels
from rbsam.data.samples import Sample
from rbsam.data.tiling import TILE_SIZE, cut_tiles
from rbsam.errors import UserError
from rbsam.store import Store, digest

VERSION = 1  # raised whenever the tiles change
WHERE = "Download the 1.1 GB zip from https://doi.org/10.7302/dmf4-x492 and set data.root= to it."
PAPER_COUNTS = {"tiles": 4261, "groups": 258, "sites": 25, "with a wreck": 1320, "without": 2941}
MEMBER = re.compile(r"(?:^|/)(train|test)/(images|labels)/([^./\\][^/\\]*)\.png$", re.IGNORECASE)
MAX_MEMBER_BYTES = 1_000_000_000
WORKERS = 4  # each holds a strip: 0.3 GB for the longest


@dataclass(frozen=True)
class Member:
    """A file of the download, zipped or not."""

    path: Path
    checksum: tuple[int, int]  # size and CRC-32, which a zip lists, so both forms share tiles
    read: Callable[[], bytes]


@dataclass(frozen=True)
class Strip:
    """One survey line: a group of tiles."""

    name: str
    image: Member
    label: Member


def ai4shipwrecks_samples(
    root: Path | None, cache_dir: Path, tile_size: int = TILE_SIZE
) -> list[Sample]:
    """Return the tiles of the train and test strips.

    Args:
        root: The zip, or its unpacked folder.
        cache_dir: Where the tiles are kept. A strip is cut once, so a stopped run resumes.
        tile_size: The side of a tile, in pixels.
    """
    if root is None or not root.exists():
        missing = f"{root} does not exist." if root else "data=ai4shipwrecks needs data.root."
        raise UserError(f"{missing}\n{WHERE}")
    store = Store(cache_dir)
    strips = _pair(root, _folder_members(root, store) if root.is_dir() else _zip_members(root))
    tiler = Tiler(store, cache_dir / "data" / "ai4shipwrecks", tile_size)
    tiles = {strip.name: tiler.finished(strip) for strip in strips}
    uncut = [strip for strip in strips if tiles[strip.name] is None]
    if uncut:
        pool = ThreadPoolExecutor(WORKERS)
        try:
            cut = tqdm(pool.map(tiler.cut, uncut), "Tiling strips", len(uncut), unit="strip")
            tiles |= {strip.name: samples for samples, strip in zip(cut, uncut)}
        finally:
            pool.shutdown(cancel_futures=True)
    samples = [sample for found in tiles.values() for sample in found or []]
    if not samples:
        raise UserError(f"{root}: every strip is too short to tile.")
    return samples


def compare_with_paper(samples: Sequence[Sample]) -> tuple[str, bool]:
    """Return a line that sets these tiles' counts beside the paper's, and whether they match."""
    wrecks = sum(sample.wreck_pixels > 0 for sample in samples)
    groups, sites = {s.group for s in samples}, {s.site for s in samples}
    ours = dict(
        zip(PAPER_COUNTS, [len(samples), len(groups), len(sites), wrecks, len(samples) - wrecks])
    )
    counts = ", ".join(f"{n} {what} (paper: {PAPER_COUNTS[what]})" for what, n in ours.items())
    verdict = "match" if ours == PAPER_COUNTS else "differ from"
    return f"AI4Shipwrecks: {counts}. The counts {verdict} the paper's.", ours == PAPER_COUNTS


@dataclass(frozen=True)
class Tiler:
    """Writes each strip's tiles to a folder of their own, then notes that in the store."""

    store: Store
    folder: Path
    size: int

    def finished(self, strip: Strip) -> list[Sample] | None:
        """Return the strip's tiles, or None unless all of them are on disk."""
        wreck_pixels = self.store.read(self._entry(strip)).get("wreck_pixels")
        if wreck_pixels is None:
            return None
        files = sum(1 for _ in (self.folder / self._entry(strip)).glob("*.png"))
        return self._samples(strip, wreck_pixels) if files == 2 * len(wreck_pixels) else None

    def cut(self, strip: Strip) -> list[Sample]:
        """Cut and write the strip's tiles."""
        grey = read_grey(strip.image.path, io.BytesIO(strip.image.read()))
        wreck = read_labels(strip.label.path, io.BytesIO(strip.label.read())) != 0
        if grey.shape != wreck.shape:
            raise UserError(f"{strip.label.path} is not the size of its image.")
        wreck_pixels = []
        for index, tiles in enumerate(zip(cut_tiles(grey, self.size), cut_tiles(wreck, self.size))):
            for path, tile in zip(self._paths(strip, index), tiles):
                write_png(path, tile)
            wreck_pixels.append(int(np.count_nonzero(tiles[1])))
        self.store.write(self._entry(strip), {"wreck_pixels": wreck_pixels})
        return self._samples(strip, wreck_pixels)

    def _entry(self, strip: Strip) -> str:
        return digest("tiles", VERSION, strip.image.checksum, strip.label.checksum, self.size)

    def _paths(self, strip: Strip, index: int) -> tuple[Path, Path]:
        folder = self.folder / self._entry(strip)
        return folder / f"{index}.png", folder / f"{index}-label.png"

    def _samples(self, strip: Strip, wreck_pixels: list[int]) -> list[Sample]:
        site = re.sub(r"_\d+$", "", strip.name)
        return [
            Sample(
                f"{strip.name}_{i}.png", *self._paths(strip, i), site, strip.name, wreck_pixels=n
            )
            for i, n in enumerate(wreck_pixels)
        ]


def _pair(root: Path, members: Sequence[Member]) -> list[Strip]:
    found: dict[str, dict[str, Member]] = {"images": {}, "labels": {}}
    for member in members:
        first = found[member.path.parent.name.lower()].setdefault(member.path.stem, member)
        if first.checksum != member.checksum:
            raise UserError(f"{first.path} and {member.path} are different strips of one name.")
    if not found["images"]:
        raise UserError(f"{root} holds no train/images/*.png or test/images/*.png.\n{WHERE}")
    strips = []
    for name, image in sorted(found["images"].items()):
        if name not in found["labels"]:
            raise UserError(f"{image.path} has no label of the same name.")
        strips.append(Strip(name, image, found["labels"][name]))
    return strips


def _is_member(name: str) -> bool:
    return bool(MEMBER.search(name)) and "extras" not in name.lower().split("/")


def _folder_members(root: Path, store: Store) -> list[Member]:
    def checksum(path: Path) -> tuple[int, int]:
        content = path.read_bytes()
        return len(content), zlib.crc32(content)

    paths = [p for p in walk(root, {".png"}) if _is_member(p.relative_to(root).as_posix())]
    sums = [store.remember(path, "checksum", partial(checksum, path)) for path in paths]
    return [Member(path, (size, crc), path.read_bytes) for path, (size, crc) in zip(paths, sums)]


def _zip_members(root: Path) -> list[Member]:
    damaged = f"{root} is not a whole zip file.\n{WHERE}"

    def read(info: zipfile.ZipInfo) -> bytes:
        if info.file_size > MAX_MEMBER_BYTES:
            raise UserError(f"{root}: {info.filename} is over {MAX_MEMBER_BYTES:,} bytes.")
        try:
            with zipfile.ZipFile(root) as archive:
                return archive.read(info)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise UserError(f"Cannot read {info.filename} in {root}: {error}") from error

    try:
        with zipfile.ZipFile(root) as archive:
            listed = {info.filename.replace("\\", "/"): info for info in archive.infolist()}
    except zipfile.BadZipFile as error:
        raise UserError(damaged) from error
    return [
        Member(root / name.lstrip("/"), (info.file_size, info.CRC), partial(read, info))
        for name, info in listed.items()
        if _is_member(name)
    ]
