"""Draw side-scan lines, so that boxes can be put on them."""

from pathlib import Path

from rbsam.data.files import find_files, user_path
from rbsam.data.images import write_png
from rbsam.data.sonar_files import LINE_SUFFIXES
from rbsam.data.source import Shape, Window
from rbsam.errors import UserError
from rbsam.jobs.run import Result, Run
from rbsam.sonar.line import SonarLine
from rbsam.sonar.parts import part_height
from rbsam.survey.input_files import input_options, output_names


def run(run: Run) -> Result:
    """Write one picture for each line, or several for a very long one."""
    cfg = run.cfg
    root = user_path(cfg.input)
    options = input_options(cfg.input_crs, cfg.pixel_size, cfg.band, cfg.polarity, cfg.xtf)
    paths = find_files(root, LINE_SUFFIXES)
    failures = []
    for path, name in output_names(paths, root).items():
        try:
            line = SonarLine(path, options.crs, options.xtf, options.polarity)
            _draw(run, line, name)
        except UserError as error:
            failures.append(str(error))
    run.fail_if(failures, has_results=len(failures) < len(paths))
    return {"lines": len(paths)}


def _draw(run: Run, line: SonarLine, name: str) -> None:
    pictures = _pictures(run.folder, name, line.shape)
    for path in pictures:
        if path.exists() or path.is_symlink():
            raise UserError(f"{path} already exists and was kept: use another run folder.")
    for path, window in pictures.items():
        write_png(path, line.read(window, (window.height, window.width)))
        run.say(f"{path.relative_to(run.folder)}: {window.height} pings, {window.width} columns.")
    for note in line.notes:
        run.say(f"{line.path} {note}.")


def _pictures(folder: Path, name: str, shape: Shape) -> dict[Path, Window]:
    """The path and window of each picture of a line. A part's name gives its first row."""
    height, width = shape
    rows = part_height(shape, 0)
    if height <= rows:
        return {folder / f"{name}.png": Window(0, 0, height, width)}
    return {
        folder / f"{name}_from_ping_{top}.png": Window(top, 0, part_height(shape, top), width)
        for top in range(0, height, rows)
    }
