"""The errors that a user is meant to read: one line each, with no traceback."""


class DenoiseError(Exception):
    """A file or a run failed. The message names the file and the cause."""


class UsageError(DenoiseError, ValueError):
    """The options or arguments are wrong, whatever the files hold."""
