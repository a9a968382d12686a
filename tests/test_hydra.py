"""The usual ways of Hydra and Lightning, and what keeps a run folder safe."""

import copy
import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import REPO

from rbsam import cli
from rbsam.backbones.adapter import open_adapter
from rbsam.tracking.tracker import LightningTracker, RunInfo

SMALL = ["data.sites=2", "data.tile_size=64", "reference.image_size=32"]


def selection_in(folder):
    return json.loads((folder / "selection.json").read_text())


def test_a_trial_run_measures_one_batch(rbsam, tiny, capsys):
    folder = rbsam("select", *tiny, "data.tile_size=64", "+trainer.fast_dev_run=true")
    assert "after 4 of 24 images" in capsys.readouterr().out
    assert not (folder / "selection.json").exists()


def test_a_trainer_file_of_ones_own_is_applied(rbsam, refusal, tiny, tmp_path):
    (tmp_path / "mine/trainer").mkdir(parents=True)
    (tmp_path / "mine/trainer/short.yaml").write_text("max_epochs: 1\nlimit_train_batches: 4")
    settings = [*tiny, "--config-dir", tmp_path / "mine", "data.tile_size=64", "trainer=short"]
    folder = rbsam("train_lora", *settings, "image_size=32", "examples=0")
    [path] = folder.glob("curves/*/metrics.csv")
    assert {(row["epoch"], row["step"]) for row in csv.DictReader(path.open())} == {("0", "0")}
    assert "precision=" in refusal("select", *tiny, "+trainer.precision=16")


def test_a_mistyped_key_in_ones_own_experiment_is_named(refusal, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\nsead: 3")
    assert "Did you mean seed?" in refusal("select", "-cd", tmp_path, "+experiment=mine")


@pytest.mark.parametrize("flag", ["--config-path", "--config-dir"])
def test_a_saved_config_runs_again(rbsam, tiny, flag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = rbsam("select", *tiny, *SMALL, "score=local", "+experiment=fast")
    again = rbsam("select", flag, f"{first.name}/.hydra", "--config-name", "config")
    assert selection_in(again) == selection_in(first)


def test_a_saved_config_keeps_our_folders_and_takes_other_groups(
    rbsam, refusal, tiny, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    first = rbsam("select", *tiny, *SMALL, "reference=uniform")
    saved = [f"--config-path={first}/.hydra", "-cn", "config"]
    assert "selection.json exists" in refusal("select", *saved, f"hydra.run.dir={first}")
    assert "needs the setting" in refusal("evaluate", *saved)
    groups = ["reference=prefix", "reference.image_size=32", "score=glob(me*)"]
    monkeypatch.setattr(sys, "argv", ["rbsam", "select", *saved, *groups, "-m"])
    cli.main()
    [table] = tmp_path.glob("multirun/select/*/summary.csv")
    config = selection_in(table.parent / "0")["config"]
    assert config["score"]["_target_"].endswith("MedianScore") and "seed" not in config["reference"]


def test_a_main_config_of_ones_own_finds_ours(rbsam, tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("defaults: [select, _self_]\nseed: 7")
    rbsam("select", "-cp", tmp_path, "-cn", "mine", "logger=csv", "--cfg", "job", "--resolve")
    assert "seed: 7" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("--experimental-rerun=config.pickle", "pickle"),
        ("~callbacks", "needs the setting callbacks"),
        ("trainer.num_nodes=2", "one machine"),
        ("trainer.precision=bf16-true", "bf16-mixed"),
        ("datamodule.batch_size=2", "must divide"),
    ],
)
def test_what_cannot_work_is_refused(refusal, setting, reason):
    assert reason in refusal("train_lora", setting)


def test_a_failed_multirun_leaves_its_folder_free(rbsam, refusal, tiny, tmp_path):
    settings = ["-m", *tiny, *SMALL, "image_size=32", "examples=0", "prompt=glob(ti*)"]
    settings += [f"hydra.sweep.dir={tmp_path}/outer/sweep"]
    assert "blocks 0 to 3" in refusal("evaluate", *settings, "repeat=b9,b1")
    rbsam("evaluate", *settings, "+sweeps=repeats", "logger=none", "repeat=b1+b2,b1")
    rows = csv.DictReader((tmp_path / "outer/sweep/summary.csv").open())
    assert [(row["repeat"], row["model"]) for row in rows] == [("b1+b2",) * 2, ("b1",) * 2]
    outer = f"hydra.sweep.dir={tmp_path}/outer"
    assert "earlier multirun" in refusal("evaluate", *settings, outer)


WATCHING = """# @package _global_
callbacks:
  checkpoint:
    _target_: lightning.pytorch.callbacks.ModelCheckpoint
    dirpath: ${hydra:runtime.output_dir}/checkpoints
    monitor: val/iou
  bar:
    _target_: lightning.pytorch.callbacks.TQDMProgressBar
trainer:
  max_epochs: -1
  max_steps: 1
  profiler: simple
  logger:
    _target_: lightning.pytorch.loggers.CSVLogger
    save_dir: ${hydra:runtime.output_dir}
"""


def test_training_by_steps_with_ones_own_callbacks_and_logger(rbsam, tiny, context, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/watching.yaml").write_text(WATCHING)
    settings = [*tiny, "data.tile_size=64", "image_size=32", "examples=0"]
    folder = rbsam("train_lora", *settings, "-cd", tmp_path, "+experiment=watching")
    for pattern in ("curves/*/metrics.csv", "lightning_logs/*/metrics.csv", "checkpoints/*.ckpt"):
        assert any(folder.glob(pattern))
    recipe = open_adapter(folder, context.checkpoint).provenance.recipe
    assert [name for name in recipe if "." in name] == ["trainer.max_steps"]


def test_the_csv_logger_goes_on_after_its_copy_in_another_process(tmp_path):
    from lightning.pytorch.loggers import CSVLogger

    tracker = LightningTracker(CSVLogger(tmp_path, version=0))
    tracker.start(RunInfo("train_lora", tmp_path, None, None, {"seed": 0}))
    [in_worker] = copy.deepcopy(tracker.lightning_loggers())
    in_worker.log_metrics({"train/loss": 2.0})
    in_worker.save()
    tracker.scalars({"iou": 3.0})
    tracker.finish(failed=False)
    rows = csv.DictReader((tmp_path / "lightning_logs/version_0/metrics.csv").open())
    assert [(row["train/loss"], row["iou"]) for row in rows] == [("2.0", ""), ("", "3.0")]


def test_a_path_may_come_from_the_environment(rbsam, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("ELSEWHERE", str(tmp_path / "a b"))
    rbsam("select", *tiny, *SMALL, "cache_dir=${oc.env:ELSEWHERE,unused}/c d")
    assert (tmp_path / "a b/c d/store-v1").is_dir()


def test_the_csv_logger_gets_a_jobs_numbers(rbsam, tiny):
    folder = rbsam("select", *tiny, *SMALL, "logger=csv")
    [path] = folder.glob("csv/*/metrics.csv")
    logged = [
        float(row["candidate/Q"]) for row in csv.DictReader(path.open()) if row["candidate/Q"]
    ]
    assert logged == selection_in(folder)["scores"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
@pytest.mark.parametrize(
    ("line", "completions"),
    [
        ("rbsam sel", "select"),
        ("rbsam evaluate prompt=lo", "prompt=loose"),
        ("python select.py score.e", "score.eps="),
    ],
)
def test_the_shell_completes_jobs_groups_and_settings(line, completions):
    program = "rbsam" if line.startswith("rbsam") else "python select.py"
    script = (
        f'eval "$({program} -sc install=bash)"; COMP_LINE="{line}"; '
        f'COMP_CWORD={line.count(" ")}; hydra_bash_completion; echo "${{COMPREPLY[@]}}"'
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script], cwd=REPO, env=os.environ | {"PATH": path}, capture_output=True
    )
    assert done.stdout.decode().strip() == completions


def test_no_run_replaces_a_file_or_mixes_with_another(rbsam, refusal, tiny, tmp_path):
    (tmp_path / "heatmap.png").write_text("the user's")
    assert "heatmap.png exists" in refusal("select", *tiny, f"hydra.run.dir={tmp_path}")
    folder = rbsam("select", *tiny, *SMALL)
    config = (folder / ".hydra/config.yaml").read_text()
    for job in ("select", "train_lora"):
        assert "selection.json exists" in refusal(job, *tiny, f"hydra.run.dir={folder}")
    assert (folder / ".hydra/config.yaml").read_text() == config


def test_output_that_the_encoding_lacks_is_no_error(python, rbsam, tiny, tmp_path):
    rbsam("select", *tiny, *SMALL)
    arguments = ["-m", "rbsam", "select", *tiny, *SMALL, "hydra.run.dir=λ"]
    assert "\\u03bb" in python(*arguments, PYTHONIOENCODING="cp1252").stdout
