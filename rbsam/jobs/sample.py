"""Write a simulated survey to try the other commands on."""

import shlex

from rbsam.jobs.run import Result, Run
from rbsam.sonar.simulator.sample import WRECKS, write_sample


def run(run: Run) -> Result:
    """Write the lines, their boxes and the truth, and say what to try next."""
    lines = write_sample(run.folder)
    inputs, boxes = (shlex.quote(str(run.folder / name)) for name in ("lines", "boxes.csv"))
    run.say(
        f"Wrote a simulated survey: {len(lines)} XTF lines over {len(WRECKS)} wrecks. Try:",
        f"  rbsam segment input={inputs} boxes={boxes}",
    )
    return {"lines": len(lines), "wrecks": len(WRECKS)}
