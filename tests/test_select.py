import csv
import json
import shutil

import numpy as np
import pytest
from conftest import REPO
from PIL import Image

from rbsam import select_block
from rbsam.data.images import write_png
from rbsam.gtee.score import Score
from rbsam.measure.components_module import ComponentsModule
from rbsam.tables import Components

PER_IMAGE = 14  # block executions for the tiny SAM's four candidates


def noise(seed, shape=(48, 64)):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


@pytest.fixture
def pictures(tmp_path):
    for seed in range(6):
        write_png(tmp_path / "pictures" / f"{seed}.png", noise(seed))
    return tmp_path / "pictures"


@pytest.fixture
def choose(rbsam, tiny, pictures):
    def run(*settings, root=pictures):
        folder = rbsam("select", *tiny, "data=folder", f"data.root={root}", *settings)
        return json.loads((folder / "selection.json").read_text()) | {"folder": folder}

    return run


def test_the_run_folder_explains_the_choice(choose, capsys):
    result = choose("score.eps=0.1")
    with (result["folder"] / "components.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == ["image", "block", "g_local", "D", "M"]
    values = np.array([row[2:] for row in rows], float).reshape(6, 4, 3)
    score = Score(eps=0.1)
    Q = score.aggregate(score.image_scores(Components(np.arange(6), *np.moveaxis(values, -1, 0))))
    assert (result["block"], result["scores"], result["images"]) == (Q.argmax(), Q.tolist(), 6)
    assert result["config"]["score"]["eps"] == 0.1 and not result["simulated"]
    assert Image.open(result["folder"] / "heatmap.png").width > 500
    printed = capsys.readouterr().out
    assert "Using all 6 images" in printed and f"{result['confidence']:.0%} of bootstrap" in printed


def test_only_new_pixels_are_measured(choose, pictures, model_runs):
    first = choose()
    assert len(model_runs) == 6 * PER_IMAGE
    moved = pictures.rename(pictures.with_name("moved"))
    Image.open(moved / "0.png").convert("RGB").save(moved / "0.png")
    assert choose(root=moved)["scores"] == first["scores"]
    assert len(model_runs) == 6 * PER_IMAGE
    write_png(moved / "1.png", noise(99))
    assert choose(root=moved)["scores"] != first["scores"]
    assert len(model_runs) == 7 * PER_IMAGE


def test_a_stopped_run_loses_only_the_batch_in_flight(choose, monkeypatch, model_runs):
    step = ComponentsModule.predict_step

    def stop_at_the_second_batch(self, batch):
        if model_runs:
            raise KeyboardInterrupt
        step(self, batch)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(ComponentsModule, "predict_step", stop_at_the_second_batch)
        choose()
    assert len(model_runs) == 4 * PER_IMAGE
    assert choose()["images"] == 6
    assert len(model_runs) == 6 * PER_IMAGE


def test_a_damaged_store_is_measured_again(choose, tmp_path):
    first = choose()
    for path in (tmp_path / "cache").rglob("*.json"):
        path.write_bytes(path.read_bytes()[:-3])
    assert choose()["scores"] == first["scores"]


def test_precisions_are_never_mixed(choose, model_runs):
    assert choose("precision=fp32", "reference.size=2")["precision"] == "fp32"
    assert choose("precision=bf16")["precision"] == "bf16"
    assert choose("precision=fastest")["precision"] == "bf16"
    assert choose("precision=fastest", "reference.size=2")["precision"] == "fp32"
    assert len(model_runs) == 8 * PER_IMAGE
    assert choose()["precision"] == "fp32"  # the paper's measurements take bf16 only when asked


def test_a_stored_multirun_imports_no_torch(choose, python, tiny, pictures):
    choose()
    data = ["data=folder", f"data.root={pictures}"]
    done = python("-X", "importtime", REPO / "select.py", "-m", *tiny, *data, "score.eps=0.001,0.1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and not {"torch", "lightning", "wandb"} & imported
    assert "score.eps" in done.stdout and "confidence" in done.stdout


def test_a_damaged_image_is_named_before_any_is_measured(refusal, tiny, pictures, model_runs):
    (pictures / "3.png").write_bytes((pictures / "3.png").read_bytes()[:500])
    assert "3.png" in refusal("select", *tiny, "data=folder", f"data.root={pictures}")
    assert not model_runs


def test_no_mask_is_opened(choose, pictures, tmp_path):
    shutil.copytree(pictures, tmp_path / "set/images")
    (tmp_path / "set/masks").mkdir()
    for path in pictures.iterdir():
        (tmp_path / "set/masks" / path.name).write_text("not an image")
    assert choose(root=tmp_path / "set")["images"] == 4  # fold 0 is held out


def test_a_waterfall_is_cut_into_tiles(choose, tmp_path):
    write_png(tmp_path / "line.png", noise(0, (4200, 1400)))
    names = choose(root=tmp_path / "line.png")["reference_images"]
    assert sorted(names) == sorted(f"line.png_y{top}_x0" for top in range(0, 2801, 700))


def test_the_demo_is_labelled_as_simulated(rbsam, tiny, capsys):
    folder = rbsam("select", *tiny, "data.tile_size=64", "reference=stratified", "reference.size=5")
    result = json.loads((folder / "selection.json").read_text())
    assert result["simulated"] and "simulated" in capsys.readouterr().out
    assert len({name[:4] for name in result["reference_images"]}) == 5


def test_python_gives_what_the_command_gives(choose, pictures, tiny_as_vit_b):
    images = [pictures / "0.png", str(pictures / "1.png"), *map(noise, range(2, 6))]
    assert select_block(images).scores == pytest.approx(choose()["scores"])
