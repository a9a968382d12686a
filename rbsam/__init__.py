"""Outline shipwrecks in side-scan sonar with a frozen Segment Anything model."""

lazy from rbsam.api import detect, load_predictor, segment, select_block
lazy from rbsam.backbones.backbone import Backbone
lazy from rbsam.data.prompts import Prompt, PromptRule
lazy from rbsam.data.reference import ReferenceSampler
lazy from rbsam.data.samples import Dataset, Sample
lazy from rbsam.detection.detector import load_detector
lazy from rbsam.errors import UserError
lazy from rbsam.gtee.score import Score
lazy from rbsam.survey.contacts import Contact
lazy from rbsam.survey.mosaic.build import mosaic
lazy from rbsam.survey.outlining import IncompleteError
lazy from rbsam.survey.survey import Survey
lazy from rbsam.survey.targets import Target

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
