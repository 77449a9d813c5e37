"""The rest of a multi-step plan and the history of the pools, kept for the next leader."""

import logging

import msgspec

from rescheduler.cluster.records import pool_history
from rescheduler.cluster.records.pool_history import PoolHistories
from rescheduler.errors import UserError
from rescheduler.kube.installed import PLAN
from rescheduler.kube.state_object import StateObject
from rescheduler.planner import MultiStepPlan

log = logging.getLogger(__name__)

# A stored format: replicas of an earlier release read and write this key too.
_KEY = "agenda.v1.json"


class StoredPlan:
    """The steps yet to start and what each pool has done, cached over their ConfigMap."""

    def __init__(self, state: StateObject) -> None:
        self._state = state
        self._multi_step: MultiStepPlan | None = None
        self.pool_history: PoolHistories = {}
        self._stored: tuple[MultiStepPlan, PoolHistories] | None = None

    async def read(self) -> MultiStepPlan:
        """Returns the steps, reading the ConfigMap only once. An unreadable plan counts as none."""
        if self._multi_step is None:
            data = await self._state.read()
            try:
                self._multi_step = msgspec.json.decode(data.get(_KEY, "[]"), type=MultiStepPlan)
            except msgspec.DecodeError as error:
                log.warning("Planning afresh: the ConfigMap %s is unreadable: %s", PLAN, error)
                self._multi_step = ()
            self.pool_history = pool_history.decoded(data) or {}
            self._stored = self._multi_step, self.pool_history
        return self._multi_step

    async def write(self, multi_step: MultiStepPlan) -> None:
        """Stores the steps and `pool_history` if changed. The next call retries a failed write."""
        self._multi_step = multi_step
        if (both := (multi_step, self.pool_history)) != self._stored:
            # With no answer, the ConfigMap may hold either plan.
            self._stored = None
            texts = (msgspec.json.encode(each).decode() for each in both)
            try:
                await self._state.read()
                await self._state.write(dict(zip((_KEY, pool_history.KEY), texts, strict=True)))
                self._stored = both
            except UserError as error:
                log.warning("Cannot store the long plan, and will try again: %s", error)
