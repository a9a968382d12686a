"""From the named tensors of a weights file to the parameters of a module."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

# Regular expressions with their replacements, which are applied to a name one after another.
type Renames = Sequence[tuple[str, str]]


def renamed(tensors: Mapping[str, Tensor], renames: Renames) -> dict[str, Tensor]:
    """Return the same tensors, under the names that `renames` makes of theirs."""
    names = list(tensors)
    for pattern, replacement in renames:
        compiled = re.compile(pattern)
        names = [compiled.sub(replacement, name) for name in names]
    return dict(zip(names, tensors.values()))


@contextmanager
def without_values() -> Iterator[None]:
    """Build modules whose parameters have shapes alone, until `fill` gives them values."""
    with torch.device("meta"), _SkipInitialisation():
        yield


class _SkipInitialisation(TorchFunctionMode):
    """Leaves out `nn.init`, for which the meta device would take a second to import sympy."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__module__", None) == nn.init.__name__:
            return kwargs["tensor"]
        return func(*args, **(kwargs or {}))


def fill(module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Make the tensors of the same names the module's parameters, in fp32. Others are ignored.

    Nothing is copied, so a module that was built `without_values` is ready at once.

    Raises:
        KeyError: A parameter has no tensor.
        RuntimeError: A tensor has another shape than its parameter.
    """
    needed = {name: tensors[name].float() for name in module.state_dict()}
    module.load_state_dict(needed, assign=True)
