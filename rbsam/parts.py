"""Builds a part that a config names with `_target_`."""

from functools import partial
from typing import Any

lazy from hydra.errors import InstantiationException
lazy from hydra.utils import instantiate

from rbsam.errors import UserError


def build(config: Any, **arguments: Any) -> Any:
    """Return what `hydra.utils.instantiate` makes of `config` and any further `arguments`.

    Lists and dicts arrive as plain Python ones, and a part's UserError arrives as itself.
    """
    # Hydra resolves a config twice, and would take a ${ in a path for an interpolation.
    texts = {key: text for key, text in config.items() if isinstance(text, str) and "${" in text}
    try:
        if arguments or texts:  # they go round OmegaConf, which would turn a dataclass into a dict
            part = instantiate(config, **dict.fromkeys(texts), _convert_="all", _partial_=True)
            part = partial(part, **texts, **arguments)
            return part if config.get("_partial_") else part()
        return instantiate(config, _convert_="all")
    except InstantiationException as error:
        if isinstance(error.__cause__, UserError | OSError):
            raise error.__cause__ from None
        raise
