"""Says whether the scheduler could place some pods anew, whoever takes them off their nodes.

Only its own filters count, and no pod preempts another.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.records.profiles import NO_PROFILES
from rescheduler.cluster.records.telemetry import Traffic
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy, Scope
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.filters.node_resources import CPU, MEMORY
from rescheduler.planner.filters.table import SCHEDULER_FILTERS, first_failed
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.state import place
from rescheduler.planner.model import Model
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.search.targets import need_of
from rescheduler.planner.state.history import History
from rescheduler.planner.state.workloads import controller_of

UNKNOWN = "unmodelled"
_MOST_CAUSES = 3


def why_nowhere(failures: Array) -> Refusal:
    """Returns the commonest causes for which a pod fails some nodes, given each one's failures."""
    causes = Counter(first_failed(each) for each in failures[failures != 0].tolist())
    if not causes:
        return Refusal("node-closed", "no other node takes pods")
    commonest = causes.most_common(_MOST_CAUSES)
    words = "; ".join(
        f"{'one node' if count == 1 else f'each of {count:,} nodes'} {each.text}"
        for each, count in commonest
    )
    return Refusal(commonest[0][0].code, f"it fits on no other node: {words}")


def unplaceable(snapshot: Snapshot, pods: Sequence[Pod], now: float) -> dict[str, Refusal]:
    """Returns by key why each of these pods would not start again, if all were made anew at once.

    The code is `UNKNOWN` for one of which we cannot tell.
    """
    if not pods:
        return {}
    new = {
        pod.key: replace(pod, node="", nominated="", phase="Pending", ready_since=None)
        for pod in pods
    }
    bare = replace(snapshot, moves={}, traffic=Traffic(), usage={}, profiles=NO_PROFILES)
    schedulers = {name for pod in pods for name in pod.spec.schedulers}
    policy = Policy(scope=Scope(scheduler_names=tuple(sorted(schedulers))))
    model = Model(bare.with_pods(new.values()), policy, History(), now, new)
    simulation, found, waiting = Simulation(model), {}, []
    for key in new:
        p = model.index.row(key)
        assert p is not None
        if model.filters.row_of[c := model.class_index(p)] == NOWHERE:
            why = model.pod_class(p).spec.unmodelled or model.mounts[c].unmodelled
            found[key] = Refusal(UNKNOWN, f"we cannot tell where it could run: {why}")
        else:
            waiting.append(p)
    waiting.sort(key=lambda p: _turn(simulation, p))
    # A spread or an affinity may admit a pod only once another has a node.
    while len(left := _place_all(simulation, waiting)) < len(waiting):
        waiting = list(left)
    return found | {model.index.pod(p).key: why for p, why in left.items()}


def _turn(simulation: Simulation, p: int) -> tuple[int, float]:
    """The scheduler takes the highest priority first. Among equals we take the largest."""
    capacity = simulation.model.resources.capacity.max(axis=1, initial=1)
    share = need_of(simulation, p) / capacity
    return -simulation.model.pod_class(p).spec.priority, -float(share.max())


def _place_all(simulation: Simulation, rows: Sequence[int]) -> dict[int, Refusal]:
    """Puts each pod on its emptiest node. Returns those that have none."""
    model, arrays, left = simulation.model, simulation.arrays, {}
    capacity = model.resources.capacity[[CPU, MEMORY]].clip(1)
    for p in rows:
        if earlier := _waits_for(model, p):
            left[p] = Refusal("group", f"its StatefulSet makes it only once {earlier} is Ready")
            continue
        simulation.gains(p)
        failures = arrays.failures & np.uint32(SCHEDULER_FILTERS)
        if (nodes := np.flatnonzero((failures == 0) & model.index.nodes.open)).size:
            free = (arrays.free[[CPU, MEMORY]] / capacity).mean(axis=0)
            place(arrays, p, int(nodes[free[nodes].argmax()]), NOWHERE)
        else:
            left[p] = why_nowhere(failures[model.index.nodes.open])
    return left


def _waits_for(model: Model, p: int) -> str:
    """Returns a member with a lower number and no node, if members start in their order."""
    pod, index = model.index.pod(p), model.index
    owner = controller_of(index.snapshot, pod.namespace, pod.owner)
    if not (owner and owner.ordered):
        return ""
    unplaced = (q for q in index.rows_of(model.pod_class(p).workload) if model.node(q) == NOWHERE)
    first = min((index.pod(q).name for q in unplaced), key=lambda name: (len(name), name))
    return "" if first == pod.name else first
