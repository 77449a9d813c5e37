"""Which other tenants' pods can reach a pod under the NetworkPolicies, on any port."""

from collections import defaultdict
from functools import cache

import numpy as np

from rescheduler.cluster.network import ANYONE, Peer
from rescheduler.placement.census import Census
from rescheduler.placement.tenancy import PLATFORM, Tenancy

_Peers = frozenset[tuple[str, Peer]]


class Reach:
    """Most pods admit anyone and may call anyone, so only the exceptions are spelled out."""

    def __init__(self, census: Census, tenancy: Tenancy) -> None:
        self._census = census
        self._selected = cache(self._select)
        tenant_of = tenancy.of_shape
        ingress, egress = self._peers()
        # [S]: it is under an ingress policy; it may call anyone.
        self.guarded = np.array([s in ingress for s in range(len(tenant_of))], float)
        confined = {s: peers for s, peers in egress.items() if not _anyone(peers)}
        self.unconfined = np.array([s not in confined for s in range(len(tenant_of))], float)
        # The shapes that admit anyone, and so are reached by every unconfined pod.
        self.open = {s for s in range(len(tenant_of)) if s not in ingress or _anyone(ingress[s])}

        callers: dict[_Peers, set[int]] = defaultdict(set)
        for s, peers in confined.items():
            callers[peers].add(s)
        called_by: dict[int, list[_Peers]] = defaultdict(list)
        for peers in callers:
            for s in self._selected(peers):
                called_by[s].append(peers)

        @cache
        def sources(tenant: int, admits: _Peers | None, by: tuple[_Peers, ...]) -> frozenset[int]:
            found = {s for peers in by for s in callers[peers]}
            if admits is not None:
                found = {s for s in self._selected(admits) if s in found or s not in confined}
            return frozenset(s for s in found if tenant_of[s] not in (tenant, PLATFORM))

        # Every other way in: a set of source shapes, and the shapes that they reach.
        self.others: dict[frozenset[int], list[int]] = defaultdict(list)
        for s, tenant in enumerate(tenant_of):
            admits = None if s in self.open else ingress[s]
            if tenant != PLATFORM and (found := sources(tenant, admits, tuple(called_by[s]))):
                self.others[found].append(s)

    def _peers(self) -> tuple[dict[int, _Peers], dict[int, _Peers]]:
        census = self._census
        ingress: dict[int, _Peers] = {}
        egress: dict[int, _Peers] = {}
        for _, policy in sorted(census.snapshot.network_policies.items()):
            for s in census.index.select([policy.namespace], policy.selector):
                for table, peers in ((ingress, policy.ingress), (egress, policy.egress)):
                    # Policies do not apply to a pod on its node's network.
                    if peers is not None and not census.shapes[s].spec.host_network:
                        named = {(policy.namespace, peer) for peer in peers}
                        table[s] = table.get(s, frozenset()) | named
        return ingress, egress

    def _select(self, peers: _Peers) -> frozenset[int]:
        census = self._census
        return frozenset(
            s
            for home, peer in peers
            for s in census.index.select(
                [home] if peer.namespaces is None else census.namespaces(peer.namespaces), peer.pods
            )
        )


def _anyone(peers: _Peers) -> bool:
    return any(peer == ANYONE for _, peer in peers)
