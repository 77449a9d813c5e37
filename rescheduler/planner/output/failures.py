"""Says what the loss of some nodes would do, and where one node or zone is such a loss."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Literal

from msgspec.structs import replace

from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.cluster.well_known import HOSTNAME, ZONE
from rescheduler.planner.model import Model
from rescheduler.planner.output.displaced import UNKNOWN, unplaceable
from rescheduler.planner.output.remedies import Remedies
from rescheduler.planner.output.result import (
    Effect,
    Loss,
    Outage,
    Plan,
    PlannedMove,
    Refused,
    WeakPoint,
)
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.workloads import Workload

Level = Literal["node", "zone"]
_KEYS = {"node": HOSTNAME, "zone": ZONE}
# The refusals that only put a move off.
_DELAYS = ("budget", "tenant-budget", "cooldown", "window", "paused", "waiting")


def _serving(index: ClusterIndex) -> Iterator[tuple[Workload, list[Pod]]]:
    """Yields each workload that is meant to keep running, with its serving pods."""
    for workload in index.workloads:
        pods = [pod for pod in workload.pods if pod.serving and pod.node in index.nodes.row_of]
        passing = workload.traits.per_node or workload.traits.runs_to_completion
        if pods and not (passing or pods[0].static):
            yield workload, pods


def _effect(workload: Workload, left: int) -> Effect | None:
    """Any group of three or more members is taken to need a majority."""
    if not left:
        return "dark"
    votes = workload.traits.stable_names and workload.replicas > 2
    return "no-majority" if votes and 2 * left <= workload.replicas else None


def loss_of(snapshot: Snapshot, names: Collection[str], now: float) -> Loss:
    """Returns what would follow if these nodes were deleted, and no others came."""
    index, lost = ClusterIndex(snapshot), set(names)
    gone = [pod for pod in snapshot.pods.values() if pod.node in lost and pod.alive]
    gone = [pod for pod in gone if not (pod.static or pod.owner_traits.per_node)]
    rest = replace(snapshot, nodes={n: x for n, x in snapshot.nodes.items() if n not in lost})
    owned = [pod for pod in gone if pod.owner]
    if rest.nodes:
        stranded = {key: tuple(why) for key, why in unplaceable(rest, owned, now).items()}
    else:
        stranded = {pod.key: ("node-closed", "no node is left") for pod in owned}
    stranded |= {x.key: ("ownerless", "it has no owner to replace it") for x in gone if not x.owner}
    outages = []
    for workload, pods in _serving(index):
        left = sum(pod.node not in lost for pod in pods)
        if left < len(pods) and (effect := _effect(workload, left)):
            later = sum(pod.key not in stranded for pod in pods)
            recovers = _effect(workload, later) is None
            outages.append(Outage(workload.key, effect, workload.replicas, left, recovers))
    outages.sort(key=lambda each: (each.recovers, each.effect, each.workload))
    refused = [Refused(key, code, reason) for key, (code, reason) in sorted(stranded.items())]
    fits = all(each.code in (UNKNOWN, "ownerless") for each in refused)
    return Loss(sorted(lost), len(gone), fits, outages, refused)


def weak_points(model: Model, plan: Plan) -> list[WeakPoint]:
    """Lists the workloads of several replicas that one node or one zone would take down."""
    index, remedies = model.index, Remedies(model)
    zones = {name: node.topology(ZONE) for name, node in index.snapshot.nodes.items()}
    levels: dict[Level, dict[str, str]] = {"node": {name: name for name in zones}, "zone": zones}
    levels = {level: of for level, of in levels.items() if len(set(of.values()) - {""}) > 1}
    moved = defaultdict(list)
    for move in plan.moves:
        moved[f"{move.pod.partition('/')[0]}/{move.workload}"].append(move)
    delayed = {each.pod: each for each in plan.refused if each.gain and each.code in _DELAYS}
    found = []
    for workload, pods in _serving(index):
        for level, of in levels.items() if len(pods) > 1 else ():
            [(domain, count)] = Counter(of[pod.node] for pod in pods).most_common(1)
            if not (domain and (effect := _effect(workload, len(pods) - count))):
                continue
            there = [pod for pod in pods if of[pod.node] == domain]
            # A delayed move surely leaves its node, but may stay in its zone.
            due = [delayed[pod.key] for pod in there if level == "node" and pod.key in delayed]
            remedy = (
                _mending(workload, pods, moved[workload.key], domain, of)
                or next((f"the move of {each.pod} waits: {each.reason}" for each in due), "")
                or _change(model, remedies, there, level, effect, of)
            )
            found.append(WeakPoint(workload.key, level, domain, effect, count, len(pods), remedy))
            break
    return sorted(found, key=lambda each: (each.level, each.effect, each.workload))


def _mending(
    workload: Workload,
    pods: list[Pod],
    moves: list[PlannedMove],
    domain: str,
    domain_of: dict[str, str],
) -> str:
    """Returns the planned moves that mend a weak point in words, or "" if they leave one."""
    later = {pod.key: pod.node for pod in pods} | {move.pod: move.target for move in moves}
    most = max(Counter(domain_of[node] for node in later.values()).values())
    leaving = [m for m in moves if domain_of[m.origin] == domain != domain_of[m.target]]
    if not leaving or _effect(workload, len(later) - most):
        return ""
    return f"the plan moves {' and '.join(f'{m.pod} to {m.target}' for m in leaving)}"


def _change(
    model: Model,
    remedies: Remedies,
    pods: list[Pod],
    level: Level,
    effect: Effect,
    domain_of: dict[str, str],
) -> str:
    """Returns what would mend a weak point that the plan does not."""
    if effect == "no-majority" and len(set(domain_of.values()) - {""}) < 3:
        return f"a majority outlasts the loss of any {level} only with a third one"
    rows = [p for pod in pods if (p := model.index.row(pod.key)) is not None]
    if all(_bound_to(model, p, level) for p in rows):
        return f"their volumes are in that {level}, so rebuild a member in another"
    if settings := next(
        filter(None, (remedies.settings(p) for p in rows if model.refusals[p])), []
    ):
        return f"{settings[0]} lets us move one"
    return f"give it a topologySpreadConstraint over {_KEYS[level]}, and room in another {level}"


def _bound_to(model: Model, p: int, level: Level) -> bool:
    volumes = (volume for _, volume in model.mounts[model.class_index(p)].volumes)
    return any(x.local or (level == "zone" and (x.node_affinity or x.zones)) for x in volumes)
