"""The short cuts for hard shapes of cluster give what the long way gives, and grow as promised."""

import random

import numpy as np
import pytest

from rescheduler.cluster.records.selectors import PREFERRED, REQUIRED
from rescheduler.cluster.well_known import HOSTNAME, ZONE
from rescheduler.planner import History, PlanningCache, cycle_outcome
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.locality import endpoint_loads
from rescheduler.planner.model import Model
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.state.term_sets import TermSets
from rescheduler.sandbox import objects as o
from tests.kit import shapes
from tests.kit.planning import NOW, policy, snapshot


def model_of(shape, nodes):
    made = shapes.Shape(nodes, shape)
    return Model(made.snapshot(), made.policy(), History(), NOW)


@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_each_shape_has_a_cycle_with_moves(shape):
    made = shapes.Shape(20, shape)
    made.config["search"] = {"effort": 0}
    assert cycle_outcome(made.snapshot(), made.policy(), History(), NOW, PlanningCache()).plan.moves


@pytest.mark.parametrize("shape", [shapes.all_avoid_all, shapes.namespaces_avoid_each_other])
def test_avoiding_all_others_takes_no_more_than_linear_room(shape):
    small, large = (model_of(shape, nodes).arrays for nodes in (30, 90))
    for name in ("rules", "class_counters", "set_classes", "cells"):
        assert getattr(large, name).size <= 4 * getattr(small, name).size, name


def avoiding(rng, name, space):
    def other_than(key, *values):
        return {"matchExpressions": [{"key": key, "operator": "NotIn", "values": values}]}

    def term():
        pods = rng.choice([other_than("app", name), other_than("app", name, "w0"), {}])
        spaces = rng.choice([{}, {}, other_than("kubernetes.io/metadata.name", space)])
        key = rng.choice([HOSTNAME, HOSTNAME, ZONE])
        return {"topologyKey": key, "labelSelector": pods, "namespaceSelector": spaces}

    terms = {
        PREFERRED: [{"weight": 10, "podAffinityTerm": term()} for _ in range(rng.randint(0, 2))]
    }
    terms[REQUIRED] = [term() | {"topologyKey": HOSTNAME}] * (rng.random() < 0.4)
    return {"affinity": {"podAntiAffinity": terms}}


@pytest.mark.parametrize("seed", range(8))
def test_a_set_less_its_exemptions_repels_as_the_plain_set_does(seed, monkeypatch):
    rng, nodes = random.Random(seed), [f"n{n}" for n in range(24)]
    objects = [o.node(name, zone=f"z{n % 3}") for n, name in enumerate(nodes)]
    for w in range(14):
        name, space = f"w{w}", f"team-{w % 4}"
        spec = avoiding(rng, name, space)
        objects += o.deployment(name, rng.choices(nodes, k=2), space, spec=spec)

    def appraisals():
        simulation = Simulation(Model(snapshot(objects), policy(), History(), NOW))
        arrays, found = simulation.arrays, []
        # With a pod on its way, which counts at both ends.
        simulation.move(simulation.evaluate(0, 23)._replace(lingers=True))
        for p in range(1, arrays.pods.size):
            simulation.gains(p)
            method = (
                arrays.evicts_first
                & (arrays.failures == 0)
                & (arrays.every != simulation.model.node(p))
            )
            found.append(np.array([arrays.tiers[a.TIER_GAIN], arrays.failures, method]))
        return np.array(found), (arrays.rules["other_set"] != a.NOWHERE).any()

    short, exempts = appraisals()
    monkeypatch.setattr(TermSets, "as_difference", lambda s, *term: (s.matched(*term), a.NOWHERE))
    plain, still_exempts = appraisals()
    assert (exempts, still_exempts) == (True, False)
    assert (short == plain).all()


@pytest.mark.parametrize("zones", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_a_servers_summary_finds_the_overloads_that_a_count_of_all_pods_finds(seed, zones):
    rng, nodes = random.Random(seed), [f"n{n}" for n in range(15)]
    objects = [o.node(name, 64, zone=f"z{n % zones}") for n, name in enumerate(nodes)]
    for w in range(6):
        routing = ("PreferSameNode", "PreferSameNode", "PreferSameZone")[w % 3]
        objects += o.deployment(f"w{w}", rng.choices(nodes, k=rng.randint(2, 9)))
        objects.append(o.service(f"w{w}", trafficDistribution=routing))
    flows = {tuple(rng.sample(range(6), 2)): rng.uniform(1e6, 9e6) for _ in range(10)}
    taken = snapshot(objects, flows=[(f"w{i}", f"w{j}", rate) for (i, j), rate in flows.items()])
    model = Model(taken, policy(allow={"gathering": True}), History(), NOW)
    simulation, verdicts = Simulation(model), []
    servers = np.unique(model.graph.edges[:, 1]).tolist()

    def peaks():
        return np.array([endpoint_loads(model, server).max() for server in servers])

    for _ in range(150):
        p, target = rng.randrange(model.arrays.pods.size), rng.randrange(len(nodes))
        if target != model.node(p):
            before, step = peaks(), simulation.evaluate(p, target)
            simulation.move(step)
            verdicts.append(bool((peaks() - 1e-9 > before.clip(2)).any()))
            assert bool(step.failures & simulation.settings["overloads"]) == verdicts[-1]
    assert len(set(verdicts)) == 2
