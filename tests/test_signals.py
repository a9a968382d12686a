"""However a Trainer ends, the process gets its own signal handlers back."""

import signal

import pytest
from lightning import Callback, LightningModule
from torch.utils.data import DataLoader

from rbsam.measure.trainer import make_trainer, user_errors


class Acting(LightningModule):
    def __init__(self, act):
        super().__init__()
        self.act = act

    def predict_step(self, _):
        self.act()


class FailsToTidy(Callback):
    def on_exception(self, *_):
        raise LookupError


def fail():
    raise ValueError


def interrupt():
    raise KeyboardInterrupt


def terminate():
    signal.raise_signal(signal.SIGTERM)


def terminate_with_a_worker():
    terminate()
    raise RuntimeError("DataLoader worker is killed by signal: Terminated.")


@pytest.mark.parametrize(
    ("act", "callbacks", "ending"),
    [
        (fail, [], ValueError),
        (interrupt, [], KeyboardInterrupt),
        (terminate, [], SystemExit),
        (terminate_with_a_worker, [], SystemExit),
        (fail, [FailsToTidy()], LookupError),
        (interrupt, [FailsToTidy()], LookupError),
    ],
)
def test_a_trainer_leaves_no_handler_behind(act, callbacks, ending, tmp_path):
    numbers = signal.SIGINT, signal.SIGTERM
    before = [signal.getsignal(number) for number in numbers]
    trainer = make_trainer({"accelerator": "cpu"}, 1, callbacks, default_root_dir=tmp_path)
    with pytest.raises(ending) as ended, user_errors():
        trainer.predict(Acting(act), DataLoader(range(2)))
    assert [signal.getsignal(number) for number in numbers] == before
    assert ending is not SystemExit or ended.value.code == 128 + signal.SIGTERM
