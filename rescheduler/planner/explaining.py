"""Explains one pod: the Moves that it was part of, and why it moves next or stays.

The verdict is read from the next cycle's plan, so the two cannot disagree. Encoded as JSON, an
`Explanation` is what `rescheduler explain -o json` prints.
"""

import difflib
from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from rescheduler.cluster.moves import Move
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.errors import UserError
from rescheduler.planner.costs.table import CRITERIA
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.model import Model
from rescheduler.planner.output import reasons
from rescheduler.planner.output.explanation import (
    Appraisal,
    Explanation,
    InfeasibleNodes,
    RecordedMove,
)
from rescheduler.planner.output.refusals import failure_reason
from rescheduler.planner.planning import plan_cycle
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History, MultiStepPlan

_EXAMPLES = 3


def explain(snapshot: Snapshot, policy: Policy, now: float, key: str) -> Explanation:
    """Explains why the pod "namespace/name" moves or stays, or what became of it.

    Raises `UserError` if there is no such pod and no Move names it.
    """
    moves = _moves_of(snapshot, key)
    recorded = [_recorded(move) for move in moves]
    if (pod := snapshot.pods.get(key)) is None:
        if not moves:
            raise UserError(_unknown(snapshot, key))
        return Explanation(key, "gone", None, _fate(snapshot, moves), recorded)
    history, cache = History(snapshot.moves.values()), PlanningCache()
    plan, multi_step, refusals = plan_cycle(Model(snapshot, policy, history, now, cache=cache))
    # The cycle's own model has its moves made.
    model = Model(snapshot, policy, history, now, cache=cache)
    explanation = Explanation(key, "stays", "not-ready", "", recorded, pod.node or None)
    explanation = replace(explanation, warnings=plan.warnings)
    p = model.index.row(key)
    if p is None or not pod.node or not pod.alive:
        return replace(explanation, reason=_why_not_running(pod))
    simulation = Simulation(model)
    planned = next((move for move in plan.moves if move.pod == key), None)
    appraisal = _appraise(simulation, p) if model.judged[p] else None
    explanation = replace(
        explanation, workload=model.pod_class(p).workload.title, tenant=model.tenant(p).name
    )
    if planned and appraisal:
        # The figures at its turn, which earlier moves of the cycle have changed.
        appraisal = replace(appraisal, best=planned.target, gain=planned.gain, gains=planned.gains)
        appraisal = replace(appraisal, alternatives=planned.alternatives)
        explanation = replace(
            explanation, verdict="moves", code=None, reason=f"it {planned.reason}"
        )
        return replace(explanation, planned=planned, appraisal=appraisal)
    code, reason = refusals.of(p) or _why_it_stays(simulation, p, multi_step)
    return replace(explanation, code=code, reason=reason, appraisal=appraisal)


def _appraise(simulation: Simulation, p: int) -> Appraisal:
    model, arrays, origin = simulation.model, simulation.arrays, simulation.model.node(p)
    gains = simulation.gains(p, scored=True)
    infeasible: dict[Refusal, list[str]] = defaultdict(list)
    for n in np.flatnonzero(arrays.failures).tolist():
        infeasible[failure_reason(model, n, int(arrays.failures[n]))].append(model.nodes[n])
    others = [n for n in np.flatnonzero(arrays.failures == 0).tolist() if n != origin]
    best = max(others, key=gains.__getitem__, default=None)
    first = [origin] if best is None else [origin, best]
    # Before the gain's terms, which evaluate the move anew.
    alternatives = reasons.alternatives(simulation, gains, first)
    weights = arrays.weights[model.class_index(p)].tolist()
    return Appraisal(
        best=None if best is None else model.nodes[best],
        gain=None if best is None else round(float(gains[best]), 3),
        gains={} if best is None else reasons.gain_by_term(simulation, p, best),
        threshold=round(float(model.prices[p]), 3),
        weights={
            each.key: round(weight, 4) for each, weight in zip(CRITERIA, weights, strict=True)
        },
        traffic_weight=model.policy.traffic.weight,
        alternatives=alternatives,
        barred=[
            InfeasibleNodes(*why, len(nodes), nodes[:_EXAMPLES])
            for why, nodes in sorted(infeasible.items(), key=lambda each: -len(each[1]))
        ],
    )


def _why_it_stays(simulation: Simulation, p: int, multi_step: MultiStepPlan) -> Refusal:
    """Returns why a pod stays that is free to move, and of which the plan says nothing."""
    model, pod = simulation.model, simulation.model.index.pod(p)
    workload = model.pod_class(p).workload
    for step in (step for group in multi_step for step in group):
        if (step.workload, step.origin) == (workload.key, pod.node) and step.pod in ("", pod.name):
            later = f"a later step of a long plan takes a pod of {workload.title} from here"
            return Refusal("waiting", f"{later} to {step.target}")
    candidate = simulation.find_candidates(np.arange(model.movable.size) == p)[p]
    if candidate["merit"] > 0:
        return Refusal("no-gain", "its move no longer pays once the next cycle's others are made")
    return Refusal(
        "no-gain", f"no move of it would gain more than its price ({model.prices[p]:.3g})"
    )


def _why_not_running(pod: Pod) -> str:
    if not pod.alive:
        return "it has finished" if pod.finished else "it is being deleted"
    if pod.node:
        return f"its node {pod.node} is unknown"
    return "it waits at our scheduling gate" if pod.gated else "it is on no node yet"


def _moves_of(snapshot: Snapshot, key: str) -> list[Move]:
    """Returns the Moves that name the pod or any of its predecessors or successors."""
    namespace, _, name = key.partition("/")
    nearby = [move for move in snapshot.moves.values() if move.namespace == namespace]
    found = {m.key: m for m in nearby if name in (m.spec.pod, m.status.replacement)}
    while True:
        moved = {move.spec.pod_uid for move in found.values()}
        made = {move.status.replacement_uid for move in found.values()}
        linked = (m for m in nearby if m.status.replacement_uid in moved or m.spec.pod_uid in made)
        if not (more := {move.key: move for move in linked if move.key not in found}):
            return sorted(found.values(), key=lambda m: (m.created, m.open, m.finished, m.key))
        found |= more


def _recorded(move: Move) -> RecordedMove:
    spec, status = move.spec, move.status
    return RecordedMove(
        name=move.key,
        pod=f"{move.namespace}/{spec.pod}",
        replacement=status.replacement and f"{move.namespace}/{status.replacement}",
        origin=spec.origin,
        target=spec.target,
        landed_on=status.landed_on,
        method=spec.method,
        phase=move.phase,
        message=status.message,
        gain=spec.gain,
        reason=spec.reason,
        created_at=move.metadata.creation_timestamp,
        finished_at=status.finished_at,
        traffic=status.traffic,
    )


def _fate(snapshot: Snapshot, moves: list[Move]) -> str:
    """Says which pod, if any, has taken the place of one that is gone."""
    for move in reversed(moves):
        # After a rollback it is the replacement that is gone.
        for name in (move.status.replacement, move.spec.pod):
            if (heir := snapshot.pods.get(f"{move.namespace}/{name}")) and heir.alive:
                return f"{heir.key} is in its place" + (f", on {heir.node}" if heir.node else "")
    return f"no pod that its Moves name is left of {moves[-1].spec.workload}"


def _unknown(snapshot: Snapshot, key: str) -> str:
    """Words the error for a pod that does not exist, with guesses at what was meant."""
    namespace, _, name = key.partition("/")
    pods = snapshot.pods.values()
    neighbours = sorted(pod.name for pod in pods if pod.namespace == namespace)
    alike = [each for each in neighbours if each.startswith(name)]
    guesses = sorted(pod.key for pod in pods if pod.name == name) or [
        f"{namespace}/{each}" for each in alike or difflib.get_close_matches(name, neighbours)
    ]
    remedy = f"`kubectl get pods -n {namespace}` lists its pods; Moves last for moves.retention."
    if guesses:
        remedy = f"Did you mean {' or '.join(guesses[:_EXAMPLES])}?"
    return f"There is no pod {key}, and no Move names it. {remedy}"
