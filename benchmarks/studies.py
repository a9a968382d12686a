"""All studies on synthetic tables of the paper's size, and of ten times as many images and sites.

python benchmarks/studies.py [--scales 1 10]
"""

import argparse
import resource
import subprocess
import sys
from dataclasses import astuple, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import in_turns

from rbsam.backbones.backbone import as_backbone
from rbsam.backbones.checkpoints import Checkpoint
from rbsam.data import rle
from rbsam.data.prompts import STANDARD_PROMPTS, make_target
from rbsam.data.samples import Sample
from rbsam.gtee.score import Score
from rbsam.gtee.selection import select
from rbsam.jobs.report_evidence import changes
from rbsam.measure.cost import Timing
from rbsam.measure.counts import MeasureCounts
from rbsam.measure.identity import Pixels
from rbsam.measure.labelled import LabelledImage
from rbsam.measure.measurement import MeasuringContext
from rbsam.report.contents import build_report
from rbsam.report.evidence import Backbone, Comparator, Evidence, Missing
from rbsam.report.page import write_report
from rbsam.store import Store
from rbsam.tables import Components, Counts


def synthetic_evidence(images: int = 1000, targets: int = 1320, sites: int = 25) -> Evidence:
    """Random tables for 12 candidates, of which B1 has the best scores and the best masks."""
    rng, score = np.random.default_rng(0), Score()
    names = np.array([f"Site_{site:02d}" for site in range(sites)])
    lead = np.eye(12)[1]
    pool = Components(
        images=np.array([f"{i}.png" for i in range(images)]),
        g_local=rng.normal(-0.1, 0.05, (images, 12)),
        D=rng.normal(0.018 * lead + np.linspace(0.01, -0.02, 12), 0.03, (images, 12)),
        M=rng.uniform(0.2, 1.2, (images, 12)),
        sites=names[rng.integers(sites, size=images)],
    )

    def first(n: int) -> Components:
        return Components(*(column[:n] for column in astuple(pool)[:5]))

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
        images=np.array([f"{i}.png" for i in range(targets)]),
        targets=np.ones(targets, int),
        folds=rng.permutation(targets) % 5,
        groups=None,
        sites=names[site],
        models=("sam", *(f"b{block}" for block in range(12))),
        prompts=tuple(prompt.label for prompt in STANDARD_PROMPTS),
        counts=sam + np.stack([found - missed, extra - dropped, missed - found], axis=-1),
        energy=rng.normal(100 - 10 * np.eye(13)[2], 8, (targets, 13)),
    )
    pair = {"counts": every.counts[:, [0, 2]], "energy": every.energy[:, [0, 2]]}
    seconds = {"selection": [1, 2], "exhaustive": [20, 25], "sam": [10, 10], "repeat": [11, 11]}
    return Evidence(
        data="synthetic tables",
        simulated=True,
        backbone="vit_b",
        image_size=1024,
        score=score,
        seed=0,
        block=1,
        selection=select(first(100), score),
        pool=pool,
        counts=every,
        candidates=every,
        prompts=replace(every, models=("sam", "b1"), **pair),
        changes=changed[:, 2, 0],
        examples=Missing("Synthetic tables have no images."),
        comparator=Comparator(rng.normal(35, 3, (5, 2)), {1024}, {30}),
        backbones=[Backbone("vit_b", score, 1, every)],
        timings=[Timing("no hardware", "fp32", 100, 12, seconds, dict.fromkeys(seconds, 2**30))],
        twice=[first(5), first(5)],
    )


def stored_masks(folder: Path, targets: int) -> MeasureCounts:
    """A store with ragged 1024 px masks of two models, under every standard prompt."""
    rng, (y, x) = np.random.default_rng(0), np.indices((1024, 1024))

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
        rows = {key: {"counts": [[1, 0, 0]] * 2, "masks": masks} for key in task.rows}
        for entry in task.entries.values():
            context.store.write(entry, rows | {"energy": 1.0})
    return pair


def measure(scale: int) -> None:
    """One size, in a process that has done nothing else. Imports count where they first fall."""
    evidence, reports = synthetic_evidence(1000 * scale, 1320 * scale, 25 * scale), []
    with TemporaryDirectory() as scratch:
        pair = stored_masks(Path(scratch), 1320 * scale)
        table = pair.read("fp32")[0]
        steps = {
            "all studies of the tables": lambda: reports.append(build_report(evidence)),
            "changed pixels, from stored masks": lambda: changes(pair, table),
            "page, tables and figures": lambda: write_report(Path(scratch), reports[0], "", {}),
        }
        print(f"\n{1000 * scale} x 12 components, {1320 * scale} x 13 counts, {25 * scale} sites")
        for name, step in steps.items():
            seconds = in_turns({name: step}, rounds=1)[name]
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
