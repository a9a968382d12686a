"""A GPU against the CPU. Without one, the CPU takes the GPU's code path."""

import csv

import numpy as np
import pytest
import torch

CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEMO = ["data.sites=2", "data.tile_size=256", "image_size=272", "repeat=selected", "examples=0"]


def measured(folder):
    """Components (row, [g_local, D, M]) and counts (row, [tp, fp, fn])."""
    tables = [
        csv.reader((folder / f"{n}.csv").read_text().splitlines()) for n in ("components", "counts")
    ]
    return [np.array([row[-3:] for row in list(rows)[1:]], float) for rows in tables]


@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "fp32", 1e-4),
        pytest.param("gpu", "fp32", 1e-4, marks=CUDA),
        pytest.param("gpu", "fp16", 1e-2, marks=CUDA),
    ],
)
def test_the_gpu_agrees(rbsam, tiny, request, tmp_path, monkeypatch, device, precision, tolerance):
    settings = ["evaluate", *tiny, *DEMO, "views=[{size:64,margin:1}]"]
    components, counts = measured(rbsam(*settings, "trainer=cpu"))
    request.getfixturevalue("gpu_path")
    monkeypatch.setattr("rbsam.measure.frozen.GPU_PIXELS", 2**20)  # several batches
    other = [f"trainer={device}", f"precision={precision}", f"cache_dir={tmp_path}/other"]
    its_components, its_counts = measured(rbsam(*settings, *other))
    assert its_components == pytest.approx(components, abs=tolerance)
    assert np.abs(its_counts - counts).sum() <= 10 * tolerance * counts.sum()
