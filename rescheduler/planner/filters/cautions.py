"""Works out which nodes we keep each pod class from, although the scheduler would allow them."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from rescheduler.cluster.namespaces import DisruptionBudget
from rescheduler.cluster.network import Service
from rescheduler.cluster.wire import Labels
from rescheduler.planner.state.bad_nodes import BadNodes
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass


class Caution(NamedTuple):
    """What sets one pod class's targets apart from those of a class with the same spec."""

    # Its tenant, if that avoids more nodes than all do.
    tenant: str | None = None
    # Whether it is an only replica that is not on a spot node.
    off_spot: bool = False
    # The labels that it got from its node and is selected by, which its next node must have too.
    copied: Labels = frozenset()


NONE = Caution()


def cautions(
    index: ClusterIndex,
    bad_nodes: BadNodes,
    services: Sequence[Sequence[Service]],
    pdbs: Sequence[Sequence[DisruptionBudget]],
) -> list[Caution]:
    """Returns the caution of each pod class, given the Services and budgets that select each."""
    found = [NONE] * len(index.classes)
    for namespace, span in index.labels.spans.items() if bad_nodes.tenants else ():
        if (tenant := bad_nodes.tenant_of(namespace)) in bad_nodes.tenants:
            found[span.start : span.stop] = [Caution(tenant)] * len(span)
    spot = set(compress(index.nodes.names, index.nodes.spot))
    for c, pod_class in enumerate(index.classes) if spot else ():
        if pod_class.workload.replicas < 2 and spot.isdisjoint(pod_class.homes):
            found[c] = found[c]._replace(off_spot=True)
    policies = {s for each in index.snapshot.network_policies.values() for s in each.selectors()}
    in_policies: dict[str, bool] = {}
    for c, pod_class in enumerate(index.classes):
        for key, value in _copied(index, pod_class) if pod_class.added_labels else ():
            if key not in in_policies:
                in_policies[key] = any(selector.reads(key) for selector in policies)
            selectors = [each.selector for each in services[c]] + [
                each.selector for each in pdbs[c]
            ]
            if in_policies[key] or any(selector.reads(key) for selector in selectors):
                found[c] = found[c]._replace(copied=found[c].copied | {(key, value)})
    return found


def _copied(index: ClusterIndex, pod_class: PodClass) -> Labels:
    """Returns the labels that a class's pods have in common with their node, not their template."""
    node = index.snapshot.nodes.get(pod_class.homes[0])
    return pod_class.added_labels & node.labels if node else frozenset()
