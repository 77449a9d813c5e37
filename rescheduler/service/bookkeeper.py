"""The leader's task that keeps the ledger in its ConfigMap."""

import asyncio
import logging
import time

import msgspec

from rescheduler.cluster.records.telemetry import monthly_traffic_cost
from rescheduler.errors import UserError
from rescheduler.kube.failures import ApiError
from rescheduler.kube.state_object import StateObject
from rescheduler.ledger.accounting import Accountant
from rescheduler.ledger.hot_hours import HotHours
from rescheduler.ledger.records import KEY, Tally, decoded
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.new_pods import Sent
from rescheduler.planner import Plan
from rescheduler.runtime.threads import in_background
from rescheduler.service.metrics import Metrics

log = logging.getLogger(__name__)

_LONGEST_TICK, _RETRY_DELAY = 5.0, 30.0


class Bookkeeper:
    """Enters what happens in the ledger, stores it when it changes, and exports its totals."""

    def __init__(self, deps: Dependencies, state: StateObject, metrics: Metrics) -> None:
        self._deps, self._state, self._metrics = deps, state, metrics
        self._monthly_costs: dict[str, float] = {}
        self._hot_hours = HotHours()
        self._steered = Tally()
        self._problem = ""

    def note(self, plan: Plan) -> None:
        """Takes the nodes' prices, and how many nodes are hot, from a plan."""
        if plan.heat and plan.heat.hot_nodes is not None:
            self._hot_hours.count(plan.heat.expected_hot_nodes, plan.heat.hot_nodes, time.time())
        else:
            self._hot_hours.count(0, 0, time.time())
        self._monthly_costs = {n.node: n.monthly_cost for n in plan.before.nodes if n.monthly_cost}

    def note_steered(self, sent: Sent, landed: bool) -> None:
        """Counts a new pod that has been bound, and what it gained if it is where it was sent."""
        self._metrics.steered_pods.labels(sent.cause, "landed" if landed else "missed").inc()
        if landed and sent.cause == "inherited":
            self._steered.pods_inherited += 1
        elif landed and (change := sent.redirect) and change.gain:
            saved, price = change.cross_zone_bytes_saved, self._deps.policy().traffic.price_per_gb
            self._steered.add(
                Tally(
                    gain_by_rollouts=change.gain,
                    pods_improved=1,
                    free_cross_zone_bytes=saved,
                    free_traffic_saving=monthly_traffic_cost(saved, price),
                )
            )

    async def run(self) -> None:
        """Keeps the ledger until it is cancelled. Moves go on whether or not it can."""
        while True:
            try:
                await self._keep()
                await asyncio.sleep(1)
            except UserError as error:
                self._warn(error)
                await asyncio.sleep(_RETRY_DELAY)

    async def _keep(self) -> None:
        """Reads the ledger, and keeps it current until the ConfigMap turns out to have changed."""
        informers, data = self._deps.informers, await self._state.read()
        accountant = Accountant(decoded(data), informers.store.view(), time.time())
        stored = msgspec.json.encode(accountant.ledger)
        while True:
            policy = self._deps.policy()
            if informers.synced:
                price = policy.traffic.price_per_gb
                # It may look at every pod, which would hold up the webhook.
                facts = informers.snapshot(), self._monthly_costs, price, time.time()
                await in_background(accountant.update, *facts)
            self._hot_hours.enter(accountant.ledger, policy.traffic.window / 2, time.time())
            if self._steered != Tally():
                accountant.ledger.enter(time.time(), self._steered)
                self._steered = Tally()
            if (current := msgspec.json.encode(accountant.ledger)) != stored:
                try:
                    await self._state.write(data | {KEY: current.decode()})
                    stored, self._problem = current, ""
                except UserError as error:
                    # Somebody else has written, or a write that got no answer was made after all.
                    if isinstance(error, ApiError) and error.status in (404, 409):
                        return
                    self._warn(error)
            self._metrics.observe_ledger(accountant.ledger.total)
            await asyncio.sleep(min(policy.interval, _LONGEST_TICK))

    def _warn(self, error: UserError) -> None:
        if str(error) != self._problem:
            log.warning("Cannot keep the history of moves, and will try again: %s", error)
        self._problem = str(error)
