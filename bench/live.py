"""Following a long run of the real service."""

import asyncio
import math

from tests.kit.service import requests_counted


async def rests(service, or_after=math.inf):
    """Until no move is planned or open for a while, or there are `or_after` Moves."""
    count, busy_at, quiet = 0, 0, 0
    while count < or_after:
        cycles, moves = await service.metric("cycles_total"), await service.moves()
        planned = await service.metric("planned_moves")
        if planned or len(moves) != count or any(move.open for move in moves):
            count, busy_at, quiet = len(moves), cycles, 0
        # On a busy machine, a step can wait several cycles for an old pod to go.
        elif cycles >= busy_at + 3 and (quiet := quiet + 1) > 8:
            return
        await asyncio.sleep(2)


async def evictions(box):
    return await requests_counted(box, subresource="eviction", code=201, dry_run="")
