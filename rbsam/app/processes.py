"""The app's worker processes. Models and long jobs run in them, so that tiles never wait."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from typing import Any

from tqdm import tqdm

from rbsam.errors import UserError

DIED = "Its process ended, perhaps for lack of memory."

type Report = Callable[..., None]  # takes the values of a task's status that have changed

log = logging.getLogger(__name__)


def start_process(work: Callable[..., None], *arguments: object) -> tuple[BaseProcess, Any]:
    """Call `work(pipe, *arguments)` in a new process. Returns it, and this end of the pipe."""
    context = multiprocessing.get_context("spawn")  # a fork would copy the server's locks
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(work, theirs, *arguments), daemon=True)
    with _ctrl_c_held_back():
        process.start()
    theirs.close()
    return process, ours


def explain(error: Exception) -> str:
    """An error's message for the page. One that is not meant for users is logged in full."""
    if isinstance(error, UserError | OSError):
        return str(error)
    log.error("Unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}"


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Block SIGINT in this thread. A process inherits that, so Ctrl-C cannot break its imports."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows lacks it
        yield
        return
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _run(work: Callable[..., None], *arguments: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then ends this
    # PyTorch's threads would spin as they wait for each other. That is ten times as slow when the
    # browser or a search has one of the cores. PyTorch reads this when it is imported.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    tqdm.set_lock(threading.RLock())  # a stopped process would leak tqdm's own lock
    threading.Thread(target=_end_with_parent, daemon=True).start()
    work(*arguments)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


class Task:
    """A long job that runs in a process of its own, and can be stopped at any moment.

    Args:
        work: Is called as `work(report, *arguments)`, and returns its closing message.
        niceness: How far it yields the CPU to the rest of the app, from 0 to 19.

    Attributes:
        status: Its `state` (idle, running, done, stopped or failed), a `message`, and whatever
            else `work` has reported, such as the `share` that is done.
    """

    def __init__(self, work: Callable[..., str], *arguments: object, niceness: int = 0) -> None:
        self._call = work, arguments, niceness
        self._process: BaseProcess | None = None
        self._lock = threading.Lock()
        self.status: dict[str, Any] = {"state": "idle", "message": ""}

    def start(self) -> None:
        """Begin, unless it is running already."""
        with self._lock:
            if self._process is None:
                self._process, pipe = start_process(_run_task, *self._call)
                self.status = {"state": "running", "message": "Starting"}
                follower = threading.Thread(target=self._follow, args=(self._process, pipe))
                follower.daemon = True
                follower.start()

    def stop(self) -> None:
        """End it at once. What it has saved stays."""
        with self._lock:
            if self._process is not None:
                self._process.kill()
                self._process = None
                self.status = self.status | {"state": "stopped", "message": ""}

    def _follow(self, process: BaseProcess, pipe: Any) -> None:
        """Keep `status` up to date until this run of the task is over."""
        while self._process is process:
            try:
                news = pipe.recv()
            except EOFError, OSError:
                news = {"state": "failed", "message": DIED}
            with self._lock:
                if self._process is process:
                    self.status = self.status | news
                    if self.status["state"] != "running":
                        self._process = None
        process.join()
        pipe.close()


def _run_task(pipe: Any, work: Callable[..., str], arguments: tuple, niceness: int) -> None:
    if hasattr(os, "nice"):  # Windows lacks it
        os.nice(niceness)
    try:
        message = work(lambda **news: pipe.send(news), *arguments)
        pipe.send({"state": "done", "message": message})
    except Exception as error:
        pipe.send({"state": "failed", "message": explain(error)})
