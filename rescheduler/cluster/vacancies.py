"""Vacancies: the places of a layout that a new revision has yet to fill, in the order to fill them.

It needs no model of the cluster. A ReplicaSet removes first the pod with the lowest deletion cost,
and then one that shares its node with the most siblings. So an old pod with a successor beside it
goes next, and spreads hold throughout.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from rescheduler.cluster.decoding.wire import label
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.records.podspec import PodSpec
from rescheduler.cluster.store.successions import Succession


class Vacancy(NamedTuple):
    """A place for one new pod, with the old pod that still stands there, if any."""

    node: str
    predecessor: Pod | None


def _cost(pod: Pod) -> int:
    return pod.rank or pod.deletion_cost


def _preferences(spec: PodSpec) -> object:
    """Returns what the scheduler scores nodes by, less the selectors, which may name a revision."""
    terms = [(each.topology_key, each.weight) for each in (*spec.affinity, *spec.anti_affinity)]
    spreads = [(each.topology_key, each.max_skew) for each in spec.spreads if not each.hard]
    return spec.preferred_nodes, terms, spreads


class Vacancies:
    """The vacancies of a succession, for the revision of the pod `new`."""

    def __init__(self, succession: Succession, new: Pod, nodes: Mapping[str, Node]) -> None:
        self._nodes, layout = nodes, succession.layout
        self._same_preferences = _preferences(new.spec) == _preferences(succession.spec)
        self._spreads = [each for each in new.spec.spreads if each.hard]
        self._known_domains: dict[str, list[str | None]] = {}
        self._in_domain = [Counter[str | None]() for _ in self._spreads]
        self._siblings = Counter[str]()
        filled, old = Counter[str](), defaultdict(list)
        for pod in sorted(succession.pods, key=lambda pod: (pod.serving, _cost(pod), pod.name)):
            if node := pod.node or ("" if pod.gated else pod.nominated):
                self._count(pod, node)
                if pod.owner == new.owner:
                    filled[node] += 1
                else:
                    old[node].append(pod)
        # How many pods of the new revision have no node yet, whether or not they exist.
        self.to_come = max(succession.replicas - filled.total(), 0)
        self._new = new
        self._open: list[Vacancy] = []
        for node, count in layout.items():
            free = max(count - filled[node], 0)
            standing = old[node][-free:] if free else []
            self._open += [Vacancy(node, pod) for pod in standing]
            self._open += [Vacancy(node, None)] * (free - len(standing))
        # The old pods whose place has gone to another node, and that are not yet marked to go.
        self._retired = [
            pod
            for node, pods in old.items()
            for pod in pods[: max(len(pods) - layout.get(node, 0), 0)]
            if pod.rank >= 0
        ]

    def _domains(self, node: str) -> list[str | None]:
        if node not in self._known_domains:
            labels = self._nodes[node].labels if node in self._nodes else frozenset()
            self._known_domains[node] = [label(labels, each.topology_key) for each in self._spreads]
        return self._known_domains[node]

    def _count(self, pod: Pod, node: str) -> None:
        self._siblings[node] += 1
        for spread, counts, domain in zip(
            self._spreads, self._in_domain, self._domains(node), strict=True
        ):
            counts[domain] += spread.selector.matches(pod.labels)

    def _removal_order(self, pod: Pod) -> tuple[int, int]:
        return _cost(pod), -self._siblings[pod.node]

    def _turn(self, vacancy: Vacancy) -> tuple[object, ...]:
        """A hard spread admits a pod to its emptiest domains, and a hole has room for certain."""
        pairs = zip(self._in_domain, self._domains(vacancy.node), strict=True)
        crowding = [counts[domain] for counts, domain in pairs]
        old = vacancy.predecessor
        return crowding, self._removal_order(old) if old else (), vacancy.node

    def in_order(self) -> list[Vacancy]:
        """Lists the vacancies, the one to fill next first."""
        return sorted(self._open, key=self._turn)

    def next_node(self) -> str:
        """Returns the node of the next vacancy that is safe to name with no model, or "".

        The scheduler still filters a nominated node, but does not score it against others.
        """
        for vacancy in self.in_order() if self._same_preferences else ():
            node = self._nodes.get(vacancy.node)
            if (
                node
                and not node.closed
                and all(t.effect != "PreferNoSchedule" for t in node.taints)
            ):
                return vacancy.node
        return ""

    def fill(self, node: str) -> Pod | None:
        """Sends a new pod to a node. Returns an old pod that should go next, and else would not."""
        vacancy = min(
            (each for each in self._open if each.node == node), key=self._turn, default=None
        )
        first = None
        if vacancy and vacancy.predecessor:
            standing = [each.predecessor for each in self._open if each.predecessor]
            least = min(map(self._removal_order, (*standing, *self._retired)))
            first = (
                vacancy.predecessor if self._removal_order(vacancy.predecessor) > least else None
            )
        elif self._retired:
            first = min(
                self._retired, key=lambda pod: self._domains(pod.node) != self._domains(node)
            )
            self._retired.remove(first)
        if vacancy:
            self._open.remove(vacancy)
        self._count(self._new, node)
        return None if first is None or first.costed else first
