"""The command `rescheduler demo`."""

import asyncio
from importlib.util import find_spec

from rescheduler.errors import UserError


def demo() -> None:
    """Watch the real service mend a small cluster, on a throwaway control plane."""
    if find_spec("rescheduler.sandbox") is None:
        raise UserError("The image has no demo or sandbox. Run `make demo` in a clone instead.")
    from rescheduler.sandbox.demo.show import show

    asyncio.run(show())
