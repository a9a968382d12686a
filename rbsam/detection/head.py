"""The detector's trained part: a few convolutions that give each cell a score and a box."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from rbsam.detection.boxes import Finds, iou
from rbsam.detection.features import CELLS, Features
from rbsam.errors import UserError
from rbsam.writing import write_bytes

FORMAT_VERSION = 1  # of a head's file
SHIPPED = Path(__file__).with_name("head.safetensors")
DILATIONS = (1, 2, 4, 1)  # with these, a cell in the middle sees the whole window
SAME_BOX = 0.45  # cells whose boxes have a higher IoU see the same wreck
MOST_FINDS = 20  # in one window


class Head(nn.Module):
    """Turns the features of windows into a score and a box for each cell.

    Args:
        features: What it reads.
        width: The channels of its convolutions.
    """

    def __init__(self, features: Features, width: int = 64) -> None:
        super().__init__()
        self.features, self.width = features, width
        self.narrow = nn.Linear(features.channels, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(len(DILATIONS) + 1))
        self.convolutions = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
            for dilation in DILATIONS
        )
        self.predict = nn.Linear(width, 5)
        self.predict.weight.data.mul_(0.1)
        self.predict.bias.data = torch.tensor([-4.0, -1.5, -1.5, -1.5, -1.5])  # wrecks are rare

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (B, N) and boxes (B, N, 4) for the N cells of features (B, CELLS, CELLS, C).

        The boxes are in fractions of the window's side.
        """
        x = self.narrow(features.float())
        for norm, convolution in zip(self.norms, self.convolutions):
            x = x + convolution(F.gelu(norm(x)).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        outputs = self.predict(F.gelu(self.norms[-1](x))).flatten(1, 2).float()
        reach = outputs[..., 1:].clamp(max=1).exp()  # from a cell's centre to the four sides
        centres = cell_centres(x.device)
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=-1)
        return outputs[..., 0], boxes


def cell_centres(device: torch.device) -> Tensor:
    """The x and y (N, 2) of the cells, row by row, in fractions of the window's side."""
    steps = (torch.arange(CELLS, device=device) + 0.5) / CELLS
    return torch.cartesian_prod(steps, steps).flip(1)


def decode(logits: Tensor, boxes: Tensor, min_score: float) -> Finds:
    """One window's finds, from its cells' logits (N,) and boxes (N, 4).

    The cells that see one wreck give it their best score and the weighted mean of their boxes.
    """
    cells = Finds(boxes.clamp(0, 1).cpu().double().numpy(), logits.sigmoid().cpu().double().numpy())
    cells = cells.take(cells.scores >= min_score)
    found: list[np.ndarray] = []
    scores = []
    while len(cells.scores) and len(found) < MOST_FINDS:
        best = cells.scores.argmax()
        agrees = iou(cells.boxes[best], cells.boxes) > SAME_BOX
        agrees[best] = True
        found.append(np.average(cells.boxes[agrees], axis=0, weights=cells.scores[agrees] ** 2))
        scores.append(cells.scores[best])
        cells = cells.take(~agrees)
    return Finds(np.reshape(found, (-1, 4)), np.array(scores))


def write_head(path: Path, head: Head, training: dict[str, Any]) -> None:
    """Save a head as safetensors, with the facts of its `training`."""
    record = {
        "format_version": FORMAT_VERSION,
        "features": asdict(head.features),
        "width": head.width,
        "training": training,
    }
    tensors = {name: value.cpu().contiguous() for name, value in head.state_dict().items()}
    write_bytes(path, save(tensors, {"rbsam_detector": json.dumps(record)}))


def read_head(path: Path) -> Head:
    """The head in a file that `write_head` wrote, in evaluation mode."""
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["rbsam_detector"])
        if record["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{path} has format {record['format_version']}; it needs a newer rbsam."
            )
        head = Head(Features.from_settings(record["features"]), record["width"])
        head.load_state_dict(load_file(path))
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{path} is damaged, or is not a detector from train_detector.") from error
    return head.eval()
