"""The planner and the check of a waiting Move agree, so that a good proposal stays."""

import random

import pytest
from msgspec.structs import replace

from rescheduler.cluster import kinds
from rescheduler.cluster.records.moves import timestamp
from rescheduler.planner import RETRY_LATER, validate
from rescheduler.sandbox.objects import node, pod
from tests.kit import cases as c
from tests.kit.phrases import manifest
from tests.kit.planning import MB, NOW, planned, policy, snapshot
from tests.kit.random_clusters import random_case


def proposal(move, second=0, approved=False):
    namespace, name = move.pod.split("/")
    owner = {"kind": move.owner.kind, "name": move.owner.name, "uid": move.owner.uid}
    spec = {"pod": name, "podUID": move.uid, "owner": owner, "workload": move.workload}
    spec |= {"from": move.origin, "to": move.target, "method": move.method, "tenant": move.tenant}
    spec |= {"grouped": move.grouped, "tier": move.tier, "approved": approved}
    made = manifest(kinds.MOVE, name, namespace, spec=spec, status={"phase": "Proposed"})
    made["metadata"]["creationTimestamp"] = timestamp(NOW - 100 + second)
    return made


def cancelled(objects, rules, order, **measured):
    taken = snapshot(objects, **measured)
    moves = order(sorted(taken.moves.values(), key=lambda move: move.key))
    found = zip(moves, validate(taken, rules, NOW, moves), strict=True)
    return {move.spec.pod: why for move, why in found if why and why.code not in RETRY_LATER}


@pytest.mark.parametrize("seed", range(20))
def test_no_proposal_is_cancelled_only_to_be_proposed_again(seed):
    case, rng = random_case(seed), random.Random(seed)
    case = case._replace(policy=replace(case.policy, mode="approve"))
    measured = {"flows": case.flows, "usage": case.usage}
    for second in range(3):
        made = [proposal(move, second) for move in case.plan(until_stable=False).moves]
        case = case._replace(objects=case.objects + made)
        gone = cancelled(case.objects, case.policy, lambda m: rng.sample(m, len(m)), **measured)
        assert gone == {}


def chain():
    """The client's move to b pays only once its server has moved there."""
    nodes = [node(name, cpu=64) for name in "abc"]
    objects = [nodes, c.web("a", "client"), c.web("a", "server"), pod("db", "b")]
    return objects, [("server", "db", 200 * MB), ("client", "server", 50 * MB)]


def test_a_move_that_is_approved_before_the_one_that_it_follows_waits_for_it():
    (objects, flows), rules = chain(), policy(mode="approve")
    how = {"flows": flows, "config": rules, "until_stable": False}
    [server] = planned(objects, **how).moves
    [client] = planned(objects, proposal(server), **how).moves
    taken = snapshot(objects, proposal(server), proposal(client, approved=True), flows=flows)
    [refusal] = validate(taken, rules, NOW, [taken.moves[client.pod]])
    assert refusal.code == "waiting"
    assert cancelled([objects, proposal(client)], rules, list, flows=flows) != {}
