"""Outline shipwrecks in side-scan sonar with a frozen Segment Anything model."""

from rbsam.api import load_predictor, segment, select_block
from rbsam.errors import UserError
from rbsam.gtee.score import Score

__all__ = ["Score", "UserError", "load_predictor", "segment", "select_block"]
