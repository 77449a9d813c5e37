"""Plans the moves that triggers call for. They come before all others, and pay no price."""

from typing import NamedTuple

import numpy as np

from rescheduler.planner.eligibility.protections import Refusal, all_holds
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.kernels.tiers import MUST
from rescheduler.planner.model import Model
from rescheduler.planner.search import multi_step
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.pending import PendingPods
from rescheduler.planner.search.room import RoomMaker
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.search.targets import best_target, need_of

# The tries that making room may take: in a cycle, and in a whole sequence.
_WORK_IN_A_CYCLE, _WORK_IN_A_SEQUENCE = 4e6, 2e8
# No cycle can start more moves than this for triggers that nobody waits for.
_MOST_UNHURRIED = 200
# A pod with no more nodes than this to go to chooses before the others.
_FEW_NODES = 3

_Group = list[SimulatedMove]


class Triggered(NamedTuple):
    """What the triggers come to. The steps of `simulation` are applied to the model."""

    simulation: Simulation
    # Those same steps: each group is the moves that make room, and last any that takes it.
    groups: list[_Group]
    # By row: why a pod's move does not start yet, and the pods that are called on but fit nowhere.
    refused: dict[int, Refusal]
    homeless: list[int]
    # By row, the node on which room is made for a Pending pod.
    kept: dict[int, int]
    # Whether the model may differ from what it was.
    changed: bool = True


def plan_triggered(
    model: Model, budgets: Budgets | None, limit: int | None = None, *, only_drain: bool = False
) -> Triggered:
    """Makes the triggers' moves: all in a sequence, or with `budgets` those that can start now.

    Room stays reserved in the model for the rest, and for Pending and displaced pods.
    """
    simulation = Simulation(model)
    displacing = any(node.displacing for node in model.index.nodes.records)
    if not (model.departures or model.index.pending or displacing):
        return Triggered(simulation, [], {}, [], {}, changed=False)
    pending, refused = PendingPods(simulation), dict[int, Refusal]()
    free, called = model.movable.copy(), list[int]()
    if budgets:
        free &= ~multi_step.stalled_pods(model, budgets)
    for p in (p for p, each in model.departures.items() if each.refusal is None):
        urgent = model.departures[p].trigger.urgent
        if budgets and not urgent and (why := budgets.of_pod(p) or _enough(called)):
            refused[p] = why
        else:
            called.append(p)
    with multi_step.settled(simulation):
        maker = RoomMaker(simulation, free, _WORK_IN_A_CYCLE if budgets else _WORK_IN_A_SEQUENCE)
        pending.reserve()
        groups, homeless = depart(simulation, called, maker)
        if budgets is None and (leaders := _leaders_due(model, simulation.steps)):
            last, stuck = depart(simulation, leaders, None)
            groups, homeless = groups + last, homeless + stuck
        groups += [] if only_drain else pending.make_room(maker)
    planned = {step.pod for group in groups for step in group}
    started = _start(simulation, groups, budgets, refused, limit)
    pending.reserve_for_displaced(planned)
    return Triggered(simulation, started, refused, homeless, pending.kept)


def _leaders_due(model: Model, steps: list[SimulatedMove]) -> list[int]:
    """Calls on the leaders that a drain held only for their followers, which these steps move."""
    moved, due = {step.pod for step in steps}, []
    for p, each in model.departures.items():
        if each.trigger.name == "drain" and each.refusal and each.refusal.code == "leader":
            subject = model.facts.subject(model.policy, model.class_index(p))
            codes = {hold.code for hold in all_holds(subject, model.index.pod(p))} - each.waived
            ahead = (q for q in model.index.rows_of(subject.workload) if q in model.departures)
            if codes == {"leader"} and moved.issuperset(q for q in ahead if q != p):
                due.append(p)
    for p in due:
        model.departures[p], model.refusals[p] = model.departures[p]._replace(refusal=None), None
    return due


def _enough(called: list[int]) -> Refusal | None:
    waiting = Refusal("waiting", "it waits for other moves to end")
    return waiting if len(called) >= _MOST_UNHURRIED else None


def depart(
    simulation: Simulation, called: list[int], others: RoomMaker | None
) -> tuple[list[_Group], list[int]]:
    """Moves the pods that are called on. Returns the moves, and the pods that fit nowhere.

    Each goes to its best node. If that leaves one of a drain without room, the search places them
    anew, and with `others` other pods may make way.
    """
    model, start = simulation.model, len(simulation.steps)
    urgent = sorted(
        (p for p in called if model.departures[p].trigger.urgent),
        key=lambda p: _difficulty(simulation, p),
    )
    homeless = [p for p in urgent if not _depart(simulation, p)]
    groups = [[step] for step in simulation.steps[start:]]
    if homeless:
        # Nobody makes way for a pod that another tool is about to evict.
        helped = others and not all(model.departures[p].trigger.surge_only for p in homeless)
        alone = RoomMaker(simulation, np.zeros_like(model.movable), _WORK_IN_A_CYCLE)
        found = (others if others and helped else alone).for_drain(homeless, start)
        if _drained(found) > len(groups):
            groups = [
                [*(_making_way(step, group[-1]) for step in group[:-1]), group[-1]]
                for group in found
            ]
        simulation.redo([step for group in groups for step in group])
    for p in called:
        if not model.departures[p].trigger.urgent and _depart(simulation, p):
            groups.append(simulation.steps[-1:])
    moved = {step.pod for step in simulation.steps[start:]}
    return groups, [p for p in called if p not in moved]


def _drained(groups: list[_Group]) -> int:
    return sum(step.urgent for group in groups for step in group)


def _making_way(step: SimulatedMove, leaving: SimulatedMove) -> SimulatedMove:
    return step if step.trigger else step._replace(trigger=leaving.trigger, room_for=leaving.pod)


def _difficulty(simulation: Simulation, p: int) -> tuple[int, float]:
    simulation.gains(p)
    arrays = simulation.arrays
    nodes = np.count_nonzero(arrays.failures & ~np.uint32(_waived(simulation, p)) == 0) - 1
    share = need_of(simulation, p) / simulation.model.resources.capacity.max(axis=1).clip(1)
    return min(int(nodes), _FEW_NODES), -float(share.max())


def _waived(simulation: Simulation, p: int) -> int:
    """Returns the filters that give way to a pod's trigger, if no node passes them all."""
    settings, trigger = simulation.settings, simulation.model.departures[p].trigger
    if trigger.urgent:
        return int(settings["yields_to_must"])
    return 0 if trigger.in_place else int(settings["yields_to_must"]) & ~int(settings["overused"])


def _depart(simulation: Simulation, p: int) -> bool:
    """Moves a pod to its best node, and returns whether it has one."""
    trigger = simulation.model.departures[p].trigger
    n = best_target(simulation, p, _waived(simulation, p), surge=trigger.surge_only)
    if trigger.in_place and not simulation.evaluate(p, home := simulation.model.node(p)).failures:
        other = None if n == NOWHERE else simulation.evaluate(p, n)
        n = n if other and (other.tier, other.weighed) > (MUST, 0) else home
    if n == NOWHERE or simulation.forbids(step := simulation.evaluate(p, n), MUST):
        return False
    simulation.move(step)
    return True


def _start(
    simulation: Simulation,
    groups: list[_Group],
    budgets: Budgets | None,
    refused: dict[int, Refusal],
    limit: int | None,
) -> list[_Group]:
    """Makes the steps that fit now and that the budgets allow, and keeps room for the others."""
    started, later = [], []
    for group in groups:
        start, why = len(simulation.steps), None
        if limit is not None and start + len(group) > limit:
            why = Refusal("budget", f"the {limit} moves are better spent on other pods")
        for planned in group:
            # A pod that steps aside has a second step, which a later cycle finds again.
            has_step = (
                planned.pod in refused
                or simulation.arrays.pods["reserved_node"][planned.pod] != NOWHERE
            )
            if has_step:
                continue
            step = simulation.evaluate(planned.pod, planned.target)._replace(
                trigger=planned.trigger, room_for=planned.room_for, lingers=budgets is not None
            )
            waits = why or _refusal(simulation, step, budgets, planned.method)
            if waits:
                refused[step.pod] = waits
                later.append(step)
            else:
                simulation.move(step)
        started.append(simulation.steps[start:])
    # Not before: a later step may take the room that an earlier one has yet to leave.
    for step in later:
        simulation.arrays.free[:, step.target] -= need_of(simulation, step.pod)
    return [group for group in started if group]


def _refusal(
    simulation: Simulation, step: SimulatedMove, budgets: Budgets | None, method: str
) -> Refusal | None:
    """Returns why a step cannot start now, or else charges it to the budgets."""
    # Beside the moves under way, a pod may seem to bar a surge that will be possible after them.
    if simulation.forbids(step, MUST) or (step.method, method) == ("evict", "surge"):
        return Refusal("waiting", "it waits for other moves to free the room that it needs")
    if budgets is None:
        return None
    if refusal := budgets.refusal(step.pod, step.target, step.method, urgent=step.urgent):
        return refusal
    budgets.take(step.pod, step.origin, step.target, step.method, urgent=step.urgent)
    return None
