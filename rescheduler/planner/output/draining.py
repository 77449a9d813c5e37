"""Says what a drain leaves on its nodes, and why a pod that has to go fits nowhere."""

from collections import Counter

import numpy as np

from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.filters.table import first_failed
from rescheduler.planner.model import Model
from rescheduler.planner.output.result import Drain, Refused
from rescheduler.planner.search.triggered import Triggered
from rescheduler.planner.state.bad_nodes import STUCK_AFTER

_MOST_CAUSES = 3


def starting_node(model: Model) -> str:
    """Returns a new node that takes no pod only because it is still starting, or ""."""
    unready = {each.node for each in model.bad_nodes.listed if each.evidence == "pods"}
    for node in model.index.nodes.records:
        starting = (node.joining or node.name in unready) and not node.cordoned
        if starting and not model.triggers.has_come(node.created + STUCK_AFTER):
            return node.name
    return ""


def why_homeless(triggered: Triggered, p: int) -> Refusal:
    """Returns what keeps a pod off the other nodes, with the count of nodes for each cause."""
    simulation = triggered.simulation
    if name := starting_node(simulation.model):
        return Refusal("node-starting", f"it fits nowhere else yet, but {name} is still starting")
    simulation.gains(p)
    failures = simulation.arrays.failures[simulation.model.index.nodes.open]
    causes = Counter(first_failed(each) for each in failures[failures != 0].tolist())
    if not causes:
        passing = np.count_nonzero(simulation.model.index.nodes.open) > 0
        if passing and simulation.model.departures[p].trigger.surge_only:
            return Refusal("no-surge", "it would bar its own replacement from every other node")
        return Refusal("node-closed", "no other node takes pods")
    commonest = causes.most_common(_MOST_CAUSES)
    words = "; ".join(
        f"{'one node' if count == 1 else f'each of {count:,} nodes'} {each.text}"
        for each, count in commonest
    )
    return Refusal(commonest[0][0].code, f"it fits on no other node: {words}")


def drain_of(triggered: Triggered, homeless: dict[int, Refusal]) -> Drain | None:
    """Returns the drain's part of a plan, or None if no node is being drained."""
    model = triggered.simulation.model
    if not (nodes := [node.name for node in model.index.nodes.records if node.drain]):
        return None
    left, fits = [], True
    for p, (trigger, _, refusal) in model.departures.items():
        why = refusal or homeless.get(p) or triggered.refused.get(p)
        if trigger.name == "drain" and why:
            left.append(Refused(model.index.pod(p).key, *why))
            fits &= p not in homeless
    return Drain(nodes, fits, left)
