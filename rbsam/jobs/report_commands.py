"""The commands that would supply what a report lacks, with the user's own settings."""

import shlex

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from rbsam.jobs.overrides import PATH_KEYS, TEXT_KEYS

COMMON = {"data", "backbone", "cache_dir", "precision", "seed", "trainer"}
# The settings of a report that also mean something to each job.
SHARED = {
    "select": COMMON | {"score", "reference"},
    "evaluate": COMMON | {"score", "reference", "image_size"},
    "train_lora": COMMON | {"image_size"},
    "report": COMMON | {"score", "reference", "image_size", "examples"},
}


def command(cfg: DictConfig, job: str, *settings: str) -> str:
    """`rbsam job`, on this report's data. `settings` replace the report's, a group's wholly."""
    replaced = {setting.partition("=")[0] for setting in settings}
    kept = []
    for override in HydraConfig.get().overrides.task:
        key, _, value = override.partition("=")
        group = key.partition(".")[0]
        if group in SHARED[job] and not {key, group} & replaced:
            if key in PATH_KEYS | TEXT_KEYS:  # as typed, without the quotes added for Hydra
                value = OmegaConf.select(cfg, key) or "null"
            kept.append(f"{key}={shlex.quote(value)}")
    return " ".join(["rbsam", job, *kept, *settings])
