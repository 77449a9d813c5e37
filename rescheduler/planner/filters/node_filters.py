"""Finds the nodes that a pod could use if they were empty, by labels, taints and volumes."""

from collections.abc import Hashable, Iterable

import numpy as np

from rescheduler.cluster import well_known
from rescheduler.cluster.podspec import PodSpec, Spread
from rescheduler.cluster.selectors import Requirement, Taint, Toleration
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.volumes import MountSummary

# Kubernetes sets and clears these by itself, so a pod is not misplaced for running under one.
_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
_PRESENT_NAME = {legacy: key for key, legacy in well_known.LEGACY_TOPOLOGY.items()}


def _tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(each.tolerates(taint) for each in tolerations)


class NodeFilters:
    """The results of the filters that depend on no other pod, as rows over the nodes.

    Pod classes with the same constraints share a row.
    """

    def __init__(self, index: ClusterIndex) -> None:
        self._index = index
        self._nodes = index.nodes
        self._filter_rows: dict[Hashable, int] = {}
        self._counted: dict[Hashable, int] = {}
        self._without: dict[str, Array] = {}
        self._rows: dict[bytes, int] = {}
        self.infeasible: list[Array] = []
        self.preference: list[Array] = []
        # Node sets of any use. The first holds all nodes.
        self.eligible: list[Array] = []
        self.node_set(np.ones(len(self._nodes), bool))

    def node_set(self, mask: Array) -> int:
        """Returns the row of `eligible` that holds this set of nodes, adding it if it is new."""
        row = self._rows.setdefault(mask.tobytes(), len(self.eligible))
        if row == len(self.eligible):
            self.eligible.append(mask)
        return row

    def of(self, pod_class: PodClass, mounts: MountSummary) -> int:
        """Returns a class's row of `infeasible` and `preference`, adding it if it is new."""
        key: Hashable = pod_class.node_requirements
        if mounts.volumes or mounts.drivers:
            places = tuple((volume.node_affinity, volume.zones) for _, volume in mounts.volumes)
            key = (key, places, mounts.drivers)
        if (filter_row := self._filter_rows.get(key)) is None:
            filter_row = self._filter_rows[key] = len(self.infeasible)
            self.infeasible.append(self._infeasible(pod_class, mounts))
            self.preference.append(self._preference(pod_class.spec))
        return filter_row

    def counted(self, pod_class: PodClass, spread: Spread) -> int:
        """Returns the node set over which the scheduler counts for a spread constraint."""
        spec = pod_class.spec
        keys = tuple(each.topology_key for each in spec.spreads if each.hard == spread.hard)
        key = (
            keys,
            spread.honor_affinity and (spec.node_selector, spec.node_affinity),
            spread.honor_taints and (pod_class.running.tolerations,),
        )
        if key not in self._counted:
            mask = self._nodes.meeting(Requirement(name, "Exists") for name in keys)
            if spread.honor_affinity:
                mask &= self._selected(spec)
            for taint, nodes in self._nodes.tainted.items() if spread.honor_taints else ():
                hard = taint.effect != "PreferNoSchedule"
                if hard and not _tolerated(taint, pod_class.running.tolerations):
                    mask[nodes] = False
            self._counted[key] = self.node_set(mask)
        return self._counted[key]

    def _selected(self, spec: PodSpec) -> Array:
        mask = self._nodes.labelled(spec.node_selector)
        for terms in spec.node_affinity:
            mask &= self._nodes.matching(terms)
        return mask

    def _infeasible(self, pod_class: PodClass, mounts: MountSummary) -> Array:
        infeasible = np.where(self._nodes.open, 0, a.CLOSED).astype(np.uint16)
        infeasible[~self._selected(pod_class.spec)] |= a.NODE_AFFINITY | a.VIOLATED
        # A toleration that runs out would only get the replacement evicted later.
        lasting = [each for each in pod_class.spec.tolerations if each.toleration_seconds is None]
        for taint, nodes in self._nodes.tainted.items():
            if taint.effect != "PreferNoSchedule" and not _tolerated(taint, lasting):
                violated = not taint.key.startswith(_PASSING_TAINTS) and not _tolerated(
                    taint, pod_class.running.tolerations
                )
                infeasible[nodes] |= a.TAINT | (a.VIOLATED if violated else 0)
        infeasible[~self._reaching(mounts)] |= a.VOLUME
        return infeasible

    def _reaching(self, mounts: MountSummary) -> Array:
        nodes = self._nodes
        mask = np.ones(len(nodes), bool)
        for _, volume in mounts.volumes:
            if volume.node_affinity is not None:
                mask &= nodes.matching(volume.node_affinity)
            for key, values in volume.zones:
                mask &= self._in_zones(key, values)
        for driver, _ in mounts.drivers:
            # The scheduler would place the pod where its driver is missing, and it would not start.
            mask[self._lacking(driver)] = False
        return mask

    def _lacking(self, driver: str) -> Array:
        if driver not in self._without:
            at, known = self._nodes.row_of, self._index.snapshot.drivers.items()
            nodes = [
                at[name] for name, has in known if name in at and driver not in dict(has.limits)
            ]
            self._without[driver] = np.array(nodes, int)
        return self._without[driver]

    def _in_zones(self, key: str, values: tuple[str, ...]) -> Array:
        """Returns [N] bool: the nodes that match a volume's zone or region label.

        A volume's legacy label falls back on a node's present one, but not the other way.
        """
        nodes = self._nodes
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

    def _preference(self, spec: PodSpec) -> Array:
        preference = np.zeros(len(self._nodes), np.int32)
        for each in spec.preferred_nodes:
            preference += each.weight * self._nodes.matching([each.preference])
        for taint, nodes in self._nodes.tainted.items():
            if taint.effect == "PreferNoSchedule" and not _tolerated(taint, spec.tolerations):
                preference[nodes] -= 1000
        return np.clip(preference, -30000, 30000).astype(np.int16)
