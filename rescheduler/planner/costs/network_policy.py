"""Which other tenants' pods can reach a pod under the NetworkPolicies, on any port."""

from collections import defaultdict
from functools import cache

import numpy as np

from rescheduler.cluster.network import ANYONE, Peer
from rescheduler.planner.state.index import Census
from rescheduler.planner.state.tenancy import PLATFORM, Tenancy

_Peers = frozenset[tuple[str, Peer]]


class Reach:
    """Most pods admit anyone and may call anyone, so only the exceptions are spelled out."""

    def __init__(self, census: Census, tenancy: Tenancy) -> None:
        tenant_of, count = tenancy.of_shape.tolist(), len(census.shapes)
        # [S]: it is under an ingress policy; it may call anyone; it admits anyone.
        self.guarded = np.zeros(count)
        self.unconfined = np.ones(count, bool)
        self.open = np.ones(count, bool)

        @cache
        def selected(peers: _Peers) -> set[int]:
            return {s for home, peer in peers for s in _named(census, home, peer)}

        admits: dict[int, _Peers] = {}
        callers: dict[_Peers, list[int]] = defaultdict(list)
        for (ingress, egress), shapes in _governed(census):
            self.guarded[shapes] = ingress is not None
            if ingress is not None and not _anyone(ingress):
                self.open[shapes] = False
                admits.update(dict.fromkeys(shapes, ingress))
            if egress is not None and not _anyone(egress):
                self.unconfined[shapes] = False
                callers[egress] += shapes
        called_by: dict[int, tuple[_Peers, ...]] = {}
        for peers in callers:
            for s in selected(peers):
                called_by[s] = (*called_by.get(s, ()), peers)

        alike: dict[tuple[int, _Peers | None, tuple[_Peers, ...]], list[int]] = defaultdict(list)
        for s in sorted(admits.keys() | called_by.keys()):
            if tenant_of[s] != PLATFORM:
                alike[tenant_of[s], admits.get(s), called_by.get(s, ())].append(s)
        # Every other way in: a set of source shapes, and the shapes that they reach.
        self.others: dict[frozenset[int], list[int]] = defaultdict(list)
        unconfined = self.unconfined.tolist()
        for (tenant, admitted, by), shapes in alike.items():
            found = {s for peers in by for s in callers[peers]}
            if admitted is not None:
                found = {s for s in selected(admitted) if unconfined[s] or s in found}
            if sources := frozenset(s for s in found if tenant_of[s] not in (tenant, PLATFORM)):
                self.others[sources] += shapes


def _governed(census: Census) -> list[tuple[tuple[_Peers | None, _Peers | None], list[int]]]:
    """Who is let in and out, with the shapes that have the same policies."""
    policies = census.index.selecting(census.snapshot.network_policies)
    alike: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for s, selecting in enumerate(policies):
        # Policies do not apply to a pod on its node's network.
        if selecting and not census.shapes[s].spec.host_network:
            alike[tuple(map(id, selecting))].append(s)
    governed = []
    for shapes in alike.values():
        selecting = policies[shapes[0]]
        home = selecting[0].namespace
        ingress = _union(home, [policy.ingress for policy in selecting])
        governed.append(((ingress, _union(home, [policy.egress for policy in selecting])), shapes))
    return governed


def _union(home: str, lists: list[tuple[Peer, ...] | None]) -> _Peers | None:
    if all(peers is None for peers in lists):
        return None
    return frozenset((home, peer) for peers in lists for peer in peers or ())


def _named(census: Census, home: str, peer: Peer) -> list[int]:
    namespaces = [home] if peer.namespaces is None else census.namespaces(peer.namespaces)
    return census.index.select(namespaces, peer.pods)


def _anyone(peers: _Peers) -> bool:
    return any(peer == ANYONE for _, peer in peers)
