"""The `rbsam` command, and what the scripts in the project's root call."""

import os
import sys

from rbsam.errors import UserError

JOBS = {
    "select": "choose the block to repeat, from unlabelled images",
    "evaluate": "score SAM and RB-SAM against masks",
    "train_lora": "train the supervised comparator, SonarSAM-LoRA",
    "report": "run the paper's studies, and write them up as one page",
    "dashboards": "create the W&B dashboards",
    "segment": "turn boxes on survey files into mapped outlines",
    "waterfall": "draw an XTF line, to put boxes on",
}


def main(job: str | None = None) -> None:
    """Run `job`, or the one that the command line names first."""
    arguments = sys.argv[1:]
    if job is None:
        if not arguments or arguments[0] in ("-h", "--help"):
            jobs = "\n".join(f"  {name:<12}{purpose}" for name, purpose in JOBS.items())
            print(f"usage: rbsam JOB [-m] [setting=value ...]\n\n{jobs}\n\nSee: rbsam JOB --help")
            return
        job = arguments.pop(0).replace("-", "_")
    try:
        if job not in JOBS:
            raise UserError(f"There is no job {job}. The jobs are {', '.join(JOBS)}.")
        from rbsam.jobs.launch import launch

        launch(job, arguments)
    except (UserError, OSError) as error:
        if os.environ.get("RBSAM_TRACEBACK"):
            raise
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Stopped. Finished measurements are kept.", file=sys.stderr)
        sys.exit(130)
