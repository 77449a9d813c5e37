"""Asks Prometheus whether `pauseWhen` holds."""

import asyncio
import heapq
from collections.abc import Iterator

from rescheduler.config.policy import Policy
from rescheduler.telemetry.prometheus import QueryError, Row, query

# Moves wait for the answer.
_PATIENCE = 5.0
_LONGEST_SERIES = 200


async def finding(policy: Policy) -> str:
    """Says what `pauseWhen` finds, or returns "". It raises QueryError if it cannot tell."""
    if not policy.pause_when:
        return ""

    def first(rows: Iterator[Row]) -> list[Row]:
        return heapq.nsmallest(1, rows, key=lambda row: sorted(row[0].items()))

    try:
        async with asyncio.timeout(_PATIENCE):
            answer = await query(policy.prometheus, policy.pause_when, first)
    except TimeoutError:
        raise QueryError(f"Prometheus did not answer within {_PATIENCE:.0f} s") from None
    for labels, _ in answer.rows:
        pairs = ", ".join(f"{key}={value}" for key, value in sorted(labels.items()))
        return f"pauseWhen finds {{{pairs[:_LONGEST_SERIES]}}}"
    if answer.partial:
        raise QueryError(answer.partial)
    return ""


async def why_paused(policy: Policy) -> str:
    """Returns why no move may start, or "". A query that cannot be answered pauses too."""
    try:
        return await finding(policy)
    except QueryError as error:
        return f"pauseWhen cannot be answered: {error}"
