"""A tiny random SAM, and ways to run jobs with it."""

import os
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings

from rbsam import cli
from rbsam.store import Store

REPO = Path(__file__).parents[1]
TINY = {"width": 32, "depth": 4}

os.environ["RBSAM_AUTO_BF16"] = "0"  # so that default settings give the same masks on every CPU

pytest.register_assert_rewrite("survey.faulty_lines")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """Real sonar data and expected values, which are not part of the repository."""
    path = REPO.parent / "shared"
    if not path.is_dir():
        pytest.skip("needs real data in ../shared")
    return path


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    """No test touches the user's own cache."""
    monkeypatch.setenv("RBSAM_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def process_as_it_was():
    """A job may set up its process as it likes, but here the process goes on to other tests."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    path = list(sys.path)
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)
    sys.path[:] = path


def write_tiny_sam(path, seed=0):
    import torch
    from safetensors.torch import save_file
    from segment_anything.modeling import Sam

    from rbsam.backbones.weights import sam_parts

    torch.manual_seed(seed)
    sam = Sam(*sam_parts(**TINY, heads=2, global_blocks=[2], decoder_width=32))
    for name, parameter in sam.named_parameters():
        if "pos" in name:  # they start at zero, which would hide mistakes in their use
            torch.nn.init.normal_(parameter, std=0.3)
    save_file(sam.state_dict(), path)
    return path


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    return write_tiny_sam(tmp_path_factory.mktemp("weights") / "tiny.safetensors")


@pytest.fixture(scope="session")
def tiny(tiny_weights):
    """The settings that make a job use the tiny SAM."""
    sizes = [f"backbone.{key}={value}" for key, value in TINY.items()]
    return [f"backbone.weights={tiny_weights}", *sizes]


@pytest.fixture(scope="session")
def tiny_checkpoint(tiny_weights):
    """The tiny SAM for `load_model`, where no store is needed."""
    from rbsam.backbones.checkpoints import find_checkpoint
    from rbsam.backbones.vit import SamVit

    backbone = SamVit(name="tiny", **TINY, weights=tiny_weights, block=1)
    return find_checkpoint(Store(tiny_weights.parent), backbone)


@pytest.fixture
def context(tmp_path, tiny_checkpoint):
    from rbsam.backbones.checkpoints import find_checkpoint
    from rbsam.measure.measurement import MeasuringContext

    store = Store(tmp_path / "cache")
    checkpoint = find_checkpoint(store, tiny_checkpoint.backbone)
    return MeasuringContext(store, checkpoint, {"accelerator": "cpu"})


@pytest.fixture
def rbsam(tmp_path, monkeypatch):
    """Run `rbsam JOB settings...` in this process, and return its run folder."""
    numbers = count()
    # Hydra would compose each config once more, to look for a hydra.mode that none of ours sets.
    monkeypatch.setattr("hydra._internal.hydra.Hydra.get_mode", lambda *_, **__: None)

    def run(job, *arguments):
        folder = tmp_path / f"run{next(numbers)}"
        folders = [f"hydra.run.dir={folder}", f"hydra.sweep.dir={folder}"]
        monkeypatch.setattr(sys, "argv", ["rbsam", job, *folders, *map(str, arguments)])
        cli.main()
        return folder

    return run


@pytest.fixture
def refusal(rbsam):
    """Run a job that must fail, and return its message."""

    def run(job, *arguments):
        with pytest.raises(SystemExit) as stopped:
            rbsam(job, *arguments)
        message = stopped.value.code
        assert message.startswith("Error: ") and len(message.splitlines()) <= 2
        return message

    return run


@pytest.fixture
def python(tmp_path):
    """Run a new interpreter, by default in a scratch folder, and return the finished process."""

    def run(*arguments, cwd=tmp_path, check=True, **environment):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def model_runs(monkeypatch):
    """The index of every block execution in this process, once for each image."""
    from rbsam.backbones.encoder import Encoder

    executed, run = [], Encoder.run

    def counted(self, index, x):
        executed.extend([index] * len(x))
        return run(self, index, x)

    monkeypatch.setattr(Encoder, "run", counted)
    return executed


@pytest.fixture
def gpu_path(monkeypatch):
    """The CPU takes the code path of a GPU: its batches and its attention."""
    monkeypatch.setattr("rbsam.backbones.devices.is_gpu", lambda device: True)


@pytest.fixture
def tiny_as_vit_b(monkeypatch, context):
    """The Python interface gets the tiny SAM, whichever backbone it asks for."""
    monkeypatch.setattr("rbsam.api.find_checkpoint", lambda *_: context.checkpoint)
