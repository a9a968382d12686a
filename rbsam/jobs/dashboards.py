"""Create the W&B dashboards."""

from rbsam.data.csvfile import write_csv
from rbsam.errors import UserError
from rbsam.jobs.run import Result, Run
from rbsam.report.dashboards import workspaces
from rbsam.tracking.wandb import default_entity, explained, is_online


def run(run: Run) -> Result:
    """Save each workspace as a new view of the project, and list their addresses."""
    with explained("Check entity= and project=. A project exists once a run has logged to it."):
        if not is_online():
            raise UserError(
                "The dashboards are made on W&B's server. Run `wandb login`, and unset WANDB_MODE."
            )
        views = workspaces(run.cfg.entity or default_entity(), run.cfg.project)
        addresses = {view.name: view.save().url for view in views}
    write_csv(run.folder / "dashboards.csv", ["dashboard", "url"], addresses.items())
    run.say(*(f"{name}: {url}" for name, url in addresses.items()))
    return {"dashboards": len(addresses)}
