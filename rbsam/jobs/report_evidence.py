"""From the store's tables to a report's evidence, with a reason for every part that is absent."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rbsam.data import rle
from rbsam.data.prompts import Example
from rbsam.jobs.report_commands import command
from rbsam.jobs.report_shelf import BACKBONES, Shelf, Stock
from rbsam.measure.counts import MeasureCounts
from rbsam.report.document import BEST
from rbsam.report.evidence import Backbone, Comparator, Evidence, Missing
from rbsam.report.studies.accuracy import gains, independent_units, iou
from rbsam.report.studies.mechanism import changed_pixels, pick_examples
from rbsam.tables import RULES, Counts


def gather(shelf: Shelf, stock: Stock) -> Evidence:
    """Everything that the studies read."""
    cfg, block, run = shelf.cfg, stock.block, partial(command, shelf.cfg)
    pool = f"reference.size={len(shelf.pool.samples)}"
    everything = run("report", "measure=all")

    def unscored(reason: str, *commands: str) -> Missing:
        if shelf.has_targets:
            return Missing(reason, *commands)
        return Missing("Every mask is empty." if shelf.images else "The data has no masks.")

    chosen = f"repeat=b{block}" if stock.selection else "repeat=selected"
    no_counts = unscored(
        "SAM and the selected block have not been scored.", run("evaluate", chosen)
    )
    no_prompts = unscored(
        "Looser boxes have not been scored.", run("evaluate", chosen, "prompt=full")
    )
    no_selection = Missing("The reference images have not been measured.", run("select"))
    no_pool = Missing("The whole reference pool has not been measured.", run("select", pool))
    no_candidates = unscored("Not every candidate has been scored.", run("evaluate", "repeat=all"))
    no_runs = Missing("The model must be run afresh, once all else is measured.", everything)
    return Evidence(
        data=shelf.dataset.name,
        simulated=shelf.dataset.simulated,
        backbone=cfg.backbone.name,
        image_size=cfg.image_size,
        score=shelf.score,
        seed=cfg.seed,
        block=block,
        selection=stock.selection or no_selection,
        pool=(stock.pool or no_pool) if stock.selection else no_selection,
        counts=stock.counts or no_counts,
        candidates=stock.candidates or no_candidates,
        prompts=stock.prompts or (no_prompts if stock.counts else no_counts),
        changes=changes(shelf.models(block).parts[0], stock.counts) if stock.counts else no_counts,
        examples=_examples(shelf, stock.counts, block) if stock.counts else no_counts,
        comparator=_comparator(shelf, stock),
        backbones=list(_backbones(shelf, stock)),
        timings=stock.timings or (no_runs if shelf.has_targets else no_counts),
        twice=stock.twice or no_runs,
        is_papers_data=cfg.data.name == "ai4shipwrecks",
    )


def changes(pair: MeasureCounts, table: Counts) -> np.ndarray:
    """Corrected and newly wrong pixels (target, rule, 4), from the stored masks of two models."""
    found = np.zeros((len(pair.targets), len(RULES), 4), np.int64)
    for index, (image, target) in enumerate(pair.targets):
        truth = rle.decode(target.mask, image.pixels.shape)
        for column, rule in enumerate(RULES):
            masks = (pair.mask(index, model, rule, table.precision) for model in pair.models)
            found[index, column] = changed_pixels(truth, *masks)
    return found


def _examples(shelf: Shelf, table: Counts, block: int) -> list[Example] | Missing:
    if not shelf.cfg.examples:
        return Missing("examples=0 keeps sonar imagery out of this report.")
    model, pair = f"b{block}", shelf.models(block)
    gained = gains(table, model, np.arange(len(table.targets)))[:, BEST]
    picked = pick_examples(gained, shelf.cfg.examples, independent_units(table)[1])
    return [pair.example(index, ["sam", model], "best", table.precision) for index in picked]


def _comparator(shelf: Shelf, stock: Stock) -> Comparator | Missing:
    if not stock.comparator:
        train = command(shelf.cfg, "train_lora", "-m", "+sweeps=lora_folds")
        return Missing("SonarSAM-LoRA has not been trained for every fold.", train)
    ious = [iou(table.of("lora").sum(axis=0)) for table in stock.comparator if table]
    if len(ious) < len(stock.comparator):
        score = command(shelf.cfg, "report", "measure=all")
        return Missing("SonarSAM-LoRA is trained, but not scored on every fold.", score)
    trained = [part.adapter.provenance for part in shelf.comparator() if part.adapter]
    return Comparator(np.array(ious), {t.image_size for t in trained}, {t.epochs for t in trained})


def _backbones(shelf: Shelf, stock: Stock) -> Iterator[Backbone | Missing]:
    for name in BACKBONES:
        if name == shelf.cfg.backbone.name:
            if stock.selection:
                yield Backbone(name, shelf.score, stock.block, stock.counts)
            continue
        every, run = None, partial(command, shelf.cfg)
        if (other := shelf.with_backbone(name)) and (selection := other.selection()):
            every = other.counts()
            yield Backbone(
                name, other.score, selection.block, every or other.counts(selection.block)
            )
        commands = [] if other else [run("select", f"backbone={name}")]
        if shelf.has_targets and not every:
            commands.append(run("evaluate", f"backbone={name}", "repeat=all"))
        if commands:
            yield Missing(f"{name} has not been measured{' in full' if other else ''}.", *commands)
