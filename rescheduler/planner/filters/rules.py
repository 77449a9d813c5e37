"""Collects the rules that bind one pod's place to another's, for filters and costs alike."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from rescheduler.cluster.records.podspec import PodTerm, Spread
from rescheduler.config.policy import Policy
from rescheduler.planner.filters.node_filters import NodeFilters
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.term_sets import TermSets


class Constraint(NamedTuple):
    """A constraint in words, each of which reads on from "it", the pod."""

    mends: str
    breaks: str
    # The label by whose domains it goes, if any.
    topology_key: str = ""

    @classmethod
    def named(cls, name: str, topology_key: str = "") -> Self:
        """Makes one that is plainly mended and broken, from a name like "its node affinity"."""
        name += f" over {topology_key}" if topology_key else ""
        return cls(f"mends {name}", f"breaks {name}", topology_key)


class Rule(NamedTuple):
    """The fields of `arrays.RULE` that say what a rule is. Its counters are filled in later."""

    kind: int
    set: int
    key: int
    nodes: int = 0
    failure: int = 0
    tier: int = 0
    cost: float = 0.0
    limit: int = 0
    min_domains: int = 1
    domains: int = 0
    matches_itself: bool = False
    other_set: int = NOWHERE
    constraint: int = NOWHERE


def _declares(pod_class: PodClass) -> bool:
    spec = pod_class.spec
    return bool(spec.spreads or spec.anti_affinity or spec.affinity or spec.host_ports)


class Rules:
    """The rules of all pod classes, with the topology keys and the constraints that they name."""

    def __init__(self, filters: NodeFilters, policy: Policy, short_lived: Array) -> None:
        self.filters, self.policy, self.index = filters, policy, filters.index
        self.sets = self.index.sets
        # [C] bool: the classes that are no reason for another pod to move.
        self.short_lived = short_lived
        self._short_lived = set(np.flatnonzero(short_lived).tolist())
        self._lasting: dict[int, int] = {}
        # The rows of `Arrays.domain`. Labels that part the nodes alike share one.
        self.domains = list(self.index.nodes.levels)
        self._keys: dict[bytes, int] = {
            row.tobytes(): k for k, row in reversed(list(enumerate(self.domains)))
        }
        self._labels: dict[str, int] = {}
        # Each with its number.
        self.constraints: dict[Constraint, int] = {}
        self._terms = TermSets(self.index)
        self._spans: dict[tuple[int, int], int] = {}
        self._owners: list[int] = []
        self._listed: list[tuple[object, ...]] = []
        self._batches: list[tuple[Array, Array]] = []
        # The classes whose pods declare anything about other pods.
        declaring = np.flatnonzero(self.index.column(_declares, bool)).tolist()
        self.declaring = [(c, self.index.classes[c]) for c in declaring]

    def key(self, label: str) -> int:
        """Returns the topology key of a node label."""
        if label not in self._labels:
            self._labels[label] = self.key_of(self.index.nodes.domains(label))
        return self._labels[label]

    def key_of(self, domains: Array) -> int:
        """Returns the topology key that puts the nodes in these domains [N]."""
        labelled = domains != NOWHERE
        if np.unique(domains[labelled]).size == labelled.sum():
            domains = np.where(labelled, self.domains[a.NODE_LEVEL], np.int32(NOWHERE))
        if (key := self._keys.setdefault(domains.tobytes(), len(self.domains))) == len(
            self.domains
        ):
            self.domains.append(domains)
        return key

    def constraint(self, name: str, topology_key: str = "") -> int:
        """Returns the number of the constraint with this name."""
        named = Constraint.named(name, topology_key)
        return self.constraints.setdefault(named, len(self.constraints))

    def matched(self, namespace: str, term: PodTerm) -> int:
        """Returns the set of classes that a term of a pod in this namespace selects."""
        return self._terms.matched(namespace, term)

    def lasting(self, classes: int) -> int:
        """Returns a set of classes without the short-lived ones."""
        if classes == NOWHERE or not self._short_lived:
            return classes
        if classes not in self._lasting:
            self._lasting[classes] = self.sets.of({*self.sets.members(classes)} - self._short_lived)
        return self._lasting[classes]

    def add(self, classes: Iterable[int], rule: Rule) -> None:
        """Gives a rule to each of these classes."""
        self._owners += classes
        self._listed += [(*rule, 0, 0, False, False)] * (len(self._owners) - len(self._listed))

    def add_for_replicas(self, classes: Array, rule: Rule, **each: Array) -> None:
        """Gives these classes a rule about their own workloads, with some fields set for each."""
        batch = np.full(classes.size, np.array((*rule, 0, 0, False, False), a.RULE))
        for name, values in (each | {"set": self.index.workload_of[classes]}).items():
            batch[name] = values
        self._batches.append((classes, batch))

    def anchor(self, affinities: Iterable[tuple[int, Rule]], failure: int = 0) -> None:
        """Adds the other direction of these classes' ATTRACT rules, for the pods that they seek."""
        dependents: dict[Rule, list[int]] = defaultdict(list)
        for c, rule in affinities:
            dependents[rule].append(c)
        for rule, classes in dependents.items():
            # A dependent that matches its own term still needs one more pod beside itself.
            anchor = Rule(a.ANCHOR, rule.set, rule.key, 0, failure, rule.tier)._replace(
                limit=rule.matches_itself,
                other_set=self.sets.of(classes),
                constraint=self.constraint("another pod's affinity to it"),
            )
            self.add(self.sets.members(rule.set), anchor)

    def repel(self, hard: bool, failure: int = 0, tier: int = 0) -> None:
        """Adds the required or the preferred anti-affinities, in both directions."""
        # Terms that differ only in whom they exempt are a family, with the holders of each. A class
        # with two terms of one family pays for both, so its second goes into another.
        families: dict[tuple[int, str, int, int], dict[int, list[int]]] = defaultdict(dict)
        for c, pod_class in self.declaring:
            held: list[tuple[int, str, int]] = []
            for term in pod_class.spec.anti_affinity:
                if hard != bool(term.weight) and (hard or c not in self._short_lived):
                    whole, exempt = self._terms.as_difference(pod_class.namespace, term)
                    if not hard:
                        whole, exempt = self.lasting(whole), self.lasting(exempt)
                    family = whole, term.topology_key, term.weight
                    families[*family, held.count(family)].setdefault(exempt, []).append(c)
                    held.append(family)
        name = f"{'required' if hard else 'preferred'} anti-affinity"
        for (whole, label, weight, _), terms in families.items():
            if len(terms) == 1 and NOWHERE not in terms:
                [(exempt, classes)] = terms.items()
                whole = self.sets.of({*self.sets.members(whole)} - {*self.sets.members(exempt)})
                terms = {NOWHERE: classes}
            key, own = self.key(label), self.constraint(f"its {name}", label)
            rule = Rule(a.REPEL, whole, key, failure=failure, tier=tier or weight, constraint=own)
            for exempt, classes in terms.items():
                self.add(classes, rule._replace(other_set=exempt))
            holders = self.sets.of(chain(*terms.values()))
            if holders != whole or list(terms) != [NOWHERE]:
                theirs = self.constraint(f"another pod's {name}", label)
                self._repel_holders(rule._replace(set=holders, constraint=theirs), whole, terms)

    def _repel_holders(self, rule: Rule, matched: int, terms: dict[int, list[int]]) -> None:
        """Keeps the classes of a set from the holders of the terms that do not exempt them."""
        exempting: dict[int, tuple[int, ...]] = {}
        for exempt in terms:
            for c in self.sets.members(exempt) if exempt != NOWHERE else ():
                exempting[c] = (*exempting.get(c, ()), exempt)
        alike: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for c in self.sets.members(matched):
            alike[exempting.get(c, ())].append(c)
        for sets, classes in alike.items():
            if len(sets) < len(terms):
                harmless = (
                    self.sets.of(c for each in sets for c in terms[each]) if sets else NOWHERE
                )
                self.add(classes, rule._replace(other_set=harmless))

    def spreads(self, hard: bool) -> Iterator[tuple[int, PodClass, Spread, Rule]]:
        """Yields the hard or the soft spread constraints, each with its holder and SPREAD rule."""
        for c, pod_class in self.declaring:
            for spread in pod_class.spec.spreads:
                if spread.hard == hard:
                    yield c, pod_class, spread, self._spread(pod_class, spread)

    def _spread(self, pod_class: PodClass, spread: Spread) -> Rule:
        key, nodes = self.key(spread.topology_key), self.filters.counted(pod_class, spread)
        if (key, nodes) not in self._spans:
            present = np.bincount(self.domains[key][self.filters.node_sets[nodes]] + 1)
            self._spans[key, nodes] = int(np.count_nonzero(present[1:]))
        counted = self.matched(pod_class.namespace, PodTerm(spread.selector, (), None, "", 0))
        name = f"its {'hard' if spread.hard else 'soft'} topology spread"
        return Rule(
            a.SPREAD,
            # The scheduler counts no bound pod for an empty selector.
            counted if spread.selector.equal or spread.selector.expressions else self.sets.of(()),
            key,
            nodes,
            limit=spread.max_skew,
            min_domains=spread.min_domains,
            domains=self._spans[key, nodes],
            constraint=self.constraint(name, spread.topology_key),
        )

    def arrays(self) -> tuple[Array, Array]:
        """Returns each rule's class, and the rules, in the order of their classes."""
        parts = [(np.array(self._owners, int), np.array(self._listed, a.RULE)), *self._batches]
        owner = np.concatenate([owners for owners, _ in parts])
        rules = a.joined([rules for _, rules in parts])
        order = np.argsort(owner, kind="stable")
        order = order[self.filters.row_of[owner[order]] != NOWHERE]
        return owner[order], rules.take(order)
