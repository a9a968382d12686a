"""Lets jobs that run side by side share the rows that they both lack.

A job claims an image's entries while it measures them, and passes over an image that another job
has claimed. A claim is a file lock, which ends with its process, so a killed job blocks nobody.
Claims only save work: if one fails, two jobs write the same rows, which does no harm.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from rbsam.measure.tasks import Task
from rbsam.store import Store

LONGEST_WAIT = 300  # seconds. A job that holds a claim for longer has probably been suspended.


@contextmanager
def claim(store: Store, tasks: Sequence[Task]) -> Iterator[dict[int, Task]]:
    """Yield, by their index, the tasks that this job is to carry out, and hold their claims.

    Each is narrowed to what is still missing, since another job may have stored rows meanwhile.
    """
    claimed = {}
    held: set[str] = set()  # copies of an image share their entries
    with ExitStack() as claims:
        for index, task in enumerate(tasks):
            try:
                claims.enter_context(_hold(store, set(task.store_entries) - held, timeout=0))
            except Timeout:
                continue
            held.update(task.store_entries)
            missing = task.still_missing(store)
            if missing:
                claimed[index] = missing
        yield claimed


def wait_for_other_jobs(store: Store, tasks: Sequence[Task]) -> None:
    """Return once no other job is at work on the entries of `tasks`, or after LONGEST_WAIT."""
    with suppress(Timeout):
        for task in tasks:
            with _hold(store, task.store_entries, timeout=LONGEST_WAIT):
                pass


@contextmanager
def _hold(store: Store, entries: Iterable[str], timeout: float) -> Iterator[None]:
    """Hold the locks of all `entries`, or raise Timeout and hold none."""
    with ExitStack() as locks:
        for entry in sorted(entries):  # in one order, so that two jobs never wait for each other
            try:
                locks.enter_context(FileLock(store.lock_file(entry), timeout=timeout))
            except Timeout:
                raise
            except OSError:
                continue  # some network file systems have no locks
        yield
