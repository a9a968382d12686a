"""Which blocks run again, and in what order. No torch, so that stored runs start quickly."""

import re
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from rbsam.errors import UserError

# One extra execution: of a block, or of the span from a first block to a last.
type Extra = int | tuple[int, int]
# The extras, in the order in which they run: () is plain SAM, and (1, 1) runs block 1 thrice.
type Repeat = tuple[Extra, ...]
# Every block execution of a forward pass, in order: (0, 1, 1, 2, ...).
type Route = tuple[int, ...]
# A repeat as a user may give it: a block, a label, a list of blocks and spans, or None.
type RepeatLike = int | str | Iterable[Any] | None

SAM: Repeat = ()
MAX_EXTRA_EXECUTIONS = 64


def blocks_of(extra: Extra) -> range:
    """Return the blocks that an extra runs."""
    first, last = (extra, extra) if isinstance(extra, int) else extra
    return range(first, last + 1)


def _turn(extra: Extra) -> tuple[int, int]:
    """An extra runs right after its last block; of several there, the shortest goes first."""
    return blocks_of(extra)[-1], len(blocks_of(extra))


def route(repeat: Repeat, depth: int) -> Route:
    """Return the block executions of a `depth`-block encoder under `repeat`."""
    steps = sorted((*range(depth), *repeat), key=_turn)
    return tuple(block for step in steps for block in blocks_of(step))


def extended(repeat: Repeat, *extras: Extra) -> Repeat:
    """Return `repeat` with further `extras`, in the order in which they all run."""
    return tuple(sorted((*repeat, *extras), key=_turn))


def route_before(repeat: Repeat, extra: Extra) -> Route:
    """Return the executions under `repeat` that come before a further `extra`."""
    earlier = tuple(step for step in repeat if _turn(step) <= _turn(extra))
    return route(earlier, blocks_of(extra).stop)


def extras(depth: int, longest: int = 1) -> list[Extra]:
    """List each of `depth` blocks, and then every span of up to `longest` blocks."""
    spans = [(first, first + n) for n in range(1, longest) for first in range(depth - n)]
    return [*range(depth), *spans]


def executions(repeats: Iterable[Repeat], depth: int) -> int:
    """Count the blocks that one image passes through under `repeats`, a shared prefix once."""
    routes = [route(repeat, depth) for repeat in repeats]
    return len({blocks[: n + 1] for blocks in routes for n in range(len(blocks))})


def label(repeat: Repeat) -> str:
    """Return the name in tables: sam, b1, b1+b4, or b2-3 for a span."""
    names = [f"b{x}" if isinstance(x, int) else f"b{x[0]}-{x[1]}" for x in repeat]
    return "+".join(names) or "sam"


def as_repeat(blocks: RepeatLike, depth: int) -> Repeat:
    """Check a repeat against an encoder's depth, and return it in the order in which it runs.

    Args:
        blocks: A block, a list of blocks and spans, a label, or None for plain SAM.
        depth: The number of blocks in the encoder.
    """
    repeat = SAM
    for extra in _listed(blocks):
        ends = list(extra) if isinstance(extra, Iterable) else [extra]
        are_whole = all(isinstance(end, Integral) and not isinstance(end, bool) for end in ends)
        if not (are_whole and len(ends) in (1, 2) and 0 <= ends[0] <= ends[-1] < depth):
            raise UserError(
                f"repeat: this backbone has blocks 0 to {depth - 1}, and a span is [first,last]; "
                f"got {blocks}."
            )
        first, last = int(ends[0]), int(ends[-1])
        repeat = extended(repeat, first if first == last else (first, last))
        if len(route(repeat, depth)) > depth + MAX_EXTRA_EXECUTIONS:
            raise UserError(f"repeat: at most {MAX_EXTRA_EXECUTIONS} extra executions are allowed.")
    return repeat


def _listed(blocks: RepeatLike) -> list[Any]:
    """The extras of a repeat as a user gives it, not yet checked."""
    if blocks is None or (isinstance(blocks, str) and blocks in ("sam", "none")):
        return []
    if isinstance(blocks, str) and re.fullmatch(r"(\+b\d+(-\d+)?)+", f"+{blocks.lower()}"):
        return [list(map(int, name[1:].split("-"))) for name in blocks.split("+")]
    return list(blocks) if isinstance(blocks, Iterable) else [blocks]
