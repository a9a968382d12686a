"""A survey's files by name, each opened at its first use and then kept."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from rbsam.data.files import find_files, user_path
from rbsam.data.geodesy import parse_crs
from rbsam.data.grey import check_shape
from rbsam.data.rasters import Grid
from rbsam.data.source import ArraySource, InputFile, Source, Window
from rbsam.errors import UserError
from rbsam.sonar.options import SonarOptions
from rbsam.survey.inputs import INPUT_SUFFIXES, InputOptions, open_inputs
from rbsam.survey.targets import Target

ARRAY = Path("array")  # stands for the path of pixels that are given in memory


class InputFiles:
    """The inputs at a path, or the one picture in an array.

    Attributes:
        root: The file or folder that was given.
        paths: Each input's path, by its name: its path below `root`.
        options: How the files are read.
        notes: What lies among the inputs and is left out.
    """

    def __init__(self, given: Any, options: InputOptions) -> None:
        self.options = options
        self.notes: list[str] = []
        self._opened: dict[Path, InputFile] = {}
        self._held: Source | None = None
        self._holding = ExitStack()
        if isinstance(given, str | os.PathLike):
            self.root = user_path(given)
            paths = find_files(self.root, INPUT_SUFFIXES, self.notes)
        else:
            self.root, paths = ARRAY, [ARRAY]
            self._opened[ARRAY] = _open_array(given, options)
        self.paths = {input_name(path, self.root): path for path in paths}

    @property
    def opened_paths(self) -> set[Path]:
        """The paths of the inputs that have been opened so far."""
        return set(self._opened)

    def open(self, wanted: Collection[Path]) -> tuple[dict[Path, InputFile], list[str]]:
        """The wanted files that can be read, in order, and a message for each that cannot."""
        paths, wanted = list(self.paths.values()), set(wanted)
        missing = wanted - self._opened.keys()
        failures: list[str] = []
        if missing:
            opened, failures = open_inputs(paths, self.options, missing)
            for source in {file.source for file in opened.values()}:
                self._opened |= {tile.file.path: tile for tile in all_files(source)}
        readable = wanted & self._opened.keys()
        return {path: self._opened[path] for path in paths if path in readable}, failures

    def file(self, name: str | None = None) -> InputFile:
        """The input of this name. A lone input needs none."""
        if name is None and len(self.paths) == 1:
            [name] = self.paths
        if name not in self.paths:
            example = next(iter(self.paths))
            raise UserError(f"image must name an input, such as {example}; got {name!r}.")
        path = self.paths[name]
        if path not in self._opened:
            _, failures = self.open([path])
            if failures:
                raise UserError(failures[0])
        return self._opened[path]

    def name_at(self, source: Source, box: np.ndarray) -> str:
        """The name of the file of `source` that holds the centre of a (4,) box."""
        x, y = (box[:2] + box[2:]) / 2
        return input_name(source.file_at(x, y).file.path, self.root)

    def on_source(self, target: Target) -> Target:
        """The target in the pixels of its input's source, which may join several files."""
        window = self.file(target.image).window
        return target.shifted(window.left, window.top)

    def hold(self, source: Source) -> Source:
        """Keep this source open in place of the last one, so that memory stays bounded."""
        if source is not self._held:
            self.release()
            self._held = self._holding.enter_context(source)
        return source

    def release(self) -> None:
        """Free the files and pixels of the source that is held."""
        self._holding.close()
        self._held = None


def input_name(path: Path, root: Path) -> str:
    """An input's name in the tables. Any bytes in it that are no text are escaped."""
    return relative_name(path, root).as_posix().encode(errors="backslashreplace").decode()


def relative_name(path: Path, root: Path) -> Path:
    """An input's path below `root`, which may be the input itself."""
    return Path(path.name) if path == root else path.relative_to(root)


def output_names(paths: list[Path], root: Path) -> dict[Path, str]:
    """Each input's path below `root`, without its extension unless that tells it from another."""
    relative = {path: relative_name(path, root) for path in paths}
    stems = {path: name.with_suffix("").as_posix() for path, name in relative.items()}
    uses = Counter(stem.casefold() for stem in stems.values())
    return {
        path: stem if uses[stem.casefold()] == 1 else relative[path].as_posix()
        for path, stem in stems.items()
    }


def all_files(source: Source) -> list[InputFile]:
    """The files that a source shows. Only a mosaic of tiles has more than one."""
    return source.files_in(Window(0, 0, *source.shape))


def input_options(
    input_crs: Any, pixel_size: Any, band: int | None, polarity: str, xtf: Mapping[str, Any] | None
) -> InputOptions:
    """The options for the settings of these names, as the command or a program gives them."""
    known = [field.name for field in fields(SonarOptions)]
    for key in xtf or {}:
        if key not in known:
            raise UserError(f"xtf has no setting {key}. It has {', '.join(known)}.")
    crs = None if input_crs is None else parse_crs(input_crs, "input_crs")
    return InputOptions(
        crs, _across_and_down(pixel_size), SonarOptions(**xtf or {}), band, polarity
    )


def _across_and_down(pixel_size: Any) -> tuple[float, float] | None:
    if pixel_size is None:
        return None
    try:
        across, down = np.broadcast_to(np.asarray(pixel_size, float), 2).tolist()
    except TypeError, ValueError:
        across = down = np.nan
    if not (0 < across < np.inf and 0 < down < np.inf):
        raise UserError(f"pixel_size must be a number above 0, or two; got {pixel_size}.")
    return across, down


def _open_array(given: Any, options: InputOptions) -> InputFile:
    pixels = np.asanyarray(given)
    check_shape(pixels)
    source = ArraySource(pixels, options.reading)
    source.path = ARRAY
    if options.pixel_size:
        across, down = options.pixel_size
        source.placement = Grid(Affine.scale(across, -down), None)
    return InputFile(source, source, Window(0, 0, *source.shape))
