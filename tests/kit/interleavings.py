"""One Move's phases in a random order of events, crashes and delays.

The pods, their ReplicaSet and the scheduler are a few rules each, as the live tests show them to
behave. The phases see the pods through a cache that lags.
"""

import math
import random

from msgspec.structs import replace

from rescheduler.cluster.records.moves import timestamp
from rescheduler.moves import abort_conditions, methods
from rescheduler.moves.actions import Advance, Answer, Finish, Request, Verb, Verdict, Wait
from rescheduler.moves.memory import Memory
from rescheduler.moves.observation import Observation, to_give_up
from rescheduler.moves.orphans import may_stay_gated
from rescheduler.sandbox.objects import node
from tests.kit import cases as c
from tests.kit.planning import NOW, snapshot

TIMEOUT = 60.0
_WEB = c.web("a")
_BUILT = snapshot([node(name) for name in "abc"], _WEB, c.move(_WEB, phase="Steering"))
[_POD], [_MOVE], [_OWNER] = (t.values() for t in (_BUILT.pods, _BUILT.moves, _BUILT.replica_sets))
_MOVES = {
    method: replace(_MOVE, spec=replace(_MOVE.spec, method=method, pod="old", pod_uid="old"))
    for method in ("surge", "evict")
}
_STARTED = timestamp(NOW)
_DONE = Answer(Verdict.DONE)


class Harm(AssertionError):
    pass


class World:
    def __init__(self, seed, decide=methods.next_action):
        self.rng = rng = random.Random(seed)
        self._decide, self.now, self.nodes = decide, NOW, dict(_BUILT.nodes)
        method = rng.choice(("surge", "surge", "evict"))
        names = ["old", *(f"sibling{i}" for i in range(rng.randrange(method == "evict", 3)))]
        self.pods = {
            n: replace(_POD, name=n, uid=n, node="a" if n == "old" else "c") for n in names
        }
        self.owner, self.born = replace(_OWNER, replicas=len(names)), {}
        status = replace(_MOVE.status, started_at=_STARTED, siblings=tuple(names))
        self.move = replace(_MOVES[method], status=replace(status, replicas=len(names)))
        self.memory, self.probation = Memory(NOW, checked_at=NOW), rng.choice((0, 30))
        self.cache = self.pods, self.owner
        self.opt_out, self.stopping, self.refused, self.unanswered = "", False, set(), 0
        self.budget_refuses = self.stuck = self.starts_nothing = self.creates_nothing = False
        self.exists, self.due, self.troubles = True, NOW, []

    # The reconciler

    def reconcile(self):
        if not (self.exists and self.move.running):
            return
        pods, owner = self.cache
        status = self.move.status
        seen = Observation(
            self.move,
            pods.get("old"),
            pods.get(status.replacement),
            [p for p in pods.values() if p.uid != "old" and p.alive],
            owner,
            owner,
            self.nodes,
            "it was scaled down" if owner.replicas < status.replicas else "",
            self.opt_out,
            TIMEOUT,
            5.0,
            self.probation,
            self.stopping,
        )
        self.memory = self.memory.seeing(seen, self.now)
        if not isinstance(action := self._decide(seen, self.memory, self.now), Wait):
            named = seen.rests_on(methods.method_of(self.move).witnesses(seen))
            seen = seen.confirmed({uid: self.pods.get(uid) for _, uid in named})
            action = self._decide(seen, self.memory.seeing(seen, self.now), self.now)
        self.due = action.until if isinstance(action, Wait) else self.now
        match action:
            case Advance(phase, changes):
                self._write(phase=phase, **changes)
            case Finish(outcome, message, changes):
                self._write(phase=outcome, message=message, **changes)
            case Request():
                self.memory = self.memory.hearing(action, self._answer(*action), self.now)

    def _write(self, **changes):
        self.move = replace(self.move, status=replace(self.move.status, **changes))

    def _answer(self, verb, pod):
        if verb in self.refused:
            return Answer(Verdict.REFUSED, "a policy")
        if self.unanswered:
            self.unanswered -= 1
            if self.rng.random() < 0.5:
                self._carry_out(verb, pod)
            return Answer(Verdict.UNKNOWN)
        return self._carry_out(verb, pod)

    def _carry_out(self, verb, pod):
        if verb in (Verb.EVICT, Verb.TRY_EVICTION) and self.budget_refuses:
            return Answer(Verdict.BUDGET)
        if verb is Verb.TRY_REPLACEMENT and self.creates_nothing:
            return Answer(Verdict.REFUSED, "a policy")
        if verb in (Verb.PROBE, Verb.TRY_EVICTION, Verb.TRY_REPLACEMENT):
            return _DONE
        if pod.uid not in self.pods or not self.pods[pod.uid].alive:
            return Answer(Verdict.CHANGED)
        if verb in (Verb.EVICT, Verb.DETACH) and self.opt_out:
            raise Harm(f"{verb} of a pinned pod")
        if verb is Verb.EVICT:
            self._must_leave_one_serving([pod.uid], "an eviction")
            self.terminate(pod.uid)
        elif verb is Verb.DETACH:
            self.edit(pod.uid, owner=None, detached_from=_POD.owner)
        elif verb is Verb.REATTACH:
            self._reattach()
        elif verb is Verb.NOMINATE:
            self.edit(pod.uid, gated=False, nominated="b")
        else:
            self.edit(pod.uid, expendable=verb is Verb.GIVE_UP)
        return _DONE

    def _reattach(self):
        anyway = self._surplus()
        self.edit("old", owner=_POD.owner, detached_from=None)
        # A scale-down would have removed some whatever we did, as the ReplicaSet sees fit.
        if self.owner.replicas >= self.move.status.replicas and not anyway:
            self._must_leave_one_serving(self._surplus(), "a rollback")

    def _must_leave_one_serving(self, removed, how):
        up = {name for name, each in self.nodes.items() if each.ready}
        serving = {uid for uid, pod in self.pods.items() if pod.serving and pod.node in up}
        if serving and not serving - set(removed):
            raise Harm(f"{how} removes the last serving pod")

    def collect_orphans(self):
        running = self.move if self.exists and self.move.running else None
        for pod in self.pods.values():
            if pod.gated and not may_stay_gated(pod, self.now - self.born[pod.uid], running):
                self.edit(pod.uid, gated=False, move="")
        old = self.pods.get("old")
        if old and old.alive and old.detached and not running:
            new = [pod for pod in self.pods.values() if pod.uid in self.born and pod.alive]
            doomed = to_give_up(old, new[0] if new else None, self.nodes)
            for pod in (old, *new):
                self.edit(pod.uid, expendable=pod in doomed)
            self._reattach()

    # Kubernetes

    def edit(self, uid, **changes):
        self.pods = self.pods | {uid: replace(self.pods[uid], **changes)}

    def terminate(self, uid):
        self.edit(uid, terminating=True, stops_by=self.now + 30)

    def _owned(self):
        return [pod for pod in self.pods.values() if pod.owner and pod.alive]

    def _surplus(self):
        def rank(pod):
            return (
                bool(pod.node),
                pod.phase == "Running",
                pod.serving,
                not pod.expendable,
                -pod.created,
            )

        owned = self._owned()
        excess = len(owned) - self.owner.replicas
        return [pod.uid for pod in sorted(owned, key=rank)[:excess]] if excess > 0 else []

    def control(self):
        for uid in self._surplus():
            self.terminate(uid)
        if len(self._owned()) < self.owner.replicas and not self.creates_nothing:
            uid = f"new{len(self.born)}"
            steered = self.move.phase in ("Steering", "Replacing") and self.rng.random() < 0.9
            self.born[uid], mark = self.now, self.move.metadata.name if steered else ""
            new = replace(_POD, name=uid, uid=uid, node="", phase="Pending", ready_since=None)
            self.pods = self.pods | {uid: replace(new, created=self.now, gated=steered, move=mark)}

    def schedule(self):
        for pod in self.pods.values():
            if pod.alive and not pod.node and not pod.gated:
                fits = pod.nominated and not abort_conditions.of_node(self.nodes, "b")
                self.edit(pod.uid, node="b" if fits and self.rng.random() < 0.9 else "c")

    def run_pods(self):
        for pod in self.pods.values():
            up = pod.node in self.nodes and self.nodes[pod.node].ready
            if pod.terminating and not self.stuck and (up or not pod.node):
                self.pods = {uid: each for uid, each in self.pods.items() if uid != pod.uid}
            elif up and pod.phase == "Pending" and not (self.starts_nothing and pod.node == "b"):
                self.edit(pod.uid, phase="Running", ready_since=self.now)

    def sync(self):
        self.cache = self.pods, self.owner

    def tick(self):
        self.now += self.rng.choice((0.3, 0.3, 0.6, 2, 6, 25, 70))

    # Troubles

    def _some_pod(self):
        return self.rng.choice(list(self.pods) or [None])

    def _change_node(self, **changes):
        name = self.rng.choice("ab")
        if name in self.nodes:
            self.nodes[name] = replace(self.nodes[name], **changes)

    def node_dies(self):
        self._change_node(ready=False, leaving="is not Ready")

    def node_is_cordoned(self):
        self._change_node(leaving="is cordoned")

    def node_is_deleted(self):
        self.nodes.pop(self.rng.choice("ab"), None)

    def pod_fails(self):
        if uid := self._some_pod():
            self.edit(uid, ready_since=None, failing=self.rng.random() < 0.5)

    def pod_recovers(self):
        if (uid := self._some_pod()) and self.pods[uid].phase == "Running":
            self.edit(uid, ready_since=self.now, failing=False)

    def pod_is_rejected(self):
        if (uid := self._some_pod()) and self.pods[uid].node:
            self.edit(uid, phase="Failed", ready_since=None)

    def pod_is_deleted(self):
        if uid := self._some_pod():
            self.terminate(uid)

    def scaled(self):
        replicas, generation = self.rng.randrange(5), self.owner.generation + 1
        self.owner = replace(self.owner, replicas=replicas, generation=generation)

    def pinned(self):
        self.opt_out = "it was pinned"

    def leader_crashes(self):
        self.now += self.rng.choice((0, 4, 15, 100))
        self.memory, self.stopping = Memory(self.now, checked_at=None), False

    def leader_stops(self):
        self.stopping = True

    def move_is_deleted(self):
        self.exists = False

    def policy_refuses(self):
        self.refused ^= {self.rng.choice(list(Verb))}

    def answers_are_lost(self):
        self.unanswered = self.rng.randrange(1, 4)

    def switch_flips(self):
        name = self.rng.choice(("budget_refuses", "stuck", "starts_nothing", "creates_nothing"))
        setattr(self, name, not getattr(self, name))

    def run(self):
        """Plays the Move to its end, and raises Harm if it does any."""
        rng = self.rng
        # The phases take their first steps alone, so that the troubles strike at every depth.
        for _ in range(rng.randrange(9)):
            self.round()
        for _ in range(rng.randrange(1, 5)):
            self.troubles.append(trouble := rng.choice(_TROUBLES))
            trouble(self)
            for actor in rng.choices(_ACTORS, k=rng.randrange(8)):
                actor(self)
        for _ in range(1000):
            if not (self.exists and self.move.running):
                return self._check_leftovers()
            self.round()
        raise Harm(f"it does not end: {self.move.status}")

    def round(self):
        """Everybody has a turn. If none has anything to do, time passes until the next timer."""
        before = self.pods
        self.control(), self.schedule(), self.run_pods(), self.sync()
        self.reconcile()
        if self.pods is before and self.due > self.now:
            self.collect_orphans()
            # The reconciler also looks by the clock, for what no event or timer tells.
            self.now = self.due + 0.01 if self.due < math.inf else self.now + TIMEOUT

    def _check_leftovers(self):
        old = self.pods.get("old")
        excused = not self.exists or self.refused & {Verb.REATTACH, Verb.GIVE_UP, Verb.KEEP}
        if old and old.alive and old.detached and not excused:
            raise Harm(f"it ends with its pod detached: {self.move.status}")
        self.collect_orphans()
        if any(pod.alive and (pod.gated or pod.detached) for pod in self.pods.values()):
            raise Harm("a pod stays gated or detached")


_ACTORS = (
    *[World.reconcile] * 4,
    *[World.sync] * 2,
    *(World.control, World.schedule, World.run_pods, World.tick, World.collect_orphans),
)
_TROUBLES = (
    *[World.node_dies, World.pod_fails, World.leader_crashes, World.switch_flips] * 2,
    *(World.node_is_cordoned, World.node_is_deleted, World.pod_recovers, World.pod_is_rejected),
    *(World.pod_is_deleted, World.scaled, World.scaled, World.pinned, World.leader_stops),
    *(World.move_is_deleted, World.policy_refuses, World.answers_are_lost),
)


def calm(method="surge", probation=0):
    """A world in which nothing goes wrong by chance."""
    world = next(w for w in map(World, range(99)) if w.move.spec.method == method)
    world.rng.random, world.probation = lambda: 0.0, probation
    return world


def play(world, until=lambda world: False):
    while world.move.running and not until(world):
        world.round()
    return world.move
