"""What a release has stored opens, whole, in this one. write_release.py makes each archive."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import torch

import rbsam as package

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def commands(request, tmp_path, monkeypatch):
    """Unpack a release's files into the working folder, and return the commands that wrote them."""
    shutil.unpack_archive(request.param, tmp_path / "release")
    monkeypatch.chdir(tmp_path / "release")
    return json.loads(Path("commands.json").read_text())


def rows(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_store_gives_the_same_results_without_running_a_model(rbsam, commands, model_runs):
    tables = {"selected": "components.csv", "scored": "counts.csv", "fused": "counts.csv"}
    for folder, table in tables.items():
        assert rows(rbsam(*commands[folder]) / table) == rows(Path(folder, table))
    assert not model_runs


def test_an_adapter_gives_the_counts_that_it_gave(rbsam, commands):
    settings = [setting for setting in commands["trained"][1:] if setting != "epochs=1"]
    folder = rbsam("evaluate", *settings, "repeat=none", "adapter=trained", "cache_dir=empty")
    now, then = rows(folder / "counts.csv"), rows("trained/counts.csv")
    assert [row["model"] for row in now] == [row["model"] for row in then]
    for new, old in zip(now, then):
        for count in ("tp", "fp", "fn"):  # another processor may round a pixel the other way
            assert int(new[count]) == pytest.approx(int(old[count]), abs=3)


def test_training_goes_on_from_a_checkpoint(rbsam, commands):
    before = torch.load("trained/last.ckpt", weights_only=True)
    folder = rbsam(*commands["trained"], "epochs=2", "resume=trained")
    after = torch.load(folder / "last.ckpt", weights_only=True)
    assert after["global_step"] == 2 * before["global_step"] > 0
    first_state = [file["optimizer_states"][0]["state"][0] for file in (before, after)]
    assert first_state[1]["step"] == 2 * first_state[0]["step"]


def test_a_result_folder_opens_with_its_targets(commands):
    targets = package.Survey("survey").read("outlined")
    stored = {row["name"]: row for row in rows("outlined/targets.csv")}
    assert {target.name for target in targets} == set(stored) == {"Barge", "Tug"}
    for target in targets:
        row = stored[target.name]
        assert (
            target.in_pixels.area == pytest.approx(float(row["area_px"])) and row["area_px"] != "0"
        )
        for column in ("longitude", "latitude", "length_m", "width_m", "length_px", "quality"):
            assert getattr(target, column) == (float(row[column]) if row[column] else None)
