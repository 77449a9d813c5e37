"""The one place that enforces limits on how many moves run, and when."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from datetime import datetime
from enum import Enum, auto
from itertools import chain
from zoneinfo import ZoneInfo

import numpy as np
from cronsim import CronSim

from rescheduler.cluster.notices import notice
from rescheduler.cluster.records.moves import Method, Move, timestamp
from rescheduler.cluster.store.snapshot import EVERYWHERE
from rescheduler.config.policy import BudgetConfig
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.eligibility.quotas import quota_use
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.model import Model
from rescheduler.planner.search.breakers import Breakers, tenant_of
from rescheduler.planner.search.candidates import find_candidates
from rescheduler.planner.state.pod_classes import replica_count
from rescheduler.planner.state.tenancy import EffectiveTenant
from rescheduler.planner.state.workloads import Workload

# Proposals wait for a person, so they have a limit of their own and leave the others free.
_PROPOSALS_PER_TENANT = 10


class _Kind(Enum):
    """What a limit is for. The moves of some triggers are free of some kinds."""

    # How often and when; how many moves meet in one place; how many run; the wait after a miss.
    # And `pauseWhen`, of which no move is free.
    PACE = auto()
    SPREAD = auto()
    LOAD = auto()
    MISS = auto()
    PAUSE = auto()


_Bar = tuple[_Kind, Refusal]


def _first(bars: Iterable[_Bar], waived: Collection[_Kind] = ()) -> Refusal | None:
    return next((refusal for kind, refusal in bars if kind not in waived), None)


def _used_up(budget: str) -> Refusal:
    return Refusal("budget", f"{budget} is used up")


def in_window(budgets: BudgetConfig, now: float) -> bool:
    """Returns whether one of `budgets.windows` is open, or none is configured."""
    zone = ZoneInfo(budgets.time_zone)
    for window in budgets.windows:
        since = datetime.fromtimestamp(now - window.duration, zone)
        opened = next(CronSim(window.schedule, since), None)
        if opened is not None and opened.timestamp() <= now:
            return True
    return not budgets.windows


def _idle(move: Move) -> bool:
    """Returns whether a Move waits for a person, or was checked and told to wait.

    It then takes nothing from the budgets that tenants share, since it may wait for long.
    """
    return move.proposed or (move.waiting and bool(move.status.message))


class Budgets:
    """What is left of each budget for moves that start together.

    With `starting`, approval has been given, so no move counts as a proposal.
    """

    def __init__(self, model: Model, *, starting: bool = False) -> None:
        self._model, self._starting = model, starting
        self._config = model.policy.budgets
        self._taken: Counter[Hashable] = Counter()
        index, history = model.index, model.history
        homes = model.arrays.pods["home"]
        on_node = np.bincount(homes[homes != NOWHERE], minlength=len(model.nodes))
        # A percentage of an empty node's pods must still let one arrive.
        limits = [self._config.per_node.of(max(n, 1)) for n in range(on_node.max(initial=0) + 1)]
        self._node_room = np.array(limits, int)[on_node]
        counts = index.column(replica_count, int) * (
            np.diff(index.workload_of, prepend=NOWHERE) > 0
        )
        before = [0, *np.cumsum(counts).tolist()]
        self._pods_in = Counter(
            {name: before[s.stop] - before[s.start] for name, s in index.labels.spans.items()}
        )
        self._concurrent = self._config.concurrent.of(before[-1])
        self._breakers = Breakers(model)
        # After a halt a surge is the safer trial. One that never comes about must not bar others.
        halts = (self._breakers.cluster, *self._breakers.tenants.values())
        on_trial = any(0 <= model.now - each < self._config.breaker.pause for each in halts)
        self._surging = self._able_to_surge() if on_trial else set()
        self._in_window = in_window(self._config, model.now)
        for move in history.within_the_hour(model.now):
            self._taken.update([] if move.urgent else ["hour", ("hour", tenant_of(model, move))])
        for move in index.snapshot.moves.values():
            if move.running or (move.waiting and not starting):
                spec = move.spec
                ends = (index.nodes.row_of.get(name) for name in (spec.origin, spec.target))
                nodes = [n for n in ends if n is not None]
                self._count(
                    move.namespace,
                    move.workload,
                    tenant_of(model, move),
                    nodes,
                    _idle(move),
                    move.urgent,
                )
                row = index.row(f"{move.namespace}/{spec.pod}")
                if row is not None and index.pod(row).uid == spec.pod_uid:
                    pod = index.snapshot.pods[index.pod(row).key]
                    if pod.alive and not pod.detached:
                        serving = not model.protections.running_moves[move.workload]
                        self._claim(row, spec.method, serving=serving)

    def _able_to_surge(self) -> set[str]:
        """Returns the tenants that have a surge which pays, and is not held back by a miss."""
        model = self._model
        gains = find_candidates(model, model.movable, False)["gain"]
        return {
            model.tenant(p).name
            for p in np.flatnonzero(model.movable & (gains > model.prices)).tolist()
            if not model.protections.no_surge[model.class_index(p)]
            if self.backoff_until(model.pod_class(p).workload) <= model.now
        }

    def backoff_until(self, workload: Workload) -> float:
        """Returns when a workload may move again after a miss of its own or of its namespace."""
        history = self._model.history
        return max(
            history.backoff_until(workload.key, self._config),
            history.namespace_backoff_until(workload.namespace, self._config),
        )

    def turns_taken(self, tenant: str) -> int:
        """Counts a tenant's moves of the last hour, and its proposals."""
        return self._taken["hour", tenant] + self._taken["proposed", tenant]

    def busy_nodes(self) -> Array:
        """Returns [N] bool: the nodes on which `budgets.perNode` is used up."""
        return np.asarray(self._node_room <= 0)

    def take(
        self, p: int, origin: int, target: int, method: Method, *, urgent: bool = False
    ) -> None:
        """Charges a move of pod `p` to every budget that it counts against."""
        pod_class, tenant = self._model.pod_class(p), self._model.tenant(p).name
        self._count(
            pod_class.namespace,
            pod_class.workload.key,
            tenant,
            [origin, target],
            self._waits(p),
            urgent,
        )
        self._claim(p, method)

    def keep_for(self, p: int) -> None:
        """Keeps one of the hour's moves for a pod that must wait, so that no later one takes it."""
        self._taken["kept"] += not self._waits(p)

    def of_group(self, size: int) -> Refusal | None:
        """Returns why a group may not begin, which is that the hour would leave it half done."""
        limit = self._config.per_hour
        if min(size, limit) <= self._left_of_hour():
            return None
        return Refusal("budget", f"budgets.perHour ({limit}) has no room for {size} linked moves")

    def _left_of_hour(self) -> int:
        """Counts the moves of `budgets.perHour` that are neither taken nor kept."""
        return self._config.per_hour - self._taken["hour"] - self._taken["kept"]

    def _waits(self, p: int) -> bool:
        """Returns whether a move of pod `p` would be a proposal that waits for approval."""
        return (
            self._model.tenant(p).mode != "auto"
            and self._model.policy.mode != "observe"
            and not self._starting
        )

    def _count(
        self,
        namespace: str,
        workload: str,
        tenant: str,
        nodes: list[int],
        proposed: bool,
        urgent: bool,
    ) -> None:
        self._taken["workload", workload] += 1
        if proposed:
            self._taken["proposed", tenant] += 1
        else:
            self._node_room[nodes] -= 1
            self._taken.update(["all", ("namespace", namespace), ("tenant", tenant)])
            self._taken.update([] if urgent else ["hour", ("hour", tenant)])

    def _claim(self, p: int, method: Method, *, serving: bool = True) -> None:
        """Takes what PodDisruptionBudgets and ResourceQuotas do not yet show as taken."""
        protections, c = self._model.protections, self._model.class_index(p)
        pod_class = self._model.pod_class(p)
        if method != "surge":
            self._taken.update(protections.pdbs[c])
            self._taken["evicted", pod_class.workload] += serving
        else:
            for quota in protections.quotas.covering(pod_class):
                for name, value in quota_use(pod_class.needs).items():
                    self._taken[quota, name] += value

    def shut(self, p: int) -> bool:
        """Returns whether a budget of 0 or `pauseWhen` rules out every move of pod `p`."""
        config = self._config
        limits = (config.concurrent, config.per_node, config.per_namespace, config.per_workload)
        own = self._model.tenant(p).spec.budget.concurrent
        pauses = self._model.index.snapshot.pauses
        paused = EVERYWHERE in pauses or self._model.pod_class(p).namespace in pauses
        return paused or own == 0 or not all(limit.of(1) for limit in limits)

    def halted(self) -> Refusal | None:
        """Returns why no move may start but those of drains, or None."""
        return _first(self._of_cluster())

    def _of_cluster(self) -> Iterator[_Bar]:
        budgets, now = self._config, self._model.now
        if pause := self._model.index.snapshot.pauses.get(EVERYWHERE):
            yield _Kind.PAUSE, Refusal("paused", pause)
        if not self._in_window:
            yield _Kind.PACE, Refusal("window", "no window of budgets.windows is open")
        if self._breakers.cluster > now:
            until = timestamp(self._breakers.cluster)
            halt = f"too many moves missed, so all are halted until {until}"
            yield _Kind.MISS, Refusal("breaker", halt)
        if self._breakers.cluster and self._taken["all"]:
            yield _Kind.MISS, Refusal("breaker", "after a halt, one trial move must succeed first")
        if self._taken["all"] >= self._concurrent:
            yield _Kind.LOAD, _used_up(f"budgets.concurrent ({budgets.concurrent})")
        if self._taken["hour"] >= budgets.per_hour:
            yield _Kind.PACE, _used_up(f"budgets.perHour ({budgets.per_hour})")
        elif self._left_of_hour() <= 0:
            kept = f"the rest of budgets.perHour ({budgets.per_hour}) is kept for earlier steps"
            yield _Kind.PACE, Refusal("budget", kept)

    def refusal(
        self, p: int, target: int, method: Method, *, urgent: bool = False
    ) -> Refusal | None:
        """Returns why the budgets do not let pod `p` move to a node now, or None."""
        crowded = self.of_node(target)
        at_target = [(_Kind.SPREAD, crowded)] if crowded else []
        bars = chain(self._of_cluster(), self._of_pod(p), at_target)
        return _first(bars, self._waived(p, method, urgent)) or next(self._claimed(p, method), None)

    def _waived(self, p: int, method: Method, urgent: bool) -> set[_Kind]:
        """Returns the kinds of limit that a move is free of."""
        model, departure = self._model, self._model.departures.get(p)
        waived = {_Kind.PACE} if urgent else set()
        if method != "surge" or not (urgent or departure) or self.shut(p):
            return waived
        if urgent:
            # The old pod serves on, so no node or namespace is the worse for many at once.
            waived.add(_Kind.SPREAD)
        if departure and departure.trigger.despite_misses:
            waived |= {_Kind.MISS, _Kind.PACE}
        assists = departure and departure.trigger.name == "drain-assist"
        if assists and notice(model.index.nodes.records[model.node(p)]) is not None:
            # Evictions would start all the replacements now, and so must we.
            waived.add(_Kind.LOAD)
        return waived

    def of_pod(self, p: int) -> Refusal | None:
        """Returns why the budgets do not let pod `p` move anywhere now, or None."""
        return _first(chain(self._of_cluster(), self._of_pod(p)), self._waived(p, "surge", False))

    def stalled(self, tenant: EffectiveTenant) -> bool:
        """Returns whether a tenant's moves must wait for much longer than other tenants' do."""
        own, taken = tenant.spec.budget, self._taken
        spent = own.per_hour is not None and taken["hour", tenant.name] >= own.per_hour
        unanswered = taken["proposed", tenant.name] >= _PROPOSALS_PER_TENANT
        halted = own.concurrent == 0 or tenant.name in self._breakers.tenants
        return spent or halted or (unanswered and self._model.policy.mode == "auto")

    def of_node(self, n: int) -> Refusal | None:
        """Returns why no move may start or end on a node now, or None."""
        if self._node_room[n] > 0:
            return None
        return Refusal("budget", f"budgets.perNode is used up on {self._model.nodes[n]}")

    def of_tenant(self, p: int) -> Refusal | None:
        """Returns why no pod of `p`'s tenant may move, or None."""
        return _first(self._of_tenant(p))

    def _of_tenant(self, p: int) -> Iterator[_Bar]:
        tenant, taken = self._model.tenant(p), self._taken
        own, tripped = tenant.spec.budget, self._breakers.tenants.get(tenant.name, 0.0)
        if tripped > self._model.now:
            until = f"so all are halted until {timestamp(tripped)}"
            halt = f"too many moves of tenant {tenant.name} missed, {until}"
            yield _Kind.MISS, Refusal("breaker", halt)
        if tripped and taken["tenant", tenant.name]:
            trial = "after a halt, one trial move of its tenant must succeed"
            yield _Kind.MISS, Refusal("breaker", trial)
        for kind, key, limit, name in (
            (_Kind.LOAD, "tenant", own.concurrent, "concurrent"),
            (_Kind.PACE, "hour", own.per_hour, "perHour"),
        ):
            if limit is not None and taken[key, tenant.name] >= limit:
                spent = f"budget.{name} of Tenant {tenant.name} is used up"
                yield kind, Refusal("tenant-budget", spent)
        if self._waits(p) and taken["proposed", tenant.name] >= _PROPOSALS_PER_TENANT:
            unanswered = f"{_PROPOSALS_PER_TENANT} proposals already await approval"
            yield _Kind.LOAD, Refusal("budget", unanswered)

    def of_namespace(self, p: int) -> Refusal | None:
        """Returns why no pod of `p`'s namespace may move, or None."""
        return _first(self._of_namespace(p))

    def _of_namespace(self, p: int) -> Iterator[_Bar]:
        namespace, history = self._model.pod_class(p).namespace, self._model.history
        if pause := self._model.index.snapshot.pauses.get(namespace):
            yield _Kind.PAUSE, Refusal("paused", pause)
        if (until := history.namespace_backoff_until(namespace, self._config)) > self._model.now:
            cause = history.refused_in[namespace][-1].status.message
            waits = f"namespace {namespace} waits until {timestamp(until)}"
            yield _Kind.MISS, Refusal("backoff", f"{waits}, since in its last move {cause}")
        limit = self._config.per_namespace.of(self._pods_in[namespace])
        if self._taken["namespace", namespace] >= limit:
            yield _Kind.SPREAD, _used_up(f"budgets.perNamespace ({limit})")

    def _of_pod(self, p: int) -> Iterator[_Bar]:
        model, budgets, workload = self._model, self._config, self._model.pod_class(p).workload
        if (until := model.history.backoff_until(workload.key, budgets)) > model.now:
            missed = f"its last move missed, so it waits until {timestamp(until)}"
            yield _Kind.MISS, Refusal("backoff", missed)
        if (until := model.history.cooldown_until(workload.key, budgets)) > model.now:
            rests = f"{workload.title} rests until {timestamp(until)}"
            yield _Kind.PACE, Refusal("cooldown", rests)
        limit = budgets.per_workload.of(len(workload.pods))
        if workload.traits.stable_names and self._taken["workload", workload.key]:
            yield _Kind.LOAD, Refusal("budget", f"another member of {workload.title} is moving")
        if self._taken["workload", workload.key] >= limit:
            yield _Kind.LOAD, _used_up(f"budgets.perWorkload ({limit})")
        yield from self._of_namespace(p)
        yield from self._of_tenant(p)
        if at_origin := self.of_node(model.node(p)):
            yield _Kind.PACE, at_origin

    def _unproven_eviction(self, p: int) -> Iterator[Refusal]:
        """Yields why earlier misses make an eviction, which cannot be undone, too great a risk."""
        model, tenant = self._model, self._model.tenant(p).name
        for key in sorted(model.history.unreplaced.get(model.pod_class(p).namespace, ())):
            short = model.index.workload(key)
            if short and short.controller and len(short.pods) < short.controller.replicas:
                yield Refusal("backoff", f"{short.title} still lacks the pod that we last evicted")
        for tripped, can_surge in (
            (self._breakers.cluster, bool(self._surging)),
            (self._breakers.tenants.get(tenant, 0.0), tenant in self._surging),
        ):
            if tripped and can_surge and model.now < tripped + self._config.breaker.pause:
                yield Refusal("breaker", "after a halt, the trial move is a surge")

    def _claimed(self, p: int, method: Method) -> Iterator[Refusal]:
        protections, c = self._model.protections, self._model.class_index(p)
        pod_class, taken = self._model.pod_class(p), self._taken
        if method != "surge":
            yield from self._unproven_eviction(p)
            for pdb in protections.pdbs[c]:
                if taken[pdb] >= pdb.allowed:
                    reason = f"other moves take all that PodDisruptionBudget {pdb.name} allows"
                    yield Refusal("disruption-budget", reason)
            staying = protections.facts.staying(pod_class.workload)
            if staying - taken["evicted", pod_class.workload] < 2 - pod_class.stoppable:
                yield Refusal("only-replica", "other moves leave it the only serving replica")
            return
        more = quota_use(pod_class.needs)
        for quota in protections.quotas.covering(pod_class):
            used = dict(quota.used)
            for name, hard in quota.hard:
                if more.get(name) and used.get(name, 0) + taken[quota, name] + more[name] > hard:
                    yield Refusal(
                        "quota", f"other moves take the room in ResourceQuota {quota.name}"
                    )
