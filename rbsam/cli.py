"""The `rbsam` command, and what the scripts in the project's root call."""

import atexit
import gc
import io
import os
import sys
lazy from importlib.metadata import version

from rbsam.errors import UserError, exit_with
lazy from rbsam.jobs.launch import launch

JOBS = {
    "select": "choose the block to repeat, from unlabelled images",
    "evaluate": "score SAM and RB-SAM against masks",
    "train_lora": "train the supervised comparator, SonarSAM-LoRA",
    "report": "run the paper's studies, and write them up as one page",
    "dashboards": "create the W&B dashboards",
    "sample": "write a simulated survey, to try the commands below on",
    "app": "review a survey in the browser: see, outline, accept, export",
    "detect": "find the wrecks on survey files, and outline them",
    "segment": "turn boxes on survey files into mapped outlines",
    "mosaic": "draw XTF lines on one map, with their tracks",
    "waterfall": "draw an XTF line, to put boxes on",
    "train_detector": "train the detector, or adapt it to your own sonar",
    "evaluate_detector": "score the detector against people's boxes",
}
HOW_TO_GO_ON = "Finished measurements are kept: give the same command again to go on."


def main(job: str | None = None) -> None:
    """Run `job` with the command line's settings, or else the job that the line names first."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Outside UTF-8 mode, the encoding may lack Greek letters and those of many file names.
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(_skip_the_last_collection)
    try:
        _run(job, sys.argv[1:])
        print(end="", flush=True)  # a closed pipe is noticed here, and not at the exit
    except BrokenPipeError:  # the reader of the output has gone, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the exit flushes it again
        sys.exit(1)
    except (UserError, OSError) as error:
        exit_with(error)
    except KeyboardInterrupt as interrupt:
        print(f"Stopped. {str(interrupt) or HOW_TO_GO_ON}", file=sys.stderr)
        sys.exit(130)


def _run(job: str | None, arguments: list[str]) -> None:
    if "--version" in arguments:  # Hydra would give its own
        print("rbsam", version("rbsam"))
        return
    job = job or _take_job(arguments)
    if job in JOBS:
        launch(job, arguments)
    elif job is not None:
        raise UserError(f"There is no job {job}. The jobs are {', '.join(JOBS)}.")


def _skip_the_last_collection() -> None:
    """Keep the garbage collector from the libraries' objects at the exit. It saves half a second.

    Triton, which torchvision loads, would list its objects as leaks if they were not collected.
    """
    if "triton" not in sys.modules:
        gc.freeze()


def _take_job(arguments: list[str]) -> str | None:
    """Remove the job's name from the arguments and return it, or else list the jobs."""
    if not arguments or arguments[0] in ("-h", "--help"):
        jobs = "\n".join(f"  {name:<19}{purpose}" for name, purpose in JOBS.items())
        print(f"usage: rbsam JOB [-m] [setting=value ...]\n\n{jobs}\n\nSee: rbsam JOB --help")
        return None
    if arguments[0] not in ("-sc", "--shell-completion"):
        return arguments.pop(0).replace("-", "_")
    if not arguments[-1].startswith("query="):
        return "select"  # Hydra's script for the shell is the same for every job
    # The shell passes the line that is being completed. Hydra expects it without the job.
    program, _, rest = os.environ["COMP_LINE"].lstrip().partition(" ")
    job, space, settings = rest.lstrip().partition(" ")
    if not space or job not in JOBS:
        print(*(name for name in JOBS if name.startswith(job)))
        return None
    os.environ["COMP_LINE"] = f"{program} {settings}"
    return job
