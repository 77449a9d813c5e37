"""Finds the workloads behind the ends of measured flows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.records.telemetry import End
from rescheduler.planner.kernels.arrays import NOWHERE, ZONE_LEVEL
from rescheduler.planner.state.flows import NumberedFlows
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.pod_names import PodNames, is_member_name
from rescheduler.planner.state.workloads import Workload, workload_key

# A workload, and the name of its pod where that keeps its own history, as a StatefulSet's does.
Named = tuple[Workload, str]


class Outside(NamedTuple):
    """An end outside the cluster, to which `traffic.external` gives a zone."""

    name: str
    zone: str


def _with_pod(workload: Workload, pod: str) -> Named:
    return workload, pod if is_member_name(workload, pod) else ""


def _workload_name(pod_class: PodClass) -> str | None:
    workload = pod_class.workload
    return None if workload.kind == "Pod" else f"{workload.namespace}/{workload.name}"


class TrafficEnds:
    """What the ends of some flows name: pairs of an `end` and a `workload`, sorted by end."""

    def __init__(self, index: ClusterIndex, flows: NumberedFlows) -> None:
        self._index, self._flows, snapshot = index, flows, index.snapshot
        names = index.column(_workload_name)[::-1].tolist()
        by_name = dict(zip(names, index.workload_of[::-1].tolist(), strict=True))
        count, pods = len(flows.ends), list(map(snapshot.pods.get, flows.keys))
        workloads = np.array([by_name.get(key, NOWHERE) for key in flows.keys], int)
        is_pod = np.fromiter((pod is not None for pod in pods), bool, count)
        # Most name a workload and nothing else.
        plain = (workloads != NOWHERE) & (
            (flows.kinds == "workload") | (flows.kinds == "") & ~is_pod
        )
        others = {e: self._resolve(flows.ends[e]) for e in np.flatnonzero(~plain).tolist()}
        self.outside = self._outside(others)
        plain[list(self.outside)] = False
        pairs = [(e, *each) for e in others if e not in self.outside for each in others[e]]
        end = np.append(np.flatnonzero(plain), [e for e, _, _ in pairs]).astype(int)
        workload = np.append(workloads[plain], [index.number[each] for _, each, _ in pairs])
        order = np.argsort(end, kind="stable")
        self.end, self.workload = end[order], workload[order].astype(int)
        # By place among the pairs, those that name one pod of their workload.
        places = np.argsort(order)[order.size - len(pairs) :].tolist()
        self.members = {
            i: (each, pod) for i, (_, each, pod) in zip(places, pairs, strict=True) if pod
        }
        # [ends]: whether it names anything, and the zone of the pod that it names, or NOWHERE.
        self.known = np.bincount(self.end, minlength=count) > 0
        self.known[list(self.outside)] = True
        located = np.flatnonzero(is_pod & ((flows.kinds == "") | (flows.kinds == "pod")))
        homes = [index.nodes.row_of.get(pods[e].node, NOWHERE) for e in located.tolist()]  # type: ignore[union-attr]
        self.zones = np.full(count, NOWHERE)
        self.zones[located] = np.append(index.nodes.levels[ZONE_LEVEL], NOWHERE)[homes]

    @cached_property
    def _pod_names(self) -> PodNames:
        return PodNames(self._index.workloads)

    def _outside(self, others: dict[int, tuple[Named, ...]]) -> dict[int, Outside]:
        """Finds the ends that `traffic.external` names. A bare name never hides a workload."""
        zones = self._index.snapshot.traffic.overrides.external
        found: dict[int, Outside] = {}
        for e, end in enumerate(self._flows.ends if zones else ()):
            for name in (self._flows.keys[e], end.name if others.get(e) == () else ""):
                if name in zones:
                    found.setdefault(e, Outside(name, zones[name]))
        return found

    def _resolve(self, end: End) -> tuple[Named, ...]:
        index, (namespace, name, kind) = self._index, end
        if kind == "service":
            service = index.snapshot.services.get(f"{namespace}/{name}")
            classes = index.labels.select([namespace], service.selector) if service else ()
            return tuple(dict.fromkeys((index.classes[c].workload, "") for c in classes))
        pod = index.snapshot.pods.get(f"{namespace}/{name}")
        if pod and not pod.detached:
            workload = index.workload(workload_key(index.snapshot, pod))
            return (_with_pod(workload, name),) if workload else ()
        if named := self._pod_names.named(namespace, name) if kind != "pod" else ():
            return ((named[0], ""),)
        owner = self._pod_names.owner(namespace, name) if kind != "workload" else None
        return (_with_pod(owner, name),) if owner else ()
