"""The benchmark's synthetic tables, at a size that is quick."""

import runpy
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="session")
def synthetic():
    return runpy.run_path(str(BENCHMARKS / "studies.py"))["synthetic_inputs"]


@pytest.fixture(scope="session")
def inputs(synthetic):
    return synthetic(images=130, targets=90, sites=6)
