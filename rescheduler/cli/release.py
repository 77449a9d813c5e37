"""The command `rescheduler release`."""

import asyncio
from typing import Annotated

from typer import Option

from rescheduler.cli.options import Context, Kubeconfig


def release(
    stop: Annotated[bool, Option("--stop", help="First delete the service's Deployment.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Free every pod that we have gated or detached. For when the service is gone."""
    from rescheduler.kube.client import connect
    from rescheduler.moves.orphans import release_all
    from rescheduler.service.teardown import stop_service

    async def run() -> list[str]:
        async with connect(kubeconfig, context) as api:
            if stop:
                await stop_service(api)
            return await release_all(api)

    print("\n".join(asyncio.run(run())) or "No pod is gated or detached.")
