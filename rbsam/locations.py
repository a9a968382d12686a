"""Where the configs and the cache are."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent
# conf/ and sweeps/ lie inside the package in a wheel, and beside it in a checkout.
ROOT = PACKAGE if (PACKAGE / "conf").is_dir() else PACKAGE.parent


def cache_folder(given: str | os.PathLike[str] | None = None) -> Path:
    """Return the `given` folder, or else the one cache of all of a user's runs."""
    folder = given or os.environ.get("RBSAM_CACHE") or "~/.cache/rbsam"
    return Path(os.path.expanduser(folder))  # noqa: PTH111 (Path.expanduser may raise)
