"""Work that threads do ahead of the code that uses it."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future

THREADS = min(4, os.cpu_count() or 1)  # numpy and Pillow keep no more than these busy


def ahead[Item, Answer](
    pool: Executor, function: Callable[[Item], Answer], items: Iterable[Item], lead: int
) -> Iterator[Future[Answer]]:
    """Yield the future of `function` for each item, in their order.

    Only `lead` further items are begun meanwhile, so memory does not grow with their number.
    """
    pending: deque[Future[Answer]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > lead:
            yield pending.popleft()
    yield from pending
