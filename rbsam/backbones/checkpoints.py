"""Find a backbone's weights and identify them. torch is needed only for a file that is new."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

lazy import huggingface_hub
lazy from huggingface_hub import constants

from rbsam.backbones.backbone import Backbone
from rbsam.data.files import user_path
from rbsam.errors import UserError
from rbsam.store import Store, digest

log = logging.getLogger(__name__)

WEIGHTS_FILE = "model.safetensors"
# In seconds. The hub's client cannot connect with a timeout of over 2**31 ms, and people set such a
# one to mean that it should never give up.
LONGEST_TIMEOUT = 2_000_000


@dataclass(frozen=True)
class Checkpoint:
    """A backbone with its weights file.

    Attributes:
        backbone: What the weights belong to.
        path: The file.
        digest: What identifies the model in the store and in an adapter.
    """

    backbone: Backbone
    path: Path
    digest: str

    @property
    def name(self) -> str:
        """The backbone's name."""
        return self.backbone.name

    @property
    def depth(self) -> int:
        """The number of blocks in the encoder."""
        return self.backbone.depth


def find_checkpoint(store: Store, backbone: Backbone) -> Checkpoint:
    """Return the file `backbone.weights`, or else the one in `backbone.repo`, downloaded once."""
    path = user_path(backbone.weights) if backbone.weights else _download(backbone)
    if path.is_dir():
        path /= WEIGHTS_FILE
    if not path.is_file():
        raise UserError(f"backbone.weights: {path} does not exist.")
    checkpoint = Checkpoint(backbone, path, backbone.identify(store, path))
    entry = _checkpoints_entry(backbone)
    if checkpoint.digest not in store.read(entry):
        # Text and lists are left out, as a subclass's fields need not be JSON.
        sizes = {key: size for key, size in backbone.architecture.items() if type(size) is int}
        store.write(entry, {checkpoint.digest: sizes})
    return checkpoint


def known_checkpoints(store: Store, backbone: Backbone) -> list[Checkpoint]:
    """List the weights that the store has met under the backbone's name.

    They have no path: they serve to find stored rows, and cannot be run.
    """
    checkpoints = []
    for weights_digest, sizes in store.read(_checkpoints_entry(backbone)).items():
        if isinstance(sizes, list):  # as release 0.1.0 stored them
            sizes = dict(zip(("depth", "width"), sizes))
        checkpoints.append(Checkpoint(replace(backbone, **sizes), Path(), weights_digest))
    return checkpoints


def _checkpoints_entry(backbone: Backbone) -> str:
    return digest("checkpoints", 2, backbone.name)


def _download(backbone: Backbone) -> Path:
    if not backbone.repo:
        raise UserError(f"backbone={backbone.name} needs backbone.weights or backbone.repo.")
    return download_weights(backbone.repo, backbone.revision)


def download_weights(repo: str, revision: str | None) -> Path:
    """The weights of a Hugging Face repo. The network is asked only if they are not cached.

    Args:
        repo: Such as facebook/sam-vit-base.
        revision: A commit, or None for the newest.
    """
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # The client is slow to import, and the cache's layout says where a commit's file lies.
    folder = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", "snapshots")
    if revision and (folder / revision / WEIGHTS_FILE).is_file():
        return folder / revision / WEIGHTS_FILE
    constants.HF_HUB_DISABLE_TELEMETRY = True  # the client may have read its environment already
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_TIMEOUT)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, LONGEST_TIMEOUT)
    try:
        cached = huggingface_hub.try_to_load_from_cache(repo, WEIGHTS_FILE, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        log.info("Downloading %s from Hugging Face.", repo)
        return Path(huggingface_hub.hf_hub_download(repo, WEIGHTS_FILE, revision=revision))
    except Exception as error:  # whatever its HTTP client raises, the remedy is the same
        raise UserError(
            f"Cannot download {repo} at revision {revision or 'main'} from Hugging Face "
            f"({type(error).__name__}). Run the command once with a network, or copy the folder "
            f"{folder.parent} from a machine that has done so."
        ) from error
