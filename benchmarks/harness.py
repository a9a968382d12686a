"""What the benchmarks share: stock segment-anything, and timing in turns."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rbsam.backbones.backbone import as_backbone
from rbsam.backbones.checkpoints import Checkpoint, find_checkpoint
from rbsam.locations import default_cache_dir
from rbsam.report.terminal import text_table
from rbsam.store import Store


def vit_b(weights: Path | None = None) -> Checkpoint:
    """The real weights, downloaded if need be."""
    store = Store(default_cache_dir())
    return find_checkpoint(store, as_backbone("vit_b", weights))


def in_turns(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each contender's median seconds. They alternate, so a slow spell hits them all."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            start = time.perf_counter()
            contender()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def in_new_process(arguments: Sequence[object]) -> tuple[float, float]:
    """Seconds and peak GB of `python arguments...`, on Linux."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def show(
    title: str, seconds: Mapping[str, float], gigabytes: Mapping[str, float] | None = None
) -> None:
    """Print times, and each one's speed against the first."""
    first = next(iter(seconds.values()))
    rows = [
        [name, f"{s:.2f}", f"{first / s:.2f}x", (gigabytes or {}).get(name)]
        for name, s in seconds.items()
    ]
    print(f"\n{title}\n{text_table(['', 'seconds', 'speed', 'peak GB'], rows)}", flush=True)
