"""What the benchmarks share: timing in turns, results that outlast a stopped run, and tables."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rbsam.locations import cache_folder
from rbsam.report.terminal import text_table
from rbsam.writing import atomic_write

Contenders = Mapping[str, Callable[[], object]]


def resumable_parser(description: str | None) -> argparse.ArgumentParser:
    """A command line with the option --resume, for `Results`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--resume", action="store_true", help="keep what the last run finished")
    return parser


class Results:
    """One benchmark's results, each saved in the cache folder as soon as it is measured."""

    def __init__(self, benchmark: str, resume: bool) -> None:
        self.path = cache_folder() / "benchmarks" / f"{benchmark}.json"
        self.saved: dict[str, Any] = {}
        if resume and self.path.exists():
            self.saved = json.loads(self.path.read_bytes())

    def get(self, name: str, measure: Callable[..., Any], *arguments: object) -> Any:
        """The saved result of that name, or else `measure(*arguments)`."""
        if name not in self.saved:
            self.saved[name] = measure(*arguments)
            with atomic_write(self.path) as scratch:
                scratch.write_text(json.dumps(self.saved), encoding="utf-8")
        return self.saved[name]

    def in_turns(self, name: str, contenders: Contenders, rounds: int) -> dict[str, float]:
        """Each contender's median seconds. A round is saved, and resumed, as a whole."""
        return _medians([self.get(f"{name} {n}", _one_round, contenders) for n in range(rounds)])


def in_turns(contenders: Contenders, rounds: int) -> dict[str, float]:
    """Each contender's median seconds. They alternate, so a slow spell hits them all."""
    return _medians([_one_round(contenders) for _ in range(rounds)])


def _one_round(contenders: Contenders) -> dict[str, float]:
    return {name: seconds_of(contender) for name, contender in contenders.items()}


def _medians(rounds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: statistics.median(seconds[name] for seconds in rounds) for name in rounds[0]}


def seconds_of(work: Callable[[], object]) -> float:
    """The wall-clock time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_new_process(arguments: Sequence[object], **variables: str) -> tuple[float, float]:
    """Seconds and peak GB of `python arguments...` with more environment variables, on Linux."""
    start = time.perf_counter()
    # An installed package has its bytecode, so a checkout must be allowed to keep its own.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def show(title: str, seconds: Mapping[str, float], yardstick: str | None = None) -> None:
    """Print times, and each one's speed against the yardstick, which by default is the first."""
    yardstick = yardstick or next(iter(seconds))
    rows = [[name, f"{s:.2f}", f"{seconds[yardstick] / s:.2f}x"] for name, s in seconds.items()]
    print(f"\n{title}\n{text_table(['', 'seconds', 'speed'], rows)}", flush=True)
