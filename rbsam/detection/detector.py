"""A loaded detector: grey windows in, scored boxes out."""

import hashlib
import os
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import torch

from rbsam.backbones import devices
from rbsam.data.files import user_path
from rbsam.data.source import Source, Window
from rbsam.detection import LOWEST_SCORE
from rbsam.detection.boxes import Finds
from rbsam.detection.features import Extractor
from rbsam.detection.head import SHIPPED, Head, decode, read_head
from rbsam.detection.windows import out_of_window, read_square, to_square
from rbsam.errors import UserError

type PathLike = str | os.PathLike[str]

BATCH = 8  # windows in one pass
HEAD_FILE = "detector.safetensors"  # in a run folder of train_detector


class Detector:
    """Finds wrecks in windows. `load_detector` makes one, and threads may share it.

    A window may have any size, and is resized to a square. It should be at most twice as long as
    it is wide. A wreck is found if it spans a ninth of the window or more, and is boxed and scored
    best if it spans about half. `rbsam.detection.search` covers a whole picture with such windows.

    Attributes:
        identity: Differs between detectors that may give different results.
    """

    def __init__(
        self, extractor: Extractor, head: Head, device: str, precision: str, identity: str
    ) -> None:
        self.extractor, self.head = extractor.to(device), head.to(device)
        self.device, self.precision, self.identity = device, precision, identity

    def find(self, windows: Sequence[np.ndarray], min_score: float = LOWEST_SCORE) -> list[Finds]:
        """The finds in each (H, W) uint8 grey window, with boxes in its own pixel edges."""
        squares = [to_square(window) for window in windows]
        places = [Window(0, 0, *window.shape) for window in windows]
        return self._find(squares, places, min_score, turned=False)

    def look(self, source: Source, windows: Sequence[Window], turned: bool = False) -> list[Finds]:
        """The finds in each of these windows of an input, with boxes in the input's pixel edges.

        With `turned`, the model sees the windows upside down, and so makes other small errors.
        """
        squares = [read_square(source, window) for window in windows]
        return self._find(squares, windows, LOWEST_SCORE, turned)

    @torch.inference_mode()
    def _find(
        self, squares: list[np.ndarray], places: Sequence[Window], min_score: float, turned: bool
    ) -> list[Finds]:
        found = [Finds(np.empty((0, 4)), np.empty(0)) for _ in squares]
        with_content = [index for index, square in enumerate(squares) if np.ptp(square) > 0]
        for indices in batched(with_content, BATCH):
            batch = torch.from_numpy(np.stack([squares[index] for index in indices]))
            batch = batch.flip(1, 2) if turned else batch
            with devices.autocast(torch.device(self.device).type, self.precision):
                features = self.extractor(batch.to(self.device))
            for index, logits, boxes in zip(indices, *self.head(features)):
                fractions, scores = decode(logits, boxes, max(min_score, 1e-6))
                fractions = 1 - fractions[:, [2, 3, 0, 1]] if turned else fractions
                found[index] = Finds(out_of_window(fractions, places[index]), scores)
        return found


def find_head(given: PathLike | None, setting: str = "detector") -> Path:
    """The file of a head: the `given` file or run folder, or else the one in the package."""
    if given in (None, "shipped"):
        return SHIPPED
    path = user_path(str(given))
    path = path / HEAD_FILE if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"{setting}: {path} does not exist.")
    return path


def load_detector(
    head: PathLike | None = None,
    *,
    weights: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Detector:
    """Load a detector. DINOv2's weights are downloaded at the first use.

    Args:
        head: A detector.safetensors from `rbsam train_detector`. None is the one in the package.
        weights: DINOv2's model.safetensors, for a machine without a network.
        device: auto, cpu, gpu, cuda, cuda:N or mps.
        precision: fp32, fp16 or bf16; auto is the fastest that the device has.
    """
    kind = devices.choose_device(device)
    precision = devices.choose_precision("fastest" if precision == "auto" else precision, kind)
    path = find_head(head)
    trained = read_head(path)
    extractor = Extractor(trained.features, trained.features.find_weights(weights))
    identity = f"{hashlib.sha256(path.read_bytes()).hexdigest()[:32]} {precision}"
    return Detector(extractor, trained, device if ":" in device else kind, precision, identity)
