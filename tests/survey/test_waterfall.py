"""The command `waterfall`, and what the commands say of other sonar formats."""

import numpy as np
from PIL import Image
from survey.faulty_lines import (
    assert_is_the_wreck,
    whole,
)
from survey.samples import write_xtf

from rbsam.sonar import parts
from rbsam.sonar.line import SonarLine


def test_a_long_line_is_drawn_in_parts_that_take_boxes(rbsam, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "MAX_PINGS_IN_PICTURE", 70)
    line = write_xtf(tmp_path / "a.xtf")
    folder = rbsam("waterfall", f"input={line}", "xtf.altitude=7", "input_crs=EPSG:4326")
    pictures = [np.asarray(Image.open(folder / f"a_from_ping_{top}.png")) for top in (0, 70, 140)]
    assert np.array_equal(np.vstack(pictures), whole(SonarLine(line)))
    labels = tmp_path / "a_from_ping_70.txt"
    labels.write_text("0 0.7 0.45 0.1 0.9\n")  # YOLO, in shares of the part's width and height
    assert_is_the_wreck(line, box=labels)


def test_a_users_picture_is_never_replaced(refusal, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    write_xtf(data / "a.xtf", pings=5)
    write_xtf(data / "b.xtf", pings=5)
    (data / "a.png").write_text("mine")
    assert "a.png already exists" in refusal("waterfall", f"input={data}", f"hydra.run.dir={data}")
    assert (data / "a.png").read_text() == "mine"
    assert (data / "b.png").exists()


def test_other_formats_are_named(rbsam, refusal, tmp_path, capsys):
    data = tmp_path / "data" / "R00001"
    data.mkdir(parents=True)
    names = ["a.jsf", "b.SL2", "c.sl3", "d.RSD", "R00001.DAT", "R00001/B002.SON"]
    for name in [*names, "tides.dat"]:
        (data.parent / name).write_bytes(bytes(64))
    for job, key in (("waterfall", "input"), ("select", "data.root")):
        settings = ["data=folder"] if job == "select" else []
        message = refusal(job, *settings, f"{key}={data}")
        assert "B002.SON is a Humminbird" in message and "export it as XTF" in message
    assert "JSF" in refusal("segment", f"input={data.parent / 'a.jsf'}", "box=[0,0,9,9]")

    write_xtf(data.parent / "a.xtf", pings=5)
    assert (rbsam("waterfall", f"input={data.parent}") / "a.png").exists()
    printed = capsys.readouterr().out
    assert printed.count("export it as XTF") == len(names)
    assert "tides" not in printed
