"""Pictures of sonar images: with predictions in the paper's colours, or many side by side."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rbsam.data.prompts import Example, tight_box
from rbsam.data.samples import Sample

MISSED, EXTRA, OVERLAP = (0, 255, 255), (255, 0, 255), (255, 255, 255)
OPACITY = 0.6
PANEL = 360  # pixels along a panel's side
CAPTION = 26  # pixels of height for the text above it
THUMBNAIL, COLUMNS, MOST_THUMBNAILS = 200, 5, 100


def overlay(grey: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Colour grey (H, W) by two masks: (H, W, 3) uint8, missed cyan, extra magenta, both white."""
    colours = np.array([(0, 0, 0), MISSED, EXTRA, OVERLAP], np.float32)[truth + 2 * predicted]
    alpha = (truth | predicted)[..., None] * np.float32(OPACITY)
    return (grey[..., None] * (1 - alpha) + colours * alpha).round().astype(np.uint8)


def comparison(example: Example) -> Image.Image:
    """Draw the image, its ground truth and each prediction, side by side, around the box."""
    rows, columns = _view(example)
    grey, truth = example.grey[rows, columns], example.truth[rows, columns]
    nothing = np.zeros_like(truth)
    panels = {
        "Image": overlay(grey, nothing, nothing),
        "Ground truth": overlay(grey, truth, nothing),
    }
    for model, mask in example.predictions.items():
        iou = 100 * (mask & example.truth).sum() / (mask | example.truth).sum()
        panels[f"{model.upper()}, IoU {iou:.1f}%"] = overlay(grey, truth, mask[rows, columns])

    scale = PANEL / max(grey.shape)
    width, height = (max(1, round(side * scale)) for side in grey.shape[::-1])
    corners = (
        (np.reshape(example.box, (2, 2)) + 0.5 - (columns.start, rows.start)) * scale / rows.step
    )
    sheet = Image.new("RGB", (len(panels) * (PANEL + 4) - 4, height + CAPTION), "white")
    for index, (caption, pixels) in enumerate(panels.items()):
        panel = Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR)
        if index >= 2:
            ImageDraw.Draw(panel).rectangle(corners.ravel().tolist(), outline="white", width=2)
        left = index * (PANEL + 4)
        sheet.paste(panel, (left, CAPTION))
        ImageDraw.Draw(sheet).text((left + 2, 4), caption, "black", ImageFont.load_default(16))
    return sheet


def contact_sheet(samples: Sequence[Sample]) -> Image.Image:
    """Draw the first images, small, each under the end of its name."""
    shown, side = samples[:MOST_THUMBNAILS], THUMBNAIL + CAPTION
    sheet = Image.new("L", (COLUMNS * side, math.ceil(len(shown) / COLUMNS) * side), "white")
    for index, sample in enumerate(shown):
        left, top = index % COLUMNS * side, index // COLUMNS * side
        picture = Image.fromarray(sample.grey())
        picture.thumbnail((THUMBNAIL, THUMBNAIL))
        sheet.paste(picture, (left, top + CAPTION))
        ImageDraw.Draw(sheet).text((left + 2, top + 10), sample.name[-34:], "black")
    return sheet


def _view(example: Example) -> tuple[slice, slice]:
    """A square around the box and all masks, with a margin, as far as the image allows."""
    drawn = tight_box(np.logical_or.reduce([example.truth, *example.predictions.values()]))
    points = np.reshape([example.box, drawn], (4, 2))[:, ::-1]  # (y, x)
    low, high = points.min(axis=0), points.max(axis=0)
    side = np.minimum(max(64, int(1.4 * (high - low).max())), example.grey.shape)
    start = np.clip(((low + high - side) / 2).round().astype(int), 0, example.grey.shape - side)
    step = max(1, side.max() // (4 * PANEL))  # a panel cannot show more
    return slice(start[0], start[0] + side[0], step), slice(start[1], start[1] + side[1], step)
