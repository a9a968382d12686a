"""The W&B dashboards, as code."""

import wandb_workspaces.reports.v2 as wr
import wandb_workspaces.workspaces as ws
from wandb_workspaces.reports.v2.interface import PanelTypes

from rbsam.tracking.wandb import STEP

MOST_RUNS = 125  # drawn in one panel: the whole constant grid


def workspaces(entity: str, project: str) -> list[ws.Workspace]:
    """The four dashboards, each on the runs that it is about; not yet saved."""
    dashboards = {
        "Constant grid": ("Config('study') = 'constants'", _constant_grid()),
        "Reference size": ("Config('study') = 'reference_size'", _reference_size()),
        "Candidates against IoU": ("Config('job') = 'evaluate'", _candidates()),
        "LoRA training": ("Config('job') = 'train_lora'", _training()),
    }
    return [
        ws.Workspace(
            entity,
            project,
            name,
            [ws.Section(name, panels, is_open=True)],
            ws.WorkspaceSettings(max_runs=MOST_RUNS),
            ws.RunsetSettings(filters=runs),
        )
        for name, (runs, panels) in dashboards.items()
    ]


def _constant_grid() -> list[PanelTypes]:
    constants = [wr.Config(f"score.{name}") for name in ("eps", "nu", "lam")]
    columns: list[wr.Config | str] = [*constants, "selection/gap", "selection/block"]
    return [
        wr.ParallelCoordinatesPlot(
            title="From constants to the selected block",
            columns=[wr.ParallelCoordinatesPlotColumn(metric) for metric in columns],
        ),
        *(
            wr.ScatterPlot(
                title=f"Selected block by {constant.name}",
                x=constant,
                y="selection/block",
                z="selection/confidence",
            )
            for constant in constants
        ),
    ]


def _reference_size() -> list[PanelTypes]:
    titles = {
        "selection/block": "Selected block",
        "selection/gap": "Gap in Q between the best two",
        "selection/confidence": "Share of resamples that agree",
    }
    # Against the images used, which are fewer than reference.size where the pool is small.
    return [
        *(
            wr.ScatterPlot(title=t, x="selection/images", y=y, log_x=True)
            for y, t in titles.items()
        ),
        wr.MediaBrowser(title="Image scores", media_keys=["selection/heatmap"]),
    ]


def _candidates() -> list[PanelTypes]:
    titles = {
        "candidate/Q": "GTEE's score, without labels",
        "candidate/gain_token0": "IoU gain over SAM, token-0",
        "candidate/gain_best": "IoU gain over SAM, best-score",
    }
    return [
        *(wr.LinePlot(title=title, x="candidate/block", y=[y]) for y, title in titles.items()),
        wr.ScatterPlot(
            title="Score of the selected block against its gain, best-score",
            x="selection/Q",
            y="candidate/gain_best",
            z="selection/block",
        ),
        wr.WeavePanelSummaryTable(table_name="iou/models"),
    ]


def _training() -> list[PanelTypes]:
    return [
        wr.LinePlot(title="Loss", x=STEP, y=["train/loss", "train/bce", "train/dice"]),
        wr.LinePlot(title="Learning rate", x=STEP, y=["train/lr"]),
        wr.LinePlot(title="Validation IoU", x=STEP, y=["val/iou"]),
        wr.BarPlot(
            title="Held-out IoU (%)",
            metrics=[f"iou/{m}/{rule}" for rule in ("token0", "best") for m in ("sam", "lora")],
        ),
        wr.MediaBrowser(title="Examples (logger.images=true)", media_keys=["val/examples"]),
    ]
