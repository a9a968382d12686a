"""Which weights to use, and what identifies them. No torch, unless a file is new to the store."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from rbsam.data.files import user_path
from rbsam.errors import UserError
from rbsam.store import Store
from rbsam.store import digest as entry_name

log = logging.getLogger(__name__)

WEIGHTS_FILE = "model.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    """A weights file that is known to hold the backbone asked for."""

    name: str
    path: Path
    digest: str  # of the tensors, so the same in any file format
    depth: int
    width: int


def find_checkpoint(
    store: Store,
    name: str,
    repo: str,
    depth: int,
    width: int,
    weights: str | os.PathLike[str] | None = None,
) -> Checkpoint:
    """The file `weights`, or else the one in the Hugging Face repository `repo`."""
    path = user_path(weights) if weights else _download(repo)
    if path.is_dir():
        path /= WEIGHTS_FILE
    if not path.is_file():
        raise UserError(f"backbone.weights: {path} does not exist.")
    digest, found_depth, found_width = store.remember(path, "weights", lambda: _describe(path))
    if (found_depth, found_width) != (depth, width):
        raise UserError(
            f"backbone.weights: {path} has {found_depth} blocks of width {found_width}, but "
            f"backbone={name} has {depth} of width {width}. Choose vit_b, vit_l or vit_h."
        )
    if digest not in store.read(_met(name)):
        store.write(_met(name), {digest: [depth, width]})
    return Checkpoint(name, path, digest, depth, width)


def known_checkpoints(store: Store, name: str) -> list[Checkpoint]:
    """The weights that the store has met under this name: enough to find their rows, not to run."""
    return [Checkpoint(name, Path(), key, *size) for key, size in store.read(_met(name)).items()]


def _met(name: str) -> str:
    return entry_name("checkpoints", 2, name)


def _describe(path: Path) -> tuple[str, int, int]:
    from rbsam.backbones.weights import describe, read_weights

    return describe(read_weights(path))


def _download(repo: str) -> Path:
    """The network is asked only when the file is not in Hugging Face's local cache."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repo, WEIGHTS_FILE)
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading %s from Hugging Face.", repo)
    try:
        return Path(hf_hub_download(repo, WEIGHTS_FILE))
    except Exception as error:  # whatever its HTTP client raises, the remedy is the same
        raise UserError(
            f"Cannot download {repo} from Hugging Face ({type(error).__name__}). "
            "Set backbone.weights= to a .safetensors or .pth file."
        ) from error
