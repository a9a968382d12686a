"""The command line: configs, help, paths as users type them, and errors."""

import csv
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import hydra
import numpy as np
import pytest
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf
from PIL import Image

from rbsam.cli import JOBS
from rbsam.jobs import configs
from rbsam.jobs.settings import check_settings

AWKWARD = ["2024_06_01", "Line 01 (port).xtf", "R&D/Épave", "~/x", "a=b [1], it's ${c}"]


def test_every_config_composes_and_passes_its_checks():
    configs.register_configs()
    unused = {path.relative_to(configs.CONF) for path in configs.CONF.glob("*/*.yaml")}

    def check(job, *overrides):
        cfg = hydra.compose(job, list(overrides), return_hydra_config=True)
        cfg.hydra.runtime.output_dir = "run"
        HydraConfig.instance().set_config(cfg)
        own = OmegaConf.masked_copy(cfg, [key for key in cfg if key != "hydra"])
        check_settings(job, own, overrides)

    with hydra.initialize_config_dir(str(configs.CONF), version_base="1.3"):
        for job in JOBS:
            cfg = hydra.compose(job, return_hydra_config=True)
            choices = cfg.hydra.runtime.choices
            options = {path for path in unused if path.parent.name in choices}
            # A LightningModule and its DataModule belong to one job.
            of_one_job = {path for path in options if path.parent.name in ("model", "datamodule")}
            options -= {path for path in of_one_job if path.stem != choices[path.parent.name]}
            required = ["input=line.xtf"] if "input" in cfg else []
            check(job, *required)
            for path in options:
                check(job, *required, f"{path.parent}={path.stem}")
            unused -= options
            for name in configs.options("experiment", job):
                check(
                    job, *required, *["repeat=selected"] * ("repeat" in cfg), f"+experiment={name}"
                )
                unused.discard(Path("experiment", f"{name}.yaml"))
    assert not unused


@pytest.mark.parametrize("job", JOBS)
def test_help_shows_a_command_and_no_hydra_internals(job, rbsam, capsys):
    rbsam(job, "--help")
    text = capsys.readouterr().out
    assert f"#   rbsam {job}" in text and "defaults:" not in text
    assert ("+sweeps=" in text) == (job in ("select", "evaluate", "train_lora"))


@pytest.mark.parametrize(("job", "backbone"), [("select", "vit_b"), ("detect", "sam2_tiny")])
def test_help_names_the_jobs_own_default_backbone(job, backbone, rbsam, capsys):
    rbsam(job, "--help")
    assert f"vit_l  (default: {backbone})" in capsys.readouterr().out


@pytest.mark.parametrize("job", [[], ["select"]])
def test_the_version_is_rbsams_own(python, job):
    assert python("-m", "rbsam", *job, "--version").stdout == f"rbsam {version('rbsam')}\n"


def test_experiments_combine(rbsam, capsys):
    rbsam("select", "+experiment=robust", "+experiment=fast", "--cfg", "job")
    assert "structured: 20\nrace: true" in capsys.readouterr().out


def test_a_sweeps_settings_can_be_shown(rbsam, capsys):
    rbsam("select", "-m", "+sweeps=composition", "--cfg", "job")
    assert "StratifiedSampler" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("selekt", "The jobs are select, evaluate"),
        ("select sead=1", "sead is not a setting of select. Did you mean seed?"),
        ("select +sead=1", "Did you mean seed?"),
        ("select ++score.esp=1", "which has score.eps, score.nu"),
        ("select -m +score.esp=1,2", "which has score.eps, score.nu"),
        ("select +sweep=constants", "Did you mean sweeps?"),
        ("select data.root=x", "data.root is not a setting of the chosen data"),
        ("select score=gte", "score=gte does not exist. Choose from gtee, local"),
        ("select +backbone=vit_x", "sam2_tiny, vit_b, vit_h, vit_l."),
        ("select -m score=gtee,locl", "score=locl does not exist"),
        ("select logger=null", "Choose from csv, none, tensorboard, wandb."),
        ("evaluate repeat=b99", "repeat=b99 does not exist. Choose from all, none"),
        ("evaluate repeat=b12", "repeat: this backbone has blocks 0 to 11"),
        ("evaluate repeat=1", "repeat=1 does not exist"),
        ("evaluate -m repeat=1,2", "repeat=1 does not exist"),
        ("evaluate repeat=[1,4]", "repeat=[1,4] does not exist"),
        ("evaluate repeat=b1 repeat.blocks=[2]", "give only one"),
        ("evaluate fold=5", "fold must be a whole number from 0 to 4"),
        ("select score.eps=0", "score.eps must be a number above 0; got 0."),
        ("select score.nu=-1", "score.nu must be a number of at least 0"),
        ("select score=median score.lam=1", "score=median means score.lam=0"),
        ("select logger=wandb logger.images=no", "logger.images must be true or false"),
        ("select score.eps=0.1,1", "score.eps=0.1,1 gives several values. Add -m"),
        ("select seed=range(3)", "seed=range(3) gives several values. Add -m"),
        (
            "select +experiment=best",
            "best is not an experiment of select. Choose from fast, robust",
        ),
        ("train_lora +experiment=fast", "It has none."),
        ("select +experiment=robst", "experiment=robst does not exist. Choose from fast, robust"),
        ("select +trainer.fast_dev=true", "trainer.fast_dev_run"),
        ("select score._target_=mine.Absent", "cannot import mine.Absent"),
        ("select +callbacks.stop.patience=1", "callbacks.stop needs a _target_"),
        ("select cache_dir=${oc.env:RBSAM_UNSET}", "RBSAM_UNSET"),
        ("select +views=[]", "views is not a setting of select"),
        ("train_lora epochs=1 trainer.max_epochs=2", "give only one"),
        ("select +experiment=fast search=greedy", "cannot race"),
        ("evaluate repeat=b1 search=beam", "needs repeat=selected"),
        ("evaluate repeat.blocks=0 search=beam", "needs repeat=selected"),
        ("segment input=a.png +experiment=robust", "needs repeat=selected"),
        ("evaluate repeat=b1+b12", "blocks 0 to 11"),
        ("evaluate views=[{size:450,margin:1}]", "views must be a list such as"),
        ("segment input=a.png +experiment=fast rule=best", "rule asks for a single pass"),
        ("select images/", "Cannot read 'images/'"),
    ],
)
def test_a_mistake_is_named(refusal, command, message, capsys):
    assert message in refusal(*command.split())
    assert not capsys.readouterr().err


@pytest.mark.parametrize("job", ["select", "evaluate", "train_lora", "segment"])
def test_help_and_a_config_error_load_no_torch(python, job):
    for argument in ("--help", "seed=-1"):
        done = python("-X", "importtime", "-m", "rbsam", job, argument, check=False)
        assert (
            "seed" in done.stdout + done.stderr.splitlines()[-1] and " torch\n" not in done.stderr
        )


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", [["--help"], ["select", "--help"]])
def test_help_ends_quietly_when_its_reader_has_gone(arguments, unbuffered):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [sys.executable, "-m", "rbsam", *arguments],
        stdout=writing,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
    )
    os.close(writing)
    assert not done.stderr


def test_a_job_with_torchvision_ends_without_a_word_from_its_libraries(python):
    assert not python("-c", "import torchvision; from rbsam.cli import main; main()").stderr


@pytest.fixture
def awkward_folders(tmp_path, monkeypatch):
    """One image in each of AWKWARD, with the working and home folders around them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in AWKWARD:
        folder = tmp_path / name.removeprefix("~/")
        folder.mkdir(parents=True)
        pixels = np.random.default_rng(0).integers(256, size=(32, 32), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / "a.png")


@pytest.mark.parametrize("path", AWKWARD)
def test_a_path_works_as_typed(path, rbsam, tiny, awkward_folders):
    folder = rbsam("select", "data=folder", f"data.root={path}", "reference.image_size=32", *tiny)
    config = json.loads((folder / "selection.json").read_text())["config"]
    assert config["data"]["root"] == path


def test_paths_work_in_a_multirun(rbsam, tiny, awkward_folders, tmp_path):
    settings = ["-m", "data=folder", "reference.image_size=32", *tiny]
    rbsam("select", *settings, f"data.root={','.join(AWKWARD[:4])}", "hydra.sweep.dir=~/a, b")
    rows = csv.DictReader((tmp_path / "a, b/summary.csv").read_text().splitlines())
    assert [row["data.root"] for row in rows] == AWKWARD[:4]

    folder = rbsam("select", *settings, f"data.root={AWKWARD[4]}", "seed=0,1")
    assert json.loads((folder / "1/selection.json").read_text())["data"] == AWKWARD[4]
