"""Choosing the repeat, for every job that does: the settings, the words and the files."""

from omegaconf import DictConfig

from rbsam.backbones.repeats import label, route
from rbsam.data.csvfile import write_csv
from rbsam.data.images import write_png
from rbsam.data.reference import POOL_SIZE, choose_reference, reference_pool
from rbsam.data.samples import Dataset, Sample
from rbsam.gtee.score import Score, Selection
from rbsam.jobs.parts import provenance
from rbsam.jobs.run import Run
from rbsam.measure.base import Lab
from rbsam.measure.choice import Choice, Procedure, choose
from rbsam.report.heatmap import heat_map
from rbsam.report.overlays import contact_sheet
from rbsam.report.terminal import text_table
from rbsam.tables import Components
from rbsam.writing import atomic_write, write_json

FORMAT_VERSION = 1  # of selection.json and the tables beside it
NAMES_SHOWN = 5


def reference_images(cfg: DictConfig, dataset: Dataset) -> tuple[list[Sample], list[Sample]]:
    """The pool, and the images of it that `reference=` takes."""
    wanted = cfg.reference
    pool = reference_pool(dataset, max(POOL_SIZE, wanted.size))
    return pool, choose_reference(pool, wanted.kind, wanted.size, wanted.get("seed", 0))


def choose_repeat(run: Run, lab: Lab, dataset: Dataset) -> Choice:
    """GTEE on the data set's reference images, written to the run folder and the tracker."""
    cfg = run.cfg
    pool, samples = reference_images(cfg, dataset)
    if len(samples) < cfg.reference.size:
        held_out = dataset.has_masks and len(pool) < len(dataset.samples)
        run.say(
            f"Using all {len(samples)} images{' outside fold 0' * held_out}; "
            f"reference.size is {cfg.reference.size}."
        )
    how = Procedure(
        Score(**cfg.score),
        cfg.reference.image_size,
        cfg.seed,
        cfg.structured,
        cfg.race,
        **cfg.search,
    )
    choice = choose(lab, samples, how)
    _write(run, lab, dataset, choice)
    _track(run, choice.selection)
    return choice


def verdict(choice: Choice) -> list[str]:
    """The choice, how sure it is, and any reason to doubt it."""
    selection, lines = choice.selection, []
    if choice.structures:
        names = [sample.name for sample in choice.samples]
        lines.append(
            f"Of {len(choice.structures)} images, the {len(names)} with most structure carry the "
            f"choice: {', '.join(names[:NAMES_SHOWN])}{', ...' * (len(names) > NAMES_SHOWN)} "
            "(see reference.png)."
        )
    if (measured := selection.measured.sum()) < (
        full := len(choice.samples) * selection.q.shape[1]
    ):
        lines.append(f"The race measured {measured} of the full table's {full} values of q.")
    lines.append(
        f"Selected B{selection.block} on {len(selection.q)} images; "
        f"{selection.confidence:.0%} of bootstrap resamples agree."
    )
    lines += choice.cautions()
    if choice.search:
        depth = len(selection.scores)
        rows = [
            [label(s.repeat), f"{s.Q:+.4f}", f"{s.confidence:.0%}", len(route(s.repeat, depth))]
            for s in choice.search.path
        ]
        lines += ["", text_table(["search", "Q of the step", "resamples won", "blocks run"], rows)]
        lines.append(f"The search ends at repeat={label(choice.repeat) if rows else 'none'}.")
    return lines


def _write(run: Run, lab: Lab, dataset: Dataset, choice: Choice) -> None:
    selection, table = choice.selection, choice.selection.components
    write_json(
        run.folder / "selection.json",
        {
            "format_version": FORMAT_VERSION,
            "block": selection.block,
            "scores": selection.scores.tolist(),
            "confidence": selection.confidence,
            "cautions": choice.cautions(),
            "repeat": label(choice.repeat),
            "blocks": choice.repeat,
            "images": len(table.images),
            "reference_images": table.images.tolist(),
            **provenance(run, lab, dataset, table.precision),
        },
    )
    write_csv(run.folder / "components.csv", Components.COLUMNS, table.rows())
    title = f"GTEE image scores: {dataset.name}"
    with atomic_write(run.folder / "heatmap.png") as scratch:
        heat_map(selection, title).savefig(scratch, format="png", pil_kwargs={"compress_level": 1})
    if choice.structures:
        kept = {sample.name for sample in choice.samples}
        ranked = sorted(choice.structures.items(), key=lambda pair: -pair[1])
        rows = [(name, value, int(name in kept)) for name, value in ranked]
        write_csv(run.folder / "reference.csv", ["image", "structure", "kept"], rows)
        write_png(run.folder / "reference.png", contact_sheet(choice.samples))
    if choice.search:
        steps = [
            (label(s.base), label((s.extra,)), s.Q, s.confidence, int(s in choice.search.path))
            for s in choice.search.tried
        ]
        write_csv(
            run.folder / "search.csv", ["model", "extra", "Q", "resamples_won", "taken"], steps
        )


def _track(run: Run, selection: Selection) -> None:
    run.tracker.scalars(
        {
            "selection/block": selection.block,
            "selection/Q": selection.scores[selection.block],
            "selection/gap": selection.gap,
            "selection/confidence": selection.confidence,
            "selection/images": len(selection.q),
        }
    )
    blocks = zip(range(len(selection.scores)), selection.scores, selection.votes)
    run.tracker.table("selection/scores", ["block", "Q", "resamples_won"], blocks)
    for block, score in enumerate(selection.scores):
        run.tracker.scalars({"candidate/block": block, "candidate/Q": score})
    run.tracker.plot("selection/heatmap", run.folder / "heatmap.png")
