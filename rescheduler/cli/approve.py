"""The command `rescheduler approve`."""

import asyncio
import re
from typing import Annotated

from typer import Argument, BadParameter, Option

from rescheduler.cli.options import Context, Kubeconfig


def approve(
    moves: Annotated[list[str] | None, Argument(metavar="[NAMESPACE/MOVE]...")] = None,
    every: Annotated[bool, Option("--all", help="Every proposal.")] = False,
    namespace: Annotated[str, Option("--namespace", "-n", help="Only in this namespace.")] = "",
    tenant: Annotated[str, Option(help="With --all: only this Tenant's.")] = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Approve proposed Moves. Each is checked again before it runs."""
    from rescheduler.kube.client import connect
    from rescheduler.moves import approval

    if bool(moves) == every:
        raise BadParameter("name the Moves that `kubectl get moves -A` lists, or give --all")
    if tenant and not every:
        raise BadParameter("--tenant goes with --all")
    # As `kubectl get moves -o name` prints them.
    names = [name.removeprefix("move.rescheduler.io/") for name in moves or ()]
    keys = [key if "/" in key else f"{namespace or 'default'}/{key}" for key in names]
    if not all(re.fullmatch("[^/]+/[^/]+", key) for key in keys):
        raise BadParameter("name a Move as NAMESPACE/MOVE")

    async def run() -> None:
        async with connect(kubeconfig, context) as api:
            proposals = await approval.proposals(api, keys, namespace, tenant)
            for move in proposals:
                await approval.approve(api, move)
                print(f"{move.key} approved: {move.spec.pod} to {move.spec.target}")
        if not proposals:
            print("Nothing awaits approval.")

    asyncio.run(run())
