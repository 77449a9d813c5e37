"""The filters that depend on no other pod: labels, taints and volumes, as rows over the nodes."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import numpy as np

from rescheduler.cluster import well_known
from rescheduler.cluster.records.podspec import PodSpec, Spread
from rescheduler.cluster.records.selectors import Requirement, Taint, Toleration
from rescheduler.planner.filters.cautions import NONE, Caution, IdleDevice
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.state.bad_nodes import BadNodes
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.nodes import Nodes
from rescheduler.planner.state.passing import LastingTaints
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.volumes import MountSummary

# Returns the nodes that a pod class, with these volumes, fails: as [N] bool, or as rows.
NodeFilter = Callable[["NodeFilters", PodClass, MountSummary], Array]

_PRESENT_NAME = {legacy: key for key, legacy in well_known.LEGACY_TOPOLOGY.items()}
_NO_NODES = np.zeros(0, int)


class NodeFilters:
    """The nodes that each pod class fails. Classes that ask the same of a node share a row."""

    def __init__(
        self,
        index: ClusterIndex,
        mounts: Sequence[MountSummary],
        cautions: Sequence[Caution],
        bad_nodes: BadNodes,
        taints: LastingTaints,
        devices: Sequence[IdleDevice],
        outside: Iterable[str],
        judged: Iterable[bool],
    ) -> None:
        self.index, self.nodes, self.bad_nodes = index, index.nodes, bad_nodes
        self.taints, self.devices = taints, devices
        # The rows of the nodes outside the config's scope.
        self.outside = np.array([index.nodes.row_of[name] for name in outside], int)
        # One pod class of each row, with its volumes.
        self.examples: list[tuple[PodClass, MountSummary]] = []
        self.caution_of: dict[PodClass, Caution] = {}
        self._rows: dict[Hashable, int] = {}
        rows = zip(index.classes, mounts, cautions, judged, strict=True)
        # [C]: NOWHERE for a class that we cannot judge.
        self.row_of = np.array(
            [self._row(c, m, k) if j else NOWHERE for c, m, k, j in rows], np.int32
        )
        # [rows, N]: the bits of the filters that fail.
        self.infeasible = np.zeros((len(self.examples), len(self.nodes)), np.uint32)
        # The bits of the hard ones.
        self.hard = np.uint32(0)
        self._selected: dict[Hashable, Array] = {}
        self._counted: dict[Hashable, int] = {}
        self._without: dict[str, Array] = {}
        self._set_numbers: dict[bytes, int] = {}
        # Node sets of any use. The first holds all nodes.
        self.node_sets: list[Array] = []
        self.node_set(np.ones(len(self.nodes), bool))

    def _row(self, pod_class: PodClass, mounts: MountSummary, caution: Caution) -> int:
        key: Hashable = pod_class.node_requirements
        if caution is not NONE:
            key = (key, caution)
        if mounts.hosts is not None:
            key = (key, mounts.hosts)
        if mounts.volumes or mounts.drivers:
            places = tuple((volume.node_affinity, volume.zones) for _, volume in mounts.volumes)
            key = (key, places, mounts.drivers)
        if (row := self._rows.setdefault(key, len(self.examples))) == len(self.examples):
            self.examples.append((pod_class, mounts))
            self.caution_of[pod_class] = caution
        return row

    def apply(self, failing: NodeFilter, bit: int, *, hard: bool) -> None:
        """Sets a filter's bit in every row, on the nodes that fail it."""
        self.hard |= np.uint32(bit * hard)
        for row, example in zip(self.infeasible, self.examples, strict=True):
            row[failing(self, *example)] |= np.uint32(bit)

    def usable(self, rows: Array | int) -> Array:
        """Returns [N] bool for each row: the nodes that pass its hard filters."""
        return np.asarray(self.infeasible[rows] & self.hard == 0)

    def node_set(self, mask: Array) -> int:
        """Returns the number of this set of nodes, adding it if it is new."""
        number = self._set_numbers.setdefault(mask.tobytes(), len(self.node_sets))
        if number == len(self.node_sets):
            self.node_sets.append(mask)
        return number

    def selected(self, spec: PodSpec) -> Array:
        """Returns [N] bool: the nodes that match a node selector and required node affinity."""
        if (key := (spec.node_selector, spec.node_affinity)) not in self._selected:
            mask = self._selected[key] = self.nodes.labelled(spec.node_selector)
            for terms in spec.node_affinity:
                mask &= self.nodes.matching(terms)
        return self._selected[key]

    def untolerated(
        self, tolerations: Sequence[Toleration], *, hard: bool
    ) -> Iterator[tuple[Taint, list[int]]]:
        """Yields the hard or the PreferNoSchedule taints that are not tolerated, and where."""
        for taint, nodes in self.nodes.tainted.items():
            applies = (taint.effect != "PreferNoSchedule") == hard
            if applies and not any(each.tolerates(taint) for each in tolerations):
                yield taint, nodes

    def counted(self, pod_class: PodClass, spread: Spread) -> int:
        """Returns the node set over which the scheduler counts for a spread constraint."""
        spec, tolerations = pod_class.spec, pod_class.running.tolerations
        keys = tuple(each.topology_key for each in spec.spreads if each.hard == spread.hard)
        key = (
            keys,
            spread.honor_affinity and (spec.node_selector, spec.node_affinity),
            spread.honor_taints and (tolerations,),
        )
        if key not in self._counted:
            mask = self.nodes.meeting(Requirement(name, "Exists") for name in keys)
            if spread.honor_affinity:
                mask &= self.selected(spec)
            for _, nodes in self.untolerated(tolerations, hard=True) if spread.honor_taints else ():
                mask[nodes] = False
            self._counted[key] = self.node_set(mask)
        return self._counted[key]

    def lacking(self, driver: str) -> Array:
        """Returns the rows of the nodes that are known not to run a CSI driver."""
        if driver not in self._without:
            at, known = self.nodes.row_of, self.index.snapshot.drivers.items()
            nodes = [
                at[name] for name, has in known if name in at and driver not in dict(has.limits)
            ]
            self._without[driver] = np.array(nodes, int)
        return self._without[driver]


def closed(filters: NodeFilters, _: PodClass, __: MountSummary) -> Array:
    """Fails the nodes that are never a target, such as cordoned ones."""
    return ~filters.nodes.open


def unselected(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails the nodes that a node selector or required node affinity rules out."""
    return ~filters.selected(pod_class.spec)


def tainted(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails the nodes with a hard taint that the replacement does not tolerate for good."""
    # A toleration that runs out would only get the replacement evicted later.
    lasting = [each for each in pod_class.spec.tolerations if each.toleration_seconds is None]
    fails = np.zeros(len(filters.nodes), bool)
    for _taint, nodes in filters.untolerated(lasting, hard=True):
        fails[nodes] = True
    return fails


def out_of_reach(filters: NodeFilters, _: PodClass, mounts: MountSummary) -> Array:
    """Fails the nodes from which a volume cannot be mounted."""
    nodes = filters.nodes
    reaches = np.ones(len(nodes), bool)
    for _name, volume in mounts.volumes:
        if volume.node_affinity is not None:
            reaches &= nodes.matching(volume.node_affinity)
        for key, values in volume.zones:
            reaches &= _in_zones(nodes, key, values)
    for driver, _count in mounts.drivers:
        # The scheduler would place the pod where its driver is missing, and it would not start.
        reaches[filters.lacking(driver)] = False
    if mounts.hosts is not None:
        reaches &= np.array([name in mounts.hosts for name in nodes.names], bool)
    return ~reaches


def out_of_scope(filters: NodeFilters, _: PodClass, __: MountSummary) -> Array:
    """Fails the nodes that `scope.nodeSelector` leaves out."""
    return filters.outside


def crashing(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails the nodes whose own pods show that they are bad."""
    return filters.bad_nodes.avoided("pods", filters.caution_of[pod_class].tenant)


def failed_before(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails the nodes on which replacements have lately failed."""
    return filters.bad_nodes.avoided("moves", filters.caution_of[pod_class].tenant)


def relabelling(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails the nodes that would give the replacement other labels than it is selected by."""
    return ~filters.nodes.labelled(filters.caution_of[pod_class].copied)


def unasked_spot(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails the spot nodes for an only replica that is not on one, unless it asks for them."""
    barred = filters.caution_of[pod_class].off_spot and not asks_for_spot(filters, pod_class.spec)
    return np.asarray(filters.nodes.spot & bool(barred))


def asks_for_spot(filters: NodeFilters, spec: PodSpec) -> bool:
    """Returns whether a pod names spot capacity, or requires or prefers only nodes that have it."""
    nodes, preferred = filters.nodes, [each.preference for each in spec.preferred_nodes]
    named = any(well_known.SPOT.get(key) == value.lower() for key, value in _named_labels(spec))
    wanted = (filters.selected(spec), *(nodes.matching([term]) for term in preferred))
    return (
        named
        or any(each.key in well_known.SPOT for each in spec.tolerations)
        or any(mask.any() and nodes.spot[mask].all() for mask in wanted)
    )


def _named_labels(spec: PodSpec) -> Iterator[tuple[str, str]]:
    """Yields the node labels that a pod selects, requires or prefers by their values."""
    yield from spec.node_selector
    required = (term for terms in spec.node_affinity for term in terms)
    for term in (*required, *(each.preference for each in spec.preferred_nodes)):
        for test in term.match_expressions or ():
            if test.operator == "In":
                yield from ((test.key, value) for value in test.values or ())


def other_platform(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails each OS and architecture on which a workload does not serve, unless it names it."""
    nodes, spec = filters.nodes, pod_class.spec
    served = filters.caution_of[pod_class].platforms
    if not served:
        return _NO_NODES
    named = {*_named_labels(spec), *((each.key, each.value) for each in spec.tolerations)}
    known = np.zeros(len(nodes), bool)
    for i, platform in enumerate(nodes.platforms):
        if served >> i & 1:
            alike = np.ones(len(nodes), bool)
            for key, value in zip(well_known.PLATFORM, platform, strict=True):
                if value is not None:
                    values = (value, *(each for name, each in named if name == key))
                    listed = nodes.meeting([Requirement(key, "In", values)])
                    alike &= listed | ~nodes.having_any([key])
            known |= alike
    # A selector that leaves only other platforms says that the pod runs on them.
    return ~known if (known & filters.selected(spec)).any() else _NO_NODES


def unbalanced(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails the nodes on which a pod would lose the traffic of one of its load balancers."""
    fails = np.zeros(len(filters.nodes), bool)
    for selector in filters.caution_of[pod_class].balancers:
        fails |= ~filters.nodes.selected_by(selector)
    return fails


def awaiting_maintenance(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails the nodes with an older kubelet, a passing taint, or a soft one that costs nothing."""
    ranks, pool = filters.nodes.kubelets, filters.selected(pod_class.spec)
    fails = np.asarray((ranks > 0) & (ranks < filters.caution_of[pod_class].kubelet))
    tolerations = (*pod_class.running.tolerations, *pod_class.spec.tolerations)
    soft = (taint for taint, _ in filters.untolerated(tolerations, hard=False))
    for taint in filters.taints.passing.union(soft):
        nodes = filters.nodes.tainted[taint]
        # One that all of its nodes have sets none apart.
        if pool[nodes].sum() < pool.sum():
            costly = filters.taints.nodes(taint, pool)
            fails[np.setdiff1d(nodes, costly) if costly else nodes] = True
    return fails


def with_idle_device(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails the nodes with a free device that a pod runs without, and could leave no room for."""
    fails = np.zeros(len(filters.nodes), bool)
    for i, device in enumerate(filters.devices):
        if filters.caution_of[pod_class].devices >> i & 1:
            fails |= device.free
    return fails


def slow_restart(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails all nodes for a pod that takes very long to start or to stop."""
    return np.full(len(filters.nodes), filters.caution_of[pod_class].slow, bool)


def scaling_in(filters: NodeFilters, pod_class: PodClass, _: MountSummary) -> Array:
    """Fails all nodes for a pod that its autoscaler may be about to remove."""
    return np.full(len(filters.nodes), filters.caution_of[pod_class].scaling_in, bool)


def _in_zones(nodes: Nodes, key: str, values: tuple[str, ...]) -> Array:
    """Returns [N] bool: the nodes that match a volume's zone or region label.

    A volume's legacy label falls back on a node's present one, but not the other way.
    """
    # The scheduler passes any node with no such label. We do only if the cluster uses none,
    # since elsewhere that node could be in any zone.
    if not nodes.having_any((*_PRESENT_NAME, *_PRESENT_NAME.values())).any():
        return np.ones(len(nodes), bool)
    mask = nodes.meeting([Requirement(key, "In", values)])
    if present := _PRESENT_NAME.get(key):
        mask |= nodes.meeting(
            [Requirement(key, "DoesNotExist"), Requirement(present, "In", values)]
        )
    return mask
