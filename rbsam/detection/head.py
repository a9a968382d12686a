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

from rbsam.detection.boxes import Finds, iou, join
from rbsam.detection.features import CELLS, Features
from rbsam.errors import UserError
from rbsam.writing import write_bytes

FORMAT_VERSION = 2  # of a head's file
SHIPPED = Path(__file__).with_name("head.safetensors")
DILATIONS = (1, 2, 4, 1)  # with these, a cell in the middle sees the whole window
SAME_BOX = 0.45  # cells whose boxes have a higher IoU see the same wreck
MOST_FINDS = 20  # in one window
MIDDLE = 0.35  # of a box's half sides: the spread of the cells whose mean score it gets
LEAST_HALF_SIDE = 0.6 / CELLS  # a thinner box counts as this thick, so that it holds a cell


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
        self.convolutions.to(memory_format=torch.channels_last)
        self.predict = nn.Linear(width, 5)
        self.predict.weight.data.mul_(0.1)
        self.predict.bias.data = torch.tensor([-4.0, 1.0, 1.0, 1.0, 1.0])  # wrecks are rare

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (B, N) and boxes (B, N, 4) for the N cells of features (B, CELLS, CELLS, C).

        The boxes are in fractions of the window's side.
        """
        x = self.narrow(features.float())
        for norm, convolution in zip(self.norms, self.convolutions):
            x = x + convolution(F.gelu(norm(x)).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        outputs = self.predict(F.gelu(self.norms[-1](x))).float()
        logits, left, up, right, down = outputs.unbind(-1)  # each (B, CELLS, CELLS)
        reaches = [
            -run_length(left, dim=2),
            -run_length(up, dim=1),
            run_length(right.flip(2), dim=2).flip(2),
            run_length(down.flip(1), dim=1).flip(1),
        ]
        offsets = torch.stack(reaches, dim=-1).flatten(1, 2) / CELLS
        return logits.flatten(1), cell_centres(x.device).tile(2) + offsets


def run_length(logits: Tensor, dim: int) -> Tensor:
    """How many cells a wreck is expected to go on for, from each cell back along `dim`.

    Each logit says only whether the wreck goes on past its own cell. So a cell at a wreck's edge
    ends the boxes of all cells behind it, and no cell has to judge a long distance.
    """
    goes_on = F.logsigmoid(logits)
    so_far = goes_on.cumsum(dim)
    # The sum, over all earlier cells, of the chance that the wreck goes on through all up to there.
    return (so_far + (goes_on - so_far).logcumsumexp(dim)).exp()


def cell_centres(device: torch.device) -> Tensor:
    """The x and y (N, 2) of the cells, row by row, in fractions of the window's side."""
    steps = (torch.arange(CELLS, device=device) + 0.5) / CELLS
    return torch.cartesian_prod(steps, steps).flip(1)


def decode(logits: Tensor, boxes: Tensor, min_score: float) -> Finds:
    """One window's finds, from its cells' logits (N,) and boxes (N, 4).

    The cells that see one wreck vote on its box. Its score is the geometric mean of their best
    score and of the mean score in the box's middle, since a lone cell is often mistaken.
    """
    cell_boxes = boxes.clamp(0, 1).cpu().double().numpy()
    cell_scores = logits.sigmoid().cpu().double().numpy()
    centres = cell_centres(torch.device("cpu")).double().numpy()
    # A cell's vote on an edge counts for more if the cell is sure, and near that edge.
    distances = np.abs(cell_boxes - np.tile(centres, 2)) + 1 / CELLS
    votes = (cell_scores[:, None] / distances) ** 2  # (N, 4)
    is_open = cell_scores >= min_score
    found: list[Finds] = []
    while is_open.any() and len(found) < MOST_FINDS:
        best = np.argmax(cell_scores * is_open)
        agrees = is_open & (iou(cell_boxes[best], cell_boxes) > SAME_BOX)
        agrees[best] = True
        box = np.average(cell_boxes[agrees], axis=0, weights=votes[agrees])
        score = np.sqrt(cell_scores[best] * _mean_in_middle(box, centres, cell_scores))
        if score >= min_score:
            found.append(Finds(box[None], score[None]))
        is_open &= ~agrees
    return join(found)


def _mean_in_middle(box: np.ndarray, centres: np.ndarray, scores: np.ndarray) -> np.float64:
    """The mean of the cells' (N,) scores, weighted by their nearness to a (4,) box's centre."""
    half_sides = np.maximum((box[2:] - box[:2]) / 2, LEAST_HALF_SIDE)
    offsets = (centres - (box[:2] + box[2:]) / 2) / half_sides
    nearness = np.exp(-np.square(offsets).sum(axis=1) / (2 * MIDDLE**2))
    return np.average(scores, weights=nearness)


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
        if record["format_version"] < FORMAT_VERSION:
            raise UserError(f"{path} is from before the first release of detect. Train it again.")
        head = Head(Features.from_settings(record["features"]), record["width"])
        head.load_state_dict(load_file(path))
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{path} is damaged, or is not a detector from train_detector.") from error
    return head.eval()
