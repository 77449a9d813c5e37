"""What one check found."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """The result of one check: its state, what was seen, and what to do about it."""

    # `off` is for what the config leaves out, and `warning` for what the service can do without.
    state: Literal["ok", "off", "warning", "failed"]
    fact: str
    remedy: str = ""
