"""The files under sweeps/, and multiruns."""

import csv
import json
import math
import shutil
from collections import Counter

import hydra
import numpy as np
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from rbsam.gtee.score import Score
from rbsam.jobs import configs
from rbsam.jobs.settings import check_settings
from rbsam.locations import ROOT
from rbsam.tables import Components

SMALL = ["data.sites=2", "data.lines=1", "data.tile_size=64", "reference.image_size=32"]
SIZES = {
    **{"constants": 125, "reference_size": 26, "composition": 500, "score_rules": 5},
    **{"prompts": 4, "repeats": 14, "backbones": 3, "lora_folds": 5},
}


def grid(name):
    """Each swept key's values."""
    params = OmegaConf.load(ROOT / f"sweeps/{name}.yaml").hydra.sweeper.params
    parsed = OverridesParser.create().parse_overrides([f"{k}={v}" for k, v in params.items()])
    return {override.key_or_group: list(override.sweep_iterator()) for override in parsed}


def summary(folder):
    return list(csv.DictReader((folder / "summary.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def small(tiny, tmp_path_factory):
    """Six small simulated images, in a store that this module's tests share."""
    return [*tiny, *SMALL, f"cache_dir={tmp_path_factory.mktemp('cache')}", "logger=none"]


def test_each_study_has_its_sweep():
    assert {path.stem for path in ROOT.glob("sweeps/*.yaml")} == SIZES.keys()


@pytest.mark.parametrize("name", SIZES)
def test_a_sweeps_jobs_are_valid_and_log_to_wandb(name):
    values, [job, *_] = grid(name), configs.jobs_of("sweeps", name)
    assert math.prod(map(len, values.values())) == SIZES[name]
    configs.register_configs()
    with hydra.initialize_config_dir(str(configs.CONF), version_base="1.3"):
        for end in (0, -1):
            overrides = [f"+sweeps={name}", *(f"{key}={each[end]}" for key, each in values.items())]
            cfg = hydra.compose(job, overrides)
            check_settings(job, cfg, overrides)
            assert cfg.logger._target_.endswith("WandbTracker")


def test_the_grid_on_real_sonar(shared):
    rows = list(csv.DictReader((shared / "expected/klsg-256-components.csv").open()))[:1200]
    values = [np.reshape([float(r[key]) for r in rows], (100, 12)) for key in ("g_local", "D", "M")]
    table = Components(np.arange(100), *values)
    settings = np.stack(np.meshgrid(*grid("constants").values()), axis=-1).reshape(-1, 3)
    scores = [Score(*setting) for setting in settings]
    blocks = Counter(score.aggregate(score.image_scores(table)).argmax() for score in scores)
    assert blocks == {2: 81, 5: 27, 1: 17}


def test_overrides_narrow_a_sweep_that_ends_in_one_table(rbsam, small, model_runs, capsys):
    single = json.loads((rbsam("select", *small) / "selection.json").read_text())
    model_runs.clear()
    capsys.readouterr()
    folder = rbsam("select", "+sweeps=constants", "score.eps=0.01", "score.nu=0.01", *small)
    rows = summary(folder)
    assert not model_runs
    assert [row["score.lam"] for row in rows] == ["0", "0.1", "0.25", "0.5", "1"]
    assert json.loads((folder / "2/selection.json").read_text()) == single
    assert len({row["Q"] for row in rows}) == 5
    assert all((folder / row["job"] / "heatmap.png").exists() for row in rows)
    [(block, wins), *_] = Counter(row["block"] for row in rows).most_common()
    printed = capsys.readouterr().out
    assert f"Times selected: {block} {wins} ({wins / 5:.0%})" in printed
    assert len(printed.strip().splitlines()) == 9


def test_evaluation_sweeps_encode_once_and_then_run_no_model(rbsam, small, model_runs):
    settings = [*small, "image_size=32", "examples=0"]
    prompts = summary(rbsam("evaluate", "-m", "+sweeps=prompts", "repeat=b1", *settings))
    assert [row["boxes"] for row in prompts] == ["tight", "expand_0.1", "expand_0.2", "full"]
    # Four images hold a wreck. SAM and B1 share blocks 0 and 1, and then part.
    assert Counter(model_runs) == {0: 4, 1: 8, 2: 8, 3: 8}

    rbsam("evaluate", *settings)
    rbsam("evaluate", "repeat=all", *settings)
    model_runs.clear()
    repeats = summary(rbsam("evaluate", "+sweeps=repeats", "repeat=b0,b3", *settings))
    rules = summary(rbsam("evaluate", "+sweeps=score_rules", *settings))
    assert not model_runs
    assert [row["model"] for row in repeats] == ["b0", "b3"]
    assert [row["score"] for row in rules] == ["gtee", "no_drift", "median", "terminal", "local"]


def test_a_sweep_works_where_a_wheel_puts_it_and_loads_nothing_heavy(
    rbsam, small, python, tmp_path
):
    rbsam("select", *small)
    site = tmp_path / "R&D site (1)"
    shutil.copytree(ROOT / "rbsam", site / "rbsam")
    for name in ("conf", "sweeps"):
        shutil.copytree(ROOT / name, site / "rbsam" / name)
    code = (
        "import sys, rbsam.cli, rbsam.locations; rbsam.cli.main(); "
        "print(rbsam.locations.ROOT, {'torch', 'lightning', 'wandb'} & set(sys.modules))"
    )
    arguments = ["select", "+sweeps=composition", "seed=1,2", "reference.size=2", *small]
    done = python("-c", code, *arguments, PYTHONPATH=str(site))
    assert "Times selected" in done.stdout
    assert done.stdout.endswith(f"{site / 'rbsam'} set()\n")


def test_a_bad_value_is_refused_before_any_job_runs(refusal, small, tmp_path):
    assert "score.eps must be" in refusal("select", "-m", "score.eps=0.01,0", *small)
    assert not (tmp_path / "run0/0").exists()


def test_a_failing_job_stops_the_multirun_and_the_table_keeps_the_rest(refusal, small, tmp_path):
    arguments = ["-m", "reference=stratified", "reference.size=3,1,4", *small, "data.sites=3"]
    assert "job 1: reference.size must be at least 2" in refusal("select", *arguments)
    assert [row["images"] for row in summary(tmp_path / "run0")] == ["3"]
    assert not (tmp_path / "run0/2").exists()


def test_an_earlier_multiruns_folder_is_left_alone(rbsam, refusal, small):
    folder = rbsam("select", "-m", "seed=0,1", *small)
    assert "earlier multirun" in refusal("select", "-m", *small, f"hydra.sweep.dir={folder}")
    assert len(summary(folder)) == 2


def test_a_sweep_over_folds_ends_with_their_mean_and_deviation(rbsam, small):
    folder = rbsam("evaluate", "-m", "fold=0,1", "repeat=b1", "image_size=32", "examples=0", *small)
    ious = [float(row["model best"]) for row in summary(folder)]
    *_, last = csv.DictReader((folder / "fold_means.csv").read_text().splitlines())
    assert (last["IoU (%)"], last["folds"]) == ("model best", "2")
    assert [float(last["mean"]), float(last["sd"])] == pytest.approx(
        [np.mean(ious), np.std(ious, ddof=1)]
    )


@pytest.mark.parametrize(
    ("job", "sweep", "message"),
    [
        ("evaluate", "constants", "Run: rbsam select -m +sweeps=constants"),
        ("select", "lora_folds", "Run: rbsam train_lora -m +sweeps=lora_folds"),
        ("evaluate", "promts", "Choose from backbones, prompts, repeats, score_rules."),
        ("select", "wandb/constants", "does not exist"),
        ("select", "constants,composition", "one sweep at a time"),
    ],
)
def test_a_wrong_sweep_is_refused_in_one_line(refusal, job, sweep, message):
    refused = refusal(job, "-m", f"+sweeps={sweep}")
    assert message in refused and "\n" not in refused


def test_the_wandb_sweep_file_holds_the_same_grid():
    parameters = OmegaConf.load(ROOT / "sweeps/wandb/constants.yaml").parameters
    assert {key: list(entry["values"]) for key, entry in parameters.items()} == grid("constants")
