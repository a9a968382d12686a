"""Outline shipwrecks in side-scan sonar with a frozen Segment Anything model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rbsam.api import detect, load_predictor, segment, select_block
from rbsam.backbones.backbone import Backbone
from rbsam.data.prompts import Prompt, PromptRule
from rbsam.data.reference import ReferenceSampler
from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError
from rbsam.gtee.score import Score

if TYPE_CHECKING:
    from rbsam.detection.detector import load_detector
    from rbsam.survey.contacts import Contact
    from rbsam.survey.mosaic.build import mosaic
    from rbsam.survey.outlining import IncompleteError
    from rbsam.survey.survey import Survey
    from rbsam.survey.targets import Target

__all__ = [
    "Backbone",
    "Contact",
    "Dataset",
    "IncompleteError",
    "Prompt",
    "PromptRule",
    "ReferenceSampler",
    "Sample",
    "Score",
    "Survey",
    "Target",
    "UserError",
    "detect",
    "load_detector",
    "load_predictor",
    "mosaic",
    "segment",
    "select_block",
]

# These load GDAL or torch, which are slow to import, so each is imported at its first use.
_LAZY = {
    "Contact": "rbsam.survey.contacts",
    "IncompleteError": "rbsam.survey.outlining",
    "Survey": "rbsam.survey.survey",
    "Target": "rbsam.survey.targets",
    "mosaic": "rbsam.survey.mosaic.build",
    "load_detector": "rbsam.detection.detector",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'rbsam' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
