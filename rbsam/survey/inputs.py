"""Opens each of a survey's files by its format."""

from dataclasses import dataclass, field
from pathlib import Path

import pyproj

from rbsam.data.images import IMAGE_SUFFIXES
from rbsam.data.rasters import Raster
from rbsam.data.source import XTF_SUFFIX, Source
from rbsam.sonar.line import Line
from rbsam.sonar.track import XtfOptions

INPUT_SUFFIXES = {*IMAGE_SUFFIXES, XTF_SUFFIX}


@dataclass(frozen=True)
class InputOptions:
    """What the user knows and the files do not say."""

    crs: pyproj.CRS | None = None
    pixel_size: tuple[float, float] | None = None  # metres across and down
    xtf: XtfOptions = field(default_factory=XtfOptions)


def open_source(path: Path, options: InputOptions | None = None) -> Source:
    """The input at `path`, with only its headers read."""
    options = options or InputOptions()
    if path.suffix.lower() == XTF_SUFFIX:
        return Line(path, options.crs, options.xtf)
    return Raster(path, options.crs, options.pixel_size)
