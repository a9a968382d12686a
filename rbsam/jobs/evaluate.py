"""Score SAM and RB-SAM, or an adapter, against masks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from omegaconf import OmegaConf

from rbsam.backbones.adapter import Adapter, open_adapter
from rbsam.backbones.repeats import SAM, Repeat, label, route
from rbsam.data.csvfile import write_csv
from rbsam.data.prompts import PromptRule
from rbsam.data.samples import Dataset
from rbsam.errors import UserError
from rbsam.jobs.configs import CONF, options
from rbsam.jobs.multirun import swept_values
from rbsam.jobs.parts import as_path, load_dataset, measuring_context, named_repeats, provenance
from rbsam.jobs.run import Result, Run
from rbsam.jobs.select import choose_repeat
from rbsam.measure.adapters import held_out
from rbsam.measure.comparison import Comparison
from rbsam.measure.labelled import LabelledImage, read_labelled
from rbsam.measure.measurement import MeasuringContext
from rbsam.outline.views import as_views
from rbsam.parts import build
from rbsam.report import evaluation_results as results
from rbsam.report.studies.accuracy import cautions
from rbsam.report.studies.mechanism import energy_by
from rbsam.tables import RULES, Counts
from rbsam.writing import write_json

FORMAT_VERSION = 1  # of metrics.json and counts.csv


def run(run: Run) -> Result:
    """Check the data, settle which models to compare, and score them."""
    cfg = run.cfg
    repeats = named_repeats(cfg)
    dataset, context = load_dataset(run), measuring_context(run)
    adapter_path = as_path(cfg.adapter)
    adapter = open_adapter(adapter_path, context.checkpoint) if adapter_path else None
    image_size = adapter.input_size(cfg.image_size) if adapter else cfg.image_size or 1024
    images = read_labelled(context.store, dataset, cfg.fold)
    if not any(image.targets for image in images):
        raise UserError(f"There is nothing to score: all {len(images)} masks are empty.")
    notes: list[str] = []
    if adapter:
        images, notes = held_out(images, adapter.provenance)
    if repeats is None:
        choice = choose_repeat(run, context, dataset)
        repeats = [choice.repeat]
        if choice.search:  # the single block and every step, so that the result comes last
            steps = [(choice.selection.block,), *(step.repeat for step in choice.search.path)]
            repeats = [*dict.fromkeys(step for step in steps if step != choice.repeat), *repeats]
            depth = context.checkpoint.depth
            cost = [f"{label(r)} {len(route(r, depth))}" for r in dict.fromkeys([SAM, *repeats])]
            notes.append(f"Blocks run in one inference: {', '.join(cost)}.")
    return score(run, context, dataset, images, repeats, image_size, adapter, notes)


def score(
    run: Run,
    context: MeasuringContext,
    dataset: Dataset,
    images: Sequence[LabelledImage],
    repeats: Sequence[Repeat],
    image_size: int,
    adapter: Adapter | None = None,
    notes: Sequence[str] = (),
) -> Result:
    """Measure SAM beside `repeats` and `adapter` on `images`; print and write the results.

    The headline is the adapter's, or else that of the last of `repeats`. Only under repeat=all do
    the labels pick it.
    """
    cfg = run.cfg
    prompt, views = build(cfg.prompt), as_views(cfg.get("views"))
    others = _prompts_of_multirun(run, prompt)
    tighten = cfg.get("tighten")
    models = Comparison(
        context, images, repeats, [prompt], image_size, adapter, others, views, tighten
    )
    table = models.run()
    metrics = results.compute_metrics(table, models.boundary_counts(table.precision), cfg.seed)
    headline = "lora" if adapter else label(repeats[-1]) + ("_fused" if views else "")
    if cfg.repeat.name == "all" and not adapter:
        headline = max(table.models[1:], key=lambda model: metrics[model][cfg.rule]["fold_mean"])

    empty = sum(not image.targets for image in images)
    notes = [*notes, *cautions(table)]
    record = {
        "format_version": FORMAT_VERSION,
        "images": len(images),
        "empty_images": empty,
        "targets": len(table.targets),
        "prompt": prompt.label,
        "image_size": image_size,
        "unit": "percent",
        "models": metrics,
        "energy_by_fold": _energy_by_fold(table),
        "notes": [*dataset.cautions, *notes],
    }
    write_csv(run.folder / "counts.csv", Counts.COLUMNS, table.rows())
    origin = provenance(run, context, dataset, table.precision)
    write_json(run.folder / "metrics.json", record | origin)
    overlays = run.folder / "overlays"
    results.write_overlays(overlays, models, table, headline, cfg.rule, cfg.examples, run.tracker)
    if cfg.save_masks:
        results.write_predictions(run.folder / "predictions", models, table, cfg.rule)
    results.track_metrics(run.tracker, metrics)
    run.say(
        f"\nData: {dataset.name}; {len(table.targets)} targets in {len(images)} images, of which "
        f"{empty} are empty and not scored. {image_size} px, prompt {prompt.label}.",
        *results.summary(metrics),
        *notes,
    )
    row: Result = {"data": dataset.name, "targets": len(table.targets)}
    row |= {"boxes": prompt.label, "model": headline}
    for column, model in {"sam": "sam", "model": headline}.items():
        row |= {f"{column} {rule}": metrics[model][rule]["fold_mean"] for rule in RULES}
    return row


def _energy_by_fold(table: Counts) -> dict[str, dict[int, float]]:
    folds, energy = energy_by(table, table.folds)
    return {
        model: dict(zip(folds.tolist(), sums))
        for model, sums in zip(table.models, energy.T.tolist())
        if np.isfinite(sums).all()  # fused masks have none
    }


def _prompts_of_multirun(run: Run, prompt: PromptRule) -> list[PromptRule]:
    """The prompts of the multirun's other jobs, so that the first job's encodings serve them."""
    swept = swept_values(run.sweep) if run.sweep else {}
    prompts = [prompt]
    for key, values in swept.items():
        field = key.removeprefix("prompt.")
        if field != key and hasattr(prompt, field):
            prompts += [replace(other, **{field: value}) for value in values for other in prompts]
    for name in swept.get("prompt", ()):
        if name in options("prompt", "evaluate"):
            node = OmegaConf.load(CONF / "prompt" / f"{name}.yaml")
            prompts.append(build(OmegaConf.create({"seed": run.cfg.seed, "prompt": node}).prompt))
    return prompts
