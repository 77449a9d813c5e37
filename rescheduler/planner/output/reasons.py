"""Puts each decision into words and figures: why a pod moves, and why it does not."""

import numpy as np

from rescheduler.cluster.moves import OwnerName
from rescheduler.cluster.telemetry import byte_rate
from rescheduler.planner.costs.criteria import CRITERIA, TERMS
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import CLOSENESS, SCORE, TRAFFIC_SCORE, Array
from rescheduler.planner.kernels.moves import terms
from rescheduler.planner.locality import cross_node_bytes
from rescheduler.planner.model import Model
from rescheduler.planner.output.result import Alternative, PlannedMove
from rescheduler.planner.search.simulation import SimulatedMove, Simulation

_FAILURE_REASONS = (
    (a.CLOSED, "node-closed", "takes no pods"),
    (a.NODE_AFFINITY, "node-affinity", "does not match its node selector or affinity"),
    (a.TAINT, "taint", "has a taint that it does not tolerate"),
    (a.VOLUME, "volume", "cannot reach its volume"),
    (a.NO_ROOM, "no-room", "has no room for it"),
    (a.HOST_PORT, "host-port", "has its host port in use"),
    (a.POD_AFFINITY, "pod-affinity", "is not near the pods that it requires"),
    (a.ANTI_AFFINITY, "anti-affinity", "is ruled out by a required anti-affinity"),
    (a.SPREAD, "topology-spread", "would break its topology spread constraint"),
    (a.ANCHOR, "pod-affinity", "would take it from pods that require it"),
    (a.GATHERS, "availability", "would gather all replicas on one node or in one zone"),
    (a.PREFERRED, "soft-constraint", "goes against a preferred affinity or spread"),
    (a.LOCAL_SERVICE, "local-service", "has no endpoint of a node-local Service that it may call"),
    (a.OVERLOADS, "server-load", "would load one server replica past traffic.maxServerLoad"),
    (a.RETURNS, "no-return", "is one that its workload has just left"),
)
_GAINS = {
    "qos": "eases overcommitted limits",
    "priority": "puts it further from preemption",
    "fairness": "brings its tenant nearer its fair share of the node",
    "storage": "evens out storage",
    "quota": "parts it from tenants that no quota bounds",
    "rbac": "parts powerful service accounts from other tenants",
    "networkPolicy": "parts pods of different tenants that can reach each other",
    "isolation": "improves its tenant's isolation",
    "repair": "mends a broken constraint or unstacks replicas",
}


def failure_reason(filter_failures: int) -> Refusal:
    """Returns the refusal for the first filter that failed, of those in the bit mask.

    The reason reads on from the node's name, as in "has no room for it".
    """
    return next(
        Refusal(code, text) for bit, code, text in _FAILURE_REASONS if filter_failures & bit
    )


def blocked(model: Model, node: int, filter_failures: int) -> Refusal:
    """Returns the refusal for a pod that a filter keeps from a better node."""
    code, text = failure_reason(filter_failures)
    return Refusal(code, f"the better node {model.nodes[node]} {text}")


def alternatives(
    simulation: Simulation, gains: Array, first: list[int], others: int = 2
) -> list[Alternative]:
    """Returns the decision matrix's rows for the nodes in `first`, then the best-scored others.

    It reads the scores that the last `simulation.gains(..., scored=True)` left in the arrays.
    """
    arrays = simulation.arrays
    rest = np.flatnonzero(arrays.filter_failures == 0)
    rest = rest[np.argsort(-arrays.scores[SCORE, rest], kind="stable")[: others + len(first)]]
    return [
        Alternative(
            simulation.model.nodes[n],
            {
                each.key: round(v, 4)
                for each, v in zip(CRITERIA, arrays.columns[:, n].tolist(), strict=True)
            },
            round(float(arrays.scores[CLOSENESS, n]), 4),
            int(arrays.scores[TRAFFIC_SCORE, n]),
            round(float(arrays.scores[SCORE, n]), 4),
            round(float(gains[n]), 3),
        )
        for n in list(dict.fromkeys([*first, *rest.tolist()]))[: others + len(first)]
    ]


def gain_by_term(simulation: Simulation, p: int, target: int) -> dict[str, float]:
    """Splits the gain of a move by cost term, leaving out the terms that round to zero."""
    parts = np.zeros(a.TERM_COUNT)
    terms(simulation.arrays, p, target, parts)
    return {name: round(v, 3) for name, v in zip(TERMS, parts.tolist(), strict=True) if round(v, 3)}


def apply_and_describe(
    simulation: Simulation, step: SimulatedMove, group: int, grouped: bool
) -> PlannedMove:
    """Applies a step to the simulation, and describes it as a move of the plan."""
    model, p = simulation.model, step.pod
    pod, pod_class = model.index.pod(p), model.pod_class(p)
    assert pod.owner is not None
    gains = simulation.gains(p, step.target, scored=True)
    matrix = alternatives(simulation, gains, [step.origin, step.target])
    parts = gain_by_term(simulation, p, step.target)
    crossing = cross_node_bytes(model, pod_class.workload)
    simulation.redo([step])
    saved = crossing - cross_node_bytes(model, pod_class.workload)
    return PlannedMove(
        pod=pod.key,
        origin=model.nodes[step.origin],
        target=model.nodes[step.target],
        uid=pod.uid,
        owner=OwnerName(pod.owner.kind, pod.owner.name, pod.owner.uid),
        workload=pod_class.workload.title,
        tenant=model.tenant(p).name,
        mode=model.tenant(p).mode,
        method=model.protections.method(model.class_index(p)),
        gain=round(step.gain, 3),
        gains=parts,
        reason=_why(simulation, step, parts, saved),
        group=group,
        grouped=grouped,
        cross_node_bytes=round(crossing, 1),
        cross_node_bytes_saved=round(saved, 1),
        alternatives=matrix,
    )


def _why(simulation: Simulation, step: SimulatedMove, parts: dict[str, float], saved: float) -> str:
    """Words the one or two largest parts of a move's gain, or else what the move is for."""
    model, arrays = simulation.model, simulation.arrays
    origin = model.nodes[step.origin]
    if step.gain <= simulation.price:
        if model.policy.objective == "pack":
            return f"helps to empty {origin}"
        return "makes way for the moves that follow"
    most = max(parts.values(), default=0.0)
    reasons = []
    for name in sorted((n for n in parts if parts[n] >= most / 4), key=lambda n: -parts[n])[:2]:
        if name in ("cpu", "memory"):
            g, ends = TERMS.index(name), [step.origin, step.target]
            carried = arrays.carried[model.class_index(step.pod), 0, g]
            here, there = (arrays.gauges[0, g, ends] + [carried, -carried]) * arrays.scale[g, ends]
            what = "CPU" if name == "cpu" else name
            reasons.append(f"evens out {what} ({here:.0%} against {abs(there):.0%})")
        elif name == "traffic":
            off = f"takes {byte_rate(saved)} off the network"
            reasons.append(off if saved > 0 else "brings it nearer the pods that it talks to")
        else:
            reasons.append(_GAINS.get(name, f"empties {origin}"))
    return ", and ".join(reasons)
