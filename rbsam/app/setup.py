"""What the app is started with. Its worker processes each get a copy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rbsam.detection import MIN_SCORE
lazy from rbsam.detection.detector import Detector
lazy from rbsam.outline.predictor import Predictor

# A dataclass evaluates its fields' annotations, which would import torch. Aliases stay unevaluated.
type PredictorLoader = Callable[[], Predictor]
type DetectorLoader = Callable[[], Detector]

READING = ("input_crs", "pixel_size", "band", "polarity", "xtf", "output_crs")


@dataclass(frozen=True)
class Setup:
    """The app's settings.

    Attributes:
        input: The survey's file or folder.
        project: The folder that keeps the review.
        load_predictor, load_detector: Called in the worker processes, so they must pickle.
        reading: The keywords for `Survey`, which READING lists.
        results: An earlier run's folder, whose targets are added for review.
        min_score, min_size: As for `rbsam.detect`.
        cache_dir: The store's folder, if not the usual one.
        basemap: The address of a base map's tiles, with {z}, {x} and {y} in it.
    """

    input: Path
    project: Path
    load_predictor: PredictorLoader
    load_detector: DetectorLoader
    reading: Mapping[str, Any] = field(default_factory=dict)
    results: Path | None = None
    min_score: float = MIN_SCORE
    min_size: float | None = None
    cache_dir: str | None = None
    basemap: str | None = None
