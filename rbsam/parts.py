"""Builds a part that a config names with `_target_`."""

from typing import Any

from rbsam.errors import UserError


def build(config: Any, **arguments: Any) -> Any:
    """Return what `hydra.utils.instantiate` makes of `config` and any further `arguments`.

    Lists and dicts arrive as plain Python ones, and a part's UserError arrives as itself.
    """
    from hydra.errors import InstantiationException
    from hydra.utils import instantiate

    try:
        if arguments:  # they go round OmegaConf, which would turn a dataclass into a dict
            return instantiate(config, _convert_="all", _partial_=True)(**arguments)
        return instantiate(config, _convert_="all")
    except InstantiationException as error:
        if isinstance(error.__cause__, UserError | OSError):
            raise error.__cause__ from None
        raise
