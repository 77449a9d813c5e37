"""The filters that depend on other pods. A hard constraint that is broken also costs a MUST."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rescheduler.cluster.records.podspec import PodTerm, Port
from rescheduler.planner.filters.node_filters import asks_for_spot
from rescheduler.planner.filters.rules import Rule, Rules
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.tiers import MUST
from rescheduler.planner.state.passing import is_placeholder
from rescheduler.planner.state.pod_classes import replica_count


def _clash(one: Port, other: Port) -> bool:
    return one.host_ip == other.host_ip or "0.0.0.0" in (one.host_ip, other.host_ip)


def host_ports(rules: Rules, bit: int) -> None:
    """Fails a node on which another pod has the same host port."""
    users: dict[tuple[int, str], list[tuple[Port, int]]] = defaultdict(list)
    for c, pod_class in rules.declaring:
        for port in pod_class.spec.host_ports:
            users[port.host_port, port.protocol].append((port, c))
    for listed in users.values():
        for port in dict.fromkeys(port for port, _ in listed):
            rivals = rules.sets.of(c for other, c in listed if _clash(port, other))
            rule = Rule(a.REPEL, rivals, a.NODE_LEVEL, failure=bit)
            rules.add((c for other, c in listed if other == port), rule)


def _required_affinities(rules: Rules) -> Iterator[tuple[int, Rule]]:
    for c, pod_class in rules.declaring:
        if not (terms := [term for term in pod_class.spec.affinity if not term.weight]):
            continue
        # The scheduler counts only pods that match all of the required terms.
        matches = (rules.sets.members(rules.matched(pod_class.namespace, term)) for term in terms)
        peers = set.intersection(*map(set, matches))
        # A peer on a node with any of the keys means that this is not the first pod.
        keyed = rules.filters.node_set(rules.index.nodes.having_any(t.topology_key for t in terms))
        for label in (term.topology_key for term in terms):
            rule = Rule(a.ATTRACT, rules.sets.of(peers), rules.key(label), keyed, tier=MUST)
            name = rules.constraint("its required pod affinity", label)
            yield c, rule._replace(matches_itself=c in peers, constraint=name)


def required_affinity(rules: Rules, bit: int) -> None:
    """Fails a domain that holds none of the pods that a pod requires."""
    for c, rule in _required_affinities(rules):
        rules.add([c], rule._replace(failure=bit))


def anchors(rules: Rules, bit: int) -> None:
    """Keeps a pod in its domain while it is the last there that another pod requires."""
    rules.anchor(_required_affinities(rules), bit)


def required_anti_affinity(rules: Rules, bit: int) -> None:
    """Fails a domain that holds a pod that this one must avoid, or that must avoid it."""
    rules.repel(hard=True, failure=bit, tier=MUST)


def hard_spread(rules: Rules, bit: int) -> None:
    """Fails a domain as the scheduler does for a DoNotSchedule spread constraint."""
    costs: dict[Rule, None] = {}
    for c, pod_class, spread, rule in rules.spreads(hard=True):
        if not rules.short_lived[c]:
            costs[rule._replace(set=rules.lasting(rule.set), failure=bit, tier=MUST)] = None
        itself = spread.selector.matches(pod_class.labels)
        rules.add([c], rule._replace(kind=a.SPREAD_FILTER, failure=bit, matches_itself=itself))
        if not spread.selector.equal and not spread.selector.expressions:
            # For an empty selector the scheduler still counts the pods nominated to the node.
            everyone = rules.matched(pod_class.namespace, PodTerm(spread.selector, (), None, "", 0))
            nominees = rules.sets.of(
                other
                for other in rules.sets.members(everyone)
                if any(pod.nominated and not pod.node for pod in rules.index.classes[other].pods)
            )
            rules.add([c], Rule(a.REPEL, nominees, a.NODE_LEVEL, failure=bit))
    for rule in costs:
        rules.add(rules.sets.members(rule.set), rule)


def local_services(rules: Rules, bit: int) -> None:
    """Keeps pods beside an endpoint of a node-local Service, if no traffic names its clients."""
    index = rules.index
    if index.snapshot.traffic.state == "fresh":
        return
    local = (item for item in index.snapshot.services.items() if item[1].node_local)
    for _, service in sorted(local):
        servers = rules.sets.of(index.labels.select([service.namespace], service.selector))
        rule = Rule(a.KEEP_NEAR, servers, a.NODE_LEVEL, failure=bit)
        rules.add(index.labels.spans.get(service.namespace, ()), rule)


def replicated(rules: Rules) -> tuple[Array, Array]:
    """Returns the classes whose replicas are kept apart, and how many replicas each one's has."""
    replicas = rules.index.column(replica_count, int)
    apart = (replicas > 1) & (rules.filters.row_of != NOWHERE)
    apart &= ~rules.index.column(is_placeholder, bool)
    classes = np.flatnonzero(apart & (not rules.policy.allow.gathering))
    return classes, replicas[classes]


def last_dependable(rules: Rules, bit: int) -> None:
    """Fails the spot nodes for a workload's last replica on any other, unless it asks for them."""
    filters, spot = rules.filters, rules.index.nodes.spot
    if spot.any() and not spot.all():
        wary = [not asks_for_spot(filters, pod_class.spec) for pod_class, _ in filters.examples]
        classes = np.flatnonzero(np.array([*wary, False])[filters.row_of])
        key = rules.key_of(np.where(spot, NOWHERE, 0).astype(np.int32))
        rules.add_for_replicas(classes, Rule(a.KEEP_ONE, NOWHERE, key, failure=bit))


def gathering(rules: Rules, bit: int) -> None:
    """Fails the node, and the zone, that holds all of a pod's other replicas."""
    classes, _ = replicated(rules)
    for level in (a.NODE_LEVEL, a.ZONE_LEVEL):
        if rules.domains[level].any():
            rules.add_for_replicas(classes, Rule(a.GATHER, NOWHERE, level, failure=bit))
