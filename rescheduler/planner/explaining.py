"""Explains a pod, a workload or a node: its Moves so far, and why pods move next or stay.

The verdict is read from the next cycle's plan, so the two cannot disagree. Encoded as JSON, an
`Explanation` is what `rescheduler explain -o json` prints.
"""

from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.costs.table import CRITERIA
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.model import Model
from rescheduler.planner.output import reasons
from rescheduler.planner.output.explanation import (
    Appraisal,
    Explanation,
    InfeasibleNodes,
    NodeState,
    PodVerdict,
    RecordedMove,
)
from rescheduler.planner.output.refusals import failure_reason
from rescheduler.planner.output.subjects import Subject, find_subject
from rescheduler.planner.planning import plan_cycle
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History

_EXAMPLES = 3


def explain(snapshot: Snapshot, policy: Policy, now: float, key: str) -> Explanation:
    """Explains "namespace/pod", "namespace/kind/name" or "node/name".

    Raises `UserError` if there is no such thing and no Move names it.
    """
    subject = find_subject(snapshot, key)
    recorded = [_recorded(move) for move in subject.moves]
    blank = Explanation(None, "gone", None, "", recorded, subject=subject.key)
    if subject.type == "pod" and not subject.pods:
        return replace(blank, pod=subject.key, reason=_fate(snapshot, subject.moves))
    about = {"pod": _about_pod, "workload": _about_workload, "node": _about_node}[subject.type]
    cycle = _NextCycle(snapshot, policy, now)
    made, spells = about(blank, subject, cycle), cycle.plan.heat.spells if cycle.plan.heat else ()
    return replace(made, hot_spells=[each for each in spells if each.node == made.node])


class _NextCycle:
    """The next cycle's plan, beside a simulation of the cluster as it is before its moves."""

    def __init__(self, snapshot: Snapshot, policy: Policy, now: float) -> None:
        history, cache = History(snapshot.moves.values()), PlanningCache()
        self.plan, self._multi_step, self._refusals = plan_cycle(
            Model(snapshot, policy, history, now, cache=cache)
        )
        self.planned = {move.pod: move for move in self.plan.moves}
        # The cycle's own model has its moves made.
        self.model = Model(snapshot, policy, history, now, cache=cache)
        self.simulation = Simulation(self.model)

    def row(self, pod: Pod) -> int | None:
        """Returns the row of a pod that runs on a known node."""
        return self.model.index.row(pod.key) if pod.node and pod.alive else None

    def verdicts(self, pods: list[Pod]) -> list[PodVerdict]:
        """Says of each pod why it moves or stays."""
        rows = [self.row(pod) for pod in pods]
        asked = np.zeros(self.model.movable.size, bool)
        asked[[p for p in rows if p is not None]] = True
        merits = self.simulation.find_candidates(asked & self.model.movable)["merit"].copy()
        return [self._verdict(pod, p, merits) for pod, p in zip(pods, rows, strict=True)]

    def _verdict(self, pod: Pod, p: int | None, merits: Array) -> PodVerdict:
        if p is None:
            reason = _why_not_running(pod)
            return PodVerdict(pod.key, pod.node or None, "stays", "not-ready", reason)
        price = round(float(self.model.prices[p]), 3)
        if planned := self.planned.get(pod.key):
            verdict = PodVerdict(pod.key, pod.node, "moves", None, f"it {planned.reason}")
            return replace(verdict, best=planned.target, gain=planned.gain, threshold=price)
        code, reason = self._refusals.of(p) or self._why_it_stays(pod, p, merits[p] > 0)
        verdict = PodVerdict(pod.key, pod.node, "stays", code, reason)
        if not self.model.judged[p]:
            return verdict
        gains = self.simulation.gains(p)
        if (best := _best(self.simulation, p, gains)) is not None:
            gain = round(float(gains[best]), 3)
            verdict = replace(verdict, best=self.model.nodes[best], gain=gain)
        return replace(verdict, threshold=price)

    def _why_it_stays(self, pod: Pod, p: int, pays_alone: bool) -> Refusal:
        """Returns why a pod stays that is free to move, and of which the plan says nothing."""
        workload = self.model.pod_class(p).workload
        for step in (step for group in self._multi_step for step in group):
            here = (step.workload, step.origin) == (workload.key, pod.node)
            if here and step.pod in ("", pod.name):
                later = f"a later step of a long plan takes a pod of {workload.title} from here"
                return Refusal("waiting", f"{later} to {step.target}")
        if pays_alone:
            why = "its move no longer pays once the next cycle's others are made"
        else:
            why = f"no move of it would gain more than its price ({self.model.prices[p]:.3g})"
        return Refusal("no-gain", why)


def _about_pod(blank: Explanation, subject: Subject, cycle: _NextCycle) -> Explanation:
    model, [pod], [said] = cycle.model, subject.pods, cycle.verdicts(subject.pods)
    explanation = replace(blank, pod=pod.key, node=said.node, warnings=cycle.plan.warnings)
    explanation = replace(explanation, verdict=said.verdict, code=said.code, reason=said.reason)
    if (p := cycle.row(pod)) is None:
        return explanation
    planned = cycle.planned.get(pod.key)
    appraisal = _appraise(cycle.simulation, p) if model.judged[p] else None
    if planned and appraisal:
        # The figures at its turn, which earlier moves of the cycle have changed.
        appraisal = replace(appraisal, best=planned.target, gain=planned.gain, gains=planned.gains)
        appraisal = replace(appraisal, alternatives=planned.alternatives)
    workload, tenant = model.pod_class(p).workload.title, model.tenant(p).name
    return replace(
        explanation, workload=workload, tenant=tenant, planned=planned, appraisal=appraisal
    )


def _about_pods(blank: Explanation, subject: Subject, cycle: _NextCycle) -> Explanation:
    verdicts = cycle.verdicts(subject.pods)
    moving = sum(each.verdict == "moves" for each in verdicts)
    reason = f"the next cycle moves {moving or 'none'} of its {len(verdicts)} pods"
    if len(verdicts) < 2:
        only = "its only pod moves in the next cycle" if moving else "its only pod stays"
        reason = only if verdicts else "it has no pods"
    explanation = replace(blank, verdict="moves" if moving else "stays", reason=reason)
    return replace(explanation, pods=verdicts, warnings=cycle.plan.warnings)


def _about_workload(blank: Explanation, subject: Subject, cycle: _NextCycle) -> Explanation:
    rows = (p for p in map(cycle.row, subject.pods) if p is not None)
    return replace(
        _about_pods(blank, subject, cycle),
        workload=subject.key.partition("/")[2],
        tenant=next((cycle.model.tenant(p).name for p in rows), None),
        broken=[each for each in cycle.plan.broken if each.workload == subject.key],
    )


def _about_node(blank: Explanation, subject: Subject, cycle: _NextCycle) -> Explanation:
    name, plan = subject.key, cycle.plan
    blank = replace(blank, node=name, subject=f"node/{name}")
    if (node := cycle.model.index.snapshot.nodes.get(name)) is None:
        return replace(blank, reason="only Moves still name it")
    [before], [after] = (
        [each for each in totals.nodes if each.node == name] for totals in (plan.before, plan.after)
    )
    arriving = [move for move in plan.moves if move.target == name]
    state = NodeState(before, after, node.closed or None, arriving)
    return replace(_about_pods(blank, subject, cycle), node_state=state)


def _best(simulation: Simulation, p: int, gains: Array) -> int | None:
    """Returns the other feasible node with the most gain, right after `gains` was worked out."""
    others = np.flatnonzero(simulation.arrays.failures == 0)
    others = others[others != simulation.model.node(p)]
    return int(others[gains[others].argmax()]) if others.size else None


def _appraise(simulation: Simulation, p: int) -> Appraisal:
    model, arrays, origin = simulation.model, simulation.arrays, simulation.model.node(p)
    gains = simulation.gains(p, scored=True)
    infeasible: dict[Refusal, list[str]] = defaultdict(list)
    for n in np.flatnonzero(arrays.failures).tolist():
        infeasible[failure_reason(model, n, int(arrays.failures[n]))].append(model.nodes[n])
    best = _best(simulation, p, gains)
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


def _why_not_running(pod: Pod) -> str:
    if not pod.alive:
        return "it has finished" if pod.finished else "it is being deleted"
    if pod.node:
        return f"its node {pod.node} is unknown"
    return "it waits at our scheduling gate" if pod.gated else "it is on no node yet"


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
