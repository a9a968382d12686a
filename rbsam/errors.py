"""The exceptions that users are meant to see."""

import os
from typing import NoReturn

WORKER_DIED = "A worker process died, perhaps out of memory or time. Run again: its rows are kept."


class UserError(Exception):
    """A problem with a file or a setting. The command prints it without a traceback."""


class TrialFinished(Exception):
    """The Trainer stopped early because it was told to, as by `fast_dev_run`. It is no failure."""


def exit_with(error: Exception) -> NoReturn:
    """End the program with the error's message, and its traceback only under RBSAM_TRACEBACK."""
    if os.environ.get("RBSAM_TRACEBACK"):
        raise error
    raise SystemExit(f"Error: {error}") from error
