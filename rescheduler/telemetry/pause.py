"""Asks Prometheus whether `pauseWhen` holds."""

import asyncio
from collections.abc import Iterator
from itertools import islice

from rescheduler.config.policy import Policy
from rescheduler.telemetry.prometheus import QueryError, Row, query

# Moves wait for the answer.
_PATIENCE = 5.0
_LONGEST_SERIES = 200


async def first_series(policy: Policy) -> str:
    """Returns a series that `pauseWhen` finds, or "". It raises QueryError if it cannot tell."""

    def first(rows: Iterator[Row]) -> Iterator[Row]:
        return islice(rows, 1)

    try:
        async with asyncio.timeout(_PATIENCE):
            answer = await query(policy.prometheus, policy.pause_when, first)
    except TimeoutError:
        raise QueryError(f"Prometheus did not answer within {_PATIENCE:.0f} s") from None
    for labels, _ in answer.rows:
        pairs = ", ".join(f"{key}={value}" for key, value in sorted(labels.items()))
        return f"{{{pairs[:_LONGEST_SERIES]}}}"
    if answer.partial:
        raise QueryError(answer.partial)
    return ""


async def why_paused(policy: Policy) -> str:
    """Returns why no move may start, or "". A query that cannot be answered pauses too."""
    try:
        series = policy.pause_when and await first_series(policy)
    except QueryError as error:
        return f"pauseWhen cannot be answered: {error}"
    return series and f"pauseWhen finds {series}"
