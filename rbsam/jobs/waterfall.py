"""Draw XTF lines, so that boxes can be put on them."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from omegaconf import DictConfig
from PIL import Image

from rbsam.data.files import find_files
from rbsam.errors import UserError
from rbsam.jobs.run import Result, Run
from rbsam.jobs.settings import TEXT, Rule, leaves, one_of
from rbsam.survey.outputs import write_png
from rbsam.survey.run import output_names
from rbsam.survey.source import XTF_SUFFIX
from rbsam.survey.track import XtfOptions
from rbsam.survey.xtf import Line

SETTINGS = {
    "input": Rule(TEXT.allows, "a file or a folder"),
    "xtf.frequency": one_of("high", "low"),
    "xtf.port_order": one_of("auto", "far_first", "near_first"),
}


def run(run: Run) -> Result:
    """Write one picture for each line."""
    root, paths = find_inputs(run.cfg, SETTINGS, {XTF_SUFFIX})
    failures = []
    for path, name in output_names(paths, root).items():
        try:
            line = Line(path, options=XtfOptions(**run.cfg.xtf))
            write_png(run.folder / f"{name}.png", Image.fromarray(line.waterfall()))
        except UserError as error:
            failures.append(str(error))
            continue
        run.say(f"{name}.png: {line.shape[0]} pings, {line.shape[1]} columns.")
        for note in line.notes:
            run.say(f"{path} {note}.")
    report_failures(run, failures, has_results=len(failures) < len(paths))
    return {"lines": len(paths)}


def find_inputs(
    cfg: DictConfig, rules: Mapping[str, Rule], suffixes: Collection[str]
) -> tuple[Path, list[Path]]:
    """Check a survey job's own settings; return `input=` and the files that it stands for."""
    for key, value in leaves(cfg):
        if key in rules and not rules[key].allows(value):
            raise UserError(f"{key} must be {rules[key].allowed}; got {value}.")
    root = Path(cfg.input).expanduser()
    return root, find_files(root, suffixes)


def report_failures(run: Run, failures: Sequence[str], has_results: bool) -> None:
    """End the job with an error that names whatever could not be done."""
    if failures:
        kept = [f"The other results are in {run.folder}"] if has_results else []
        raise UserError("\n".join([*failures, *kept]))
