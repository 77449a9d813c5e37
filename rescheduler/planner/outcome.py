"""Plans a cycle for the service, and returns plain values so that the model can be freed."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.records.moves import Move, MoveTraffic
from rescheduler.cluster.records.pool_history import PoolHistories
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner import savings
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.model import Model
from rescheduler.planner.output.result import Plan
from rescheduler.planner.planning import plan_cycle
from rescheduler.planner.search.breakers import Breakers
from rescheduler.planner.search.multi_step import STOP_MARGIN, patience
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import HOUR, REMEMBERED_FOR, History, MultiStepPlan


class Outcome(NamedTuple):
    """All that the service needs of one cycle: its plan, and what to record and wait for."""

    plan: Plan
    multi_step: MultiStepPlan
    # The count of pods that stay, by code.
    refused: Mapping[str, int]
    # What earlier moves turned out to give.
    measured: list[tuple[Move, MoveTraffic]]
    # Whether breakers halt all moves, and the tenants whose own breaker is open.
    halted: bool
    halted_tenants: list[str]
    pool_history: PoolHistories
    # When time alone could change any of this. Only `budgets.windows` are left out.
    until: float


def cycle_outcome(
    snapshot: Snapshot, policy: Policy, history: History, now: float, cache: PlanningCache
) -> Outcome:
    """Plans one cycle, measures what earlier moves saved, and says when the result expires."""
    model = Model(snapshot, policy, history, now, cache=cache)
    measured = list(savings.measured(model))
    pools = dict(model.autoscalers.pools.histories(_should_go(model), model.autoscalers.occupied))
    plan, multi_step, refusals = plan_cycle(model)
    breakers, tenancy = Breakers(model), model.tenancy
    tenants = sorted(name for name, moment in breakers.tenants.items() if moment > now)
    every = bool(tenants) and {tenancy.tenants[t].name for t in tenancy.busy} <= set(tenants)
    until = min(moment for moment in _turning_points(model, breakers) if moment > now)
    halted = every or breakers.cluster > now
    return Outcome(plan, multi_step, refusals.counts(), measured, halted, tenants, pools, until)


def _should_go(model: Model) -> Array:
    """Returns [N] bool: the nodes that are left to an autoscaler, and that nobody is draining."""
    autoscalers = model.autoscalers
    empty = autoscalers.removable & ~autoscalers.occupied
    idle = empty if model.policy.objective == "pack" else model.arrays.spared
    return np.asarray(idle & ~model.index.nodes.displacing)


def _turning_points(model: Model, breakers: Breakers) -> Iterator[float]:
    """Yields the times at which the plan could change although the cluster has not."""
    policy, history, budgets = model.policy, model.history, model.policy.budgets
    yield model.protections.until
    yield model.triggers.until
    yield model.autoscalers.pools.until
    for tripped in (breakers.cluster, *breakers.tenants.values()):
        yield from (tripped, tripped + budgets.breaker.pause)
    for namespace in history.refused_in:
        yield history.namespace_backoff_until(namespace, budgets)
    for p in np.flatnonzero(model.arrays.pods["terminating"]).tolist():
        yield model.index.pod(p).stops_by + STOP_MARGIN
    for move in history.moves:
        yield move.started + HOUR
        yield move.finished + REMEMBERED_FOR
        yield move.finished + policy.traffic.window
        yield history.backoff_until(move.workload, budgets)
        yield history.cooldown_until(move.workload, budgets)
    for steps in history.multi_step:
        yield steps[0].begun + patience(policy)
