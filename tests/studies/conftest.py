"""The benchmark's synthetic tables, at a size that is quick."""

import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="session")
def synthetic():
    with patch.object(sys, "path", [*sys.path, str(BENCHMARKS)]):
        return runpy.run_path(str(BENCHMARKS / "studies.py"))["synthetic_evidence"]


@pytest.fixture(scope="session")
def evidence(synthetic):
    return synthetic(images=130, targets=90, sites=6)
