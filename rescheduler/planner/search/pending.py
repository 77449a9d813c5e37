"""Pods that have no node, or are about to lose theirs: room is kept for them, or made."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from rescheduler.cluster.records.pods import Pod
from rescheduler.planner.filters.table import SCHEDULER_FILTERS, bits
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.state import place
from rescheduler.planner.kernels.tiers import HARD_VIOLATION_WORTH
from rescheduler.planner.search.room import MOST_MOVES, RoomMaker
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.search.targets import need_of, tightest

# The scheduler places these pods, so only its own filters count.
_NOT_THE_SCHEDULERS = bits(lambda _: True) & ~SCHEDULER_FILTERS
_UNSELECTED = bits(lambda each: each.code == "node-affinity")
# The time that an autoscaler gets to react to a pod, and to bring up a node once it has.
_REACTION, _PROVISIONING = 60.0, 900.0
_MOST_DISPLACED = 1000


class PendingPods:
    """The Pending pods of one plan, the highest priority first."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._model = simulation, simulation.model
        self._unplaced: list[int] = []
        moves = self._model.index.snapshot.moves.values()
        self._moved_for = Counter(m.spec.room_for for m in moves if m.open or m.status.disrupted)
        # By row, the node on which room has been made for a pod, or is being made.
        self.kept: dict[int, int] = {}

    def reserve(self) -> None:
        """Keeps room for each pod that fits somewhere, so that no move takes it."""
        model, arrays = self._model, self._simulation.arrays
        for p in model.index.pending:
            if model.filters.row_of[model.class_index(p)] == NOWHERE:
                continue
            nominated = int(arrays.pods["reserved_node"][p])
            place(arrays, p, NOWHERE, NOWHERE)
            n = self._tightest(p, nominated)
            place(arrays, p, NOWHERE, nominated if n == NOWHERE else n)
            if n == NOWHERE:
                self._unplaced.append(p)
            elif self._moved_for[model.index.pod(p).uid]:
                self.kept[p] = n

    def make_room(self, maker: RoomMaker) -> list[list[SimulatedMove]]:
        """Makes room for each pod that fits nowhere, and returns the moves for each."""
        simulation, arrays = self._simulation, self._simulation.arrays
        groups, hopeless = [], set()
        kinds = {p: self._kind(p) for p in self._unplaced if self._deserves_room(p)}
        untried = set(kinds.values())
        for p, kind in kinds.items():
            if kind in hopeless:
                continue
            untried.discard(kind)
            start, nominated = len(simulation.steps), int(arrays.pods["reserved_node"][p])
            place(arrays, p, NOWHERE, NOWHERE)
            # What was freed for the pods before it may be enough.
            if (n := self._tightest(p, nominated)) == NOWHERE:
                n = maker.for_pending(p, _NOT_THE_SCHEDULERS, 1 + len(untried))
            steps = simulation.steps[start:]
            if n == NOWHERE or sum(step.price for step in steps) >= HARD_VIOLATION_WORTH:
                simulation.undo(start)
                hopeless.add(kind)
            else:
                self.kept[p] = n
                groups.append([step._replace(trigger="make-room", room_for=p) for step in steps])
            place(arrays, p, NOWHERE, self.kept.get(p, nominated))
        return groups

    def _kind(self, p: int) -> Hashable:
        """Returns what is equal for pods that need the same room."""
        pod_class = self._simulation.arrays.classes[self._model.class_index(p)]
        return pod_class["needs"], pod_class["filter_row"], self._model.pod_class(p).spec

    def _tightest(self, p: int, preferred: int = NOWHERE) -> int:
        """Returns the fullest node on which the scheduler could put a pod, or NOWHERE."""
        self._simulation.gains(p)
        fits = self._simulation.arrays.failures & np.uint32(SCHEDULER_FILTERS) == 0
        fits &= self._model.index.nodes.open
        if preferred != NOWHERE and fits[preferred]:
            return preferred
        nodes = np.flatnonzero(fits)
        return tightest(self._simulation, p, nodes) if nodes.size else NOWHERE

    def _deserves_room(self, p: int) -> bool:
        """Returns whether others should move for a pod, rather than wait for a node to come."""
        model, pod = self._model, self._model.index.pod(p)
        # A pod of negative priority is there to fill what is left.
        if not pod.unschedulable or pod.spec.priority < 0:
            return False
        if self._moved_for[pod.uid] >= 2 * MOST_MOVES:
            return False
        if model.pod_class(p).workload.kind == "DaemonSet":
            return True
        patience = min(model.policy.min_pod_age, _REACTION)
        return model.triggers.has_come(pod.created + patience) and not self._node_is_coming(p, pod)

    def _node_is_coming(self, p: int, pod: Pod) -> bool:
        model = self._model
        has_come, snapshot = model.triggers.has_come, model.index.snapshot
        asked = (each.at for each in snapshot.scale_ups.values() if each.pod_uid == pod.uid)
        row = model.filters.infeasible[model.filters.row_of[model.class_index(p)]]
        joining = (
            node.created
            for n, node in enumerate(model.index.nodes.records)
            if node.joining and not row[n] & _UNSELECTED
        )
        # A claim does not say whom it is for.
        claimed = (each.created for each in snapshot.node_claims.values() if each.launching)
        return any(not has_come(since + _PROVISIONING) for since in (*asked, *joining, *claimed))

    def reserve_for_displaced(self, moved: set[int]) -> None:
        """Keeps room for the pods that a drain or an outage is about to displace, largest first."""
        model, arrays = self._model, self._simulation.arrays
        leaving = np.array([*(node.displacing for node in model.index.nodes.records), False])
        rows: Array = np.flatnonzero(model.judged & leaving[arrays.pods["node"]])
        size = arrays.carried[arrays.pods["pod_class"][rows], 0, :2].max(axis=1, initial=0)
        for p in rows[np.argsort(-size, kind="stable")][:_MOST_DISPLACED].tolist():
            if p not in moved and (n := self._tightest(p)) != NOWHERE:
                arrays.free[:, n] -= need_of(self._simulation, p)
