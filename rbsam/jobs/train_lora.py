"""Train SonarSAM-LoRA without the outer fold, then score it there."""

from dataclasses import fields

from rbsam.backbones.adapter import Provenance, open_adapter
from rbsam.data.splits import split
from rbsam.errors import UserError
from rbsam.jobs.evaluate import held_out, score
from rbsam.jobs.parts import as_path, load_dataset, named_repeats, open_lab
from rbsam.jobs.run import Result, Run
from rbsam.measure.adapters import keep_adapter
from rbsam.measure.labelled import read_labelled


def run(run: Run) -> Result:
    """Write adapter.safetensors and last.ckpt, and then all that `evaluate` writes."""
    cfg = run.cfg
    repeats = named_repeats(cfg)
    if repeats is None or len(repeats) > 1:
        raise UserError(
            f"repeat={cfg.repeat.name}: train with none, paper, b0, b1, ... or repeat.blocks."
        )
    if cfg.batch_size % cfg.accumulate:
        raise UserError(f"accumulate={cfg.accumulate} must divide batch_size={cfg.batch_size}.")
    dataset, lab = load_dataset(run), open_lab(cfg)
    images = read_labelled(lab.store, dataset)
    part_of = split(dataset, {i.sample.name for i in images if i.targets}, cfg.fold, cfg.seed)
    train, val, test = (
        [image for image in images if part_of.get(image.sample.name) == part]
        for part in ("train", "val", "test")
    )
    provenance = Provenance(
        backbone=lab.checkpoint.name,
        weights=lab.checkpoint.digest,
        image_size=cfg.image_size or 1024,
        repeat=repeats[0],
        rank=cfg.rank,
        epochs=cfg.epochs,
        groups=sorted({image.sample.group for image in train + val if image.sample.group}),
        images=sorted({image.pixels.digest for image in train + val}),
    )
    test, notes = held_out(test, provenance)
    if not (dataset.has_parts or provenance.groups):
        notes.append(
            "No groups are known. If held-out images resemble training ones, the adapter's IoU is "
            "inflated: name the groups with data.pattern or data.table."
        )
    run.say(f"Training on {len(train)} images, validating on {len(val)}; {len(test)} are held out.")

    from rbsam.training.fit import fit
    from rbsam.training.lora import Recipe, SonarSamLoRA

    recipe = Recipe(**{field.name: cfg[field.name] for field in fields(Recipe)})
    path = run.folder / "adapter.safetensors"
    module = SonarSamLoRA(lab.checkpoint, provenance, recipe, train, val, path, run.tracker)
    fit(module, lab.trainer, lab.precision, as_path(cfg.resume))

    adapter = open_adapter(path, lab.checkpoint)
    is_the_papers_comparator = not (provenance.repeat or recipe.quality_loss or dataset.has_parts)
    if is_the_papers_comparator:
        keep_adapter(lab, images, cfg.fold or 0, adapter)
    return score(run, lab, dataset, test, repeats, provenance.image_size, adapter, notes)
