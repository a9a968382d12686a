"""A researcher's own parts, each one Python file and one YAML in a folder outside the checkout."""

import csv
import json
import re

import pytest
from conftest import REPO

from rbsam.data.images import write_png
from rbsam.data.simulate import simulate_tile

SMALL = ["reference.image_size=32"]
SCORED = ["image_size=32", "examples=1"]
DEMO = ["data.sites=3", "data.lines=1", "data.tiles=2", "data.tile_size=64"]
# For each part: the settings that choose it, and a sweep over one of its own settings.
PARTS = {
    "score": (["score=mean_gain", *DEMO], "score.floor=-1,0"),
    "reference": (["reference=brightest", "reference.size=2", *DEMO], "reference.size=2,3"),
    "data": (["data=dives"], "data.dives=2,3"),
    "prompt": (["prompt=corners", *DEMO], "prompt.reach=2,4"),
    "backbone": (["backbone=negative", *DEMO], "seed=0,1"),
    "experiment": (["+experiment=cautious", *DEMO], "score.floor=-1,0"),
}


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """The files that docs/extending.md prints, in the working folder."""
    page = (REPO / "docs/extending.md").read_text("utf-8")
    for name, text in re.findall(r"```\w+\n# (mine/\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for dive in range(3):
        grey, wreck = simulate_tile(0, dive, 0, 0, 64)
        write_png(tmp_path / f"dives/{dive}-sonar.png", grey)
        write_png(tmp_path / f"dives/{dive}-truth.png", wreck)
    # Each figure is built from the parts' results. Rendering it is most of a small report's time.
    monkeypatch.setattr("rbsam.report.page._write_figure", lambda folder, plot: str(plot.draw()))
    monkeypatch.chdir(tmp_path)
    return ["--config-dir", "mine"]


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("part", PARTS)
def test_a_part_works_in_select_evaluate_a_sweep_and_the_report(rbsam, tiny, mine, part):
    chosen, sweep = PARTS[part]
    settings = [*mine, *tiny, *SMALL, *chosen]
    selecting = [setting for setting in settings if not setting.startswith("prompt")]
    selection = read(rbsam("select", *selecting) / "selection.json")
    metrics = read(rbsam("evaluate", *settings, *SCORED) / "metrics.json")
    assert list(metrics["models"]) == ["sam", f"b{selection['block']}"]

    if part == "prompt":
        assert metrics["prompt"] == "corners_4"
    elif part == "data":
        assert (selection["data"], metrics["targets"]) == ("dives", 3)
    else:
        plain = read(rbsam("select", *tiny, *SMALL, *DEMO) / "selection.json")
        assert selection["scores"] != pytest.approx(plain["scores"])

    swept = rbsam("evaluate", "-m", *settings, *SCORED, sweep) / "summary.csv"
    key, values = sweep.split("=")
    assert [row[key] for row in csv.DictReader(swept.open())] == values.split(",")

    report = read(rbsam("report", *settings, *SCORED, "measure=none") / "report.json")
    assert f"B{selection['block']}" in report["findings"]["selection"]
    assert "main" in report["findings"]
