"""The one exception that users are meant to see."""

WORKER_DIED = "A worker process died, perhaps out of memory or time. Run again: its rows are kept."


class UserError(Exception):
    """A problem with a file or a setting. The command prints it without a traceback."""
