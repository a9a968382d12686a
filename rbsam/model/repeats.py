"""Which blocks run again, and in what order. No torch, so that stored runs start quickly."""

import re
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from rbsam.errors import UserError

# The blocks that get an extra execution, ascending: () is plain SAM, (1, 1) runs block 1 thrice.
Repeat = tuple[int, ...]
# Every block execution of a forward pass, in order: (0, 1, 1, 2, ...).
Route = tuple[int, ...]

SAM: Repeat = ()
MAX_EXTRA_EXECUTIONS = 64


def route(repeat: Repeat, depth: int) -> Route:
    """The block executions of a `depth`-block encoder under `repeat`."""
    return tuple(sorted((*range(depth), *repeat)))


def candidates(depth: int) -> list[Repeat]:
    """The paper's candidates: each block, repeated once."""
    return [(block,) for block in range(depth)]


def label(repeat: Repeat) -> str:
    """The name in tables: sam, b1, b1+b4."""
    return "+".join(f"b{block}" for block in repeat) or "sam"


def as_repeat(blocks: int | str | Iterable[int] | None, depth: int) -> Repeat:
    """A checked Repeat from a block, a list of blocks, a label, or None for plain SAM."""
    if blocks is None or (isinstance(blocks, str) and blocks in ("sam", "none")):
        return SAM
    if isinstance(blocks, str) and re.fullmatch(r"b\d+(\+b\d+)*", blocks.lower()):
        blocks = [int(digits) for digits in re.findall(r"\d+", blocks)]
    listed: list[Any] = list(blocks) if isinstance(blocks, Iterable) else [blocks]
    if not all(
        isinstance(b, Integral) and not isinstance(b, bool) and 0 <= int(b) < depth for b in listed
    ):
        raise UserError(f"repeat: this backbone has blocks 0 to {depth - 1}; got {blocks}.")
    if len(listed) > MAX_EXTRA_EXECUTIONS:
        raise UserError(f"repeat: at most {MAX_EXTRA_EXECUTIONS} extra executions are allowed.")
    return tuple(sorted(int(block) for block in listed))
