"""Several processes into one store: Lightning's DDP, and Hydra's joblib and submitit launchers."""

import json
import signal

import numpy as np
import pytest

from rbsam.data.images import write_png

IMAGES = 10
# Python imports this in every process of a run. It notes the images that each one measures, and
# sends the signal KILL_WITH to the first process that stores one.
WITNESS = """
import os
from rbsam.store import Store

write = Store.write

def witnessed(self, entry, rows):
    if "b0" in rows:
        with open(os.environ["WITNESS"], "a") as log:
            log.write(f"{os.getpid()} {entry}\\n")
    write(self, entry, rows)
    if "b0" in rows and "KILL_WITH" in os.environ:
        try:
            os.mkdir(os.environ["WITNESS"] + ".killed")  # only one process succeeds
        except FileExistsError:
            return
        os.kill(os.getpid(), int(os.environ["KILL_WITH"]))

Store.write = witnessed
"""
LAUNCHERS = {
    "joblib": ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
    "submitit": ["hydra/launcher=submitit_local"],
}


@pytest.fixture
def settings(tiny, tmp_path):
    for seed in range(IMAGES):
        pixels = np.random.default_rng(seed).integers(256, size=(48, 64), dtype=np.uint8)
        write_png(tmp_path / f"pictures/{seed}.png", pixels)
    return [*tiny, "data=folder", f"data.root={tmp_path}/pictures", "trainer=cpu"]


@pytest.fixture
def select(python, settings, tmp_path):
    """Run `rbsam select` in new processes; return the run and the (process, image) pairs."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(WITNESS)

    def run(*more, kill_with=None, check=True):
        (log := tmp_path / "witness").write_text("")
        environment = {"PYTHONPATH": str(tmp_path / "site"), "WITNESS": str(log)}
        if kill_with:
            environment["KILL_WITH"] = str(int(kill_with))
        folders = ["hydra.run.dir=out", "hydra.sweep.dir=out"]
        command = ["-m", "rbsam", "select", *settings, *folders, *more]
        done = python(*command, check=check and not kill_with, **environment)
        return done, [line.split() for line in log.read_text().splitlines()]

    return run


def scores(folder):
    return json.loads((folder / "selection.json").read_text())["scores"]


@pytest.fixture
def alone(rbsam, settings, tmp_path):
    """The scores of one process, with a store of its own."""
    return lambda *more: scores(rbsam("select", *settings, f"cache_dir={tmp_path}/alone", *more))


def test_ddp_measures_nothing_twice_and_outlives_a_killed_worker(select, alone, tmp_path):
    killed, first = select("trainer.devices=2", kill_with=signal.SIGKILL)
    assert killed.returncode and "Run again" in killed.stderr and "Traceback" not in killed.stderr
    done, second = select("trainer.devices=2")
    assert "distributed" not in done.stderr
    assert len({process for process, _ in second}) == 2
    assert len({image for _, image in second}) == len(second) < IMAGES
    assert len({image for _, image in first + second}) == IMAGES
    assert scores(tmp_path / "out") == pytest.approx(alone(), abs=1e-4)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_launcher_gives_one_process_results_after_a_killed_job(select, alone, tmp_path, launcher):
    sweep = ["-m", "reference.image_size=64,128", *LAUNCHERS[launcher]]
    killed, _ = select(*sweep, kill_with=signal.SIGKILL)
    assert killed.returncode and "Run again" in killed.stderr and "leaked" not in killed.stderr
    done, second = select(*sweep, "hydra.sweep.dir=again")
    assert IMAGES - 1 <= len(second) < 2 * IMAGES and "Times selected" in done.stdout
    for job, size in enumerate((64, 128)):
        expected = alone(f"reference.image_size={size}")
        assert scores(tmp_path / f"again/{job}") == pytest.approx(expected, abs=1e-4)


def test_parallel_jobs_measure_a_shared_image_once(select, alone, tmp_path):
    _, measured = select("-m", "score.eps=0.01,0.1", *LAUNCHERS["joblib"])
    assert len(measured) == IMAGES
    assert scores(tmp_path / "out/1") == pytest.approx(alone("score.eps=0.1"), abs=1e-4)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_an_error_in_a_launched_job_is_one_line(select, launcher):
    done, _ = select("-m", "seed=0,1", "data.root=absent", *LAUNCHERS[launcher], check=False)
    assert done.stderr.startswith("Error: ") and "absent" in done.stderr
    assert len(done.stderr.splitlines()) <= 2


def test_sigterm_ends_a_run_after_the_batch_in_flight(select):
    done, measured = select(kill_with=signal.SIGTERM)
    assert (done.returncode, len(measured)) == (128 + signal.SIGTERM, 4)
