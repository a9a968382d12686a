"""Jobs that share a store share their work, and no job depends on another's finishing."""

import errno
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from rbsam.data.images import write_png
from rbsam.data.samples import Dataset, Sample
from rbsam.measure import claims, frozen
from rbsam.measure.components import MeasureComponents
from rbsam.measure.counts import MeasureCounts
from rbsam.measure.labelled import read_labelled
from rbsam.measure.tasks import ComponentsTask
from rbsam.store import digest

SIZE = 64


@pytest.fixture
def samples(tmp_path):
    paths = [tmp_path / f"{seed}.png" for seed in range(20)]
    for seed, path in enumerate(paths):
        write_png(path, np.random.default_rng(seed).integers(256, size=(40, 48), dtype=np.uint8))
    return [Sample(path.name, path) for path in paths]


def test_a_claimed_image_is_passed_over_and_stored_rows_are_left_out(context, samples):
    store = context.store
    _, tasks = MeasureComponents(context, samples[:4], SIZE).read("fp32")
    store.write(tasks[1].entry, {"b0": [0, 0, 0], "b2": [0, 0, 0]})
    store.write(tasks[2].entry, {f"b{block}": [0, 0, 0] for block in range(4)})
    with claims.claim(store, tasks[:1]), claims.claim(store, [*tasks, tasks[3]]) as second:
        assert {index: list(task.extras) for index, task in second.items()} == {
            1: [1, 3],
            3: [0, 1, 2, 3],
            4: [0, 1, 2, 3],
        }
    with claims.claim(store, tasks) as later:
        assert list(later) == [0, 1, 3]


def test_a_suspended_job_does_not_hold_up_another(context, samples, monkeypatch):
    monkeypatch.setattr(claims, "LONGEST_WAIT", 0.05)
    measurement = MeasureComponents(context, samples[:3], SIZE)
    _, tasks = measurement.read("fp32")
    with claims.claim(context.store, tasks[:1]):
        assert np.isfinite(measurement.run().D).all()


@pytest.mark.parametrize(
    "refusal", [OSError(errno.ENOLCK, "No locks available"), NotImplementedError("no flock")]
)
def test_a_file_system_without_locks_is_measured_all_the_same(
    context, samples, monkeypatch, refusal
):
    def refuse(*_, **__):
        raise refusal

    monkeypatch.setattr(FileLock, "acquire", refuse)
    assert np.isfinite(MeasureComponents(context, samples[:2], SIZE).run().D).all()


def test_a_large_batch_does_not_use_up_the_open_files(context):
    resource = pytest.importorskip("resource")
    tasks = [ComponentsTask(None, digest(number), (), [0]) for number in range(300)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    already_open = len(list(Path("/dev/fd").iterdir()))
    resource.setrlimit(resource.RLIMIT_NOFILE, (already_open + 200, limits[1]))
    try:
        with claims.claim(context.store, tasks) as claimed:
            context.store.write(tasks[-1].entry, {"b0": [0, 0, 0]})
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(claimed) == 300


def test_jobs_with_other_repeats_share_plain_sam(context, samples, tmp_path):
    mask = tmp_path / "mask.png"
    write_png(mask, np.eye(40, 48, dtype=np.uint8))
    images = read_labelled(context.store, Dataset("", [replace(samples[0], mask=mask)]))
    one, other = (MeasureCounts(context, images, [(), (b,)], image_size=SIZE) for b in (1, 2))
    (_, ours), (_, theirs) = one.read("fp32"), other.read("fp32")
    with claims.claim(context.store, ours), claims.claim(context.store, theirs) as claimed:
        assert not claimed
    one.run()
    with claims.claim(context.store, theirs) as claimed:
        assert claimed[0].repeats == [(2,)]


def test_a_race_loads_the_model_once_and_starts_no_process(
    rbsam, tiny, samples, tmp_path, monkeypatch, model_runs
):
    def two_rounds(measure, images, blocks, *_):
        measure([0, 1], blocks)
        return measure(range(4), blocks)

    loads, load = [], frozen.load_model
    monkeypatch.setattr(frozen, "load_model", lambda *given: loads.append(1) or load(*given))
    monkeypatch.setattr("rbsam.measure.selection.race", two_rounds)
    data = ["data=folder", f"data.root={tmp_path}", f"reference.image_size={SIZE}"]
    rbsam("select", *tiny, *data, "race=true", "trainer=cpu", "trainer.devices=2")
    assert len(loads) == 1
    assert model_runs.count(0) == 4 * 2  # in this process, B0 and its repeat on each image
