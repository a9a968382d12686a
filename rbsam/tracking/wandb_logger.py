"""Lightning's W&B logger, with the x axis that the dashboards plot."""

from collections.abc import Mapping

from lightning.pytorch.loggers import WandbLogger


class StepWandbLogger(WandbLogger):
    """Logs the optimiser's step as `step`, beside every value."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        steps_taken = {} if step is None else {"step": step + 1}  # Lightning counts from 0
        super().log_metrics({**metrics, **steps_taken})
