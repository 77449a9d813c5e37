"""The command `rescheduler demo`."""

import asyncio


def demo() -> None:
    """Watch the real service mend a small cluster, on a throwaway control plane."""
    from rescheduler.sandbox.demo.show import show

    asyncio.run(show())
