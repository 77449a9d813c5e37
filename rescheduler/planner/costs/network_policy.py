"""Finds which other tenants' pods can reach a pod under the NetworkPolicies, on any port."""

from collections import defaultdict
from functools import cache

import numpy as np

from rescheduler.cluster.records.network import ANYONE, Peer
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.tenancy import PLATFORM, Tenancy

_Peers = frozenset[tuple[str, Peer]]


class Reachability:
    """Which pod classes can reach which under the NetworkPolicies.

    Most pods admit anyone and may call anyone, so only the exceptions are spelled out.
    """

    def __init__(self, index: ClusterIndex, tenancy: Tenancy) -> None:
        tenant_of, count = tenancy.of_class.tolist(), len(index.classes)
        # [C] each: the class is under an ingress policy; it may call anyone; it admits anyone.
        self.guarded = np.zeros(count)
        self.unconfined = np.ones(count, bool)
        self.open = np.ones(count, bool)

        @cache
        def selected(peers: _Peers) -> set[int]:
            return {c for home, peer in peers for c in _named(index, home, peer)}

        admits: dict[int, _Peers] = {}
        callers: dict[_Peers, list[int]] = defaultdict(list)
        for (ingress, egress), classes in _governed(index):
            self.guarded[classes] = ingress is not None
            if ingress is not None and not _anyone(ingress):
                self.open[classes] = False
                admits.update(dict.fromkeys(classes, ingress))
            if egress is not None and not _anyone(egress):
                self.unconfined[classes] = False
                callers[egress] += classes
        called_by: dict[int, tuple[_Peers, ...]] = {}
        for peers in callers:
            for c in selected(peers):
                called_by[c] = (*called_by.get(c, ()), peers)

        alike: dict[tuple[int, _Peers | None, tuple[_Peers, ...]], list[int]] = defaultdict(list)
        for c in sorted(admits.keys() | called_by.keys()):
            if tenant_of[c] != PLATFORM:
                alike[tenant_of[c], admits.get(c), called_by.get(c, ())].append(c)
        # Every other way in: a set of source classes, and the classes that they reach.
        self.others: dict[frozenset[int], list[int]] = defaultdict(list)
        unconfined = self.unconfined.tolist()
        for (tenant, admitted, by), classes in alike.items():
            found = {c for peers in by for c in callers[peers]}
            if admitted is not None:
                found = {c for c in selected(admitted) if unconfined[c] or c in found}
            if sources := frozenset(c for c in found if tenant_of[c] not in (tenant, PLATFORM)):
                self.others[sources] += classes


def _governed(index: ClusterIndex) -> list[tuple[tuple[_Peers | None, _Peers | None], list[int]]]:
    """Groups the classes by their policies, each group with its (ingress, egress) peers."""
    policies = index.labels.selecting(index.snapshot.network_policies)
    alike: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for c, selecting in enumerate(policies):
        # Policies do not apply to a pod on its node's network.
        if selecting and not index.classes[c].spec.host_network:
            alike[tuple(map(id, selecting))].append(c)
    governed = []
    for classes in alike.values():
        selecting = policies[classes[0]]
        home = selecting[0].namespace
        ingress = _union(home, [policy.ingress for policy in selecting])
        governed.append(((ingress, _union(home, [policy.egress for policy in selecting])), classes))
    return governed


def _union(home: str, lists: list[tuple[Peer, ...] | None]) -> _Peers | None:
    if all(peers is None for peers in lists):
        return None
    return frozenset((home, peer) for peers in lists for peer in peers or ())


def _named(index: ClusterIndex, home: str, peer: Peer) -> list[int]:
    namespaces = [home] if peer.namespaces is None else index.namespaces(peer.namespaces)
    return index.labels.select(namespaces, peer.pods)


def _anyone(peers: _Peers) -> bool:
    return any(peer == ANYONE for _, peer in peers)
