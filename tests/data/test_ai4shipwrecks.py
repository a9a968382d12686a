import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from rbsam.data import ai4shipwrecks
from rbsam.data.ai4shipwrecks import ai4shipwrecks_samples, compare_with_paper
from rbsam.data.images import write_png
from rbsam.data.samples import Dataset, Sample
from rbsam.data.tiling import cut_tiles, tile_starts

# The strips' heights, at a width of 216, and their numbers of tiles.
STRIPS = {
    "train/DM_Wilson_01": (420, 4),
    "train/DM_Wilson_02": (316, 3),
    "train/EB_Allen_01": (216, 1),
    "train/EB_Allen_02": (13, 0),
    "test/Barge_No_1_01": (100, 1),
    "test/Viator_01": (217, 2),
}


@pytest.fixture
def download(tmp_path):
    root, rng = tmp_path / "download" / "AI4Shipwrecks", np.random.default_rng(0)
    for name, (height, _) in (STRIPS | {"extras/terrain/Sand_01": (300, 0)}).items():
        label = np.zeros((height, 216), np.uint8)
        label[20:60, 50:90] = 1
        part, _, strip = name.rpartition("/")
        write_png(
            root / part / "images" / f"{strip}.png",
            rng.integers(256, size=label.shape, dtype=np.uint8),
        )
        write_png(root / part / "labels" / f"{strip}.png", label)
    (root / "train/images/._DM_Wilson_01.png").write_text("clutter")
    return root


def test_the_real_strip_sizes_give_the_papers_counts(shared):
    with (shared / "data/ai4shipwrecks/strips.csv").open() as file:
        samples = [
            Sample(f"{row['filename']}{start}", None, Path(), row["site"], row["filename"])
            for row in csv.DictReader(file)
            for start in tile_starts(int(row["height"]), int(row["width"]))
        ]
    counted = "4261 tiles (paper: 4261), 258 groups (paper: 258), 25 sites (paper: 25)"
    assert counted in compare_with_paper(samples)[0]
    folds = Dataset("", samples, folds_by="group").folds()
    assert set(Counter(folds.values()).values()) == {852, 853}
    assert len({(sample.group, folds[sample.name]) for sample in samples}) == 258


def test_tiles_are_bilinear_without_antialiasing():
    strip = np.random.default_rng(0).integers(256, size=(1800, 1728), dtype=np.uint8)
    padded = torch.tensor(np.pad(strip, [(0, 28), (0, 0)])).float()
    for tile, start in zip(cut_tiles(strip), (0, 100), strict=True):
        expected = F.interpolate(padded[None, None, start : start + 1728], 1024, mode="bilinear")
        assert np.abs(tile - expected[0, 0].numpy()).max() <= 0.501


def test_zip_and_folder_give_the_same_tiles_and_only_lost_ones_are_cut_again(
    download, tmp_path, monkeypatch
):
    archive = Path(shutil.make_archive(tmp_path / "AI4Shipwrecks", "zip", download.parent))
    samples = ai4shipwrecks_samples(archive, tmp_path / "cache", 64)
    assert Counter(s.group for s in samples) == {
        Path(k).name: n for k, (_, n) in STRIPS.items() if n
    }
    assert (samples[0].name, samples[0].site) == ("Barge_No_1_01_0.png", "Barge_No_1")
    assert [s.wreck_pixels > 0 for s in samples if s.group == "Viator_01"] == [True, False]

    written = []
    monkeypatch.setattr(ai4shipwrecks, "write_png", lambda path, _: written.append(path))
    samples[0].path.unlink()
    assert ai4shipwrecks_samples(download, tmp_path / "cache", 64) == samples
    assert written == [samples[0].path, samples[0].mask]


def test_one_command_goes_from_the_download_to_five_folds(rbsam, tiny, download, capsys):
    data = ["data=ai4shipwrecks", f"data.root={download}", "data.tile_size=64"]
    folder = rbsam("evaluate", *tiny, *data, "image_size=64")
    metrics = json.loads((folder / "metrics.json").read_text())
    assert (metrics["images"], metrics["empty_images"]) == (11, 6)
    assert len(metrics["models"]["sam"]["best"]["folds"]) == 5
    assert json.loads((folder / "selection.json").read_text())["images"] == 11 - 4
    assert "11 tiles (paper: 4261)" in capsys.readouterr().out


def test_without_the_data_the_message_says_where_to_get_it(refusal, tmp_path):
    (tmp_path / "half.zip").write_bytes(b"PK\x03\x04 and no more")
    for root in ("null", tmp_path / "absent.zip", tmp_path / "half.zip", tmp_path):
        assert "10.7302/dmf4-x492" in refusal("select", "data=ai4shipwrecks", f"data.root={root}")
