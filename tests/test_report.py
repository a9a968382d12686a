"""`rbsam report`, with the tiny SAM on a small demo."""

import csv
import json
import shlex
import shutil
from dataclasses import asdict

import numpy as np
import pytest

from rbsam.backbones.repeats import SAM, executions
from rbsam.data.images import write_png
from rbsam.measure import stopwatch
from rbsam.measure.cost import MeasureCost, Timing
from rbsam.report import comparator, measurements

DEMO = ["data.sites=4", "data.lines=2", "data.tiles=1", "data.tile_size=64"]
SELECTION_STUDIES = {"selection", "score_rules", "reference_size", "constants", "backbones"}


@pytest.fixture
def small(tiny):
    return [*tiny, *DEMO, "reference.image_size=64", "image_size=64", "trainer=cpu"]


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing is most of a small report's time."""
    monkeypatch.setattr("rbsam.report.page._write_figure", lambda folder, plot: "")


def outcome(folder):
    return json.loads((folder / "report.json").read_text(encoding="utf-8"))


def table(folder, name):
    with (folder / "tables" / f"{name}.csv").open(encoding="utf-8") as file:
        return {next(iter(row.values())): row for row in csv.DictReader(file)}


def commands(folder, reason):
    [gap] = [gap for gap in outcome(folder)["left_out"] if reason in gap["reason"]]
    return [shlex.split(command)[1:] for command in gap["commands"]]


def test_a_first_report_measures_and_a_second_needs_no_torch(rbsam, small, python, tmp_path):
    first = rbsam("report", *small)
    assert len(outcome(first)["findings"]) == 18  # sets of 3 images cannot hold 4 sites
    assert (first / "figures" / "examples.pdf").read_bytes().startswith(b"%PDF")
    assert "simulated" in (first / "tables" / "main.tex").read_text(encoding="utf-8")
    assert table(first, "repeatability")["First and second run"]["Identical scores"] == "20 of 20"
    cost = table(first, "cost")
    assert cost["Exhaustive evaluation"]["Models that need labels"] == "5"
    assert float(cost["Selection"]["Peak (GiB)"]) > 0

    # The stored masks and the stored counts tell the same story, and so does evaluate.
    gain = float(table(first, "fold_tests")["Mean gain"]["Token-0"])
    assert float(table(first, "pixels")["All changed"]["Token-0 points"]) == pytest.approx(gain)
    _, repeat = json.loads((rbsam("evaluate", *small) / "metrics.json").read_text())[
        "models"
    ].values()
    assert repeat["token0"]["difference"]["fold_mean"]["mean"] == pytest.approx(gain)

    script = "import sys; from rbsam.cli import main; main(); assert 'torch' not in sys.modules"
    python("-c", script, "report", *small, "measure=all", f"hydra.run.dir={tmp_path / 'second'}")
    assert outcome(tmp_path / "second")["findings"] == outcome(first)["findings"]
    for name in (path.stem for path in first.glob("tables/*.csv")):
        assert table(tmp_path / "second", name) == table(first, name)


def test_the_printed_commands_supply_what_is_left_out(rbsam, small, tmp_path, undrawn):
    settings = [*small, "measure=none", f"cache_dir={tmp_path / 'R&D (Épave)'}", "reference.size=3"]
    folder = rbsam("report", *settings)
    assert outcome(folder)["findings"] == {}
    for reason, study in [
        ("reference images", "selection"),
        ("the selected block", "main"),
        ("whole reference pool", "reference_size"),
        ("every candidate", "fixed_repeats"),
    ]:
        assert study not in outcome(folder)["findings"]
        [command] = commands(folder, reason)
        rbsam(*command)
        folder = rbsam("report", *settings)
        assert study in outcome(folder)["findings"]
    assert commands(folder, "LoRA")[0][-2:] == ["-m", "+sweeps=lora_folds"]


def test_auto_keeps_to_its_budget(rbsam, small, monkeypatch, capsys, undrawn):
    monkeypatch.setattr(measurements, "BUDGET", 0)
    assert outcome(rbsam("report", *small))["findings"] == {}
    assert "would take about" in capsys.readouterr().out
    assert "cost" in outcome(rbsam("report", *small, "measure=all"))["findings"]


def test_a_folder_without_masks_gives_the_selection_studies(
    rbsam, tiny, tmp_path, model_runs, undrawn
):
    for index, grey in enumerate(np.random.default_rng(0).integers(256, size=(7, 32, 32))):
        write_png(tmp_path / "survey" / f"{index}.png", grey.astype(np.uint8))
    settings = [*tiny, "data=folder", f"data.root={tmp_path / 'survey'}", "reference.image_size=32"]
    rbsam("select", *settings)
    model_runs.clear()
    found = outcome(rbsam("report", *settings))
    assert set(found["findings"]) == {*SELECTION_STUDIES, "repeatability"}
    assert "The data has no masks." in [gap["reason"] for gap in found["left_out"]]
    # Five stored images really ran twice more; the rest is two passes that probe this machine.
    assert len(model_runs) == 2 * 5 * executions([SAM, (0,), (1,), (2,), (3,)], 4) + 2 * 4


@pytest.mark.parametrize(("filled", "study"), [(0, "selection"), (255, "energy_by_image")])
def test_one_image_is_enough_for_a_report(rbsam, small, tmp_path, filled, study):
    write_png(tmp_path / "one/images/a.png", np.zeros((13, 40), np.uint8))
    write_png(tmp_path / "one/masks/a.png", np.full((13, 40), filled, np.uint8))
    settings = [setting for setting in small if setting not in DEMO]
    found = outcome(rbsam("report", *settings, "data=folder", f"data.root={tmp_path / 'one'}"))
    assert study in found["findings"] and "fold_tests" not in found["findings"]


def test_a_new_timing_replaces_this_machines_timing_by_0_1_0(context):
    for seconds in range(8):  # the store merges files in the order of their hashes
        cost = MeasureCost(context, [], (1,), image_size=seconds, reference_image_size=64)
        new = Timing("CPU", "fp32", 2, 4, {"sam": [seconds]}, {}, overheads=[0.1])
        old = {key: value for key, value in asdict(new).items() if key != "overheads"}
        context.store.write(cost._entry(), {cost._machine(): old, "another machine": old})
        assert not cost.is_timed_here()
        cost.save(new)
        assert cost.is_timed_here()
        assert sorted(len(timing.overheads) for timing in cost.stored()) == [0, 1]


def test_work_counts_a_shared_prefix_once():
    assert executions([SAM, *((block,) for block in range(12))], 12) == 90
    assert executions([SAM, (1,)], 12) == 23


def test_the_comparator_needs_every_fold_of_one_recipe(rbsam, small, undrawn):
    training = [s for s in small if not s.startswith(("reference", "image_size"))]
    training += ["image_size=32", "epochs=1"]
    scores = []
    rbsam("evaluate", *small)
    for fold in range(5):
        if fold == 4:
            rbsam("train_lora", *training, "fold=4", "lr=0.3", "rank=32")
            assert "SonarSAM-LoRA" not in table(rbsam("report", *small, "measure=none"), "main")
        trained = rbsam("train_lora", *training, f"fold={fold}")
        scores.append(json.loads((trained / "metrics.json").read_text())["models"]["lora"])
    folder = rbsam("report", *small, "measure=none")
    row = table(folder, "main")["SonarSAM-LoRA"]
    assert float(row["Token-0 IoU"]) == pytest.approx(
        np.mean([score["token0"]["pooled"] for score in scores])
    )
    assert row["Training"] == "epochs=1 image_size=32 rank=4 lr=0.0003"
    assert "scored at 32 px" in (folder / "report.html").read_text(encoding="utf-8")


def test_the_recipe_closest_to_the_default_is_preferred():
    default = {"epochs": 30, "image_size": 1024, "rank": 4, "lr": 3e-4}
    in_order = [
        default,
        {"epochs": 30, "image_size": 1024, "rank": 4},  # as 0.1.0 recorded it
        default | {"epochs": 10},
        default | {"lr": 0.3},
        default | {"trainer.limit_train_batches": 1},
        default | {"lr": 0.3, "rank": 32},
    ]
    ranked = sorted(
        in_order[1::2] + in_order[::2], key=lambda recipe: comparator.distance(recipe, default)
    )
    assert ranked == in_order
    assert comparator.describe(in_order[4], default).endswith("trainer.limit_train_batches=1")
    assert "site" not in comparator.describe(default | {"model.start": "/site/a.pt"}, default)


def test_data_with_its_own_test_part_gets_a_command_that_runs(rbsam, small, tmp_path, undrawn):
    rng, mask = np.random.default_rng(0), np.pad(np.full((12, 12), 255, np.uint8), 10)
    for index, part in enumerate(["train", "train", "val", "test", "test"]):
        folder = tmp_path / "my parts" / part
        write_png(folder / f"images/{index}.png", rng.integers(256, size=(32, 32), dtype=np.uint8))
        write_png(folder / f"masks/{index}.png", mask)
    settings = [setting for setting in small if setting not in DEMO]
    settings += ["data=folder", f"data.root={tmp_path / 'my parts'}"]
    rbsam("evaluate", *settings)
    [command] = commands(rbsam("report", *settings, "measure=none"), "LoRA")
    trained = json.loads((rbsam(*command, "epochs=1") / "metrics.json").read_text())["models"]
    shown = table(rbsam("report", *settings, "measure=none"), "test_part")
    for row, model in {"SAM": "sam", "SonarSAM-LoRA": "lora"}.items():
        assert float(shown[row]["Token-0 IoU"]) == pytest.approx(trained[model]["token0"]["pooled"])


@pytest.mark.parametrize(
    "method",
    [
        ["+experiment=robust", "repeat=b1+b2", "prompt=point"],
        ["+experiment=fast", "views=[{size:64,margin:0.5}]", "precision=fp32"],
        ["search=greedy", "search.depth=2", "score=local"],
    ],
)
def test_any_method_runs_as_printed_and_agrees_with_evaluate(rbsam, small, undrawn, method):
    settings = [*small, *method, "measure=none"]
    empty = rbsam("report", *settings)
    for reason in ("reference images", "every candidate"):
        rbsam(*commands(empty, reason)[0])
    last = rbsam(*commands(empty, "SAM and")[0])
    for gap in outcome(rbsam("report", *settings))["left_out"]:
        if "whole reference pool" in gap["reason"]:
            rbsam(*shlex.split(gap["commands"][0])[1:])
    folder = rbsam("report", *settings)
    models = json.loads((last / "metrics.json").read_text())["models"]
    repeat, main = outcome(folder)["repeat"], table(folder, "main")
    assert repeat == "b1+b2" or "repeat=b1+b2" not in method
    rows = {"SAM": "sam", "RB-SAM": repeat}
    if "+experiment=fast" in method:
        rows["RB-SAM, fused views"] = f"{repeat}_fused"
    for row, model in rows.items():
        assert float(main[row]["Best-score IoU"]) == pytest.approx(
            models[model]["best"]["fold_mean"]
        )
    assert {"constants", "left_out"} <= set(outcome(folder)["findings"])


OWN_PARTS = """
from rbsam.gtee.score import Score

class Drift(Score):
    def image_scores(self, table):
        return table.M
"""
OWN_EXPERIMENT = """# @package _global_
defaults:
  - override /score: drift
  - override /prompt: expand
reference: {size: 3}
data: {seed: 7}
"""


@pytest.mark.parametrize("rerun", [False, True])
def test_commands_carry_parts_from_outside(rbsam, small, tmp_path, undrawn, monkeypatch, rerun):
    """`select` takes no prompt, so its command spells the experiment out, as after a rerun."""
    own = tmp_path / "my configs"
    files = {
        "report_parts.py": OWN_PARTS,
        "score/drift.yaml": "_target_: report_parts.Drift",
        "experiment/mine.yaml": OWN_EXPERIMENT,
    }
    for name, text in files.items():
        (own / name).parent.mkdir(parents=True, exist_ok=True)
        (own / name).write_text(text, encoding="utf-8")
    settings = ["--config-dir", own, "+experiment=mine", *small, "measure=none"]
    folder = rbsam("report", *settings)
    if rerun:
        settings = ["--config-dir", own, "-cp", folder / ".hydra", "-cn", "config"]
        folder = rbsam("report", *settings)
    [select], [evaluate] = commands(folder, "reference images"), commands(folder, "every candidate")
    assert ("+experiment=mine" in evaluate) != rerun and str(own) in select
    rbsam(*select)
    assert "selection" in outcome(rbsam("report", *settings))["findings"]
    rbsam(*evaluate)
    folder = rbsam("report", *settings)
    assert outcome(folder)["prompt"] == "expand_0.1" and "main" in outcome(folder)["findings"]
    assert len(table(folder, "score_rules")) == 6


def test_a_growing_load_does_not_pass_for_the_repeats_cost(context, monkeypatch):
    """Each inference takes 1% longer than the one before it, whichever model makes it."""
    clock = iter(1.01 ** np.arange(100))
    monkeypatch.setattr(stopwatch.Stopwatch, "_seconds", lambda self, action: next(clock))
    sam, repeat = stopwatch.Stopwatch(context)._in_turns([None] * 2, [None] * 2, passes=25)
    assert abs(np.median(repeat / sam - 1)) < 0.001


def test_other_backbones_come_from_the_store(rbsam, small, tiny_weights, tmp_path, undrawn):
    weights = shutil.copy(tiny_weights, tmp_path / "large.safetensors")
    large = [*small, "backbone=vit_l", f"backbone.weights={weights}"]
    rbsam("evaluate", *large, "repeat=all")
    rbsam("select", *[setting for setting in large if not setting.startswith("image_size")])
    own = table(rbsam("report", *large, "measure=none"), "backbones")
    weights.unlink()
    folder = rbsam("report", *small, "measure=none", "examples=0")
    assert table(folder, "backbones")["vit_l"] == own["vit_l"]
    assert own["vit_l"]["Rank"].endswith("of 4") and "(1, 0.01, 4)" in own["vit_l"].values()
    assert commands(folder, "vit_h")[1][-2:] == ["backbone=vit_h", "repeat=all"]
    assert "data:image/jpeg" not in (folder / "report.html").read_text(encoding="utf-8")


def test_measure_is_checked(refusal):
    assert "auto, all, none" in refusal("report", "measure=yes")


@pytest.mark.parametrize("repeat", ["none", "all"])
def test_the_report_needs_one_repeat(refusal, repeat):
    assert "compares SAM with one repeat" in refusal("report", f"repeat={repeat}")
