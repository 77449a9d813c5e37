"""`rescheduler approve` and `rescheduler release`."""

import asyncio
import re
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from rescheduler.cli.options import Context, Kubeconfig
from rescheduler.errors import UserError

if TYPE_CHECKING:
    from rescheduler.kube.client import Api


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
            await _approve(api, keys, namespace, tenant)

    asyncio.run(run())


async def _approve(api: "Api", keys: list[str], namespace: str, tenant: str) -> None:
    import msgspec

    from rescheduler.cluster.kinds import MOVE
    from rescheduler.cluster.moves import Move

    if keys:
        found = [await api.find(MOVE.path(*key.split("/", 1))) for key in keys]
        if missing := [key for key, each in zip(keys, found, strict=True) if not each]:
            raise UserError(f"There is no Move {missing[0]}; `kubectl get moves -A` lists them")
    else:
        found = (await api.get(MOVE.path(namespace)))["items"]
    moves = [msgspec.convert(each, Move) for each in found]
    for move in moves if keys else ():
        if not move.waiting:
            raise UserError(f"Move {move.key} is {move.phase}, and no longer a proposal")
    proposals = [move for move in moves if move.waiting and not move.spec.approved]
    proposals = [move for move in proposals if tenant in ("", move.spec.tenant)]
    for move in proposals:
        await api.patch(MOVE.path(move.namespace, move.metadata.name), {"spec": {"approved": True}})
        print(f"{move.key} approved: {move.spec.pod} to {move.spec.target}")
    if not proposals:
        print("Nothing awaits approval.")


def release(
    stop: Annotated[bool, Option("--stop", help="First delete the service's Deployment.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Free every pod that we have gated or detached. For when the service is gone."""
    from rescheduler.kube.client import connect
    from rescheduler.moves.sweeper import release_all
    from rescheduler.service.teardown import stop_service

    async def run() -> list[str]:
        async with connect(kubeconfig, context) as api:
            if stop:
                await stop_service(api)
            return await release_all(api)

    print("\n".join(asyncio.run(run())) or "No pod is gated or detached.")
