"""Lets jobs that run side by side share the rows that they both lack.

A job claims an image while it measures it, and passes over an image that another job has claimed.
A claim is a file lock, which ends with its process, so a killed job blocks nobody. Claims only save
work: if one fails, two jobs write the same rows, which does no harm.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from rbsam.measure.tasks import ComponentsTask, CountsTask
from rbsam.store import Store

LONGEST_WAIT = 300  # seconds. A job that holds a claim for longer has probably been suspended.
MOST_CLAIMS = 128  # at once. Each is an open file, of which macOS allows a process only 256.


@contextmanager
def claim[Task: (ComponentsTask, CountsTask)](
    store: Store, tasks: Sequence[Task]
) -> Iterator[dict[int, Task]]:
    """Yield, by their index, the tasks that this job is to carry out, and hold their claims.

    Each is narrowed to what is still missing, since another job may have stored rows meanwhile.
    """
    claimed = {}
    held: set[str] = set()  # copies of an image share their entry
    with ExitStack() as locks:
        for index, task in enumerate(tasks):
            if task.entry not in held and len(held) < MOST_CLAIMS:
                if not _lock(store, task.entry, locks, timeout=0):
                    continue
                held.add(task.entry)
            missing = task.still_missing(store)
            if missing:
                claimed[index] = missing
        yield claimed


def wait_for_other_jobs(store: Store, tasks: Sequence[ComponentsTask | CountsTask]) -> None:
    """Return once no other job holds a claim on `tasks`, or after LONGEST_WAIT."""
    for task in tasks:
        with ExitStack() as locks:
            if not _lock(store, task.entry, locks, timeout=LONGEST_WAIT):
                return


def _lock(store: Store, entry: str, locks: ExitStack, timeout: float) -> bool:
    """Add the entry's lock to `locks`. Return False if another job holds it beyond `timeout`."""
    try:
        locks.enter_context(FileLock(store.lock_file(entry), timeout=timeout))
    except Timeout:
        return False
    except OSError, NotImplementedError:
        pass  # some network file systems have no locks, and Lustre may be mounted without them
    return True
