"""Draw XTF lines, so that boxes can be put on them."""

from rbsam.data.files import find_files, user_path
from rbsam.data.images import write_png
from rbsam.data.source import XTF_SUFFIX
from rbsam.errors import UserError
from rbsam.jobs.run import Result, Run
from rbsam.sonar.line import Line
from rbsam.sonar.track import XtfOptions
from rbsam.survey.input_files import output_names


def run(run: Run) -> Result:
    """Write one picture for each line."""
    root = user_path(run.cfg.input)
    paths = find_files(root, {XTF_SUFFIX})
    failures = []
    for path, name in output_names(paths, root).items():
        try:
            line = Line(path, options=XtfOptions(**run.cfg.xtf))
            write_png(run.folder / f"{name}.png", line.waterfall())
        except UserError as error:
            failures.append(str(error))
            continue
        run.say(f"{name}.png: {line.shape[0]} pings, {line.shape[1]} columns.")
        for note in line.notes:
            run.say(f"{path} {note}.")
    run.fail_if(failures, has_results=len(failures) < len(paths))
    return {"lines": len(paths)}
