"""Puts each move into words and figures: its decision matrix, its terms and its reason."""

from collections.abc import Iterator

import numpy as np

from rescheduler.cluster.records.moves import OwnerName, Tier
from rescheduler.cluster.records.telemetry import byte_rate
from rescheduler.planner.costs.table import CRITERIA, TERMS
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import CLOSENESS, NOWHERE, SCORE, TRAFFIC_SCORE, Array
from rescheduler.planner.kernels.moves import node_terms, rule_gain
from rescheduler.planner.kernels.tiers import HARD_VIOLATION_WORTH, MUST, preference_worth, split
from rescheduler.planner.locality import crossing_bytes
from rescheduler.planner.output.heat import cooling
from rescheduler.planner.output.result import Alternative, PlannedMove
from rescheduler.planner.search.simulation import SimulatedMove, Simulation

# In a move's `gains`: what lower tiers lose by it, which is given back since they cannot outvote.
_WAIVED = "waived"
_MOST_REASONS = 2


def alternatives(
    simulation: Simulation, gains: Array, first: list[int], others: int = 2
) -> list[Alternative]:
    """Returns the decision matrix's rows for the nodes in `first`, then the best-scored others.

    It reads the scores that the last `simulation.gains(..., scored=True)` left in the arrays.
    """
    arrays = simulation.arrays
    rest = np.flatnonzero(arrays.failures == 0)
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
    on_nodes, step = np.zeros(len(TERMS)), simulation.evaluate(p, target)
    if target == step.origin:
        return {"repair": round(step.gain, 3)}
    node_terms(simulation.arrays, p, target, on_nodes)
    by_rules = float(simulation.arrays.costs[a.RULE_GAIN, target])
    must, weights = split(step.tier)
    parts = dict(zip((term.key for term in TERMS), on_nodes.tolist(), strict=True))
    parts["traffic"] = step.weighed - by_rules - float(on_nodes.sum())
    parts["repair"] = must * HARD_VIOLATION_WORTH + preference_worth(weights) + by_rules
    parts[_WAIVED] = step.gain - sum(parts.values())
    return {name: round(value, 3) for name, value in parts.items() if round(value, 3)}


def _repairs(simulation: Simulation, step: SimulatedMove) -> Iterator[tuple[int, float, str]]:
    """Yields what a step mends: the gain in the upper tiers, the weighed one, and the words."""
    model, p = simulation.model, step.pod
    for constraint, weight, nodes in model.node_constraints(p):
        broken = np.zeros(len(model.nodes), bool)
        broken[nodes] = True
        if broken[step.origin] and not broken[step.target]:
            yield weight or MUST, 0.0, constraint.mends
    pod_class = simulation.arrays.classes[model.class_index(p)]
    for i in range(pod_class["first_rule"], pod_class["end_rule"]):
        tier, weighed = rule_gain(simulation.arrays, p, i, step.target)
        rule = simulation.arrays.rules[i]
        if tier > 0:
            yield tier, 0.0, model.constraints[rule["constraint"]].mends
        elif weighed > 0:
            on_node = rule["key"] == a.NODE_LEVEL
            yield (
                0,
                weighed,
                "unstacks its replicas" if on_node else "spreads its replicas over zones",
            )


def apply_and_describe(
    simulation: Simulation,
    step: SimulatedMove,
    group: int,
    grouped: bool,
    tier: Tier,
    emptied: Array | None = None,
) -> PlannedMove:
    """Applies a step to the simulation, and describes it as a move of the plan.

    `emptied` [N] says which nodes the plan empties.
    """
    model, p = simulation.model, step.pod
    pod, pod_class = model.index.pod(p), model.pod_class(p)
    assert pod.owner is not None
    gains = simulation.gains(p, step.target, scored=True)
    matrix = alternatives(simulation, gains, [step.origin, step.target])
    parts = gain_by_term(simulation, p, step.target)
    repairs = (
        sorted(_repairs(simulation, step), reverse=True)
        if "repair" in parts and not step.trigger
        else []
    )
    empties = emptied is not None and bool(emptied[step.origin]) and step.target != step.origin
    crossing = crossing_bytes(model, pod_class.workload)
    simulation.move(step)
    after = crossing_bytes(model, pod_class.workload)
    saved = crossing.nodes - after.nodes
    return PlannedMove(
        pod=pod.key,
        origin=model.nodes[step.origin],
        target=model.nodes[step.target],
        uid=pod.uid,
        owner=OwnerName(pod.owner.kind, pod.owner.name, pod.owner.uid),
        workload=pod_class.workload.title,
        tenant=model.tenant(p).name,
        mode=model.tenant(p).mode,
        method=step.method,
        gain=round(step.gain, 3),
        gains=parts,
        price=round(step.price, 3),
        tier=tier,
        reason=_why(simulation, step, parts, repairs, saved, empties),
        group=group,
        grouped=grouped,
        cross_node_bytes=round(crossing.nodes, 1),
        cross_node_bytes_saved=round(saved, 1),
        alternatives=matrix,
        trigger=step.trigger,
        room_for="" if step.room_for == NOWHERE else model.index.pod(step.room_for).uid,
        empties=empties,
        cross_zone_bytes_saved=round(crossing.zones - after.zones, 1) + 0.0,
    )


def _why(
    simulation: Simulation,
    step: SimulatedMove,
    parts: dict[str, float],
    repairs: list[tuple[int, float, str]],
    saved: float,
    empties: bool,
) -> str:
    """Words the one or two largest parts of a move's gain, or else what the move is for."""
    model, arrays = simulation.model, simulation.arrays
    origin = model.nodes[step.origin]
    if step.room_for != NOWHERE:
        # A Move is read in its own namespace, and must not name a pod of another.
        pod, own = model.index.pod(step.room_for), model.pod_class(step.pod).namespace
        whom = f"pod {pod.name}" if pod.namespace == own else "a pod of another namespace"
        return f"makes room for {whom}, which {'must leave its node' if pod.node else 'is Pending'}"
    if step.trigger:
        return model.departures[step.pod].reason
    if step.gain <= step.price:
        if empties:
            return f"helps to empty {origin}"
        return "makes way for the moves that follow"
    if step.tier > 0:
        mended = dict.fromkeys(words for tier, _, words in repairs if tier)
        return ", and ".join(list(mended)[:_MOST_REASONS])
    words = {term.key: term.does for term in TERMS} | {"packing": f"empties {origin}"}
    words["repair"] = repairs[0][2] if repairs else ""
    if saved > 0:
        words["traffic"] = f"takes {byte_rate(saved)} off the network"
    if "heat" in parts:
        words["heat"] = cooling(model, step.pod, step.origin)
    ends = [step.origin, step.target]
    for g, criterion in enumerate(CRITERIA[:2]):
        carried = arrays.carried[model.class_index(step.pod), 0, g]
        here, there = (arrays.gauges[0, g, ends] + [carried, -carried]) * arrays.scale[g, ends]
        words[criterion.key] += f" ({here:.0%} against {abs(there):.0%})"
    words[_WAIVED] = "gives up a preference, as allow.breakingPreferences lets it"
    most = max(parts.values())
    largest = sorted((name for name in parts if parts[name] >= most / 4), key=lambda n: -parts[n])
    return ", and ".join(words[name] for name in largest[:_MOST_REASONS])
