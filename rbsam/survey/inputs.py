"""Opens each of a survey's files by its format."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyproj

from rbsam.data.grey import Reading
from rbsam.data.images import IMAGE_SUFFIXES
from rbsam.data.mosaic import find_mosaics
from rbsam.data.rasters import Raster
from rbsam.data.sonar_files import LINE_SUFFIXES, is_line
from rbsam.data.source import InputFile, Source, Window
from rbsam.errors import UserError
from rbsam.sonar.line import SonarLine
from rbsam.sonar.options import SonarOptions

INPUT_SUFFIXES = {*IMAGE_SUFFIXES, *LINE_SUFFIXES}


@dataclass(frozen=True)
class InputOptions:
    """What the user knows and the files do not say."""

    crs: pyproj.CRS | None = None
    pixel_size: tuple[float, float] | None = None  # metres across and down
    xtf: SonarOptions = field(default_factory=SonarOptions)
    band: int | None = None  # of a picture, from 1; None takes its luminance, or else band 1
    polarity: str = "normal"  # or "inverted", where pictures and lines draw echoes dark

    @property
    def reading(self) -> Reading:
        """The band and the polarity."""
        return Reading(self.band, self.polarity)


def open_source(path: Path, options: InputOptions | None = None) -> Source:
    """The input at `path`, with only its headers read."""
    options = options or InputOptions()
    if is_line(path):
        return SonarLine(path, options.crs, options.xtf, options.polarity)
    return Raster(path, options.crs, options.pixel_size, options.reading)


def open_inputs(
    paths: Sequence[Path], options: InputOptions, wanted: Collection[Path] | None = None
) -> tuple[dict[Path, InputFile], list[str]]:
    """Open a survey's files, and join the mosaic tiles among them that adjoin.

    Tiles that adjoin share one `InputFile.source`. So place a map box once on each *distinct*
    source, and pass over a source unless it `covers` the box. Check a pixel box against
    `InputFile.file.shape`, then move it by `InputFile.window`'s left and top onto the source.

    Args:
        paths: All of the survey's files.
        options: What the user knows of them.
        wanted: The files that boxes may lie on, if not all. Other files are opened only to look
            for tiles that adjoin these.

    Returns:
        Each wanted file that can be read, in the order of `paths`, and an error message for each
        that cannot.
    """
    wanted = set(paths if wanted is None else wanted)
    opened, failures = {}, []
    for path in paths:
        if path in wanted:
            try:
                source = open_source(path, options)
                opened[path] = InputFile(source, source, Window(0, 0, *source.shape))
            except UserError as error:
                failures.append(str(error))

    rasters = [entry.file for entry in opened.values() if isinstance(entry.file, Raster)]
    if any(raster.transform is not None for raster in rasters):
        others = [path for path in paths if path not in wanted]
        rasters = sorted([*rasters, *_readable_pictures(others, options)], key=lambda r: r.path)
        for mosaic in find_mosaics(rasters):
            opened |= {tile.file.path: tile for tile in mosaic.files if tile.file.path in opened}
    return opened, failures


def _readable_pictures(paths: Sequence[Path], options: InputOptions) -> list[Raster]:
    rasters = []
    for path in paths:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            with suppress(UserError):  # no box names it, so its damage harms no result
                rasters.append(Raster(path, options.crs, options.pixel_size, options.reading))
    return rasters
