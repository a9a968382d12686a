"""A run that is stopped loses nothing, and `resume=` completes it."""

import csv
import json
import shutil
import signal
from itertools import count

import pytest
from survey.samples import seabed, write_tiff
from survey.test_survey import layer

from rbsam.survey.results import ResultFolder

BOXES = """image,x_min,y_min,x_max,y_max,note
a,170,130,230,170,one
a,10,10,60,50,"two
lines"
b,170,130,230,170,three
b,175,135,225,165,four
"""


@pytest.fixture
def command(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in ${x}").mkdir()
    for name in "ab":
        write_tiff(tmp_path / f"in ${{x}}/{name}.tif", seabed())
    (tmp_path / "b.csv").write_text(BOXES)
    return ["segment", *tiny, "image_size=32", "input=in ${x}", "boxes=b.csv"]


@pytest.fixture
def stop(rbsam, command, tmp_path, monkeypatch):
    """Send a signal at the fourth target. `killed` is the folder as SIGKILL would leave it."""

    def run(number=signal.SIGINT):
        calls, add = count(1), ResultFolder.add

        def stopping(self, target, overlay):
            if next(calls) == 4:
                shutil.copytree(tmp_path / "run0", tmp_path / "killed")
                signal.raise_signal(number)
            add(self, target, overlay)

        monkeypatch.setattr(ResultFolder, "add", stopping)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may mute it
        with pytest.raises(SystemExit) as stopped:
            rbsam(*command)
        assert stopped.value.code == 128 + number
        return tmp_path / "run0"

    return run


def results(folder):
    files = [*folder.glob("*/*.png"), *folder.glob("*/*.tif")]
    files += [folder / "targets.csv", folder / "outlines.geojson", folder / "segment.json"]
    return {path.relative_to(folder): path.read_bytes() for path in files}, layer(folder)


def numbers(folder):
    with (folder / "targets.csv").open(newline="") as file:
        return [(row["image"], row["target"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_resumes_to_the_same_results(
    stop, rbsam, command, tmp_path, capsys, model_runs, number
):
    stopped, killed = stop(number), tmp_path / "killed"
    assert f"rbsam segment resume={stopped}" in capsys.readouterr().err
    assert numbers(stopped) == numbers(killed) == [("a.tif", "1"), ("a.tif", "2"), ("b.tif", "1")]
    assert layer(stopped)["target"] == [1, 2, 1]
    assert (stopped / "masks/b.tif").is_file() and (killed / "masks/a.tif").is_file()
    for name in ("unfinished.jsonl", "targets.csv"):  # the kill came in the middle of a line
        with (killed / name).open("a") as file:
            file.write('{"image": "b.t')
    whole = rbsam(*command)

    model_runs.clear()
    rbsam("segment", f"resume={stopped}")
    rbsam(*command, f"resume={killed}")

    assert model_runs.count(0) == 2
    for folder in (stopped, killed):
        assert repr(results(folder)[1]) == repr(results(whole)[1])
        assert results(folder)[0] == results(whole)[0]
        assert not (folder / "unfinished.jsonl").exists()
    assert not (tmp_path / "run2").exists()


def test_a_run_resumes_from_another_working_folder_and_only_once(stop, rbsam, monkeypatch):
    folder = stop()
    monkeypatch.chdir(folder)
    rbsam("segment", "resume=.", "trainer=cpu")
    assert len(numbers(folder)) == 4
    assert json.loads((folder / "segment.json").read_text())["complete"]
    (folder / "targets.csv").write_text("edited")
    rbsam("segment", "resume=.")
    assert (folder / "targets.csv").read_text() == "edited"


def test_a_refused_run_leaves_its_folder_free(refusal, command, tmp_path):
    assert "absent" in refusal(*command, "adapter=absent")
    assert {path.name for path in (tmp_path / "run0").iterdir()} <= {".hydra", "segment.log"}


def test_changes_are_refused_by_name(stop, refusal, tmp_path):
    folder = stop()
    resume, before = ["segment", f"resume={folder}"], results(folder)[0]
    assert "image_size=32, not 64" in refusal(*resume, "image_size=64")
    assert "image_size=32, not None" in refusal(*resume, "image_size=null")
    assert "repeat" in refusal(*resume, "repeat=b2")
    assert "precision fp32" in refusal(*resume, "precision=bf16")
    (tmp_path / "b.csv").write_text(BOXES.replace("175", "176"))
    assert "list of boxes" in refusal(*resume)
    write_tiff(tmp_path / "in ${x}/a.tif", seabed()[::-1])
    assert "a.tif has changed" in refusal(*resume)
    assert "no readable segment.json" in refusal("segment", "resume=absent")
    assert results(folder)[0] == before


@pytest.mark.parametrize("kept_bytes", [0, 3000])
def test_resume_tries_an_unreadable_input_again(
    rbsam, refusal, command, tmp_path, model_runs, kept_bytes
):
    damaged = tmp_path / "in ${x}/b.tif"
    content = damaged.read_bytes()
    damaged.write_bytes(content[:kept_bytes])
    assert "b.tif" in refusal(*command)
    folder = tmp_path / "run0"
    assert "b.tif" in refusal("segment", f"resume={folder}")
    assert numbers(folder) == [("a.tif", "1"), ("a.tif", "2"), ("b.tif", ""), ("b.tif", "")]
    assert layer(folder)["flags"][2:] == ["unreadable"] * 2
    assert layer(folder)["note"][2:] == ["three", "four"]

    damaged.write_bytes(content)
    model_runs.clear()
    rbsam("segment", f"resume={folder}")
    assert model_runs.count(0) == 2
    whole = rbsam(*command)
    assert results(folder)[0] == results(whole)[0]
