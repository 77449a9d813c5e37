"""Chooses nodes for the pods of rollouts and scale-outs, whose restart happens anyway.

Each pod that is still to come stands in the model on a vacancy of its workload's layout. A stand-in
then moves wherever it gains by itself, at next to no price, and that changes the layout. So no gain
rests on another workload's rollout, which may never come.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.cluster.store.successions import Redirect, Succession
from rescheduler.cluster.vacancies import Vacancies, Vacancy
from rescheduler.config.policy import Policy
from rescheduler.config.scope import effective_mode
from rescheduler.planner.eligibility.protections import Lasting
from rescheduler.planner.filters.table import SCHEDULER_FILTERS, bits
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.kernels.state import place
from rescheduler.planner.locality import crossing_bytes
from rescheduler.planner.model import Model
from rescheduler.planner.new_pods import choose, with_nominated
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.search.targets import near_best, need_of
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History

# What a pod must gain to leave the node that it would inherit, so that noise reshuffles nothing.
FREE_PRICE = 0.05
# Traffic counts so many times more, up to this share of the pod's price.
_TRAFFIC_LEAD, _MOST_LEAD = 3.0, 0.5
_MOST_PASSES = 3
# With these refusals the model cannot be trusted to know better, so pods only inherit.
_IN_DOUBT = {"set-aside", "tenant-conflict", "stale-traffic"}
# A node that fails one of these is not inherited.
_UNFIT = SCHEDULER_FILTERS | bits(
    lambda each: each.code in ("crashing-node", "failed-node", "maintenance")
)
_UNFIT_BUT_FOR_SPREAD = _UNFIT & ~bits(lambda each: each.code == "topology-spread")
# For each gated pod, so many vacancies are tried, and beyond the gated pods so many more are added.
_MOST_TRIED, _MOST_ADDED = 8, 32


class Guidance(NamedTuple):
    """What the model says of some successions."""

    # By a gated pod's key: its node, or "" to leave it to the scheduler.
    nodes: dict[str, str]
    redirects: list[Redirect]
    # The workloads whose pods we would never move, and so do not steer.
    left_alone: list[str]


class _StandIn(NamedTuple):
    """The row of a pod to come, the node of its vacancy, and the row of the old pod there."""

    row: int
    node: int
    predecessor: int = NOWHERE


class _Coming(NamedTuple):
    """The pods that a succession has yet to place. The first of them stand on its vacancies."""

    succession: Succession
    pods: list[Pod]
    vacancies: list[Vacancy]


def guide_successors(
    snapshot: Snapshot,
    policy: Policy,
    now: float,
    successions: Sequence[Succession],
    gated: Collection[str],
    cache: PlanningCache | None = None,
) -> Guidance:
    """Revises the layouts of some successions, and chooses nodes for their `gated` pods."""
    coming = [found for each in successions if (found := _coming(snapshot, each, now))]
    new = {pod.key: pod for each in coming for pod in each.pods}
    if not new:
        return Guidance({}, [], [])
    snapshot = with_nominated(snapshot, new).with_pods(new.values())
    # The model takes a new pod's older revisions to be on their way out, even with none to come.
    newest = {pod.key for each in successions if (pod := each.newest)}
    simulation = Simulation(Model(snapshot, policy, History(), now, newest | new.keys(), cache))
    guides = [_Guide(simulation, each) for each in coming if _is_modelled(simulation, each)]
    for _ in range(_MOST_PASSES):
        if not sum(guide.improve() for guide in guides):
            break
    nodes: dict[str, str] = {}
    for guide in guides:
        nodes |= guide.settle([pod.key for pod in guide.pods if pod.key in gated])
    redirects = [change for guide in guides for change in guide.redirects]
    return Guidance(nodes, redirects, [each.workload for each in guides if each.is_protected])


def _coming(snapshot: Snapshot, succession: Succession, now: float) -> _Coming | None:
    """Returns a succession's gated pods, and copies of its newest for those yet to be created.

    They are bound and Ready, so that even levels and the like are those of the finished rollout.
    """
    if (newest := succession.newest) is None:
        return None
    vacancies = Vacancies(succession, newest, snapshot.nodes)
    pods = [pod for pod in succession.pods if pod.gated and pod.owner == newest.owner]
    places = [each for each in vacancies.in_order() if each.node in snapshot.nodes]
    # A tenant may ask for any number of replicas.
    count = min(vacancies.to_come, len(places) + len(pods) + _MOST_ADDED)
    unborn = replace(newest, node="", nominated="", edited=False)
    pods += (
        replace(unborn, name=f"{newest.name}+{i}", uid=f"{newest.uid}+{i}")
        for i in range(count - len(pods))
    )
    del places[len(pods) :]
    for i, each in enumerate(places):
        pods[i] = replace(pods[i], node=each.node, phase="Running", started=now, ready_since=now)
    return _Coming(succession, pods, places) if pods else None


def _is_modelled(simulation: Simulation, coming: _Coming) -> bool:
    """It is not while the snapshot lacks the new ReplicaSet, which ties a pod to its workload."""
    p = simulation.model.index.row(coming.pods[0].key)
    return (
        p is not None and simulation.model.pod_class(p).workload.key == coming.succession.workload
    )


class _Guide:
    """One succession in the model. Each pod to come stands on a vacancy, for its old pod."""

    def __init__(self, simulation: Simulation, coming: _Coming) -> None:
        succession, self.pods, vacancies = coming
        self._simulation, self._model = simulation, simulation.model
        self.workload = succession.workload
        self.redirects: list[Redirect] = []
        model, index = self._model, self._model.index
        workload = index.workload(self.workload)
        assert workload is not None
        self._workload = workload
        row_of = {index.pod(p).uid: p for p in index.rows_of(workload)}
        rows = [row_of[pod.uid] for pod in self.pods]
        self._stand_ins = [
            _StandIn(p, model.node(p), row_of.get(old.uid, NOWHERE) if old else NOWHERE)
            for p, (_, old) in zip(rows, vacancies, strict=False)
        ]
        self._extra = rows[len(self._stand_ins) :]
        for each in self._stand_ins:
            self._stand(each)
        c = model.class_index(rows[0])
        simulation.recount(model.graph.peer_of[c], succession.replicas)
        refusal = model.protections.class_refusals[c]
        self.is_protected = (
            bool(model.protections.permanent_refusals[c]) or type(refusal) is Lasting
        )
        self._may_decide = (
            not self.is_protected
            and not (refusal and refusal.code in _IN_DOUBT)
            and index.snapshot.profiles.state == "read"
            and effective_mode(index.snapshot, model.policy.mode, workload.namespace) == "auto"
        )
        classes, own = model.arrays.classes, model.arrays.pods["pod_class"][rows]
        surges = any(each.predecessor != NOWHERE for each in self._stand_ins)
        classes["overlap"][own] = a.RUNNING if surges else a.GONE
        classes["may_evict_first"][own] = False
        self._most_lead = _MOST_LEAD * float(model.prices[rows[0]])
        classes["price"][own] = model.prices[rows] = FREE_PRICE

    def _stand(self, each: _StandIn) -> None:
        place(self._model.arrays, each.row, each.node, NOWHERE)
        if each.predecessor != NOWHERE:
            place(self._model.arrays, each.predecessor, NOWHERE, NOWHERE)

    def _lift(self, each: _StandIn) -> None:
        """Takes a stand-in off its node, and gives its old pod the room back."""
        place(self._model.arrays, each.row, NOWHERE, NOWHERE)
        if each.predecessor != NOWHERE:
            place(self._model.arrays, each.predecessor, NOWHERE, each.node)

    def improve(self) -> int:
        """Moves each of the next stand-ins that gains by itself, and returns how many did."""
        model, before = self._model, len(self.redirects)
        for each in self._stand_ins[:_MOST_ADDED] if self._may_decide else ():
            if model.nodes[each.node] not in model.facts.outside and (step := self._better(each)):
                crossing = crossing_bytes(model, self._workload).zones
                self._lift(each)
                self._stand(moved := _StandIn(each.row, step.target))
                saved = crossing - crossing_bytes(model, self._workload).zones
                self._stand_ins.remove(each)
                self._stand_ins.insert(0, moved)
                self._redirect(each.node, step.target, step.gain, saved)
        return len(self.redirects) - before

    def _better(self, each: _StandIn) -> SimulatedMove | None:
        """Returns a stand-in's best move, if that is better than to inherit.

        A plan brings peers together on a full node by a swap, and one rollout can make only half of
        that. So traffic counts for more here, and any pod's later restart evens out the load. It is
        never by so much that a Move would pay to undo it.
        """
        simulation, arrays = self._simulation, self._model.arrays
        gains = simulation.gains(each.row)
        traffic = arrays.costs[a.CREDIT] - arrays.costs[a.CREDIT, each.node]
        lead = (_TRAFFIC_LEAD * traffic).clip(-self._most_lead, self._most_lead)
        tiers = arrays.tiers[a.TIER_GAIN]
        merits = np.where(arrays.failures == 0, gains + lead * (tiers == 0), 0)
        if (best := merits.max()) <= FREE_PRICE:
            return None
        near = near_best(simulation, each.row, among=merits >= max(best - FREE_PRICE, FREE_PRICE))
        steps = (simulation.evaluate(each.row, int(n)) for n in near[:_MOST_TRIED])
        return next((step for step in steps if not simulation.forbids(step, step.tier)), None)

    def _redirect(self, origin: int, target: int, gain: float = 0.0, saved: float = 0.0) -> None:
        names = ("" if n == NOWHERE else self._model.nodes[n] for n in (origin, target))
        self.redirects.append(Redirect(self.workload, next(names), next(names), gain, saved))

    def settle(self, gated: list[str]) -> dict[str, str]:
        """Returns nodes for the gated pods, on which they fit beside the old pods that are left."""
        if self.is_protected:
            return dict.fromkeys(gated, "")
        for p in self._extra[: len(gated) + _MOST_ADDED] if self._may_decide else ():
            if choose(self._simulation, p):
                self._stand_ins.append(_StandIn(p, self._model.node(p)))
                self._redirect(NOWHERE, self._model.node(p))
        return dict(zip(gated, self._nodes(), strict=False))

    def _nodes(self) -> Iterator[str]:
        while self._stand_ins:
            tried = sorted(self._stand_ins[:_MOST_TRIED], key=self._room_for_both)
            fitting = next(filter(self._fits, tried), None)
            self._stand_ins.remove(fitting or tried[0])
            yield self._model.nodes[fitting.node] if fitting else self._elsewhere(tried[0])
        while True:
            yield ""

    def _room_for_both(self, each: _StandIn) -> float:
        """Returns how many more such pods would fit beside an old pod. A hole comes before all.

        The tightest node goes first while it has room, since other rollouts will want that too.
        """
        need, free = need_of(self._simulation, each.row), self._model.arrays.free[:, each.node]
        room = (free[need > 0] / need[need > 0]).min()
        return -math.inf if each.predecessor == NOWHERE else float(room)

    def _fits(self, each: _StandIn) -> bool:
        """Returns whether a pod fits on its vacancy beside the old one, and if so leaves it."""
        self._lift(each)
        self._simulation.gains(each.row)
        fits = not self._model.arrays.failures[each.node] & _UNFIT
        place(self._model.arrays, each.row, each.node, NOWHERE)
        if not fits:
            self._stand(each)
        return fits

    def _elsewhere(self, each: _StandIn) -> str:
        """Sends a pod to the best other node. Its vacancy is then a hole for a later pod to take.

        Where no node is sure to fit, the vacancy is named after all. The scheduler knows better
        what a spread allows while old pods stand.
        """
        self._lift(each)
        if self._may_decide and choose(self._simulation, each.row):
            self._redirect(each.node, self._model.node(each.row))
        else:
            self._simulation.gains(each.row)
            if self._model.arrays.failures[each.node] & _UNFIT_BUT_FOR_SPREAD:
                return ""
            place(self._model.arrays, each.row, each.node, NOWHERE)
        return self._model.nodes[self._model.node(each.row)]
