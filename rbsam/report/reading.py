"""Read a report's inputs from the store, with a reason and a remedy for each that is absent."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rbsam.backbones.backbone import Backbone
from rbsam.backbones.checkpoints import known_checkpoints
from rbsam.backbones.repeats import Repeat, label
from rbsam.data import rle
from rbsam.data.prompts import Example
from rbsam.data.reference import REFERENCE_IMAGE_SIZE
from rbsam.gtee.search import Search
from rbsam.measure.comparison import Comparison
from rbsam.measure.cost import MeasureReruns
from rbsam.measure.counts import MeasureCounts
from rbsam.measure.selection import Choice, measure_structures
from rbsam.report.document import BEST
from rbsam.report.inputs import BackboneResult, Comparator, ReportInputs, Unavailable
from rbsam.report.measurements import ReportMeasurements
from rbsam.report.studies.accuracy import gains, independent_units, iou
from rbsam.report.studies.mechanism import changed_pixels, pick_examples
from rbsam.report.studies.stability import ReferencePool, with_constants
from rbsam.tables import Counts

# Takes a job's name and some settings; returns that job's command line for the report's data.
type Command = Callable[..., str]


def read_inputs(
    measurements: ReportMeasurements,
    command: Command,
    examples: int,
    other_backbones: Sequence[Backbone] = (),
) -> ReportInputs:
    """Return everything that the studies read. No model is run.

    Args:
        measurements: What the report needs.
        command: Writes the commands that would supply what is absent.
        examples: How many targets to show with their masks.
        other_backbones: Those to list beside the report's own, as far as they are stored.
    """
    choice = measurements.stored_choice()
    repeat = measurements.studied_repeat(choice)
    pair = measurements.pair(repeat)
    counts = candidates = fused = reference = reruns = None
    if measurements.has_targets:
        counts = pair.parts[0].stored()
        candidates = measurements.candidates().stored()
        fused = measurements.fused(repeat).stored() if measurements.views else None
    if choice:
        reference_measurement = measurements.components(choice.samples)
        reference = reference_measurement.stored()
        reruns = reference and MeasureReruns(reference_measurement).stored(reference)
    pool = _reference_pool(measurements)

    no_selection = Unavailable("The reference images have not been measured.", command("select"))
    pool_size = f"reference.size={len(measurements.pool.samples)}"
    whole_pool = command("select", "reference=prefix", pool_size, *_in_full(measurements))
    no_pool = Unavailable("The whole reference pool has not been measured.", whole_pool)
    no_runs = Unavailable(
        "The model must be run afresh, once all else is measured.", command("report", "measure=all")
    )
    evaluate = command("evaluate", "repeat=selected")
    whose = "the selected block"
    if measurements.named_repeat:
        evaluate = command("evaluate", *_no_search(measurements), f"repeat={label(repeat)}")
        whose = label(repeat).upper()
    no_counts = Unavailable(f"SAM and {whose} have not been scored.", evaluate)
    no_fused = Unavailable("The masks from fused views have not been scored.", evaluate)
    no_candidates = Unavailable(
        "Not every candidate has been scored.", command("evaluate", *_every_candidate(measurements))
    )
    no_timings = no_runs
    if not measurements.has_targets:
        why = Unavailable(
            "Every mask is empty." if measurements.images else "The data has no masks."
        )
        no_counts = no_candidates = no_timings = why

    dataset, backbone = measurements.dataset, measurements.context.checkpoint.backbone
    backbones = _other_backbones(measurements, other_backbones, command)
    if choice:
        backbones.insert(0, _with_counts(measurements, choice))
    simulated = ["The data is simulated. These figures say nothing about real sonar."]
    return ReportInputs(
        data=dataset.name,
        data_cautions=[*(simulated if dataset.simulated else []), *dataset.cautions],
        is_papers_data=dataset.is_papers_data,
        backbone=backbone.name,
        image_size=measurements.image_size,
        prompt=measurements.prompt.label,
        score=measurements.method.score,
        seed=measurements.method.seed,
        repeat=repeat,
        cautions=_cautions(measurements, choice, repeat) if choice or counts else [],
        selection=choice.selection if choice else no_selection,
        search=choice.search if choice else None,
        reference=reference or no_pool,
        pool=pool or no_pool,
        counts=counts or no_counts,
        candidates=candidates or no_candidates,
        fused=(fused or no_fused) if measurements.views else None,
        changes=pixel_changes(pair.parts[0], counts) if counts else no_counts,
        examples=_examples(pair, counts, examples) if counts else no_counts,
        comparator=_comparator(measurements, command),
        backbones=backbones,
        timings=measurements.cost(repeat).stored() or no_timings,
        reruns=reruns or no_runs,
    )


def pixel_changes(pair: MeasureCounts, table: Counts) -> np.ndarray:
    """Return `changed_pixels`, (target, rule, 4), between the stored masks of two models."""
    sam, repeat = (pair.masks(model, table.precision) for model in pair.models)
    changes = []
    for (image, target), before, after in zip(pair.targets, sam, repeat):
        truth = rle.decode(target.mask, image.pixels.shape)
        changes.append([changed_pixels(truth, *masks) for masks in zip(before, after)])
    return np.array(changes)


def _in_full(measurements: ReportMeasurements) -> list[str]:
    """The settings under which `select` measures each single block on each of its images."""
    method = measurements.method
    image_size = method.reference.image_size
    settings = {
        f"reference.image_size={image_size}": image_size != REFERENCE_IMAGE_SIZE,
        "structured=null": method.structured,
        "race=false": method.race,
    }
    needed = [setting for setting, is_needed in settings.items() if is_needed]
    return needed + _no_search(measurements)


def _every_candidate(measurements: ReportMeasurements) -> list[str]:
    """The settings under which `evaluate` scores each candidate, with no more work than that."""
    no_views = ["views=null"] if measurements.views else []
    return [*no_views, *_no_search(measurements), "repeat=all"]


def _no_search(measurements: ReportMeasurements) -> list[str]:
    return ["search.depth=0"] if measurements.method.search.depth else []


def _cautions(measurements: ReportMeasurements, choice: Choice | None, repeat: Repeat) -> list[str]:
    name = label(repeat).upper()
    cautions = choice.cautions() if choice else []
    if measurements.named_repeat:
        cautions.append(f"{name} was named with repeat=, and does not come from this selection.")
    elif not choice:
        is_papers = repeat == (measurements.context.checkpoint.backbone.block,)
        stand_in = "the paper's choice for this backbone" if is_papers else "the first candidate"
        cautions.append(f"No selection is stored. {name} is {stand_in}.")
    elif not choice.repeat:
        cautions.append(f"The search finds no repeat that helps. {name} is the best single block.")
    return cautions


def _reference_pool(measurements: ReportMeasurements) -> ReferencePool | None:
    table, method = measurements.pool.stored(), measurements.method
    if table is None:
        return None
    structures = None
    if method.structured:
        structures = measure_structures(measurements.context.store, measurements.pool.samples)
    q, size = method.score.image_scores(table), len(measurements.reference_images)
    return ReferencePool(q, table.sites, method.score, size, method.structured, structures)


def _examples(pair: Comparison, table: Counts, count: int) -> list[Example] | Unavailable:
    if not count:
        return Unavailable("examples=0 keeps sonar imagery out of this report.")
    gained = gains(table, table.models[1], np.arange(len(table.targets)))[:, BEST]
    _, sites = independent_units(table)
    picked = pick_examples(gained, count, sites)
    return [pair.example(target, table.models, "best", table.precision) for target in picked]


def _comparator(measurements: ReportMeasurements, command: Command) -> Comparator | Unavailable:
    backbone, dataset = measurements.context.checkpoint.backbone, measurements.dataset
    if not backbone.supports_lora:
        return Unavailable(f"SonarSAM-LoRA has no recipe for {backbone.name}.")
    scoring = measurements.comparator
    if scoring is None and dataset.has_parts:
        return Unavailable("SonarSAM-LoRA has not been trained.", command("train_lora"))
    if scoring is None:
        train = command("train_lora", "logger=none", "-m", "+sweeps=lora_folds")
        return Unavailable(
            "SonarSAM-LoRA has not been trained on every fold with one recipe.", train
        )
    ious, images = [], []
    for part in scoring.parts:
        table = part.stored()
        if table is None:
            score = command("report", "measure=all")
            return Unavailable("SonarSAM-LoRA is trained, but has not been scored.", score)
        ious.append(iou(table.of("lora").sum(axis=0)))
        images += table.images.tolist()
    notes, trained_size = list(scoring.notes), scoring.parts[0].image_size
    if trained_size != measurements.image_size:
        notes.append(
            f"SonarSAM-LoRA is scored at {trained_size} px, as it was trained, and the other rows "
            f"at {measurements.image_size} px. The rows are not strictly comparable."
        )
    return Comparator(scoring.recipe, np.array(ious), notes, images if dataset.has_parts else None)


def _other_backbones(
    measurements: ReportMeasurements, backbones: Sequence[Backbone], command: Command
) -> list[BackboneResult | Unavailable]:
    """The results of those that are stored, and how to get the rest of the paper's."""
    results: list[BackboneResult | Unavailable] = []
    for backbone in sorted(backbones, key=lambda backbone: backbone.depth):
        result = _backbone_result(measurements, backbone)
        setting = f"backbone={backbone.name}"
        commands = [] if result else [command("select", setting)]
        is_scored = result and result.counts and len(result.counts.models) > 2
        if measurements.has_targets and not is_scored:
            commands.append(command("evaluate", setting, *_every_candidate(measurements)))
        if result:
            results.append(result)
        if commands and (result or backbone.block is not None):
            results.append(
                Unavailable(f"{backbone.name} has not been measured in full.", *commands)
            )
    return results


def _backbone_result(measurements: ReportMeasurements, backbone: Backbone) -> BackboneResult | None:
    """The single block that the report's method selects with the backbone's own constants."""
    score = with_constants(measurements.method.score, backbone.eps, backbone.nu, backbone.lam)
    method = replace(measurements.method, score=score, search=Search())
    for checkpoint in known_checkpoints(measurements.context.store, backbone):
        context = replace(measurements.context, checkpoint=checkpoint)
        other = replace(measurements, context=context, method=method)
        choice = other.stored_choice()
        if choice:
            return _with_counts(other, choice)
    return None


def _with_counts(measurements: ReportMeasurements, choice: Choice) -> BackboneResult:
    counts = None
    if measurements.has_targets:
        chosen_pair = measurements.pair((choice.selection.block,)).parts[0]
        counts = measurements.candidates().stored() or chosen_pair.stored()
    name = measurements.context.checkpoint.name
    return BackboneResult(name, measurements.method.score, choice.selection, counts)
