"""Lightning's Trainer, built from the user's settings in the same way for every job."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from rbsam.backbones import devices
from rbsam.errors import WORKER_DIED, UserError
from rbsam.parts import build

OUT_OF_MEMORY = "The GPU is out of memory. Use trainer=cpu or, in training, checkpointing=true."
TERMINATED = 128 + signal.SIGTERM  # the exit status of a process that SIGTERM has ended


def make_trainer(
    settings: Mapping[str, Any],
    items: int,
    callbacks: Sequence[Callback] = (),
    plugins: Sequence[Any] = (),
    logger: list[Logger] | bool = False,
    **defaults: Any,
) -> Trainer:
    """Build a quiet Trainer.

    Args:
        settings: The user's arguments of the Trainer, as in conf/trainer.
        items: How many pieces of work there are. No more processes than that are started.
        callbacks, plugins: The job's own, which join the user's.
        logger: The job's own loggers, likewise.
        defaults: The job's other arguments, for which the user's take precedence. Unless
            default_root_dir is one, Lightning under SLURM loads any hpc_ckpt_* in the working
            folder.
    """
    _quieten_lightning()
    configured = build({"_target_": "lightning.Trainer", **settings, "_partial_": True})
    arguments = {"enable_model_summary": False, **defaults, **configured.keywords}
    arguments |= _hardware(arguments, items)
    users_callbacks = _as_list(arguments.get("callbacks"))
    arguments["callbacks"] = [SetUpProcess(), *callbacks, *users_callbacks, StopWhenAsked()]
    arguments["logger"] = [*_as_list(logger), *_as_list(arguments.get("logger"))] or False
    arguments["plugins"] = [*plugins, *_as_list(arguments.get("plugins"))]
    if not any(isinstance(plugin, ClusterEnvironment) for plugin in arguments["plugins"]):
        arguments["plugins"].append(LightningEnvironment())  # under SLURM too, a job is one task
    try:
        return configured(**arguments)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"trainer: {error}") from error


def _quieten_lightning() -> None:
    """Keep Lightning's hints and warnings out of this process's output."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    for name in ("profilers", "callbacks"):  # these speak only if the user asks them to
        logging.getLogger(f"lightning.pytorch.{name}").setLevel(logging.INFO)
    warnings.filterwarnings("ignore", module=r"lightning\.")


def _as_list(value: Any) -> list[Any]:
    if value is None or isinstance(value, bool):
        return []
    return value if isinstance(value, list) else [value]


def _hardware(arguments: Mapping[str, Any], items: int) -> dict[str, Any]:
    """The Trainer's accelerator, devices and strategy."""
    asked = arguments.get("accelerator", "auto")
    accelerator = devices.choose_device(asked)
    card = asked.partition(":")[2]  # as in cuda:1
    wanted = [int(card)] if card and accelerator == "cuda" else arguments.get("devices", 1)
    present = torch.cuda.device_count() if accelerator == "cuda" else 1
    if wanted in ("auto", -1):
        wanted = present
    processes = len(wanted) if isinstance(wanted, list) else wanted
    if accelerator != "cpu" and processes > present:
        raise UserError(f"trainer.devices={wanted}, but this machine has {present} GPU(s).")
    processes = min(processes, items)

    strategy = arguments.get("strategy", "auto")
    if isinstance(strategy, str) and strategy.startswith(("auto", "ddp")):
        strategy = _spawning_strategy() if processes > 1 else "auto"
    used = wanted[:processes] if isinstance(wanted, list) else processes
    return {"accelerator": accelerator, "devices": used, "strategy": strategy}


def _spawning_strategy() -> DDPStrategy:
    """DDP that spawns its processes. A relaunch would run the whole job, or multirun, again."""
    has_nccl = torch.distributed.is_nccl_available()  # Windows has not
    return QuietDDPStrategy(
        start_method="spawn",
        process_group_backend=None if has_nccl else "gloo",
        find_unused_parameters=True,
        broadcast_buffers=False,
    )


@contextmanager
def user_errors() -> Iterator[None]:
    """Raise what went wrong under a Trainer as itself, also if it was in a spawned process.

    It also restores the handlers of SIGINT and SIGTERM. Lightning leaves its own in place if a hook
    raises while it shuts down, and the process would then ignore those signals.
    """
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        raise KeyboardInterrupt from None
    except MisconfigurationException as error:
        raise UserError(f"trainer: {error}") from error
    except torch.OutOfMemoryError as error:
        raise UserError(OUT_OF_MEMORY) from error
    except ProcessExitedException as error:
        raise UserError(WORKER_DIED) from error
    except ProcessRaisedException as error:  # it holds the text of a traceback
        _, found, message = str(error).rpartition("rbsam.errors.UserError: ")
        if found or "OutOfMemoryError" in message:
            raise UserError(message.strip() if found else OUT_OF_MEMORY) from error
        raise
    finally:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for number, handler in handlers.items():
                if handler is not None:  # None stands for one that was not set from Python
                    signal.signal(number, handler)


class QuietDDPStrategy(DDPStrategy):
    """Makes a spawned process as quiet as the first, before it joins the others."""

    def setup_environment(self) -> None:
        _quieten_lightning()
        super().setup_environment()


class SetUpProcess(Callback):
    """Gives a process only its share of the cores, and keeps it quiet under a user's strategy."""

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        _quieten_lightning()
        if trainer.world_size > 1 and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, torch.get_num_threads() // trainer.world_size))


class StopWhenAsked(Callback):
    """Ends a run properly at `max_steps`, and on SIGTERM, as SLURM sends it."""

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True  # or the last steps would be neither validated nor kept

    def on_predict_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.received_sigterm:  # Lightning would measure on
            raise SystemExit(TERMINATED)

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        if not trainer.received_sigterm:
            return
        if not isinstance(error, SystemExit):  # the signal has also ended a DataLoader's worker
            raise SystemExit(TERMINATED)
        # Lightning's own exit would count as a success. Raising here would lose the last logs.
        error.code = TERMINATED
