"""The one exception that users are meant to see."""


class UserError(Exception):
    """A problem with a file or a setting. The command prints it without a traceback."""
