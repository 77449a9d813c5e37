"""Counts the pods that may move, and those that each key of the config or an opt-in would free."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.cluster.well_known import EVICT
from rescheduler.config.policy import Policy, Scope
from rescheduler.config.values import Duration
from rescheduler.planner.eligibility.facts import Facts
from rescheduler.planner.eligibility.protections import Protections, judge
from rescheduler.planner.eligibility.scope import InScope
from rescheduler.planner.output.result import Freed, Movability
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.tenancy import Tenancy
from rescheduler.planner.state.traffic_graph import TrafficGraph
from rescheduler.planner.state.volumes import summarize_mounts


class _Change(NamedTuple):
    """A setting to try, as the config that has it, or as an opt-in of every pod."""

    setting: str
    policy: Policy
    opt_in: bool = False


def movability(snapshot: Snapshot, policy: Policy, now: float) -> Movability:
    """Returns what share of a cluster's pods may move, and what would free more.

    It searches for no move, and so needs no compiled kernel.
    """
    index, scope = ClusterIndex(snapshot), InScope(policy.scope)
    tenancy, graph = Tenancy(index, policy), TrafficGraph(index)
    facts = Facts(index, tenancy, graph, summarize_mounts(index), scope, now)
    return count_movable(Protections(facts, policy, PlanningCache()))


def count_movable(protections: Protections) -> Movability:
    """Counts the pods that no protection holds, and judges the others anew under each change."""
    facts, policy, first = protections.facts, protections.policy, protections.facts.index.first_pod
    pods, held = 0, {}
    for c, pod_class in enumerate(facts.index.classes):
        if not pod_class.platform:
            refusals = protections.refusals[first[c] : first[c + 1]]
            running = [i for i, pod in enumerate(pod_class.pods) if pod.node and pod.alive]
            pods += len(running)
            if staying := [i for i in running if refusals[i]]:
                held[c] = staying
    subjects = [facts.subject(policy, c) for c in held]
    schedulers = sorted({subject.foreign_scheduler for subject in subjects} - {""})
    freed = []
    for change in _changes(policy, schedulers):
        if change.opt_in or change.policy != policy:
            scope, count = InScope(change.policy.scope), 0
            for subject in subjects:
                evictable = subject.evictable or change.opt_in
                verdict = judge(
                    subject._replace(policy=change.policy, scope=scope, evictable=evictable)
                )
                count += sum(verdict.pods[i] is None for i in held[subject.c])
            freed += [Freed(change.setting, count)] if count else []
    movable = pods - sum(map(len, held.values()))
    share = round(movable / pods, 4) if pods else 0.0
    return Movability(pods, movable, share, sorted(freed, key=lambda each: -each.pods))


def _changes(policy: Policy, schedulers: list[str]) -> Iterator[_Change]:
    def allowing(**keys: object) -> Policy:
        return replace(policy, allow=replace(policy.allow, **keys))

    listed = policy.scope.scheduler_names
    names = (*listed, *schedulers)
    if policy.allow.local_storage is False:
        yield _Change("allow.localStorage left unset", allowing(local_storage=None))
    yield _Change("allow.emptyDir: always", allowing(empty_dir="always"))
    yield _Change("allow.localStorage: true", allowing(local_storage=True))
    yield _Change("allow.statefulSets: true", allowing(stateful_sets=True))
    yield _Change(f'{EVICT}: "true"', policy, opt_in=True)
    yield _Change("surge: true", replace(policy, surge=True))
    yield _Change("minReplicas: 1", replace(policy, min_replicas=1))
    yield _Change("minPodAge: 0s", replace(policy, min_pod_age=Duration(0)))
    unlimited = Scope(scheduler_names=listed, ignore_taints=policy.scope.ignore_taints)
    yield _Change("no limit under scope", replace(policy, scope=unlimited))
    yield _Change(
        f"scope.schedulerNames: [{', '.join(names)}]",
        replace(policy, scope=replace(policy.scope, scheduler_names=names)),
    )
