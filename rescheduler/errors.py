"""The one kind of error that a person is meant to read."""


class UserError(Exception):
    """Names the object, the cause and the remedy. Commands print it with no traceback."""
