"""Carries a multi-step plan across cycles: checks what is left of it, and starts what is due."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.records.pods import Pod
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.state import place
from rescheduler.planner.kernels.tiers import MUST
from rescheduler.planner.model import Model
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.local_search import LocalSearch
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.search.turns import Turns
from rescheduler.planner.state.history import MultiStepPlan, PlannedStep
from rescheduler.planner.state.tenancy import PLATFORM
from rescheduler.planner.state.workloads import Workload

# A step waits these out. Any other refusal strikes its group from the plan.
_PASSING = {"moving", "young"}
# How many waiting steps a later one may overtake.
_OVERTAKEN = 40
# A pod that is still there so long after its grace period is held by a finalizer or a dead node.
STOP_MARGIN = 60.0


class Group(NamedTuple):
    """Steps of a multi-step plan that pay off only together."""

    steps: list[SimulatedMove]
    # When one of its steps last started, or 0.
    begun: float = 0.0


def patience(policy: Policy) -> float:
    """Returns how long a begun group may wait for its next step and still hold back others."""
    return 2 * (
        policy.moves.timeout + policy.min_pod_age + policy.budgets.cooldown + policy.interval
    )


def half_done(model: Model, groups: list[Group]) -> int:
    """Counts the groups up to the last that has begun but not ended, unless that one is stuck."""
    since = max(model.now - patience(model.policy), 0)
    return max((count for count, group in enumerate(groups, 1) if group.begun > since), default=0)


def stuck(pod: Pod, model: Model) -> bool:
    """Returns whether a terminating pod is overdue, or may take too long for a plan to wait."""
    overdue = model.now >= pod.stops_by + STOP_MARGIN
    return pod.terminating and (overdue or pod.stops_by > model.now + patience(model.policy))


@contextmanager
def settled(simulation: Simulation) -> Iterator[None]:
    """Simulates the cluster once the moves under way have ended and their old pods are gone."""
    pods, index = simulation.arrays.pods, simulation.model.index
    leaving = [
        (p, int(pods["node"][p]), int(pods["reserved_node"][p]))
        for p in np.flatnonzero(pods["reserved_node"] != NOWHERE).tolist()
        if index.pod(p).node and not stuck(index.pod(p), simulation.model)
    ]
    for p, node, _ in leaving:
        place(simulation.arrays, p, node, NOWHERE)
    try:
        yield
    finally:
        simulation.undo()
        for p, node, reserved_node in leaving:
            place(simulation.arrays, p, node, reserved_node)


def draft(simulation: Simulation, budgets: Budgets, turns: Turns, candidates: Array) -> list[Group]:
    """Searches for a new multi-step plan, as `plan --max-moves` does for `search.horizon` moves.

    It returns no groups if single moves do as well, since those need no carrying across cycles.
    """
    model, movable = simulation.model, simulation.model.movable
    # Steps beyond the hour's budget would only overtake better ones, which then may no longer fit.
    horizon = min(model.policy.search.horizon, model.policy.budgets.per_hour)
    model.movable = movable & ~stalled_pods(model, budgets)
    try:
        with settled(simulation):
            search = LocalSearch(simulation, turns, horizon, more_to_come=True)
            beyond_singles = search.promises_more(candidates) and search.run(candidates)
            return list(map(Group, simulation.grouped(simulation.steps))) if beyond_singles else []
    finally:
        model.movable = movable


def stalled_pods(model: Model, budgets: Budgets) -> Array:
    """Returns [P] bool: the pods whose step could hold up the rest of a plan for hours."""
    index = model.index
    stalled = np.zeros(len(index.classes), bool)
    # A workload with no Move of its own fares as its namespace does.
    moved = {move.workload for move in model.history.moves}
    for span in index.labels.spans.values():
        workloads = (index.classes[c].workload for c in span)
        if plain := next((each for each in workloads if each.key not in moved), None):
            stalled[span.start : span.stop] = _stalled(model, budgets, plain)
    for workload in filter(None, map(index.workload, moved)):
        stalled[index.classes_of(workload)] = _stalled(model, budgets, workload)
    return np.asarray(stalled[model.arrays.pods["pod_class"]])


def _stalled(model: Model, budgets: Budgets, workload: Workload) -> bool:
    """Returns whether a step of this workload could hold up the rest of a plan for hours."""
    tenant = model.tenancy.tenants[model.tenancy.of_namespace.get(workload.namespace, PLATFORM)]
    # A pause of all moves holds up nothing that could otherwise go on.
    paused = workload.namespace in model.index.snapshot.pauses
    return paused or budgets.backoff_until(workload) > model.now or budgets.stalled(tenant)


def resume(simulation: Simulation, budgets: Budgets, multi_step: MultiStepPlan) -> list[Group]:
    """Returns the groups of an earlier cycle's plan that still fit and still pay."""
    groups = []
    with settled(simulation):
        for steps in multi_step:
            start = len(simulation.steps)
            made = all(_run(simulation, budgets, step) for step in steps)
            if made and simulation.pays(simulation.steps[start:]):
                groups.append(Group(simulation.steps[start:], steps[0].begun))
            else:
                simulation.undo(start)
    return groups


def _run(simulation: Simulation, budgets: Budgets, step: PlannedStep) -> bool:
    """Makes a step with any pod that may take it. Soft filters are left to its group's gain."""
    model = simulation.model
    workload, at = model.index.workload(step.workload), model.index.nodes.row_of
    if workload is None or step.origin not in at or step.target not in at:
        return False
    if _stalled(model, budgets, workload):
        return False
    classes = simulation.arrays.classes
    pods = [
        p
        for c in model.index.classes_of(workload)
        if step.pod in ("", model.index.classes[c].identity)
        and not model.protections.class_refusals[c]
        for p in range(classes["first_pod"][c], classes["end_pod"][c])
        if model.node(p) == at[step.origin]
        and ((refusal := model.refusals[p]) is None or refusal.code in _PASSING)
    ]
    if not pods:
        return False
    p = max(pods, key=lambda p: (bool(model.movable[p]), -model.prices[p]))
    return simulation.attempt(p, at[step.target], MUST)


def start(
    simulation: Simulation,
    budgets: Budgets,
    groups: list[Group],
    refused: dict[int, Refusal],
) -> list[Group]:
    """Makes the steps that can start now, and returns what remains.

    A step may overtake those that wait, but takes nothing that they need.
    """
    model = simulation.model
    rest: list[Group] = []
    # Room on these nodes, and the order of these workloads' steps, is spoken for.
    spoken_for: set[object] = set()
    # A step onto one of these may be good only once the waiting pod has left.
    to_be_left: set[int] = set()
    waiting = 0
    for group in groups:
        left: list[SimulatedMove] = []
        cramped = None if group.begun else budgets.of_group(len(group.steps))
        for step in group.steps:
            p, workload = step.pod, model.pod_class(step.pod).workload
            due = not left and waiting < _OVERTAKEN
            due = due and spoken_for.isdisjoint((step.target, workload))
            due = due and model.movable[p] and model.node(p) == step.origin
            due = due and simulation.arrays.pods["reserved_node"][p] == NOWHERE
            now = simulation.evaluate(p, step.target) if due else step
            due = due and (step.target not in to_be_left or simulation.pays([now]))
            if due and (refusal := budgets.refusal(p, step.target, now.method) or cramped):
                refused[p], due = refusal, False
            if due and not simulation.forbids(now, simulation.profit(group.steps)[0]):
                budgets.take(p, step.origin, step.target, now.method)
                simulation.move(now._replace(lingers=True))
            else:
                if waiting < _OVERTAKEN:
                    budgets.keep_for(p)
                left.append(step)
                spoken_for.update((step.target, workload))
                to_be_left.add(step.origin)
                waiting += 1
        if left:
            rest.append(Group(left, model.now if len(left) < len(group.steps) else group.begun))
    return rest


def to_plan(simulation: Simulation, groups: list[Group]) -> MultiStepPlan:
    """Turns groups into a plan that names workloads and nodes, since rows last only one cycle."""
    model = simulation.model
    return tuple(
        tuple(
            PlannedStep(
                model.pod_class(step.pod).workload.key,
                model.nodes[step.origin],
                model.nodes[step.target],
                model.pod_class(step.pod).identity,
                group.begun,
            )
            for step in group.steps
        )
        for group in groups
    )
