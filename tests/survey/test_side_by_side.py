"""Boxes that are outlined side by side give what they give in turn."""

import threading

import numpy as np
import pytest
import torch
from survey.samples import BOX, bright, model, seabed, write_tiff

from rbsam.data.boxes.annotation import Annotation, rectangle
from rbsam.data.rasters import Raster
from rbsam.survey.survey import Survey

FILES, WORKERS = 24, 3


@pytest.fixture
def survey(tmp_path):
    for number in range(FILES):
        write_tiff(tmp_path / f"{number:02}.tif", np.roll(seabed(), number % 8, axis=1))
    with Survey(tmp_path) as opened:
        yield opened


def outline_all(survey, monkeypatch, count, outliner=bright):
    monkeypatch.setattr("rbsam.survey.outlining.worker_count", lambda *_: count)
    boxes = [Annotation(name, rectangle(np.array(BOX)), image=name) for name in survey.inputs * 2]
    return survey.outline(boxes, model(outliner))


def test_the_targets_and_their_order_are_the_same(survey, monkeypatch):
    cores = torch.get_num_threads()
    in_turn = outline_all(survey, monkeypatch, 1)
    together = threading.Barrier(WORKERS, timeout=60)  # it breaks unless all of them are at work

    def bright_together(view, box):
        together.wait()
        return bright(view, box)

    side_by_side = outline_all(survey, monkeypatch, WORKERS, bright_together)
    assert [target.fields for target in side_by_side] == [target.fields for target in in_turn]
    assert len(in_turn) == 2 * FILES and torch.get_num_threads() == cores


def test_only_a_few_files_are_open_at_a_time(survey, monkeypatch):
    rasters = [survey.source(name) for name in survey.inputs]
    open_counts, values = [], Raster.values

    def counting(self, window, shape):
        open_counts.append(sum(raster.picture._dataset is not None for raster in rasters))
        return values(self, window, shape)

    monkeypatch.setattr(Raster, "values", counting)
    outline_all(survey, monkeypatch, WORKERS)
    assert 0 < max(open_counts) <= WORKERS + 2
