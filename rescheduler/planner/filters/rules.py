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
from rescheduler.planner.filters.node_filters import NodeFilters
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import ClusterIndex

# What mending is worth, in moves: a soft wish of full weight, and a needlessly stacked replica.
PREFERENCE_COST = 3.0
STACK_COST = 2.0


class Rule(NamedTuple):
    """The fields of `arrays.RULE`."""

    kind: int
    set: int
    key: int
    filter_failures: int
    cost: float = 0.0
    limit: int = 0
    min_domains: int = 1
    nodes: int = 0
    matches_itself: bool = False
    dependents: int = 0
    domains: int = 0


def _clash(one: Port, other: Port) -> bool:
    return one.host_ip == other.host_ip or "0.0.0.0" in (one.host_ip, other.host_ip)


class InterPodConstraints:
    """`rules` are in the order of their shapes, and `owner` has each one's shape."""

    def __init__(
        self, index: ClusterIndex, filters: NodeFilters, filter_row_of: Array, policy: Policy
    ) -> None:
        self._index, self._filters, self._sets = index, filters, index.sets
        self._matches: dict[tuple[str, PodTerm], int] = {}
        self._keys: dict[str, int] = {}
        # The rows of `Arrays.domain`.
        self.domains = list(index.nodes.levels)
        self._spans: dict[tuple[int, int], int] = {}
        self._listed: list[tuple[object, ...]] = []
        self._owners: list[int] = []
        self._ruled = [
            (c, pod_class)
            for c, pod_class in enumerate(index.classes)
            if (spec := pod_class.spec).spreads
            or spec.anti_affinity
            or spec.affinity
            or spec.host_ports
        ]
        self._affinity()
        self._anti_affinity()
        self._spread()
        self._host_ports()
        if index.snapshot.traffic.state != "fresh":
            self._local_services()
        parts = [(np.array(self._owners, int), np.array(self._listed, a.RULE))]
        if not policy.allow.gathering:
            parts += self._availability(
                filter_row_of, STACK_COST if policy.objective == "spread" else 0
            )
        owner = np.concatenate([owners for owners, _ in parts])
        order = np.argsort(owner, kind="stable")
        self.owner = owner[order]
        self.rules = np.concatenate([rules for _, rules in parts], dtype=a.RULE).take(order)

    def _key(self, label: str) -> int:
        if label not in self._keys:
            self._keys[label] = len(self.domains)
            self.domains.append(self._index.nodes.domains(label))
        return self._keys[label]

    def _span(self, key: int, nodes: int) -> int:
        """How many domains of a key have a node of the set."""
        if (key, nodes) not in self._spans:
            present = np.bincount(self.domains[key][self._filters.eligible[nodes]] + 1)
            self._spans[key, nodes] = int(np.count_nonzero(present[1:]))
        return self._spans[key, nodes]

    def _matched(self, namespace: str, term: PodTerm) -> int:
        if (found := self._matches.get((namespace, term))) is None:
            namespaces = set(term.namespaces)
            if term.namespace_selector is not None:
                namespaces.update(self._index.namespaces(term.namespace_selector))
            elif not namespaces:
                namespaces = {namespace}
            found = self._sets.of(self._index.labels.select(namespaces, term.selector))
            self._matches[namespace, term] = found
        return found

    def _add(self, classes: Iterable[int], rule: Rule) -> None:
        self._owners += classes
        self._listed += [tuple(rule)] * (len(self._owners) - len(self._listed))

    def _affinity(self) -> None:
        dependents: dict[tuple[int, int], list[int]] = defaultdict(list)
        for c, pod_class in self._ruled:
            if not pod_class.spec.affinity:
                continue
            required = [term for term in pod_class.spec.affinity if not term.weight]
            # The scheduler counts only pods that match all of the required terms.
            matches = [
                set(self._sets.members(self._matched(pod_class.namespace, t))) for t in required
            ]
            peers = set.intersection(*matches) if matches else set()
            for term in pod_class.spec.affinity:
                key = self._key(term.topology_key)
                if term.weight:
                    liked = self._matched(pod_class.namespace, term)
                    self._add([c], Rule(a.PREFERRED_AFFINITY, liked, key, a.PREFERRED))
                else:
                    near = Rule(
                        a.REQUIRED_AFFINITY,
                        self._sets.of(peers),
                        key,
                        a.POD_AFFINITY,
                        a.HARD_VIOLATION_COST,
                    )
                    # A peer on a node with any of the keys means that this is not the first pod.
                    keyed = self._index.nodes.having_any(t.topology_key for t in required)
                    nodes = self._filters.node_set(keyed)
                    self._add([c], near._replace(matches_itself=c in peers, nodes=nodes))
                    dependents[near.set, key].append(c)
        for (anchors, key), classes in dependents.items():
            members = self._sets.members(anchors)
            hold = Rule(
                a.AFFINITY_ANCHOR, anchors, key, a.ANCHOR, dependents=self._sets.of(classes)
            )
            self._add(members, hold._replace(matches_itself=not set(classes).isdisjoint(members)))

    def _anti_affinity(self) -> None:
        owners: dict[tuple[int, int, int], list[int]] = defaultdict(list)
        for c, pod_class in self._ruled:
            for term in pod_class.spec.anti_affinity:
                matched = self._matched(pod_class.namespace, term)
                owners[matched, self._key(term.topology_key), term.weight].append(c)
        for (matched, key, weight), classes in owners.items():
            if weight:
                rule = Rule(
                    a.PREFERRED_ANTI_AFFINITY,
                    matched,
                    key,
                    a.PREFERRED,
                    PREFERENCE_COST * weight / 100,
                )
            else:
                rule = Rule(
                    a.REQUIRED_ANTI_AFFINITY, matched, key, a.ANTI_AFFINITY, a.HARD_VIOLATION_COST
                )
            holders = self._sets.of(classes)
            self._add(self._sets.members(holders), rule)
            if holders != matched:
                self._add(self._sets.members(matched), rule._replace(set=holders))

    def _spread(self) -> None:
        constraints: dict[Rule, None] = {}
        for c, pod_class in self._ruled:
            for spread in pod_class.spec.spreads:
                key = self._key(spread.topology_key)
                counted = self._matched(
                    pod_class.namespace, PodTerm(spread.selector, (), None, "", 0)
                )
                nodes = self._filters.counted(pod_class, spread)
                even = Rule(
                    a.SPREAD_SKEW,
                    counted,
                    key,
                    a.PREFERRED,
                    a.HARD_VIOLATION_COST if spread.hard else PREFERENCE_COST,
                    spread.max_skew,
                    spread.min_domains,
                    nodes,
                    domains=self._span(key, nodes),
                )
                itself = spread.selector.matches(pod_class.labels)
                if not spread.selector.equal and not spread.selector.expressions:
                    # The scheduler counts no bound pod for an empty selector, but it does count
                    # those that are nominated to the node.
                    even = even._replace(set=self._sets.of(()))
                    if spread.hard:
                        nominees = self._sets.of(
                            filter(self._has_nominee, self._sets.members(counted))
                        )
                        self._add(
                            [c], Rule(a.REQUIRED_ANTI_AFFINITY, nominees, a.NODE_LEVEL, a.SPREAD)
                        )
                constraints[even] = None
                if spread.hard:
                    limit = even._replace(
                        kind=a.SPREAD_FILTER, filter_failures=a.SPREAD, matches_itself=itself
                    )
                    self._add([c], limit)
        for even in constraints:
            self._add(self._sets.members(even.set), even)

    def _has_nominee(self, c: int) -> bool:
        return any(pod.nominated and not pod.node for pod in self._index.classes[c].pods)

    def _host_ports(self) -> None:
        users: dict[tuple[int, str], list[tuple[Port, int]]] = defaultdict(list)
        for c, pod_class in self._ruled:
            for port in pod_class.spec.host_ports:
                users[port.host_port, port.protocol].append((port, c))
        for listed in users.values():
            for port in dict.fromkeys(port for port, _ in listed):
                rivals = self._sets.of(c for other, c in listed if _clash(port, other))
                rule = Rule(a.REQUIRED_ANTI_AFFINITY, rivals, a.NODE_LEVEL, a.HOST_PORT)
                self._add((c for other, c in listed if other == port), rule)

    def _availability(self, filter_row_of: Array, stack_cost: float) -> list[tuple[Array, Array]]:
        index = self._index
        # NOWHERE indexes the last, which is for a shape that we cannot judge.
        usable = np.array(
            [*(max(np.count_nonzero(row == 0), 1) for row in self._filters.infeasible), 0]
        )
        most = np.zeros(len(index.workloads), int)
        np.maximum.at(most, index.workload_of, usable[filter_row_of])
        replicas = np.array([len(workload.pods) for workload in index.workloads], int)
        classes = np.flatnonzero(((most > 0) & (replicas > 1))[index.workload_of])
        workloads = index.workload_of[classes]
        on_node = np.zeros(classes.size, a.RULE)
        on_node["kind"], on_node["set"], on_node["filter_failures"] = (
            a.REPLICAS_APART,
            workloads,
            a.GATHERS,
        )
        in_zone = on_node.copy()
        on_node["cost"], on_node["limit"] = (
            stack_cost,
            np.ceil(replicas[workloads] / most[workloads]),
        )
        in_zone["key"], in_zone["limit"] = a.ZONE_LEVEL, replicas[workloads]
        zoned = index.nodes.levels[a.ZONE_LEVEL].any()
        return [(classes, on_node), (classes, in_zone)][: 2 if zoned else 1]

    def _local_services(self) -> None:
        """With no traffic to name its clients, any pod of its namespace may be one."""
        index = self._index
        local = (item for item in index.snapshot.services.items() if item[1].node_local)
        for _, service in sorted(local):
            servers = self._sets.of(index.labels.select([service.namespace], service.selector))
            rule = Rule(a.PREFERRED_AFFINITY, servers, a.NODE_LEVEL, a.LOCAL_SERVICE)
            self._add(index.labels.spans.get(service.namespace, ()), rule)
