"""Approving proposals, on behalf of a person."""

import msgspec

from rescheduler.cluster.kinds import MOVE
from rescheduler.cluster.records.moves import Move
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.moves.lookups import live_move


async def proposals(api: Api, keys: list[str], namespace: str, tenant: str) -> list[Move]:
    """Lists the Moves that await approval.

    These are the ones that `keys` names, or else all of the namespace and of the tenant, where one
    is given.
    """
    if keys:
        moves = [await _named(api, key) for key in keys]
    else:
        moves = msgspec.convert((await api.get(MOVE.path(namespace)))["items"], list[Move])
    return [m for m in moves if m.proposed and tenant in ("", m.spec.tenant)]


async def _named(api: Api, key: str) -> Move:
    if (move := await live_move(api, *key.split("/"))) is None:
        raise UserError(f"There is no Move {key}; `kubectl get moves -A` lists them")
    if not move.waiting:
        raise UserError(f"Move {key} is {move.phase}, and no longer a proposal")
    return move


async def approve(api: Api, move: Move) -> None:
    """Sets `spec.approved`, so that the dispatcher may start the Move."""
    await api.patch(MOVE.path(move.namespace, move.metadata.name), {"spec": {"approved": True}})
