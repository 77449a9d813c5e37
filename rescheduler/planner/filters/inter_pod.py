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

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.podspec import PodTerm, Port
from rescheduler.config.policy import Policy
from rescheduler.planner.filters.node_filters import Sites
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import Census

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
    domains: int = 0


def _clash(one: Port, other: Port) -> bool:
    return one.host_ip == other.host_ip or "0.0.0.0" in (one.host_ip, other.host_ip)


class Rules:
    """`rules` are in the order of their shapes, and `owner` has each one's shape."""

    def __init__(self, census: Census, sites: Sites, site_of: Array, policy: Policy) -> None:
        self._census, self._sites, self._sets = census, sites, census.sets
        self._matches: dict[tuple[str, PodTerm], int] = {}
        self._keys: dict[str, int] = {}
        # The rows of `Arrays.domain`.
        self.domains = list(census.nodes.levels)
        self._spans: dict[tuple[int, int], int] = {}
        self._listed: list[tuple[object, ...]] = []
        self._owners: list[int] = []
        self._ruled = [
            (s, shape)
            for s, shape in enumerate(census.shapes)
            if (spec := shape.spec).spreads
            or spec.anti_affinity
            or spec.affinity
            or spec.host_ports
        ]
        self._affinity()
        self._anti_affinity()
        self._spread()
        self._host_ports()
        if census.snapshot.traffic.state != "fresh":
            self._local_services()
        parts = [(np.array(self._owners, int), np.array(self._listed, a.RULE))]
        if not policy.allow.gathering:
            parts += self._availability(site_of, STACK_COST if policy.objective == "spread" else 0)
        owner = np.concatenate([owners for owners, _ in parts])
        order = np.argsort(owner, kind="stable")
        self.owner = owner[order]
        self.rules = np.concatenate([rules for _, rules in parts], dtype=a.RULE).take(order)

    def _key(self, label: str) -> int:
        if label not in self._keys:
            self._keys[label] = len(self.domains)
            self.domains.append(self._census.nodes.domains(label))
        return self._keys[label]

    def _span(self, key: int, nodes: int) -> int:
        """How many domains of a key have a node of the set."""
        if (key, nodes) not in self._spans:
            present = np.bincount(self.domains[key][self._sites.eligible[nodes]] + 1)
            self._spans[key, nodes] = int(np.count_nonzero(present[1:]))
        return self._spans[key, nodes]

    def _matched(self, namespace: str, term: PodTerm) -> int:
        if (found := self._matches.get((namespace, term))) is None:
            namespaces = set(term.namespaces)
            if term.namespace_selector is not None:
                namespaces.update(self._census.namespaces(term.namespace_selector))
            elif not namespaces:
                namespaces = {namespace}
            found = self._sets.of(self._census.index.select(namespaces, term.selector))
            self._matches[namespace, term] = found
        return found

    def _add(self, shapes: Iterable[int], rule: Rule) -> None:
        self._owners += shapes
        self._listed += [tuple(rule)] * (len(self._owners) - len(self._listed))

    def _affinity(self) -> None:
        dependents: dict[tuple[int, int], list[int]] = defaultdict(list)
        for s, shape in self._ruled:
            if not shape.spec.affinity:
                continue
            required = [term for term in shape.spec.affinity if not term.weight]
            # The scheduler counts only pods that match all of the required terms.
            matches = [set(self._sets.members(self._matched(shape.namespace, t))) for t in required]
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
            members = self._sets.members(anchors)
            hold = Rule(a.HOLD, anchors, key, a.ANCHOR, dependents=self._sets.of(shapes))
            self._add(members, hold._replace(matches_itself=not set(shapes).isdisjoint(members)))

    def _anti_affinity(self) -> None:
        owners: dict[tuple[int, int, int], list[int]] = defaultdict(list)
        for s, shape in self._ruled:
            for term in shape.spec.anti_affinity:
                shunned = self._matched(shape.namespace, term)
                owners[shunned, self._key(term.topology_key), term.weight].append(s)
        for (shunned, key, weight), shapes in owners.items():
            if weight:
                rule = Rule(a.SHUN, shunned, key, a.WISH, WISH_COST * weight / 100)
            else:
                rule = Rule(a.AVOID, shunned, key, a.ANTI_AFFINITY, a.BREACH_COST)
            holders = self._sets.of(shapes)
            self._add(self._sets.members(holders), rule)
            if holders != shunned:
                self._add(self._sets.members(shunned), rule._replace(set=holders))

    def _spread(self) -> None:
        constraints: dict[Rule, None] = {}
        for s, shape in self._ruled:
            for spread in shape.spec.spreads:
                key = self._key(spread.topology_key)
                counted = self._matched(shape.namespace, PodTerm(spread.selector, (), None, "", 0))
                nodes = self._sites.counted(shape, spread)
                even = Rule(
                    a.EVEN,
                    counted,
                    key,
                    a.WISH,
                    a.BREACH_COST if spread.hard else WISH_COST,
                    spread.max_skew,
                    spread.min_domains,
                    nodes,
                    domains=self._span(key, nodes),
                )
                itself = spread.selector.matches(shape.labels)
                if not spread.selector.equal and not spread.selector.expressions:
                    # The scheduler counts no bound pod for an empty selector, but it does count
                    # those that are nominated to the node.
                    even = even._replace(set=self._sets.of(()))
                    if spread.hard:
                        nominees = self._sets.of(
                            filter(self._has_nominee, self._sets.members(counted))
                        )
                        self._add([s], Rule(a.AVOID, nominees, a.NODE_LEVEL, a.SPREAD))
                constraints[even] = None
                if spread.hard:
                    limit = even._replace(kind=a.SKEW_LIMIT, veto=a.SPREAD, matches_itself=itself)
                    self._add([s], limit)
        for even in constraints:
            self._add(self._sets.members(even.set), even)

    def _has_nominee(self, s: int) -> bool:
        return any(pod.nominated and not pod.node for pod in self._census.shapes[s].pods)

    def _host_ports(self) -> None:
        users: dict[tuple[int, str], list[tuple[Port, int]]] = defaultdict(list)
        for s, shape in self._ruled:
            for port in shape.spec.host_ports:
                users[port.host_port, port.protocol].append((port, s))
        for listed in users.values():
            for port in dict.fromkeys(port for port, _ in listed):
                rivals = self._sets.of(s for other, s in listed if _clash(port, other))
                rule = Rule(a.AVOID, rivals, a.NODE_LEVEL, a.HOST_PORT)
                self._add((s for other, s in listed if other == port), rule)

    def _availability(self, site_of: Array, stack_cost: float) -> list[tuple[Array, Array]]:
        census = self._census
        # NOWHERE indexes the last, which is for a shape that we cannot judge.
        usable = np.array([*(max(np.count_nonzero(row == 0), 1) for row in self._sites.barred), 0])
        most = np.zeros(len(census.workloads), int)
        np.maximum.at(most, census.workload_of, usable[site_of])
        replicas = np.array([len(workload.pods) for workload in census.workloads], int)
        shapes = np.flatnonzero(((most > 0) & (replicas > 1))[census.workload_of])
        workloads = census.workload_of[shapes]
        on_node = np.zeros(shapes.size, a.RULE)
        on_node["kind"], on_node["set"], on_node["veto"] = a.APART, workloads, a.GATHERS
        in_zone = on_node.copy()
        on_node["cost"], on_node["limit"] = (
            stack_cost,
            np.ceil(replicas[workloads] / most[workloads]),
        )
        in_zone["key"], in_zone["limit"] = a.ZONE_LEVEL, replicas[workloads]
        zoned = census.nodes.levels[a.ZONE_LEVEL].any()
        return [(shapes, on_node), (shapes, in_zone)][: 2 if zoned else 1]

    def _local_services(self) -> None:
        """With no traffic to name its clients, any pod of its namespace may be one."""
        census = self._census
        local = (item for item in census.snapshot.services.items() if item[1].node_local)
        for _, service in sorted(local):
            servers = self._sets.of(census.index.select([service.namespace], service.selector))
            rule = Rule(a.STAY_WITH, servers, a.NODE_LEVEL, a.LOCAL_SERVICE)
            self._add(census.index.spans.get(service.namespace, ()), rule)
