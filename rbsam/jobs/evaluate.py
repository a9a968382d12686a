"""Score SAM and RB-SAM, or an adapter, against masks."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from rbsam.backbones.adapter import Adapter, Provenance, open_adapter
from rbsam.backbones.repeats import SAM, Repeat, label, route
from rbsam.data.csvfile import write_csv
from rbsam.data.images import write_png
from rbsam.data.prompts import Prompt
from rbsam.data.samples import Dataset
from rbsam.errors import UserError
from rbsam.jobs.multirun import swept_values
from rbsam.jobs.parts import as_path, load_dataset, named_repeats, open_lab, provenance
from rbsam.jobs.run import Result, Run
from rbsam.jobs.selecting import choose_repeat, verdict
from rbsam.jobs.settings import SETTINGS
from rbsam.measure.adapters import unseen_by
from rbsam.measure.base import Lab
from rbsam.measure.comparison import Comparison
from rbsam.measure.labelled import LabelledImage, read_labelled
from rbsam.outline.views import as_views
from rbsam.report.overlays import comparison
from rbsam.report.studies.accuracy import Interval, accuracy, cautions, differences, iou
from rbsam.report.studies.mechanism import energy_by
from rbsam.report.terminal import text_table
from rbsam.tables import RULES, Counts
from rbsam.writing import write_json

FORMAT_VERSION = 1  # of metrics.json and counts.csv


def run(run: Run) -> Result:
    """Check the data, settle which models to compare, and score them."""
    cfg = run.cfg
    repeats = named_repeats(cfg)
    dataset, lab = load_dataset(run), open_lab(cfg)
    adapter = open_adapter(path, lab.checkpoint) if (path := as_path(cfg.adapter)) else None
    image_size = adapter.input_size(cfg.image_size) if adapter else cfg.image_size or 1024
    images = read_labelled(lab.store, dataset, cfg.fold)
    if not any(image.targets for image in images):
        raise UserError(f"There is nothing to score: all {len(images)} masks are empty.")
    notes: list[str] = []
    if adapter:
        images, notes = held_out(images, adapter.provenance)
    if repeats is None:
        choice = choose_repeat(run, lab, dataset)
        run.say(*verdict(choice))
        repeats = [choice.repeat]
        if choice.search:  # every step of it, beside the single repeat
            steps = [step.repeat for step in choice.search.path]
            repeats = list(dict.fromkeys([(choice.selection.block,), *steps]))
            cost = (f"{label(r)} {len(route(r, lab.checkpoint.depth))}" for r in [SAM, *repeats])
            notes.append(f"Blocks run in one inference: {', '.join(cost)}.")
    return score(run, lab, dataset, images, repeats, image_size, adapter, notes)


def held_out(
    images: Sequence[LabelledImage], trained: Provenance
) -> tuple[list[LabelledImage], list[str]]:
    """The images that an adapter has not seen, and a note on the rest."""
    unseen = unseen_by(trained, images)
    if not any(image.targets for image in unseen):
        raise UserError(
            "The adapter's training data hold these images or their groups, so no target is "
            "held out. Choose the fold, or the part, that it did not see."
        )
    left_out = len(images) - len(unseen)
    note = f"{left_out} images are left out: the adapter trained on them or on their group."
    return unseen, [note] if left_out else []


def score(
    run: Run,
    lab: Lab,
    dataset: Dataset,
    images: Sequence[LabelledImage],
    repeats: Sequence[Repeat],
    image_size: int,
    adapter: Adapter | None = None,
    notes: Sequence[str] = (),
) -> Result:
    """Measure SAM beside `repeats` and `adapter`; print and write the results."""
    prompt = Prompt(**run.cfg.prompt)
    others, views = _swept(run, prompt), as_views(run.cfg.get("views"))
    models = Comparison(lab, images, repeats, [prompt], image_size, adapter, others, views)
    table = models.run()
    results = {
        model: {rule: _metrics(table, model, rule, run.cfg.seed) for rule in RULES}
        for model in table.models
    }
    sizes = {
        "images": len(images),
        "empty_images": sum(not image.targets for image in images),
        "targets": len(table.targets),
    }
    notes = [*notes, *cautions(table)]
    folds, energy = energy_by(table, table.folds)
    write_csv(run.folder / "counts.csv", Counts.COLUMNS, table.rows())
    write_json(
        run.folder / "metrics.json",
        {
            "format_version": FORMAT_VERSION,
            **sizes,
            "prompt": prompt.label,
            "image_size": image_size,
            "unit": "percent",
            "models": results,
            "energy_by_fold": {
                model: dict(zip(folds.tolist(), sums))
                for model, sums in zip(table.models, energy.T.tolist())
                if np.isfinite(sums).all()  # fused masks have none
            },
            "notes": notes,
            **provenance(run, lab, dataset, table.precision),
        },
    )
    lead = max(
        table.models[1:] or table.models, key=lambda m: results[m][run.cfg.rule]["fold_mean"]
    )
    _write_overlays(run, models, table, "lora" if adapter else lead)
    _track(run, results)
    run.say(
        f"\nData: {dataset.name}; {sizes['targets']} targets in {sizes['images']} images, of which "
        f"{sizes['empty_images']} are empty and not scored. {image_size} px, {prompt.label} boxes.",
        *_summary(results),
        *notes,
    )
    headline = {"sam": results["sam"], "model": results[lead]}
    ious = {f"{k} {rule}": v[rule]["fold_mean"] for k, v in headline.items() for rule in RULES}
    return {
        "data": dataset.name,
        "targets": sizes["targets"],
        "boxes": prompt.label,
        "model": lead,
        **ious,
    }


def _swept(run: Run, prompt: Prompt) -> list[Prompt]:
    """The other prompts of this multirun, so that the first job's encodings serve them all."""
    prompts = [prompt]
    for name in ("expand", "jitter", "seed") if run.sweep else ():
        assert run.sweep is not None
        values = filter(
            SETTINGS[f"prompt.{name}"].allows, swept_values(run.sweep, f"prompt.{name}")
        )
        prompts += [replace(p, **{name: value}) for value in values for p in prompts]
    return prompts


def _metrics(table: Counts, model: str, rule: str, seed: int) -> dict[str, Any]:
    metrics = accuracy(table, model, rule)
    if model != "sam":
        gains = differences(table, model, rule, seed=seed)
        metrics["difference"] = {mean: asdict(gain) for mean, gain in gains.items()}
    return metrics


def _summary(results: dict[str, Any]) -> list[str]:
    """One table for each way of averaging."""
    titles = {
        "fold_mean": "IoU (%), pooled by fold: mean (sd)",
        "site_mean": "IoU (%), pooled by site: mean",
        "target_mean": "IoU (%): mean per target",
    }
    lines = []
    for mean in filter(results["sam"]["best"].__contains__, titles):
        rows, title = [], titles[mean]
        for model, by_rule in results.items():
            row = [model]
            for metrics in by_rule.values():
                sd = metrics["fold_std"] if mean == "fold_mean" else None
                gain = Interval(**metrics["difference"][mean]) if model != "sam" else None
                row += [
                    f"{metrics[mean]:.2f}" + ("" if sd is None else f" ({sd:.2f})"),
                    str(gain or ""),
                ]
                if gain and gain.low is not None:
                    title = f"{titles[mean]}; 95% intervals resample {gain.resampled}"
            rows.append(row)
        lines += ["", title, text_table(["model", "token-0", "gain", "best-score", "gain"], rows)]
    return [*lines, ""]


def _write_overlays(run: Run, models: Comparison, table: Counts, model: str) -> None:
    """The targets whose IoU `model` changes most for the better, typically, and for the worse."""
    rule = run.cfg.rule
    ious = iou(table.of(model)) - (iou(table.of("sam")) if model != "sam" else 0)
    order = np.argsort(-ious[:, RULES.index(rule)], kind="stable")
    count = min(run.cfg.examples, max(1, len(order) // 3))
    middle = (len(order) - count) // 2
    kinds = {
        "best": order[:count],
        "typical": order[middle : middle + count],
        "worst": order[::-1][:count],
    }
    for kind, indices in kinds.items():
        examples = [models.example(i, ["sam", model], rule, table.precision) for i in indices]
        for rank, example in enumerate(examples, start=1):
            name = f"{kind}_{rank}_{example.name[-100:]}.png"
            write_png(run.folder / "overlays" / name, comparison(example))
        run.tracker.examples(f"overlays/{kind}", examples)


def _track(run: Run, results: dict[str, Any]) -> None:
    means = ("fold_mean", "target_mean", "pooled")
    rows: list[list[Any]] = [
        [model, rule, *(metrics[mean] for mean in means)]
        for model, by_rule in results.items()
        for rule, metrics in by_rule.items()
    ]
    run.tracker.table("iou/models", ["model", "rule", *means], rows)
    run.tracker.scalars({f"iou/{model}/{rule}": fold_mean for model, rule, fold_mean, *_ in rows})
    for model, by_rule in results.items():
        if model.removeprefix("b").isdigit():
            gains = {
                f"candidate/gain_{rule}": metrics["fold_mean"] - results["sam"][rule]["fold_mean"]
                for rule, metrics in by_rule.items()
            }
            run.tracker.scalars({"candidate/block": int(model[1:]), **gains})
