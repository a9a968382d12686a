"""Spreads a scan over a Trainer's processes, which hand over their finds through the store."""

from collections.abc import Callable, Mapping
from typing import Any

from lightning import LightningModule
from torch.utils.data import DataLoader

from rbsam.detection.detector import Detector
from rbsam.measure.trainer import make_trainer, user_errors
from rbsam.survey.scan import Scan


class ScanModule(LightningModule):
    """Each process opens the inputs and loads the detector itself, and takes every nth section."""

    def __init__(self, open_scan: Callable[[], Scan], load: Callable[..., Detector]) -> None:
        super().__init__()
        self.open_scan, self.load = open_scan, load

    def predict_dataloader(self) -> DataLoader:
        """Open the scan, and give one item for each of this process's sections."""
        scan, share = self.open_scan(), slice(self.global_rank, None, self.trainer.world_size)
        self.steps = scan.steps(self.load(device=str(self.device)), share)
        return DataLoader(range(scan.section_count)[share])  # type: ignore[arg-type]

    def predict_step(self, _: Any) -> int:
        """Search the next section, and return how many windows this process has done."""
        return next(self.steps).done


def fill_store(
    open_scan: Callable[[], Scan],
    load: Callable[..., Detector],
    sections: int,
    settings: Mapping[str, Any],
) -> None:
    """Search all `sections` under a Trainer with these `settings`. The functions must pickle."""
    trainer = make_trainer(
        settings, sections, logger=False, enable_checkpointing=False, use_distributed_sampler=False
    )
    with user_errors():
        trainer.predict(ScanModule(open_scan, load), return_predictions=False)
