"""A store and a memo that were kept up by events give the plan that fresh ones give."""

import json
import random
from collections import Counter
from copy import deepcopy

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding import sharing
from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.records.telemetry import Use
from rescheduler.cluster.store import limits
from rescheduler.cluster.store.tables import Store
from rescheduler.errors import UserError
from rescheduler.planner import cycle_outcome
from rescheduler.planner.model import Model
from rescheduler.planner.new_pods import precompute_choices
from rescheduler.planner.planning import plan_cycle
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History
from rescheduler.sandbox import objects as o
from tests.kit import cases as c
from tests.kit.detached import detach
from tests.kit.phrases import manifest
from tests.kit.planning import NOW, planned, policy, snapshot, traffic
from tests.kit.random_clusters import SPACES, random_case

AMBIENT, PRICE = {"istio.io/dataplane-mode": "ambient"}, well_known.HOURLY_PRICE


def _key(made):
    return made["kind"], made["metadata"].get("namespace"), made["metadata"]["name"]


class World:
    """Objects, and a store that hears of each change to them."""

    def __init__(self, seed):
        self.case, self.rng, self.store = random_case(seed), random.Random(seed), Store()
        self.tables = {kind.name: table for kind, table in self.store.tables.items()}
        self.objects, self.gone, self.now, self.usage = {}, [], NOW, self.case.usage
        self.flows = self.case.flows
        for made in self.case.objects:
            self.put(made)

    def put(self, made):
        self.objects[_key(made)] = made
        self.tables[made["kind"]].put(json.dumps(made).encode())

    def drop(self, made):
        self.gone.append(self.objects.pop(_key(made)))
        self.tables[made["kind"]].drop(json.dumps(made).encode())

    def any(self, *of):
        found = [made for made in self.objects.values() if not of or made["kind"] in of]
        return self.rng.choice(found) if found else None

    def patch(self, kind, patch):
        if made := self.any(kind):
            self.put(c.patched(made, kind, patch)[0])

    def measured(self):
        return {"traffic": traffic(*self.flows), "usage": self.usage}

    def relist(self):
        table = self.tables["Pod"]
        if lost := self.any("Pod"):
            self.gone.append(self.objects.pop(_key(lost)))
        table.begin()
        for made in c.pods_of(self.objects.values()):
            table.listed(json.dumps(made).encode())
        table.commit()

    def add_pod(self):
        made, name = deepcopy(self.any("Pod")), f"new-{self.rng.random()}"
        made["metadata"] |= {"name": name, "uid": name, "creationTimestamp": timestamp(self.now)}
        made["spec"]["nodeName"] = self.rng.choice(["", "n0", "n1", "extra"])
        self.put(made)

    def add_move(self):
        pod = self.any("Pod")
        if "ownerReferences" in pod["metadata"] and pod["spec"].get("nodeName"):
            kind = pod["metadata"]["ownerReferences"][0]["kind"].replace("ReplicaSet", "Deployment")
            head = {"kind": kind, "metadata": {"name": pod["metadata"]["labels"]["app"]}}
            phase = self.rng.choice(["Pending", "Replacing", "RollingBack", "Succeeded", "Missed"])
            self.put(c.move([head, pod], "n2", phase, ago=NOW - self.now))
            if phase == "Replacing" and kind == "Deployment":
                detached = deepcopy(pod)
                detach(detached, {"apiVersion": "apps/v1", **head})
                self.put(detached)

    def use(self):
        metadata = self.rng.choice(c.pods_of(self.objects.values(), self.gone))["metadata"]
        reading = Use(self.rng.randint(50, 2000), 1e9)
        self.usage = self.usage | {(metadata["namespace"], metadata["name"]): reading}

    def add_neighbour(self):
        """An autoscaler or a rival controller of some pod's workload."""
        metadata, rng = self.any("Pod")["metadata"], self.rng
        app = metadata.get("labels", {}).get("app", "none")
        kind = rng.choice([kinds.DAEMON_SET, kinds.JOB])
        made = rng.choice(
            [
                c.hpa(rng.choice([20, 95]), rng.randint(1, 3), name=app),
                c.patched(
                    c.vpa(rng.randint(1, 3)), kinds.VPA.name, {"spec": {"targetRef": {"name": app}}}
                )[0],
                c.controller(kind, "rival", {"app": app}, manualSelector=True),
            ]
        )
        made["metadata"]["namespace"] = metadata["namespace"]
        self.put(made)

    def change(self):
        rng, space = self.rng, self.rng.choice(SPACES)
        unready = {"conditions": [{"type": "Ready", "status": "False"}]}
        defaults = {"limits": [{"type": "Container", "defaultRequest": {"example.com/gpu": 1}}]}
        rng.choice(
            [
                lambda: self.drop(self.any()),
                lambda: self.drop(self.any("Node", "ReplicaSet", "Deployment", "Move", "Tenant")),
                lambda: self.gone and self.put(rng.choice(self.gone)),
                lambda: self.put(o.node("extra", zone="z0")),
                lambda: self.patch("Node", {"spec": {"unschedulable": rng.random() < 0.5}}),
                lambda: self.patch("Node", {"metadata": {"labels": {"disk": "ssd"}}}),
                lambda: self.patch("Pod", {"status": unready}),
                lambda: self.patch("Pod", {"status": {"phase": "Succeeded"}}),
                lambda: self.patch("Pod", {"status": {"nominatedNodeName": "extra"}}),
                lambda: self.patch("Pod", {"metadata": {"deletionTimestamp": o.CREATED}}),
                lambda: self.patch("Pod", {"metadata": {"labels": {"app": "app0"}}}),
                lambda: self.patch("Pod", {"metadata": {"creationTimestamp": timestamp(self.now)}}),
                lambda: self.patch("Deployment", {"spec": {"replicas": rng.randint(1, 3)}}),
                lambda: self.patch(
                    "Deployment", {"spec": {"minReadySeconds": self.now + 99 - 1577836800}}
                ),
                lambda: self.patch("ReplicaSet", {"metadata": {"uid": "made anew"}}),
                lambda: self.patch("Namespace", {"metadata": {"annotations": c.PIN}}),
                lambda: self.patch("Service", {"spec": {"internalTrafficPolicy": "Local"}}),
                lambda: self.patch("Service", {"spec": {"trafficDistribution": "PreferSameZone"}}),
                lambda: self.patch("Service", {"spec": {"selector": {"app": "app1"}}}),
                lambda: self.patch("Namespace", {"metadata": {"labels": AMBIENT}}),
                lambda: self.patch(
                    "Node", {"metadata": {"annotations": {PRICE: str(rng.random())}}}
                ),
                lambda: [self.put(each) for each in c.powerful(c.account(space))],
                lambda: self.patch("PodDisruptionBudget", {"metadata": {"generation": 2}}),
                lambda: self.patch("Tenant", {"spec": {"mode": "observe"}}),
                lambda: self.patch("Move", {"status": {"phase": "Cancelled"}}),
                lambda: self.put(c.tenant("greedy", namespaces=[space])),
                lambda: self.put(c.quota(space, {"pods": 5}, {"pods": rng.randint(4, 6)})),
                lambda: self.put(manifest(kinds.LIMIT_RANGE, "a", space, spec=defaults)),
                lambda: self.put(
                    c.network_policy(space, selector={well_known.TEMPLATE_HASH: "x"}, ingress=[])
                ),
                lambda: setattr(
                    self, "flows", rng.sample(self.case.flows, len(self.case.flows) // 2)
                ),
                lambda: setattr(self, "now", self.now + rng.choice([-100, 100, 400])),
                lambda: self.patch("Pod", {"metadata": {"annotations": c.OPT_IN}}),
                *(self.add_neighbour, self.add_neighbour, self.add_neighbour),
                *(self.relist, self.add_pod, self.add_move, self.add_move, self.use, self.use),
            ]
        )()


def decided(taken, rules, now, cache=None):
    made, multi_step, stays = plan_cycle(
        Model(taken, rules, History(taken.moves.values()), now, cache=cache)
    )
    listed = stays.listed()
    assert stays.counts() == Counter(each.code for each in listed)
    return made, multi_step, listed


@pytest.mark.parametrize("seed", range(25))
def test_a_store_kept_up_by_events_gives_the_plan_of_a_fresh_one(seed):
    world, cache = World(seed), PlanningCache()
    # The deep search adds only time here: it reads nothing but the model.
    rules = policy(allow={"statefulSets": True, "localStorage": True}, search={"effort": 0})
    for _ in range(20):
        for _ in range(world.rng.randint(1, 2)):
            world.change()
        shuffled = world.rng.sample(list(world.objects.values()), len(world.objects))
        kept, fresh = (
            world.store.snapshot(**world.measured()),
            snapshot(shuffled, **world.measured()),
        )
        assert decided(kept, rules, world.now, cache) == decided(fresh, rules, world.now)


def test_foreseeing_new_pods_leaves_no_trace_in_a_memo():
    steered = o.namespace("default", {well_known.STEER_NEW_PODS: "true"})
    taken, cache = snapshot(c.lopsided(), c.web("aa"), steered), PlanningCache()
    before = decided(taken, policy(), NOW, cache)
    assert (
        precompute_choices(taken, policy(), NOW, cache)
        == precompute_choices(taken, policy(), NOW)
        != {}
    )
    assert decided(taken, policy(), NOW, cache) == before


def test_only_the_workloads_that_changed_are_sorted_again():
    world, cache = World(0), PlanningCache()
    before = Model(world.store.snapshot(), policy(), History(), NOW, cache=cache).index.workloads
    world.patch("Pod", {"status": {"phase": "Pending"}})
    after = Model(world.store.snapshot(), policy(), History(), NOW, cache=cache).index.workloads
    assert len(set(after) - set(before)) == 1 < len(after)


def test_an_event_that_changes_nothing_of_ours_is_dropped():
    world = World(0)
    version, pods = world.store.version, world.store.snapshot().pods
    world.patch("Pod", {"metadata": {"resourceVersion": "9"}, "status": {"podIP": "10.9.9.9"}})
    assert world.store.version == version
    assert world.store.snapshot().pods is pods


@pytest.mark.parametrize("wait", ["young", "cooldown", "backoff", "hour"])
def test_an_outcome_holds_until_the_wait_is_over(wait):
    web, rules = c.web(), policy(budgets={"perHour": 1 if wait == "hour" else 9})
    objects = {
        "young": c.patched(web, "Pod", {"metadata": {"creationTimestamp": timestamp(NOW)}}),
        "cooldown": [web, c.move(web, phase="Succeeded", **{"from": "c"})],
        "backoff": [web, c.move(web, phase="Missed")],
        "hour": [web, c.move(c.web(name="other"), phase="Succeeded")],
    }[wait]
    taken = snapshot(c.lopsided(), objects)

    def at(now):
        return cycle_outcome(taken, rules, History(taken.moves.values()), now, PlanningCache())

    now = NOW
    while not (result := at(now)).plan.moves:
        assert at(result.until - 0.01).plan == result.plan
        now = result.until
    assert NOW < now <= NOW + 3600


def test_a_shared_value_is_let_go_with_its_last_holder():
    held = sharing.shared(("held", str(NOW)))
    for n in range(20_000):
        sharing.shared_set(frozenset({("passing", n)}))
    assert sharing.shared(("held", str(NOW))) is held
    assert ("passing", 0) not in sharing._pool.values


@pytest.mark.parametrize("kind", [kinds.NODE, kinds.POD])
def test_a_cluster_past_the_limit_is_refused(monkeypatch, kind):
    objects = c.lopsided(), c.web()
    taken = snapshot(objects)
    monkeypatch.setitem(limits.MOST, kind, 2)
    assert planned(objects).moves
    monkeypatch.setitem(limits.MOST, kind, 1)
    for load in (lambda: snapshot(objects), lambda: Model(taken, policy(), History(), NOW)):
        with pytest.raises(UserError, match=f"more than 1 {kind.plural}"):
            load()
