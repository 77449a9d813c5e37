"""Says what a drain leaves on its nodes, and why a pod that has to go fits nowhere."""

from collections.abc import Sequence

from msgspec.structs import replace

from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.model import Model
from rescheduler.planner.output.displaced import UNKNOWN, unplaceable, why_nowhere
from rescheduler.planner.output.remedies import Remedies
from rescheduler.planner.output.result import Drain, Left, PlannedMove
from rescheduler.planner.search.triggered import Triggered
from rescheduler.planner.state.bad_nodes import STUCK_AFTER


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
    passing = failures.size and not failures.any()
    if passing and simulation.model.departures[p].trigger.surge_only:
        return Refusal("no-surge", "it would bar its own replacement from every other node")
    return why_nowhere(failures)


def drain_of(triggered: Triggered, homeless: dict[int, Refusal]) -> Drain | None:
    """Returns the drain's part of a plan, or None if no node is being drained."""
    model = triggered.simulation.model
    if not (nodes := [node.name for node in model.index.nodes.records if node.drain]):
        return None
    left, fits, remedies = [], True, Remedies(model)
    for p, (trigger, _, refusal, _) in model.departures.items():
        why = refusal or homeless.get(p) or triggered.refused.get(p)
        if trigger.name == "drain" and why:
            each = Left(model.index.pod(p).key, *remedies.explained(p, why))
            left.append(replace(each, fate="stranded") if p in homeless else each)
            fits &= p not in homeless
    return Drain(nodes, fits, left, fits)


def with_fates(drain: Drain, model: Model, moves: Sequence[PlannedMove]) -> Drain:
    """Returns a drain that also says what others could do with the pods that it leaves."""
    snapshot = model.index.snapshot
    after = snapshot.with_pods(replace(snapshot.pods[m.pod], node=m.target) for m in moves)
    pods = [snapshot.pods[each.pod] for each in drain.left if each.fate == "unknown"]
    stuck = unplaceable(after, [pod for pod in pods if pod.owner], model.now)

    def told(each: Left) -> Left:
        owner, why = snapshot.pods[each.pod].owner, stuck.get(each.pod)
        if each.fate != "unknown" or (why and why.code == UNKNOWN):
            return each
        if why:
            return replace(each, fate="stranded", reason=f"{each.reason}; but {why.reason}")
        if owner is None:
            return replace(each, fate="lost")
        stock = owner.api_version.rpartition("/")[0] in ("", "apps", "batch")
        return replace(each, fate="evictable" if stock else "operator")

    left = list(map(told, drain.left))
    return replace(drain, left=left, fits=all(each.fate != "stranded" for each in left))
