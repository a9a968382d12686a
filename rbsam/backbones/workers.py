"""Threads that run a model side by side. A small pass cannot keep several cores busy alone."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

MOST_WORKERS = 4  # each needs memory for its own pass and its own input


def worker_count(device: torch.device, passes: int) -> int:
    """How many workers should share so many passes. A GPU is driven by one alone."""
    if device.type != "cpu":
        return 1
    return max(1, min(torch.get_num_threads(), passes, MOST_WORKERS))


@contextmanager
def model_workers(workers: int, cores_each: int | None = None) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool in which each worker, like the caller, has PyTorch compute on `cores_each`.

    By default the workers share all cores evenly. Work that has not begun by the end of the
    `with` block is dropped.
    """
    all_cores = torch.get_num_threads()
    cores_each = cores_each or max(1, all_cores // workers)
    torch.set_num_threads(cores_each)
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(cores_each,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(all_cores)
