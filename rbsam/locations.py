"""Where the configs and the cache are."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent
# conf/ and sweeps/ lie inside the package in a wheel, and beside it in a checkout.
ROOT = PACKAGE if (PACKAGE / "conf").is_dir() else PACKAGE.parent


def default_cache_dir() -> Path:
    """One cache for all of a user's runs, wherever they start."""
    return Path(os.environ.get("RBSAM_CACHE") or "~/.cache/rbsam").expanduser()
