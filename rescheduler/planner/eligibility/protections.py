"""Applies the protections of `checks.py` to each pod, and keeps the verdicts that still hold."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.well_known import DO_NOT_DISRUPT
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.checks import FOR_GOOD, FOR_NOW, Protection
from rescheduler.planner.eligibility.facts import Facts, Subject, min_ready
from rescheduler.planner.eligibility.groups import settled_at
from rescheduler.planner.eligibility.methods import may_evict, why_no_surge
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.pod_classes import PodClass


class Refusal(NamedTuple):
    """Why a pod may not move, as a code and a sentence."""

    # One of a fixed few, fit for a metric's label.
    code: str
    reason: str


class Lasting(Refusal):
    """A refusal of a pod that we judge, which neither time nor another move will lift."""

    __slots__ = ()


class Verdict(NamedTuple):
    """What the protections say of one pod class."""

    # The times between which it holds.
    since: float
    until: float
    permanent: Refusal | None
    no_surge: str
    may_evict: bool
    # The permanent refusal, or else a temporary one that applies to the whole class.
    refusal: Refusal | None
    pods: tuple[Refusal | None, ...]
    # A byte for each pod: see `held_for`.
    held: bytes


FREE, FOR_A_WHILE, FOR_EVER = range(3)


def held_for(refusal: Refusal | None) -> int:
    """Returns for how long a refusal, or none, holds its pod."""
    return FREE if refusal is None else FOR_EVER if type(refusal) is Lasting else FOR_A_WHILE


_YOUNG = Refusal("young", "it is younger than minPodAge")


class Protections:
    """The protections applied to a cluster: why each pod must stay, or how it may move."""

    def __init__(self, facts: Facts, policy: Policy, cache: PlanningCache) -> None:
        self.facts, self.policy = facts, policy
        self.pdbs, self.quotas = facts.pdbs, facts.quotas
        self.moving, self.running_moves = facts.moving, facts.running_moves
        verdicts = self._verdicts(cache)
        _, until, permanent, no_surge, evictable, refusals, pods, held = (
            zip(*verdicts, strict=True) if verdicts else [()] * len(Verdict._fields)
        )
        # For each class: why it cannot surge, or "".
        self.no_surge: Sequence[str] = no_surge
        # For each class: why it is never judged, and why all its pods stay, for good or for now.
        self.permanent_refusals: Sequence[Refusal | None] = permanent
        self.class_refusals: Sequence[Refusal | None] = refusals
        # Whether a pod could be evicted first, even if it can surge.
        self.may_evict: Sequence[bool] = evictable
        # For each pod, in the index's order: its refusal, and what `held_for` says of that.
        self.refusals: list[Refusal | None] = list(chain.from_iterable(pods))
        self.held = np.frombuffer(bytearray().join(held), np.int8)
        # When time alone will next change one of these, or the nodes that are avoided.
        self.until: float = min(until, default=math.inf)

    def _verdicts(self, cache: PlanningCache) -> list[Verdict]:
        """Returns each class's verdict, reusing the cached ones whose inputs are the same."""
        facts, now = self.facts, self.facts.now
        common = (self.policy, facts.common())
        before, known = cache.verdicts
        earlier = (known if before == common else {}).get
        kept: dict[PodClass, tuple[object, Verdict]] = {}
        pairs = zip(facts.index.classes, facts.inputs(), strict=True)
        for c, (pod_class, inputs) in enumerate(pairs):
            entry = earlier(pod_class)
            if not entry or entry[0] != inputs or not entry[1].since <= now < entry[1].until:
                entry = inputs, judge(facts.subject(self.policy, c))
            kept[pod_class] = entry
        cache.verdicts = common, kept
        return [verdict for _, verdict in kept.values()]


def judge(subject: Subject) -> Verdict:
    """Applies every protection to one pod class and to each of its pods."""
    pod_class, now, age = subject.pod_class, subject.facts.now, subject.policy.min_pod_age
    if permanent := _first(FOR_GOOD, subject):
        pods = (permanent,) * len(pod_class.pods)
        held = bytes([held_for(permanent)]) * len(pods)
        return Verdict(-math.inf, math.inf, permanent, "", False, permanent, pods, held)
    subject = subject._replace(no_surge=why_no_surge(subject))
    refusal, nodes = _first(FOR_NOW, subject), list(pod_class.homes)
    for i, placement in pod_class.in_transit:
        nodes[i] = placement.node
    facts = subject.facts
    by_hand = facts.placed_by_hand.get(pod_class.workload.key, {})
    # `_of_pod` has nothing against most pods, and this is quicker than asking it.
    special = (
        (facts.moving and not facts.moving.isdisjoint(pod.uid for pod in pod_class.pods))
        or not facts.special_nodes.isdisjoint(nodes)
        or "" in nodes
        or by_hand
    )
    refusals = tuple(
        (
            next(_of_pod(subject, pod, node), None)
            if special or pod.pin or pod.pinned_until or not pod.serving
            else None
        )
        or refusal
        or (_YOUNG if age and now < pod.created + age else None)
        for pod, node in zip(pod_class.pods, nodes, strict=True)
    )
    turns = [pod.created + age for pod in pod_class.pods if age]
    turns += [pod.pinned_until for pod in pod_class.pods if pod.pinned_until]
    turns += [*by_hand.values(), settled_at(subject)]
    if wait := min_ready(pod_class.workload):
        turns += [(pod.ready_since or 0) + wait for pod in pod_class.workload.pods]
    since = max((turn for turn in turns if turn <= now), default=-math.inf)
    until = min((turn for turn in turns if turn > now), default=math.inf)
    held = bytes(map(held_for, refusals)) if any(refusals) else bytes(len(refusals))
    return Verdict(
        since, until, None, subject.no_surge, may_evict(subject), refusal, refusals, held
    )


def all_holds(subject: Subject, pod: Pod) -> Iterator[Refusal]:
    """Yields every protection that holds one pod."""
    subject = subject._replace(no_surge=why_no_surge(subject))
    own = own_holds(subject, pod)
    first = [each for each in own if each is not _YOUNG]
    last = [each for each in own if each is _YOUNG]
    return chain(_all(FOR_GOOD, subject), first, _all(FOR_NOW, subject), last)


def own_holds(subject: Subject, pod: Pod) -> tuple[Refusal, ...]:
    """Returns the protections that hold one pod, and perhaps not the rest of its class."""
    facts, age = subject.facts, subject.policy.min_pod_age
    own = _of_pod(subject, pod, pod.node if pod.node in facts.snapshot.nodes else "")
    return (*own, _YOUNG) if age and facts.now < pod.created + age else tuple(own)


def _first(table: Iterable[Protection], subject: Subject) -> Refusal | None:
    return next(_all(table, subject), None)


def _all(table: Iterable[Protection], subject: Subject) -> Iterator[Refusal]:
    for code, check, lasting in table:
        if reason := check(subject):
            yield (Lasting if lasting else Refusal)(code, reason)


def _of_pod(subject: Subject, pod: Pod, node: str) -> Iterator[Refusal]:
    facts = subject.facts
    if pod.uid in facts.moving:
        yield Refusal("moving", "it is part of an open Move")
    if pod.pin:
        yield Lasting("pinned", f"it is pinned by {pod.pin}")
    if pod.pinned_until > facts.now:
        yield Refusal("pinned", f"it is pinned by {DO_NOT_DISRUPT}, whose duration has yet to end")
    if (until := facts.placed_by_hand.get(subject.workload.key, {}).get(pod.uid, 0)) > facts.now:
        yield Refusal(
            "requested", f"it was moved here on request, and stays until {timestamp(until)}"
        )
    if not node or not pod.serving:
        yield Refusal("not-ready", "it is not running and Ready")
    if node in facts.outside and not subject.scope.nodes.matches(facts.snapshot.nodes[node].labels):
        yield Lasting("out-of-scope", f"its node {node} is outside scope.nodeSelector")
    if node and (leaving := facts.snapshot.nodes[node].leaving):
        yield Refusal("node-leaving", f"its node {pod.node} {leaving}")
