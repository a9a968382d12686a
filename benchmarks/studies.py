"""All studies on synthetic tables of the paper's size, and of ten times as many images and sites.

python benchmarks/studies.py [--scales 1 10]
"""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rbsam.backbones.backbone import as_backbone
from rbsam.backbones.checkpoints import Checkpoint
from rbsam.data import rle
from rbsam.data.prompts import make_target
from rbsam.data.samples import Sample
from rbsam.gtee.score import Score
from rbsam.gtee.selection import select
from rbsam.measure.cost import Timing
from rbsam.measure.counts import MeasureCounts
from rbsam.measure.identity import Pixels
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import MeasuringContext
from rbsam.measure.tasks import counts_row
from rbsam.report.contents import build_report
from rbsam.report.inputs import BackboneResult, Comparator, ReportInputs, Unavailable
from rbsam.report.page import write_report
from rbsam.report.reading import pixel_changes
from rbsam.report.sections.accuracy import PROMPT_NAMES
from rbsam.report.studies.stability import ReferencePool
from rbsam.store import Store
from rbsam.tables import Components, Counts


def synthetic_inputs(
    images: int = 1000, targets: int = 1320, sites: int = 25, blocks: Sequence[int] = range(12)
) -> ReportInputs:
    """Return random tables for 12 candidates. The second has the best scores and the best masks."""
    rng = np.random.default_rng(0)
    site_names = np.array([f"Site_{site:02d}" for site in range(sites)])
    lead = np.eye(12)[1]
    g_local = rng.normal(-0.1, 0.05, (images, 12))
    D = rng.normal(0.018 * lead + np.linspace(0.01, -0.02, 12), 0.03, (images, 12))
    M = rng.uniform(0.2, 1.2, (images, 12))
    pool_sites = site_names[rng.integers(sites, size=images)]

    def first(count: int) -> Components:
        names = np.array([f"{image}.png" for image in range(min(count, images))])
        columns = g_local[:count], D[:count], M[:count], pool_sites[:count]
        return Components(names, *columns, blocks=tuple(blocks))

    # Counts follow from the pixels that each model changes, so that the two agree.
    site = np.arange(targets) % sites
    sam = rng.integers([2000, 4000, 500], [6000, 16000, 2000], (targets, 1, 5, 2, 3))
    sam[..., 1] += np.array([0, 2500, 6000, 1500, 120_000])[:, None]
    changed = rng.integers(400, size=(targets, 13, 5, 2, 4))
    skill = rng.uniform(0, 0.15, (sites, 12)) + lead * rng.uniform(-0.2, 0.6, (sites, 1))
    changed[:, 1:, ..., 1] += (4000 * skill[site].clip(0)).astype(int)[..., None, None]
    changed[:, 0] = 0
    found, dropped, missed, extra = np.moveaxis(changed, -1, 0)
    every = Counts(
        images=np.array([f"{target}.png" for target in range(targets)]),
        targets=np.ones(targets, int),
        folds=rng.permutation(targets) % 5,
        groups=None,
        sites=site_names[site],
        models=("sam", *(f"b{block}" for block in blocks)),
        prompts=tuple(PROMPT_NAMES),
        counts=sam + np.stack([found - missed, extra - dropped, missed - found], axis=-1),
        energy=rng.normal(100 - 10 * np.eye(13)[2], 8, (targets, 13)),
    )
    pair = replace(
        every,
        models=("sam", f"b{blocks[1]}"),
        counts=every.counts[:, [0, 2]],
        energy=every.energy[:, [0, 2]],
    )
    score = Score()
    selection = select(first(100), score)
    seconds = {"selection": [1, 2], "exhaustive": [20, 25], "sam": [10, 10], "repeat": [11, 11]}
    peaks = dict.fromkeys(seconds, 2**30)
    return ReportInputs(
        data="synthetic tables",
        data_cautions=["The tables are simulated."],
        is_papers_data=False,
        backbone="vit_b",
        image_size=1024,
        prompt="tight",
        score=score,
        seed=0,
        repeat=(blocks[1],),
        cautions=[],
        selection=selection,
        search=None,
        reference=first(100),
        pool=ReferencePool(score.image_scores(first(images)), pool_sites, score, 100),
        counts=pair,
        candidates=every,
        fused=None,
        changes=changed[:, 2, 0],
        examples=Unavailable("Synthetic tables have no images."),
        comparator=Comparator("no recipe", rng.normal(35, 3, (5, 2))),
        backbones=[BackboneResult("vit_b", score, selection, every)],
        timings=[Timing("no hardware", "fp32", 100, 12, seconds, peaks, [0.1, 0.1])],
        reruns=[first(5), first(5)],
    )


def stored_masks(folder: Path, targets: int) -> MeasureCounts:
    """Fill a store with ragged 1024 px masks of two models, and return their measurement."""
    rng = np.random.default_rng(0)
    y, x = np.indices((1024, 1024))

    def ragged() -> np.ndarray:
        return np.hypot(y - 500, 2 * (x - 500)) < 300 + 40 * rng.random((1024, 1))

    target, masks = make_target(1, ragged()), [rle.encode(ragged()) for _ in range(2)]
    images = [
        LabelledImage(Sample(str(i), None), 0, Pixels(f"{i:x}", (1024, 1024)), [target])
        for i in range(targets)
    ]
    context = MeasuringContext(Store(folder), Checkpoint(as_backbone("vit_b"), folder, "synthetic"))
    pair = MeasureCounts(context, images, [(), (1,)])
    for task in pair.read("fp32")[1]:
        names = [counts_row(target, prompt) for prompt in task.prompts]
        rows = {name: {"counts": [[1, 0, 0]] * 2, "masks": masks} for name in names}
        for entry in task.entries.values():
            context.store.write(entry, rows | {"energy": 1.0})
    return pair


def measure(scale: int) -> None:
    """Time one size in a fresh process. An import counts in the step that first needs it."""
    inputs = synthetic_inputs(1000 * scale, 1320 * scale, 25 * scale)
    reports = []
    with TemporaryDirectory() as scratch:
        pair = stored_masks(Path(scratch), 1320 * scale)
        table = pair.read("fp32")[0]
        steps = {
            "all studies of the tables": lambda: reports.append(build_report(inputs)),
            "changed pixels, from stored masks": lambda: pixel_changes(pair, table),
            "page, tables and figures": lambda: write_report(Path(scratch), reports[0], {}),
        }
        print(f"\n{1000 * scale} x 12 components, {1320 * scale} x 13 counts, {25 * scale} sites")
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            seconds = time.perf_counter() - start
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
            print(f"{name:<36}{seconds:7.2f} s   peak so far {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    scales = parser.parse_args().scales
    if len(scales) == 1:
        measure(*scales)
    else:
        for scale in scales:
            subprocess.run([sys.executable, __file__, "--scales", str(scale)], check=True)
