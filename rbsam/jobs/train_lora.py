"""Train SonarSAM-LoRA without the outer fold, then score it there."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from rbsam.backbones.adapter import Provenance, open_adapter
from rbsam.data.splits import split
from rbsam.errors import UserError
from rbsam.jobs.configs import CONF
from rbsam.jobs.evaluate import score
from rbsam.jobs.parts import (
    as_path,
    load_dataset,
    measuring_context,
    named_repeats,
    trainer_settings,
)
from rbsam.jobs.run import Result, Run
from rbsam.jobs.settings import leaves
from rbsam.measure.adapters import held_out, keep_adapter
from rbsam.measure.labelled import read_labelled
from rbsam.parts import build
lazy from rbsam.training.fit import fit

RECIPE = (
    *("image_size", "epochs", "warmup_epochs", "lr", "weight_decay"),
    *("rank", "batch_size", "quality_loss", "seed"),
)
# These settings of the Trainer change where and how visibly it trains, but not the recipe.
NOT_OF_THE_RECIPE = (
    *("accelerator", "devices", "strategy", "accumulate_grad_batches", "max_epochs"),
    *("log_every_n_steps", "enable_progress_bar", "enable_model_summary", "profiler"),
    *("logger", "default_root_dir", "num_sanity_val_steps", "detect_anomaly", "callbacks"),
)
# Nor do the callbacks whose classes' names end like this.
WATCHING_CALLBACKS = ("Checkpoint", "ProgressBar", "Monitor", "ModelSummary")


def run(run: Run) -> Result:
    """Write adapter.safetensors, last.ckpt and the curves, and then all that `evaluate` writes."""
    cfg = run.cfg
    repeats = named_repeats(cfg)
    if repeats is None or len(repeats) > 1:
        raise UserError(
            f"repeat={cfg.repeat.name}: train with none, paper, b0, b1, ... or repeat.blocks."
        )
    passes = cfg.trainer.accumulate_grad_batches
    batch_size = cfg.datamodule.get("batch_size", cfg.batch_size)
    if batch_size % passes:
        raise UserError(f"accumulate={passes} must divide batch_size={batch_size}.")
    dataset, context = load_dataset(run), measuring_context(run, hardware_only=True)
    images = read_labelled(context.store, dataset)
    with_targets = {image.sample.name for image in images if image.targets}
    part_of = split(dataset, with_targets, cfg.fold, cfg.seed)
    train, val, test = (
        [image for image in images if part_of.get(image.sample.name) == part]
        for part in ("train", "val", "test")
    )
    settings = trainer_settings(run)
    recipe, checkpoint = _recipe(cfg, settings), context.checkpoint
    provenance = Provenance(
        backbone=checkpoint.name,
        weights=checkpoint.digest,
        image_size=recipe["image_size"],
        repeat=repeats[0],
        rank=cfg.model.rank,
        epochs=recipe["epochs"],
        groups=sorted({image.sample.group for image in train + val if image.sample.group}),
        images=sorted({image.pixels.digest for image in train + val}),
        recipe=recipe,
    )
    test, notes = held_out(test, provenance)
    if not (dataset.has_parts or provenance.groups):
        notes.append(
            "No groups are known. If held-out images resemble training ones, the adapter's IoU is "
            "inflated: name the groups with data.pattern or data.table."
        )
    run.say(f"Training on {len(train)} images, validating on {len(val)}; {len(test)} are held out.")

    size = provenance.image_size
    module = build(cfg.model, checkpoint=checkpoint, image_size=size, repeat=provenance.repeat)
    data = build(
        cfg.datamodule, train=train, val=val, backbone=checkpoint.backbone, image_size=size
    )
    try:
        path = fit(
            module, data, provenance, run.folder, settings, cfg.precision, run.tracker, _resume(run)
        )
    except KeyboardInterrupt:
        last = run.folder / "last.ckpt" if (run.folder / "last.ckpt").exists() else _resume(run)
        advice = f'To go on, repeat the command with "resume={last}".'
        raise KeyboardInterrupt(advice if last else "No epoch had finished.") from None

    adapter = open_adapter(path, checkpoint)
    is_the_papers_comparator = not (provenance.repeat or cfg.quality_loss)
    if is_the_papers_comparator:
        keep_adapter(context, images, cfg.fold or 0, adapter)
    return score(run, context, dataset, test, repeats, size, adapter, notes)


def _resume(run: Run) -> Path | None:
    """The checkpoint to start from. A job that a cluster has requeued takes up its own."""
    own = run.folder / "last.ckpt"
    return own if run.continues and own.exists() else as_path(run.cfg.resume)


def _recipe(cfg: DictConfig, trainer: dict[str, Any]) -> dict[str, Any]:
    """The documented settings, and whatever else the user has changed in the training's parts."""
    recipe = {key: cfg[key] for key in RECIPE}
    recipe |= {"image_size": cfg.image_size or 1024, "epochs": cfg.trainer.max_epochs}
    for part, default in {"model": "lora", "datamodule": "labelled", "trainer": "auto"}.items():
        ours = leaves(OmegaConf.to_container(OmegaConf.load(CONF / part / f"{default}.yaml")))
        values = leaves(cfg[part])
        for key, written in leaves(OmegaConf.to_container(cfg[part])).items():
            if written != ours.get(key) and key.partition(".")[0] not in NOT_OF_THE_RECIPE:
                recipe[f"{part}.{key}"] = values.get(key)
    devices = trainer.get("devices", 1)
    processes = len(devices) if isinstance(devices, list) else devices
    if processes != 1:  # each has a batch of its own
        recipe["trainer.devices"] = processes
    for callback in trainer["callbacks"]:
        name = callback["_target_"].rpartition(".")[2]
        if not name.endswith(WATCHING_CALLBACKS):
            recipe |= leaves(callback, f"callbacks.{name}.")
    return recipe
