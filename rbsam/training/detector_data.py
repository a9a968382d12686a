"""The detector's training data: windows whose features are computed once and kept on disk."""

import io
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from rbsam.backbones.devices import autocast, choose_precision
from rbsam.detection.boxes import BoxedSource
from rbsam.detection.features import Extractor, Features
from rbsam.store import digest
from rbsam.training.detector_windows import RECIPE_VERSION, WindowDrawer
from rbsam.writing import write_bytes

CHUNK = 32  # windows in one file
PASS = 8  # windows in one pass of the extractor
MOST_BOXES = 32  # in one window
VALIDATION_SHARE, MOST_VALIDATION = 1 / 8, 256  # windows


class StoredWindows(Dataset):
    """The first `count` windows of a drawer, in a folder that more can be added to later."""

    def __init__(self, drawer: WindowDrawer, count: int, folder: Path) -> None:
        self.drawer, self.count, self.folder = drawer, count, folder

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"drawer": None}  # another process only reads, and open files stay here

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor]:
        """A window's features, and its (MOST_BOXES, 4) boxes, of which the unused ones are 0."""
        chunk, row = divmod(number, CHUNK)
        record = np.load(self._path(chunk), mmap_mode="r")[row]
        return torch.tensor(record["features"]), torch.tensor(record["boxes"])

    def missing_chunks(self) -> list[int]:
        """The numbers of the files that are still to be computed."""
        chunks = range(-(-self.count // CHUNK))
        return [chunk for chunk in chunks if not self._path(chunk).is_file()]

    @torch.inference_mode()
    def compute(self, chunk: int, extractor: Extractor) -> None:
        """Draw the windows of one file, and store their features."""
        drawn = [self.drawer.draw(chunk * CHUNK + row) for row in range(CHUNK)]
        windows = torch.from_numpy(np.stack([grey for grey, _ in drawn]))
        device = next(extractor.parameters()).device
        with autocast(device.type, choose_precision("fastest", device.type)):
            parts = [extractor(part.to(device)).cpu() for part in windows.split(PASS)]
        features = torch.cat(parts)
        fields = [("features", "f2", features.shape[1:]), ("boxes", "f4", (MOST_BOXES, 4))]
        records = np.zeros(CHUNK, fields)
        records["features"] = features.numpy()
        for row, (_, boxes) in enumerate(drawn):
            records["boxes"][row, : len(boxes)] = boxes[:MOST_BOXES]
        content = io.BytesIO()
        np.save(content, records)
        write_bytes(self._path(chunk), content.getvalue())

    def _path(self, chunk: int) -> Path:
        return self.folder / f"{chunk}.npy"


class WindowsDataModule(LightningDataModule):
    """Serves the stored features of training and validation windows.

    Args:
        train, val: The pictures that the windows are drawn from.
        identity: A digest of those pictures, their boxes and the extractor's weights.
        features: What to extract.
        weights: The extractor's weights.
        cache: The folder under which the features are kept.
        device: Where they are extracted.
        windows: How many training windows there are. Each takes 0.4 MB of disk.
        batch_size: Windows in an optimiser step, in each process.
        seed: Draws the windows.
    """

    def __init__(
        self,
        train: Sequence[BoxedSource],
        val: Sequence[BoxedSource],
        identity: str,
        features: Features,
        weights: Path,
        cache: Path,
        device: str = "cpu",
        windows: int = 6144,
        batch_size: int = 8,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.features, self.weights, self.device = features, weights, device
        self.batch_size, self.seed = batch_size, seed
        self.identity = digest(RECIPE_VERSION, identity, asdict(features), seed)
        self.folder = cache / "detector-features" / self.identity
        self.train = StoredWindows(WindowDrawer(train, seed), windows, self.folder / "train")
        val_windows = min(max(CHUNK, round(windows * VALIDATION_SHARE)), MOST_VALIDATION)
        self.val = StoredWindows(WindowDrawer(val, seed), val_windows, self.folder / "val")

    def prepare_data(self) -> None:
        """Compute the features that are not stored yet."""
        missing = []
        for part in (self.val, self.train):
            missing += [(part, chunk) for chunk in part.missing_chunks()]
        if missing:
            extractor = Extractor(self.features, self.weights).to(self.device)
            progress = tqdm(missing, "Features", unit="window", unit_scale=CHUNK, disable=None)
            for part, chunk in progress:
                part.compute(chunk, extractor)

    def train_dataloader(self) -> DataLoader:
        """The training windows, in a new seeded order in each epoch."""
        order = torch.Generator().manual_seed(self.seed)
        return DataLoader(self.train, self.batch_size, shuffle=True, generator=order)

    def val_dataloader(self) -> DataLoader:
        """The validation windows."""
        return DataLoader(self.val, self.batch_size)
