"""Checks written Moves against the cluster as it is, just before they start."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from rescheduler.cluster import well_known
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.kernels.state import place
from rescheduler.planner.model import Model
from rescheduler.planner.output.refusals import failure_reason
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.simulation import GAIN_IN, SimulatedMove, Simulation
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History

# A Move that meets one of these may start later. Any other refusal cancels it.
RETRY_LATER = {"budget", "tenant-budget", "window", "breaker", "cooldown", "waiting", "paused"}
_NEEDS_OTHERS = Refusal("waiting", "it was planned to follow other Moves, which have yet to start")
# It waits only for a moment, so there is nothing to say.
_NOT_ITS_TURN = Refusal("waiting", "")


def validate(
    snapshot: Snapshot,
    policy: Policy,
    now: float,
    moves: Sequence[Move],
    cache: PlanningCache | None = None,
    turns: Callable[[Move], set[Hashable]] = lambda _: set(),
) -> list[Refusal | None]:
    """Returns for each Move why it cannot start, or None if it can.

    Each is checked beside the running Moves and the approved ones that pass before it. One that
    fails there is still kept if it is good once the other waiting Moves are made, since that is
    how the planner sees it, and the planner would only propose it again. Of the Moves that
    share one of their `turns`, only the first that passes may start.
    """
    running = {key: move for key, move in snapshot.moves.items() if not move.waiting}
    asked, requested = _waiting_for(snapshot, "drain-assist"), _waiting_for(snapshot, "request")
    present = replace(snapshot, moves=running, asked_to_leave=asked, requested=requested)
    model = Model(present, policy, History(running.values()), now, cache=cache)
    simulation, budgets = Simulation(model), Budgets(model, starting=True)
    refusals: dict[str, Refusal | None] = {}
    started: set[str] = set()
    doubted: set[str] = set()
    taken: set[Hashable] = set()
    for move in moves:
        step = _ends(simulation, move)
        step = step if isinstance(step, Refusal) else _judge(simulation, move, step, snapshot)
        if isinstance(step, Refusal):
            refusals[move.key] = step
            doubted.add(move.key)
        elif not move.spec.approved:
            refusals[move.key] = None
        else:
            refusals[move.key] = (
                _awaits_group(snapshot, move)
                or budgets.refusal(step.pod, step.target, step.method, urgent=move.urgent)
                or (None if taken.isdisjoint(turns(move)) else _NOT_ITS_TURN)
            )
            if refusals[move.key] is None:
                budgets.take(step.pod, step.origin, step.target, step.method, urgent=move.urgent)
                simulation.move(step._replace(lingers=True))
                started.add(move.key)
                taken |= turns(move)
    if doubted:
        waiting = [m for m in snapshot.moves.values() if m.waiting and m.key not in started]
        good = _good_later(simulation, snapshot, waiting, doubted)
        refusals |= dict.fromkeys(good, _NEEDS_OTHERS)
    # The next check finds these groups broken.
    lost = {m.group for m in moves if (why := refusals[m.key]) and why.code not in RETRY_LATER}
    return [
        refusals[move.key] or (_NOT_ITS_TURN if move.group in lost - {""} else None)
        for move in moves
    ]


def _waiting_for(snapshot: Snapshot, trigger: str) -> frozenset[str]:
    """Returns the keys of the pods whose waiting Moves have a trigger."""
    moves = (m for m in snapshot.moves.values() if m.waiting and m.spec.trigger == trigger)
    return frozenset(f"{move.namespace}/{move.spec.pod}" for move in moves)


def _wants_room(model: Model, uid: str) -> bool:
    return any(model.index.pod(p).uid == uid for p in (*model.index.pending, *model.departures))


def _group_of(snapshot: Snapshot, move: Move) -> list[Move]:
    return (
        [each for each in snapshot.moves.values() if each.group == move.group] if move.group else []
    )


def _in_whole_group(snapshot: Snapshot, move: Move) -> bool:
    """Returns whether the planner wrote a Move as part of a group, none of which has fallen out."""
    sound = sum(each.open or each.phase == "Succeeded" for each in _group_of(snapshot, move))
    return move.grouped and (not move.group or move.group.endswith(f"-{sound}"))


def _awaits_group(snapshot: Snapshot, move: Move) -> Refusal | None:
    if not any(each.proposed for each in _group_of(snapshot, move)):
        return None
    label = f"{well_known.GROUP}={move.group}"
    return Refusal("waiting", f"it waits until all Moves with the label {label} are approved")


def _good_later(
    simulation: Simulation, snapshot: Snapshot, waiting: list[Move], doubted: set[str]
) -> Iterator[str]:
    """Yields the doubted Moves that are good after those written before them, or after all."""
    waiting = sorted(waiting, key=lambda move: (move.created, move.key))
    batches = []
    for _, together in groupby(waiting, lambda move: move.created):
        # A date has only whole seconds, but within a cycle the higher tiers come first.
        written = list(together)
        tiers = sorted({GAIN_IN[move.spec.tier] for move in written}, reverse=True)
        batches += [[m for m in written if GAIN_IN[m.spec.tier] >= tier] for tier in tiers]
    made: dict[str, SimulatedMove] = {}
    for batch in (*batches, waiting):
        for move in batch:
            if move.key not in made and isinstance(ends := _ends(simulation, move), SimulatedMove):
                simulation.move(made.setdefault(move.key, ends._replace(lingers=True)))
        for move in batch:
            if move.key in doubted and (step := made.get(move.key)):
                place(simulation.arrays, step.pod, step.origin, NOWHERE)
                if isinstance(_judge(simulation, move, step, snapshot), SimulatedMove):
                    yield move.key
                place(simulation.arrays, step.pod, step.target, step.origin)


def _ends(simulation: Simulation, move: Move) -> SimulatedMove | Refusal:
    """Returns a Move's pod and nodes as rows, or why that pod cannot make it."""
    model, spec = simulation.model, move.spec
    p = model.index.row(f"{move.namespace}/{spec.pod}")
    if p is None or (pod := model.index.pod(p)).uid != spec.pod_uid:
        return Refusal("gone", "the pod is gone or was recreated")
    if refusal := model.refusals[p]:
        return refusal
    if simulation.arrays.pods["reserved_node"][p] != NOWHERE:
        return Refusal("moving", "it is part of another Move")
    if model.tenant(p).mode == "observe" or model.index.snapshot.paused:
        return Refusal("observe", model.index.snapshot.paused or "the mode is observe")
    facts = (
        pod.node,
        pod.owner and pod.owner.uid,
        model.pod_class(p).workload.title,
        model.tenant(p).name,
    )
    if facts != (spec.origin, spec.owner.uid, spec.workload, spec.tenant):
        return Refusal("changed", "the pod's node, owner or tenant is not what the Move says")
    target = model.index.nodes.row_of.get(spec.target)
    in_place = p in model.departures and model.departures[p].trigger.in_place
    if target is None or (spec.target == spec.origin and not in_place):
        return Refusal("gone", f"there is no other node named {spec.target}")
    return SimulatedMove(p, model.node(p), target)


def _judge(
    simulation: Simulation, move: Move, ends: SimulatedMove, snapshot: Snapshot
) -> SimulatedMove | Refusal:
    """Returns a Move as a step if it fits and pays now, or else why not."""
    spec, step = move.spec, simulation.evaluate(ends.pod, ends.target)
    grouped = _in_whole_group(snapshot, move)
    if grouped and spec.room_for:
        if not _wants_room(simulation.model, spec.room_for):
            return Refusal("gone", "the pod that it makes room for no longer needs it")
    elif spec.trigger and spec.trigger != step.trigger:
        return Refusal("changed", f"the trigger {spec.trigger} no longer calls for it")
    if failures := simulation.forbids(step, GAIN_IN[spec.tier] if grouped else max(step.tier, 0)):
        code, text = failure_reason(simulation.model, step.target, failures)
        return Refusal(code, f"node {spec.target} {text}")
    if step.method != spec.method:
        return Refusal("changed", f"it would now have to move by {step.method}")
    if step.gain <= step.price and not grouped:
        fallen = f"its gain has fallen to {step.gain:.2f}, which is not worth a move"
        return Refusal("no-gain", fallen)
    return step
