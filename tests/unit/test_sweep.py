"""The sweep tries each pod on a few nodes, and must find what trying all of them finds."""

import json

import numpy as np
import pytest

from rescheduler.cluster.records.selectors import PREFERRED, REQUIRED
from rescheduler.cluster.well_known import ZONE
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.sweep import sweep
from rescheduler.planner.model import Model
from rescheduler.planner.search import candidates
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.state.history import History
from rescheduler.runtime import cores
from rescheduler.sandbox.objects import node
from tests.kit import cases as c
from tests.kit.large_cluster import LargeCluster
from tests.kit.planning import NOW, policy, snapshot
from tests.kit.random_clusters import random_case

RACK = "example.com/rack"


def widened(seed):
    """A random case with many more nodes, most of which hold none of a given shape's peers."""
    case, rng = random_case(seed), np.random.default_rng(seed)
    more = []
    for n in range(40):
        labels = {"disk": str(rng.choice(["ssd", "hdd"]))} | ({RACK: f"r{n % 7}"} if n % 5 else {})
        zone = f"z{n % 3}" if n % 11 else None
        taints = [c.TAINT] if n % 6 == 0 else []
        more += [node(f"m{n}", zone=zone, region="r0", labels=labels, taints=taints)]
        more += [c.ballast(f"m{n}", cpu=f"{rng.integers(4000)}m")]
    preference = {
        "weight": 50,
        "preference": {"matchExpressions": [{"key": RACK, "operator": "Exists"}]},
    }
    by_rack = json.loads(json.dumps(c.spreading("racked", hard=seed % 2 == 0)).replace(ZONE, RACK))
    near = {"topologyKey": RACK, "labelSelector": {"matchLabels": {"app": "racked"}}}
    for name, spec in (
        ("racked", by_rack),
        ("picky", {"affinity": {"nodeAffinity": {PREFERRED: [preference]}}}),
        ("clinging", {"affinity": {"podAffinity": {REQUIRED: [near]}}}),
    ):
        more.append(c.web([f"m{n}" for n in rng.integers(40, size=5)], name, spec=spec))
    taken = snapshot(case.objects, more, flows=case.flows, usage=case.usage)
    return Model(taken, case.policy, History(), NOW)


@pytest.fixture(scope="module")
def generated():
    cluster = LargeCluster(40)
    return snapshot(list(cluster.objects()), flows=cluster.flows())


def assert_agrees(model):
    simulation, arrays = Simulation(model), model.arrays
    found = simulation.find_candidates(model.judged, scored=True)
    assert model.judged.any()
    # Where each node is a group of its own, it looks at them all.
    groups = np.tile(arrays.every.astype(np.int32), (arrays.group_count.size, 1))
    apart = arrays.replace(node_groups=groups, group_count=groups[:, -1] + 1)
    full = found.copy()
    sweep(apart, np.flatnonzero(model.judged), False, full)
    for p in np.flatnonzero(model.judged).tolist():
        simulation.gains(p, scored=True)
        if (arrays.failures & simulation.settings["overloads"]).any():
            # Only nodes that would be worth a move are tested for that, so the rest may differ.
            assert max(found["merit"][p], 0) == pytest.approx(max(full["merit"][p], 0))
            continue
        for field in ("gain", "blocked", "relief", "broken"):
            assert found[field][p] == pytest.approx(full[field][p]), field
        if len(model.pod_class(p).pods) == 1:
            score = arrays.scores[a.SCORE, model.node(p)]
            assert found["score"][p] == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_it_finds_what_a_look_at_every_node_finds(seed):
    assert_agrees(widened(seed))


def test_and_does_so_in_a_generated_cluster(generated):
    assert_agrees(Model(generated, policy(), History(), NOW))


def test_neither_threads_nor_a_shortage_of_slots_change_a_finding(generated, monkeypatch):
    def found():
        model = Model(generated, policy(), History(), NOW)
        return Simulation(model).find_candidates(model.judged, scored=True), model.arrays

    plain, _ = found()
    monkeypatch.setattr(candidates, "_PAIRS_IN_A_BATCH", 300)
    monkeypatch.setattr(cores, "usable_cores", lambda: 3)
    monkeypatch.setattr(a, "_CHANNEL_BYTES", 0)
    monkeypatch.setattr(a, "_FEWEST_SLOTS", 2)
    strained, arrays = found()
    assert len(arrays.sums_of) == 2 < arrays.slot_of.size
    assert (plain == strained).all()


def test_each_replica_has_the_traffic_score_of_its_own_node(generated):
    model = Model(generated, policy(traffic={"weight": 1, "maxServerLoad": 0}), History(), NOW)
    simulation, scores = Simulation(model), model.arrays.scores
    found, compared = simulation.find_candidates(model.judged, scored=True), 0
    for p in np.flatnonzero(model.judged).tolist():
        simulation.gains(p, scored=True)
        if scores[a.TRAFFIC_SCORE].any():
            compared += 1
            assert found["score"][p] == pytest.approx(scores[a.SCORE, model.node(p)])
    assert compared > 500


def test_an_error_in_one_batch_of_the_sweep_is_not_taken_for_the_end_of_the_batches(monkeypatch):
    def failing(*_):
        raise IndexError("out of bounds")

    monkeypatch.setattr(candidates, "_PAIRS_IN_A_BATCH", 1)
    monkeypatch.setattr(candidates, "sweep", failing)
    model = Model(snapshot(c.lopsided(), c.web(), c.web(name="api")), policy(), History(), NOW)
    with pytest.raises(IndexError, match="out of bounds"):
        candidates.find_candidates(model, model.judged, False)
