"""Everything that binds one pod's place to another's, as rules over sets of shapes.

NEAR        required affinity: a domain must hold a pod of the set
HOLD        the other direction: do not leave pods that require this one without a peer
AVOID       required anti-affinity in either direction, or a host port: no pod of the set
SHUN        soft anti-affinity in either direction: no more pods of the set than now
STAY_WITH   soft affinity: keep a pod of the set if there is one now
SKEW_LIMIT  the scheduler's filter for a hard spread constraint
EVEN        any spread constraint that counts this pod: do not make it worse
APART       never gather all replicas, and do not stack them needlessly
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.podspec import PodTerm, Port
from rescheduler.config.policy import Policy
from rescheduler.placement.census import Census
from rescheduler.placement.kernels import arrays as a
from rescheduler.placement.kernels.arrays import Array
from rescheduler.placement.sites import Sites

# What mending is worth, in moves: a soft wish of full weight, and a needlessly stacked replica.
WISH_COST = 3.0
STACK_COST = 2.0


class Rule(NamedTuple):
    """The fields of `arrays.RULE`."""

    kind: int
    set: int
    key: int
    veto: int
    cost: float = 0.0
    limit: int = 0
    min_domains: int = 1
    nodes: int = 0
    matches_itself: bool = False
    dependents: int = 0


class ShapeSets:
    def __init__(self) -> None:
        self._ids: dict[tuple[int, ...], int] = {}
        self.members: list[tuple[int, ...]] = []

    def of(self, shapes: Iterable[int]) -> int:
        members = tuple(sorted(set(shapes)))
        if (found := self._ids.setdefault(members, len(self.members))) == len(self.members):
            self.members.append(members)
        return found

    def arrays(self) -> tuple[Array, Array]:
        starts = np.cumsum([0, *map(len, self.members)], dtype=np.int32)
        return starts, np.array([s for members in self.members for s in members], np.int32)


def _clash(one: Port, other: Port) -> bool:
    return one.host_ip == other.host_ip or "0.0.0.0" in (one.host_ip, other.host_ip)


class Rules:
    def __init__(
        self, census: Census, sites: Sites, site_of: list[int], sets: ShapeSets, policy: Policy
    ) -> None:
        self._census, self._sites, self._sets = census, sites, sets
        self._key = census.nodes.key
        self._matched = cache(self._match)
        self.of: list[list[Rule]] = [[] for _ in census.shapes]
        self._affinity()
        self._anti_affinity()
        self._spread()
        self._host_ports()
        if not policy.allow.gathering:
            self._availability(site_of, STACK_COST if policy.objective == "spread" else 0.0)
        if census.snapshot.traffic.state != "fresh":
            self._local_services()

    def _match(self, namespace: str, term: PodTerm) -> int:
        namespaces = set(term.namespaces)
        if term.namespace_selector is not None:
            namespaces.update(self._census.namespaces(term.namespace_selector))
        elif not namespaces:
            namespaces = {namespace}
        return self._sets.of(self._census.index.select(namespaces, term.selector))

    def _add(self, shapes: Iterable[int], rule: Rule) -> None:
        for s in shapes:
            self.of[s].append(rule)

    def _affinity(self) -> None:
        dependents: dict[tuple[int, int], list[int]] = defaultdict(list)
        for s, shape in enumerate(self._census.shapes):
            required = [term for term in shape.spec.affinity if not term.weight]
            # The scheduler counts only pods that match all of the required terms.
            matches = [set(self._sets.members[self._matched(shape.namespace, t)]) for t in required]
            peers = set.intersection(*matches) if matches else set()
            for term in shape.spec.affinity:
                key = self._key(term.topology_key)
                if term.weight:
                    liked = self._matched(shape.namespace, term)
                    self._add([s], Rule(a.STAY_WITH, liked, key, a.WISH))
                else:
                    near = Rule(a.NEAR, self._sets.of(peers), key, a.POD_AFFINITY, a.BREACH_COST)
                    # A peer on a node with any of the keys means that this is not the first pod.
                    keyed = self._census.nodes.having_any(t.topology_key for t in required)
                    nodes = self._sites.node_set(keyed)
                    self._add([s], near._replace(matches_itself=s in peers, nodes=nodes))
                    dependents[near.set, key].append(s)
        for (anchors, key), shapes in dependents.items():
            members = self._sets.members[anchors]
            hold = Rule(a.HOLD, anchors, key, a.ANCHOR, dependents=self._sets.of(shapes))
            self._add(members, hold._replace(matches_itself=not set(shapes).isdisjoint(members)))

    def _anti_affinity(self) -> None:
        owners: dict[tuple[int, int, int], list[int]] = defaultdict(list)
        for s, shape in enumerate(self._census.shapes):
            for term in shape.spec.anti_affinity:
                shunned = self._matched(shape.namespace, term)
                owners[shunned, self._key(term.topology_key), term.weight].append(s)
        for (shunned, key, weight), shapes in owners.items():
            if weight:
                rule = Rule(a.SHUN, shunned, key, a.WISH, WISH_COST * weight / 100)
            else:
                rule = Rule(a.AVOID, shunned, key, a.ANTI_AFFINITY, a.BREACH_COST)
            holders = self._sets.of(shapes)
            self._add(self._sets.members[holders], rule)
            if holders != shunned:
                self._add(self._sets.members[shunned], rule._replace(set=holders))

    def _spread(self) -> None:
        constraints: dict[Rule, None] = {}
        for s, shape in enumerate(self._census.shapes):
            for spread in shape.spec.spreads:
                key = self._key(spread.topology_key)
                counted = self._matched(shape.namespace, PodTerm(spread.selector, (), None, "", 0))
                even = Rule(
                    a.EVEN,
                    counted,
                    key,
                    a.WISH,
                    a.BREACH_COST if spread.hard else WISH_COST,
                    spread.max_skew,
                    spread.min_domains,
                    self._sites.counted(shape, spread),
                )
                itself = spread.selector.matches(shape.labels)
                if not spread.selector.equal and not spread.selector.expressions:
                    # The scheduler counts no bound pod for an empty selector, but it does count
                    # those that are nominated to the node.
                    even = even._replace(set=self._sets.of(()))
                    if spread.hard:
                        nominees = self._sets.of(
                            filter(self._has_nominee, self._sets.members[counted])
                        )
                        self._add([s], Rule(a.AVOID, nominees, a.NODE_LEVEL, a.SPREAD))
                constraints[even] = None
                if spread.hard:
                    limit = even._replace(kind=a.SKEW_LIMIT, veto=a.SPREAD, matches_itself=itself)
                    self._add([s], limit)
        for even in constraints:
            self._add(self._sets.members[even.set], even)

    def _has_nominee(self, s: int) -> bool:
        return any(pod.nominated and not pod.node for pod, _, _ in self._census.shapes[s].seats)

    def _host_ports(self) -> None:
        users: dict[tuple[int, str], list[tuple[Port, int]]] = defaultdict(list)
        for s, shape in enumerate(self._census.shapes):
            for port in shape.spec.host_ports:
                users[port.host_port, port.protocol].append((port, s))
        for listed in users.values():
            for port in dict.fromkeys(port for port, _ in listed):
                rivals = self._sets.of(s for other, s in listed if _clash(port, other))
                rule = Rule(a.AVOID, rivals, a.NODE_LEVEL, a.HOST_PORT)
                self._add((s for other, s in listed if other == port), rule)

    def _availability(self, site_of: list[int], stack_cost: float) -> None:
        usable = [max(int((barred == 0).sum()), 1) for barred in self._sites.barred]
        zoned = self._census.nodes.domains[a.ZONE_LEVEL].any()
        for workload in self._census.workloads.by_key.values():
            sites = [site_of[s] for s in workload.shapes if site_of[s] != a.NOWHERE]
            if sites and (replicas := len(workload.pods)) > 1:
                even = math.ceil(replicas / max(usable[site] for site in sites))
                members = self._sets.of(workload.shapes)
                rule = Rule(a.APART, members, a.NODE_LEVEL, a.GATHERS, stack_cost, even)
                self._add(workload.shapes, rule)
                if zoned:
                    in_zone = rule._replace(key=a.ZONE_LEVEL, cost=0.0, limit=replicas)
                    self._add(workload.shapes, in_zone)

    def _local_services(self) -> None:
        """With no traffic to name its clients, any pod of its namespace may be one."""
        census = self._census
        for _, service in sorted(census.snapshot.services.items()):
            if service.node_local:
                servers = self._sets.of(census.index.select([service.namespace], service.selector))
                rule = Rule(a.STAY_WITH, servers, a.NODE_LEVEL, a.LOCAL_SERVICE)
                shapes = enumerate(census.shapes)
                self._add((s for s, shape in shapes if shape.namespace == service.namespace), rule)
