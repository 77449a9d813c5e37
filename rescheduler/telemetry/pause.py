"""Asks Prometheus where `pauseWhen` lets no move start."""

import asyncio
import math
from collections.abc import Callable, Iterator

from rescheduler.cluster.store.snapshot import EVERYWHERE
from rescheduler.config.policy import Policy
from rescheduler.config.telemetry import Prometheus
from rescheduler.telemetry.prometheus import QueryError, Row, query

# Moves wait for the answer.
_PATIENCE = 5.0
_FRESH_FOR = 1.0
_LONGEST_SERIES = 200


async def find_pauses(policy: Policy) -> dict[str, str]:
    """Says what `pauseWhen` finds in each namespace, or raises QueryError if it cannot tell."""
    found: dict[str, str] = {}
    try:
        async with asyncio.timeout(_PATIENCE):
            for promql in policy.pause_queries:
                found = await _series(policy.prometheus, promql) | found
    except TimeoutError:
        raise QueryError(f"Prometheus did not answer within {_PATIENCE:.0f} s") from None
    return found


async def _series(prometheus: Prometheus, promql: str) -> dict[str, str]:
    def one_of_each_namespace(rows: Iterator[Row]) -> list[Row]:
        first: dict[str, Row] = {}
        for row in rows:
            namespace = row.labels.get("namespace", EVERYWHERE)
            first[namespace] = min(first.get(namespace, row), row, key=_pairs)
        return list(first.values())

    answer = await query(prometheus, promql, one_of_each_namespace)
    if answer.partial:
        raise QueryError(answer.partial)
    return {
        row.labels.get("namespace", EVERYWHERE): f"pauseWhen finds {{{_pairs(row)}}}"
        for row in answer.rows
    }


def _pairs(row: Row) -> str:
    pairs = (f"{key}={value}" for key, value in sorted(row.labels.items()))
    return ", ".join(pairs)[:_LONGEST_SERIES]


class Pauses:
    """The latest answer to `pauseWhen`. A query that cannot be answered pauses everywhere."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._asking = clock, asyncio.Lock()
        self._answered, self._policy = -math.inf, Policy()
        self.found: dict[str, str] = {}

    async def refresh(self, policy: Policy) -> None:
        """Asks again, unless the answer for this config is under a second old."""
        async with self._asking:
            if policy is self._policy and self._clock() < self._answered + _FRESH_FOR:
                return
            try:
                self.found = await find_pauses(policy)
            except QueryError as error:
                self.found = {EVERYWHERE: f"pauseWhen cannot be answered: {error}"}
            self._answered, self._policy = self._clock(), policy
