"""The tutorial's commands, as they are written."""

import csv
import re
import shlex
from pathlib import Path

import shapely
from survey.samples import GEOD

from rbsam import Survey
from rbsam.survey.targets import EDGES

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text("utf-8")


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_the_tutorial_leads_to_every_file_that_it_names(rbsam, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The app would serve for ever. tests/app opens a run of segment in it.
    for command in re.findall(r"^rbsam (?!app).*", TUTORIAL, re.MULTILINE):
        _, job, *settings = shlex.split(command)
        rbsam(job, *settings, *([*tiny, "image_size=64"] if job == "segment" else []))

    written = {path.name for path in tmp_path.rglob("*")}
    named = re.findall(r"`([\w/]+(?:\.\w+|/))`", TUTORIAL)
    assert {Path(name).name for name in named} <= written
    assert len(rows(tmp_path / "results/targets.csv")) == len(rows(tmp_path / "sample/boxes.csv"))
    assert "simulated" in (tmp_path / "results/contacts.html").read_text("utf-8")

    # The tiny model's outlines are noise, so the boxes themselves are checked against the truth.
    truth = {row["name"]: row for row in rows(tmp_path / "sample/truth.csv")}
    with Survey(tmp_path / "sample/lines") as survey:
        for row in rows(tmp_path / "sample/boxes.csv"):
            box = shapely.box(*(int(row[edge]) for edge in EDGES))
            position, wreck = survey.measure(box, row["image"]).position, truth[row["name"]]
            assert GEOD.inv(*position, float(wreck["longitude"]), float(wreck["latitude"]))[2] < 3
