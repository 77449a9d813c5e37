"""Following a long run of the real service."""

import asyncio
import math


async def rests(service, or_after=math.inf):
    """Until three cycles pass with no move planned or open, or there are `or_after` Moves."""
    count, busy_at = 0, 0
    while count < or_after:
        cycles, moves = await service.metric("cycles_total"), await service.moves()
        planned = await service.metric("planned_moves")
        if planned or len(moves) != count or any(move.open for move in moves):
            count, busy_at = len(moves), cycles
        elif cycles >= busy_at + 3:
            return
        await asyncio.sleep(2)
