import csv
import json
import signal
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import write_tiny_sam
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from rbsam.backbones.adapter import Provenance, open_adapter, write_adapter
from rbsam.backbones.loading import load_model
from rbsam.backbones.lora import LoRALinear, add_lora, trained_parameters
from rbsam.backbones.model import PromptBatch
from rbsam.data.demo import demo_samples
from rbsam.data.images import write_png
from rbsam.data.samples import Dataset, Sample
from rbsam.data.splits import split
from rbsam.training import lora
from rbsam.training.augment import augment
from rbsam.training.datamodule import LabelledDataModule, TrainingImage, TrainingImages
from rbsam.training.lora import SonarSamLoRA, losses

DEMO = ["data.tile_size=64", "data.tiles=2", "examples=0"]
IMAGE = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
ITEM = TrainingImage(None, torch.ones(1, 64, 64).tril(), torch.tensor([[0.0, 0, 63, 63]]))


def logits_of(model):
    return model.decode(model.image_encoder(IMAGE), PromptBatch(ITEM.boxes), (64, 64))[0]


@pytest.fixture
def settings(tiny):
    return [*tiny, *DEMO, "image_size=64", "epochs=2", "lr=0.003", "trainer=cpu"]


def test_training_starts_at_sam(tiny_checkpoint):
    model = load_model(tiny_checkpoint)
    before = logits_of(model)
    add_lora(model, rank=4)
    torch.testing.assert_close(logits_of(model), before, atol=1e-6, rtol=0)


@pytest.mark.parametrize("term", ["bce", "dice", "quality"])
def test_mask_losses_reach_the_encoder_and_the_quality_loss_only_its_head(tiny_checkpoint, term):
    model = load_model(tiny_checkpoint)
    add_lora(model, 4, quality_head=term == "quality")
    losses(model, model.image_encoder(IMAGE), ITEM, term == "quality")[term].backward()
    gradient = model.image_encoder.vit.blocks[0].attn.qkv.B.grad
    assert gradient is None if term == "quality" else gradient.abs().sum() > 0
    head = model.mask_decoder.iou_prediction_head.layers[0].weight
    assert (head.grad is not None) == (term == "quality")


def test_merging_keeps_the_output_and_touches_only_q_and_v(context, tmp_path):
    plain, model = (load_model(context.checkpoint) for _ in range(2))
    add_lora(model, rank=2)
    rng = np.random.default_rng(0)
    for parameter in trained_parameters(model).values():
        parameter.data = parameter.data + torch.tensor(rng.normal(0, 0.1, parameter.shape)).float()
    tensors = {name: p.detach().numpy() for name, p in trained_parameters(model).items()}
    write_adapter(
        tmp_path / "a", tensors, Provenance("tiny", context.checkpoint.digest, 64, (), 2, [], [])
    )
    merged = load_model(
        context.checkpoint, adapter=open_adapter(tmp_path / "a", context.checkpoint)
    )
    torch.testing.assert_close(logits_of(merged), logits_of(model), atol=1e-4, rtol=0)
    assert not any(isinstance(module, LoRALinear) for module in merged.modules())

    before, after = plain.state_dict(), merged.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    inside = {name for name in changed if ".transformer." in name or "image_encoder" in name}
    assert {name.split(".")[-2] for name in inside} == {"qkv", "q_proj", "v_proj"}
    assert len(inside) == 4 + 2 * 7 and not any("iou_prediction" in name for name in changed)
    assert {name.split(".")[2] for name in changed if "hypernetworks" in name} == {"1"}
    qkv = "image_encoder.vit.blocks.0.attn.qkv.weight"
    assert (before[qkv] != after[qkv]).view(3, -1).any(dim=1).tolist() == [True, False, True]


@given(st.lists(st.integers(0, 19), max_size=60), st.integers(0, 4), st.integers(0, 9))
def test_no_group_spans_two_parts(extra, fold, seed):
    samples = [Sample(str(i), None, group=f"g{g}") for i, g in enumerate([*range(5), *extra])]
    dataset = Dataset("", samples)
    parts = split(dataset, {s.name for s in samples}, fold, seed)
    assert len({(s.group, parts[s.name]) for s in samples}) == len({s.group for s in samples})
    assert {n for n, p in parts.items() if p == "test"} == {
        n for n, k in dataset.folds().items() if k == fold
    }
    assert set(parts.values()) == {"train", "val", "test"}


def test_a_folders_own_parts_are_used():
    samples = [
        Sample(str(i), None, part=part) for i, part in enumerate(["train", "val", "test"] * 3)
    ]
    names = {s.name for s in samples}
    assert split(Dataset("", samples), names, None, 0) == {s.name: s.part for s in samples}
    without_val = [replace(s, part=s.part.replace("val", "train")) for s in samples]
    assert list(split(Dataset("", without_val), names, None, 0).values()).count("val") == 1


@given(st.integers(0, 10_000))
def test_augmentation_moves_image_mask_and_box_together(seed):
    mask = np.zeros((60, 90), bool)
    mask[2:20, 60:88] = True
    torch.manual_seed(seed)
    moved = augment(torch.tensor(mask * np.uint8(200)), torch.tensor(mask[None]), (64, 96))
    grey, [soft], [box] = (tensor.numpy() for tensor in moved)
    assert np.corrcoef(grey.ravel(), soft.ravel())[0, 1] > 0.95
    ys, xs = np.nonzero(soft >= soft.max() / 2)
    assert np.abs(box - [xs.min(), ys.min(), xs.max(), ys.max()]).max() <= 9 * 96 / 1024 + 1e-5


def test_validation_counts_each_image_once_in_any_number_of_processes():
    data, shares = LabelledDataModule([], range(5), backbone=None), []
    for rank in range(3):
        data.trainer = SimpleNamespace(global_rank=rank, world_size=3)
        shares.append(data.val_dataloader().batch_sampler)
    assert shares == [[[0], [3]], [[1], [4]], [[2], []]]


def test_the_outer_fold_is_never_read_and_then_scored(
    rbsam, refusal, settings, tiny, tmp_path, monkeypatch
):
    read, get = set(), TrainingImages.__getitem__
    monkeypatch.setattr(
        TrainingImages,
        "__getitem__",
        lambda self, i: read.add(self.images[i].sample.name) or get(self, i),
    )
    folder = rbsam("train_lora", *settings, "fold=3")
    folds = Dataset("", demo_samples(tmp_path / "cache", 5, 2, 2, 64, 0), folds_by="group").folds()
    assert {folds[name] for name in read} == {0, 1, 2, 4}
    scored = {line.split(",")[0] for line in (folder / "counts.csv").read_text().splitlines()[1:]}
    assert {folds[name] for name in scored} == {3}

    evaluate = ["evaluate", *tiny, *DEMO, "repeat=none", f"adapter={folder}/adapter.safetensors"]
    assert (rbsam(*evaluate) / "counts.csv").read_text() == (folder / "counts.csv").read_text()
    assert "held out" in refusal(*evaluate, "fold=0")
    assert "trained at image_size=64" in refusal(*evaluate, "image_size=128")
    other = write_tiny_sam(tmp_path / "other.safetensors", seed=1)
    assert "other weights" in refusal(*evaluate, f"backbone.weights={other}")


def test_a_resumed_run_ends_where_an_unbroken_one_does(
    rbsam, refusal, settings, tmp_path, monkeypatch
):
    settings += ["epochs=3"]
    whole = rbsam("train_lora", *settings)
    with monkeypatch.context() as patch:
        step = SonarSamLoRA.training_step

        def diverge(self, batch):
            if self.current_epoch == 1:
                patch.setattr(lora, "losses", lambda *_: {"bce": torch.tensor(torch.nan)})
            return step(self, batch)

        patch.setattr(SonarSamLoRA, "training_step", diverge)
        assert "not finite in epoch 2" in refusal("train_lora", *settings)
    stopped = tmp_path / "run1"
    assert all(t.isfinite().all() for t in load_file(stopped / "adapter.safetensors").values())

    resumed = rbsam("train_lora", *settings, f"resume={stopped}")
    for key in ("state_dict", "optimizer_states"):
        ours, expected = (torch.load(run / "last.ckpt")[key] for run in (resumed, whole))
        if key == "optimizer_states":
            ours, expected = ours[0]["state"], expected[0]["state"]
        torch.testing.assert_close(ours, expected, atol=0, rtol=0)
    assert (resumed / "counts.csv").read_text() == (whole / "counts.csv").read_text()
    assert "data or fold" in refusal("train_lora", *settings, f"resume={stopped}", "fold=1")


def test_accumulation_and_checkpointing_leave_the_result_alone(rbsam, settings):
    settings += ["batch_size=7", "data.tiles=1", "lr=1e-4"]  # all seven training images in a step
    plain, frugal = (
        load_file(rbsam("train_lora", *settings, *extra) / "adapter.safetensors")
        for extra in (["accumulate=1"], ["accumulate=7", "checkpointing=true"])
    )
    assert max(t.abs().max() for name, t in plain.items() if name.endswith(".B")) > 1e-4
    torch.testing.assert_close(frugal, plain, atol=2e-5, rtol=0)


def test_ddp_mixed_precision_and_both_extra_settings(rbsam, settings, context):
    extras = ["trainer.devices=2", "precision=bf16", "quality_loss=true", "repeat=b1", "epochs=1"]
    folder = rbsam("train_lora", *settings, *extras, "logger=csv")
    provenance = open_adapter(folder, context.checkpoint).provenance
    assert (provenance.repeat, provenance.recipe["trainer.devices"]) == ((1,), 2)
    [logged] = folder.glob("csv/*/metrics.csv")
    assert {"train/loss", "iou/lora/token0"} <= set(csv.DictReader(logged.open()).fieldnames)
    assert any("iou_prediction_head" in name for name in load_file(folder / "adapter.safetensors"))
    assert list(json.loads((folder / "metrics.json").read_text())["models"]) == [
        "sam",
        "b1",
        "lora",
    ]


def test_a_terminated_training_is_no_success(rbsam, settings, monkeypatch, tmp_path):
    monkeypatch.setattr(
        SonarSamLoRA, "on_before_optimizer_step", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    with pytest.raises(SystemExit) as stopped:
        rbsam("train_lora", *settings, "trainer.log_every_n_steps=1")
    assert stopped.value.code == 128 + signal.SIGTERM
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert curves_in(tmp_path / "run0")["train/loss"]


def test_a_fold_without_targets_is_refused(refusal, tiny, tmp_path):
    for index in range(5):
        write_png(tmp_path / f"set/images/{index}.png", np.full((32, 32), index, np.uint8))
        write_png(tmp_path / f"set/masks/{index}.png", np.full((32, 32), index != 2, np.uint8))
    data = ["data=folder", f"data.root={Path(tmp_path, 'set')}"]
    assert "no target in fold 2" in refusal("train_lora", *tiny, *data, "fold=2")


def curves_in(folder):
    [path] = folder.glob("curves/*/metrics.csv")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    return {key: [float(row[key]) for row in rows if row[key]] for key in rows[0]}


def test_lora_learns_and_leaves_its_curves_and_its_best_epoch(rbsam, tiny, tmp_path):
    rng = np.random.default_rng(0)
    for index in range(20):  # a bright block that takes a quarter of the image, at any place
        mask = np.roll(
            np.pad(np.ones((32, 32), np.uint8), (0, 32)), rng.integers(33, size=2), (0, 1)
        )
        grey = rng.integers(40, size=mask.shape, dtype=np.uint8) + 200 * mask
        write_png(tmp_path / f"set/images/{index}.png", grey)
        write_png(tmp_path / f"set/masks/{index}.png", mask)
    data = ["data=folder", f"data.root={tmp_path}/set", "image_size=64", "examples=0"]
    folder = rbsam("train_lora", *tiny, *data, "epochs=8", "batch_size=1", "lr=0.003")
    curves = curves_in(folder)
    assert len(curves["val/iou"]) == 8
    assert np.mean(curves["train/loss"][-10:]) < 0.7 * np.mean(curves["train/loss"][:5])
    models = json.loads((folder / "metrics.json").read_text())["models"]
    assert models["lora"]["token0"]["pooled"] > max(60, models["sam"]["token0"]["pooled"] + 15)
    best = torch.load(folder / "last.ckpt")["rbsam"]["best"]
    assert best["iou"] == pytest.approx(max(curves["val/iou"]))
    torch.testing.assert_close(best["tensors"], load_file(folder / "adapter.safetensors"))


def test_a_requeued_job_goes_on_and_a_finished_one_is_left_alone(
    rbsam, refusal, settings, tmp_path, monkeypatch, capsys
):
    command = ["train_lora", *settings, f"hydra.run.dir={tmp_path}/job"]

    def interrupt(self):
        if self.current_epoch == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(SonarSamLoRA, "on_train_epoch_start", interrupt)
        rbsam(*command)
    assert f"resume={tmp_path}/job/last.ckpt" in capsys.readouterr().err
    assert "would replace it" in refusal(*command, "lr=0.1")
    rbsam(*command)
    printed = capsys.readouterr().out
    assert "Epoch 2 of 2" in printed and "Epoch 1 of 2" not in printed

    before = {path: path.read_bytes() for path in tmp_path.glob("job/**/*") if path.is_file()}
    assert "adapter.safetensors exists" in refusal(*command)
    assert before == {path: path.read_bytes() for path in before}


def test_under_slurm_a_stray_checkpoint_is_not_loaded(rbsam, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "1")
    monkeypatch.setenv("SLURM_JOB_NAME", "train")
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another job's")
    assert (rbsam("train_lora", *settings, "epochs=1") / "metrics.json").exists()


def test_the_trainer_and_the_model_take_lightnings_usual_settings(rbsam, tiny, context):
    settings = [*tiny, *DEMO, "image_size=64", "logger=tensorboard"]
    assert not list(rbsam("train_lora", *settings, "+trainer.fast_dev_run=true").glob("*.ckpt"))
    folder = rbsam(
        "train_lora",
        *settings,
        "trainer.max_epochs=5",
        "+trainer.limit_train_batches=4",
        "model.optimizer._target_=torch.optim.AdamW",
        "callbacks=early_stopping",
        "callbacks.early_stopping.patience=1",
        "callbacks.early_stopping.min_delta=100",
    )
    curves = curves_in(folder)
    assert (len(curves["val/iou"]), len(curves["train/loss"])) == (2, 2)
    assert list(folder.glob("tensorboard/*/events.*"))
    recipe = open_adapter(folder, context.checkpoint).provenance.recipe
    assert (recipe["epochs"], recipe["trainer.limit_train_batches"]) == (5, 4)
    assert recipe["model.optimizer._target_"] == "torch.optim.AdamW"
