"""The one kind of error that a person is meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """An error whose message names the object, the cause and the remedy.

    Commands print it with no traceback.
    """


@contextmanager
def ungrouped(*also: type[Exception]) -> Iterator[None]:
    """Unwraps a task group's failure, raising the first error in place of the group.

    It does so only if all are UserErrors or of the types in `also`. `except*` would not do, since
    before Python 3.11.4 it wraps what is raised in a new group.
    """
    try:
        yield
    except BaseExceptionGroup as group:
        expected: tuple[type[Exception], ...] = (UserError, *also)
        if group.split(expected)[1]:
            raise
        first: BaseException = group
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise first from None
