"""The real ViT-B on real sonar, against a separate implementation's values."""

import csv

import numpy as np
import pytest
import torch

from rbsam.backbones.backbone import as_backbone
from rbsam.backbones.checkpoints import find_checkpoint
from rbsam.backbones.loading import load_model
from rbsam.data.folder import folder_samples
from rbsam.data.reference import reference_pool
from rbsam.data.samples import Dataset
from rbsam.gtee.score import Score
from rbsam.gtee.selection import select
from rbsam.measure.components import MeasureComponents
from rbsam.measure.counts import MeasureCounts
from rbsam.measure.labelled import read_labelled
from rbsam.measure.measurement import MeasuringContext
from rbsam.store import Store
from rbsam.tables import Components


@pytest.fixture(scope="module")
def vit_b(shared, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("cache"))
    checkpoint = find_checkpoint(store, as_backbone("vit_b"))
    return MeasuringContext(store, checkpoint, precision="fp32")


@pytest.fixture(scope="module")
def klsg(shared):
    """The pool, and its expected (image, block, [g_local, D, M])."""
    pool = reference_pool(Dataset("klsg", folder_samples(shared / "data/klsg-256")))
    with (shared / "expected/klsg-256-components.csv").open() as file:
        rows = list(csv.reader(file))[1:]
    assert [sample.name for sample in pool] == [row[0] for row in rows[::12]]
    return pool, np.array([row[2:] for row in rows], float).reshape(-1, 12, 3)


def test_components(vit_b, klsg):
    pool, expected = klsg
    chosen = [0, 8, 11, 38]  # in the last three, rounding decides which contrasts are positive
    table = MeasureComponents(vit_b, [pool[i] for i in chosen]).run()
    measured = np.stack([table.g_local, table.D, table.M], axis=-1)
    np.testing.assert_allclose(measured, expected[chosen], atol=1e-4, rtol=0)


def test_r100_selects_b2_in_a_near_tie(klsg):
    selection = select(Components(np.arange(100), *np.moveaxis(klsg[1][:100], -1, 0)), Score())
    assert selection.ranking[:3] == [2, 5, 1]
    assert selection.scores[[2, 5, 1]] == pytest.approx([0.1343, 0.1253, 0.1140], abs=1e-4)
    assert "near tie" in selection.cautions()[0]


def test_counts(vit_b, shared):
    dataset = Dataset("val", folder_samples(shared / "data/marine-debris/val"), classes=True)
    images = [i for i in read_labelled(vit_b.store, dataset) if "-1131" in i.sample.name]
    with (shared / "expected/marine-debris-val-counts.csv").open() as file:
        expected = {tuple(row[:4]): row[4:] for row in csv.reader(file)}
    rows = list(MeasureCounts(vit_b, images, [(), (1,)]).run().rows())
    assert len(rows) == 12
    for image, target, model, _, rule, *counts in rows:
        wanted = np.array(expected[image, str(target), model, rule], int)
        assert np.abs(wanted - counts).max() <= 0.005 * wanted.sum()


def test_embedding_equals_stock(vit_b, klsg):
    model = load_model(vit_b.checkpoint)
    image = model.inputs([torch.from_numpy(model.backbone.resize(klsg[0][1].grey(), 1024))], 1024)
    encoder = model.image_encoder
    torch.testing.assert_close(encoder(image).terminal, encoder.vit(image), atol=1e-4, rtol=0)
