"""Makes the mosaic of a survey's lines, one line at a time."""

import errno
import itertools
import logging
import math
import os
import shutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyproj

from rbsam.data.cog import TILE, TileFile, write_cog
from rbsam.data.files import find_files, user_path
from rbsam.data.geodesy import parse_crs
from rbsam.data.sonar_files import LINE_SUFFIXES
from rbsam.data.source import SIMULATED, Shape, Window
from rbsam.errors import UserError
from rbsam.sonar.line import SonarLine
from rbsam.survey.input_files import input_name, input_options
from rbsam.survey.mosaic.drape import Patch, drape
from rbsam.survey.mosaic.layout import Layout, choose_layout
from rbsam.survey.mosaic.tracks import FORMAT_VERSION, LineSummary, summarise, write_tracks
from rbsam.writing import WriteError, naming_failures

MOSAIC, TRACKS = "mosaic.tif", "tracks.gpkg"
SHORTEST_SIDE = 16  # pixels: the least `longest`
SCRATCH_BYTES = 2  # for each pixel that holds data: its grey and its quality
OPENED, DRAWN = 0.1, 0.9  # the shares of the work that are done after these steps

log = logging.getLogger(__name__)


@dataclass
class MosaicResult:
    """A finished mosaic.

    Attributes:
        path: The GeoTIFF.
        tracks: The GeoPackage of tracks and coverage.
        crs: That of the GeoTIFF.
        resolution: Metres of seabed along a pixel's side.
        shape: The height and width in pixels.
        lines: The names of the lines that it shows.
        left_out: A message for each line without positions.
        failures: A message for each file that could not be read.
        notes: What was assumed or repaired in the lines that it shows.
    """

    path: Path
    tracks: Path
    crs: pyproj.CRS
    resolution: float
    shape: Shape
    lines: list[str]
    left_out: list[str]
    failures: list[str]
    notes: list[str]


@dataclass
class OpenedLines:
    """The lines that are on the map, and the messages of a `MosaicResult`."""

    lines: list[LineSummary] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def mosaic(
    input: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    images: Collection[str] | None = None,
    resolution: float | None = None,
    output_crs: Any = None,
    longest: int | None = None,
    progress: Callable[[float], object] | None = None,
    input_crs: Any = None,
    pixel_size: Any = None,
    band: int | None = None,
    polarity: str = "normal",
    xtf: Mapping[str, Any] | None = None,
) -> MosaicResult:
    """Write mosaic.tif and tracks.gpkg, as `rbsam mosaic` does.

    Lines without positions are left out with a warning, and so are files that cannot be read.

    Args:
        input: A raw line, or a folder of them.
        folder: Where the two files go. Nothing in it is overwritten.
        images: The names of the lines to draw, if not all: their paths below `input`.
        resolution: Metres of seabed along a pixel's side. The default comes from the lines.
        output_crs: The CRS of the mosaic, such as "EPSG:3857". The default is the UTM zone.
        longest: Make the resolution coarser if a side would have more pixels than this.
        progress: Is called often with the share of the work that is done, from 0 to 1. If it
            raises an exception, the work stops and leaves no file.
        input_crs: The CRS of projected navigation.
        pixel_size: As for `Survey`, so that one set of settings serves both. Lines ignore it.
        band: Likewise.
        polarity: "normal", or "inverted" for a sonar that records strong echoes as low values.
        xtf: The command's `xtf.` settings, such as {"layback": 50}.

    Raises:
        UserError: No line has positions, or the mosaic would be too fine or too large.
        OSError: The disk is full, or the folder cannot be written to.
    """
    if resolution is not None and not 0 < resolution < math.inf:
        raise UserError(f"resolution must be a number above 0; got {resolution}.")
    if longest is not None and longest < SHORTEST_SIDE:
        raise UserError(f"longest must be at least {SHORTEST_SIDE}; got {longest}.")
    crs = None if output_crs is None else parse_crs(output_crs, "output_crs")
    options = input_options(input_crs, pixel_size, band, polarity, xtf)
    open_line = partial(SonarLine, crs=options.crs, options=options.xtf, polarity=polarity)
    path, tracks = user_path(folder) / MOSAIC, user_path(folder) / TRACKS
    for output in (path, tracks):
        if output.exists() or output.is_symlink():
            raise UserError(f"{output} already exists and was kept: use another folder.")

    def report(start: float, end: float, share: float) -> None:
        if progress:
            progress(start + (end - start) * float(share))

    opened = _open_lines(user_path(input), images, open_line, partial(report, 0, OPENED))
    layout = choose_layout(opened.lines, crs, resolution, longest)
    with naming_failures(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        _check_room(path, layout)
        with TileFile(path.parent) as greys:
            _draw_lines(
                greys, opened, open_line, layout, path.parent, partial(report, OPENED, DRAWN)
            )
            metadata = {"format_version": FORMAT_VERSION}
            if any(SIMULATED in note for note in opened.notes):
                metadata["simulated"] = True
            write_cog(path, greys, layout.shape, layout.grid, metadata, partial(report, DRAWN, 1))
    write_tracks(tracks, opened.lines)
    report(0, 1, 1)
    return MosaicResult(
        path=path,
        tracks=tracks,
        crs=layout.crs,
        resolution=layout.resolution,
        shape=layout.shape,
        lines=[line.name for line in opened.lines],
        left_out=opened.left_out,
        failures=opened.failures,
        notes=opened.notes,
    )


def _open_lines(
    root: Path,
    images: Collection[str] | None,
    open_line: Callable[[Path], SonarLine],
    progress: Callable[[float], None],
) -> OpenedLines:
    """Find where each line lies. Only a summary is kept, so that memory stays flat."""
    opened = OpenedLines()
    paths = find_files(root, LINE_SUFFIXES, opened.notes)
    if images is not None:
        paths = [path for path in paths if input_name(path, root) in images]
        if not paths:
            raise UserError(f"images names no line of {root}.")
    for done, path in enumerate(paths):
        progress(done / len(paths))
        try:
            line = open_line(path)
        except UserError as error:
            opened.failures.append(str(error))
            continue
        summary = summarise(line, input_name(path, root))
        if summary is None:
            reasons = "; it ".join(line.notes) or "shows no seabed"
            opened.left_out.append(f"{path} is not on the map, and is left out. It {reasons}.")
        else:
            opened.lines.append(summary)
            opened.notes += [f"{path} {note}." for note in line.notes]
    if not opened.lines:
        raise UserError("\n".join([*opened.failures, *opened.left_out]))
    for message in (*opened.failures, *opened.left_out):
        log.warning(message)
    return opened


def _check_room(path: Path, layout: Layout) -> None:
    """Refuse at once a mosaic that is sure to fill the disk."""
    needed, free = SCRATCH_BYTES * layout.covered_pixels, shutil.disk_usage(path.parent).free
    if needed > free:
        shortage = f"it needs over {needed / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free"
        raise WriteError(errno.ENOSPC, f"{shortage}. Make room, or raise resolution=", str(path))


def _draw_lines(
    greys: TileFile,
    opened: OpenedLines,
    open_line: Callable[[Path], SonarLine],
    layout: Layout,
    scratch_folder: Path,
    progress: Callable[[float], None],
) -> None:
    """Fill `greys` with the best look at each pixel."""
    total, done = sum(line.pings for line in opened.lines), 0
    with TileFile(scratch_folder) as qualities:
        for line in opened.lines:
            try:
                for share, patch in drape(open_line(line.path), layout):
                    _keep_better(patch, greys, qualities, layout.shape)
                    progress((done + share * line.pings) / total)
            except UserError as error:  # as when its drive has gone since it was opened
                opened.failures.append(str(error))
                log.warning(error)
            done += line.pings


def _keep_better(patch: Patch, greys: TileFile, qualities: TileFile, shape: Shape) -> None:
    """Copy those pixels of a patch that are a better look than the tiles hold."""
    inside = patch.window.overlap(Window(0, 0, *shape))
    if inside is None:
        return
    rows = range(inside.top // TILE, math.ceil((inside.top + inside.height) / TILE))
    columns = range(inside.left // TILE, math.ceil((inside.left + inside.width) / TILE))
    for row, column in itertools.product(rows, columns):
        tile, key = Window(row * TILE, column * TILE, TILE, TILE), (0, row, column)
        shared = inside.overlap(tile)
        assert shared is not None
        in_patch, in_tile = shared.relative_to(patch.window).slices, shared.relative_to(tile).slices
        quality = qualities[key]
        is_better = patch.quality[in_patch] > quality[in_tile]
        if is_better.any():
            grey = greys[key]
            np.copyto(grey[in_tile], patch.grey[in_patch], where=is_better)
            np.copyto(quality[in_tile], patch.quality[in_patch], where=is_better)
            greys[key], qualities[key] = grey, quality
