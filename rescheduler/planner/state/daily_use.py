"""What each pod class and node is taken to use in each part of the day."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from rescheduler.cluster.records.profiles import (
    MEMORY_PEAK,
    MIB,
    PART,
    PARTS,
    UNKNOWN,
    Profile,
    family,
    part_at,
)
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.pod_names import PodNames
from rescheduler.planner.state.workloads import Workload

_WIDTH = PARTS + 1
_NO_PROFILE = (UNKNOWN,) * _WIDTH
# A reading is noisier than a profile, and stands in for it only if it is so many times higher.
_RISEN = 1.25


def _reading(pod_class: PodClass) -> tuple[float, ...]:
    """Returns a class's millicores and MiB now, and by how much they exceed its siblings'."""
    use, typical = pod_class.use, pod_class.workload.typical_use
    if use is None or typical is None:
        return UNKNOWN, UNKNOWN, 0, 0
    typical = use if pod_class.identity else typical
    more = use.millicores - typical.millicores, (use.memory_bytes - typical.memory_bytes) / MIB
    return use.millicores, use.memory_bytes / MIB, *more


class _Finder:
    """Finds the profile of a class: its pod's own if that has an identity, else its workload's."""

    def __init__(self, index: ClusterIndex) -> None:
        self._index, self._profiles = index, index.snapshot.profiles.pods
        self._owned: dict[str, dict[Workload, list[Profile]]] = {}

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for key in self._profiles:
            namespace, _, name = key.partition("/")
            found[namespace].append(name)
        return found

    def _by_workload(self, namespace: str) -> dict[Workload, list[Profile]]:
        if namespace not in self._owned:
            classes = (self._index.classes[c] for c in self._index.labels.spans[namespace])
            pod_names = PodNames(dict.fromkeys(each.workload for each in classes))
            owned = self._owned[namespace] = defaultdict(list)
            for name in self._names.get(namespace, ()):
                if owner := pod_names.owner(namespace, name):
                    owned[owner].append(self._profiles[f"{namespace}/{name}"])
        return self._owned[namespace]

    def __call__(self, pod_class: PodClass) -> tuple[int, ...]:
        if not self._profiles:
            return _NO_PROFILE
        namespace = pod_class.namespace
        own = self._profiles.get(f"{namespace}/{family(pod_class.pods[0].name)}")
        if own and pod_class.identity:
            return tuple(own)
        found = self._by_workload(namespace).get(pod_class.workload, ())
        return tuple(map(max, _NO_PROFILE, own or _NO_PROFILE, *found))


class DailyUse:
    """Use in millicores for each part of the day, and then the peak of memory in MiB.

    `requests` [C, 2] and `offers` [2, N] are in those units. `short_lived` is [C] bool.
    """

    def __init__(
        self, index: ClusterIndex, requests: Array, offers: Array, short_lived: Array, now: float
    ) -> None:
        snapshot, self._names, self.offers = index.snapshot, index.nodes.row_of, offers
        profiles = snapshot.profiles
        self.part = part_at(now)
        # [PARTS] bool: the parts of the day of which anything is known.
        self.covered = np.array(profiles.days) > 0
        self.covered[self.part] |= bool(snapshot.usage)
        self.known = bool(self.covered.any())
        self.until = (now // PART + 1) * PART if self.known else np.inf
        # [W, N] each. Stalls are UNKNOWN where there are none.
        self.system = self._by_node(profiles.system).clip(0)
        self.background = self.system + self._by_node(profiles.jobs).clip(0)
        self.stalls = self._by_node(profiles.stalls)

        readings = index.column(_reading, np.dtype((float, 4)))
        # [C, 2]: what a pod uses now, or UNKNOWN.
        self.now = readings[:, :2]
        form = np.dtype((np.int32, _WIDTH))
        history = index.columns.named("profile", _Finder(index), form, profiles)
        apart = readings[:, 2:].repeat([PARTS, 1], axis=1)
        use = np.where(history == UNKNOWN, UNKNOWN, (history + apart).clip(0))
        # [C]: the millicores that its history alone leads us to expect now.
        self.expected = use[:, self.part].clip(0) * ~short_lived
        for r, k in enumerate((self.part, MEMORY_PEAK)):
            risen = self.now[:, r] > use[:, k] * (_RISEN if k < PARTS else 1)
            use[:, k] = np.where(risen, self.now[:, r], use[:, k])
        # [C] bool each: whether any of its use is known, and whether all of it is.
        self.measured = (use != UNKNOWN).any(axis=1)
        self.complete = (use != UNKNOWN).all(axis=1)

        guess = np.maximum(requests[:, 0], use[:, :PARTS].max(axis=1))
        guesses = np.column_stack([guess, requests[:, 1]]).repeat([PARTS, 1], axis=1)
        use = np.where(use == UNKNOWN, guesses, use)
        # What of a Job recurs is in the background of its node.
        use[:, :PARTS] *= ~short_lived[:, None] | (np.arange(PARTS) == self.part)
        # [C, W]. No pod can use more than the largest node has.
        self.of_class = use.clip(max=self.widened(offers).max(axis=1, initial=0)).round()

    def _by_node(self, profiles: Mapping[str, Profile]) -> Array:
        found = np.full((_WIDTH, len(self._names)), UNKNOWN, float)
        if names := [name for name in profiles if name in self._names]:
            found[:, [self._names[name] for name in names]] = np.transpose(
                [profiles[name] for name in names]
            )
        return found

    @staticmethod
    def widened(rows: Array) -> Array:
        """Repeats the first of two rows, which is of CPU, for each part of the day."""
        return rows.repeat([PARTS, 1], axis=0)

    def on_nodes(self, pods: Array, amounts: Array) -> Array:
        """Sums amounts [C, X] over the nodes of some pods, to [X, N]."""
        nodes, count = pods["node"] + 1, len(self._names) + 1
        return np.array(
            [np.bincount(nodes, each[pods["pod_class"]], count)[1:] for each in amounts.T]
        )
