"""The move of one pod on request, and the settings that a refusal offers."""

import random
import re

import pytest
import yaml

from rescheduler.cluster import well_known
from rescheduler.errors import UserError
from rescheduler.planner import plan_request
from rescheduler.sandbox.objects import disruption_budget, node
from tests.kit import cases as c
from tests.kit.groups import ALLOWED, group, zoned
from tests.kit.planning import NOW, planned, policy, snapshot

NODES = zoned("a1 a2 b1")
WEB = c.web(["a1"])
KEY = f"default/{WEB[-1]['metadata']['name']}"


def asked(key, to, *objects, **config):
    return plan_request(snapshot(NODES, objects), policy(**config), NOW, key, to)


@pytest.mark.parametrize(("to", "target"), [("", "b1"), ("a2", "a2"), ("node/a2", "a2")])
def test_a_pod_moves_on_request_although_nothing_is_gained(to, target):
    move = asked(KEY, to, WEB, c.ballast("a2"))
    assert (move.target, move.method, move.trigger) == (target, "surge", "request")


@pytest.mark.parametrize(
    ("key", "to", "config", "words"),
    [
        ("default/nobody", "", {}, "nobody"),
        (KEY, "a3", {}, "There is no node 'a3'"),
        (KEY, "a1", {}, "on a1 already"),
        (KEY, "b1", {}, "node b1 has no room for it"),
        (KEY, "", {"mode": "observe"}, "the mode is observe"),
        ("default/db-1", "", {}, "allow.statefulSets: true or"),
        ("default/db-0", "", ALLOWED, "only after a switchover"),
        ("default/db-1", "b1", ALLOWED, "cannot reach its volume"),
        ("default/db-2", "", ALLOWED, "each of 2 nodes cannot reach its volume"),
    ],
)
def test_a_request_is_refused_with_the_reason(key, to, config, words):
    with pytest.raises(UserError, match=words):
        asked(key, to, WEB, group("a1 a1 b1"), c.ballast("b1", "3800m"), **config)


@pytest.mark.parametrize(("ago", "moves"), [(600, 0), (7 * 3600, 1)])
def test_it_is_not_moved_back_even_for_its_own_preference(ago, moves):
    web = c.web("aa", spec=c.repelling("web", soft=True))
    records = [
        c.move(
            web,
            "a",
            "Succeeded",
            ago,
            i,
            {"replacementUID": pod["metadata"]["uid"]},
            trigger="request",
        )
        for i, pod in enumerate(c.pods_of(web))
    ]
    made = planned(node("a"), node("b"), web, records)
    assert len(made.moves) == moves
    assert {each.code for each in made.refused} == (set() if moves else {"requested"})


def held_in_many_ways(rng):
    """Returns a builder of a workload with these annotations, and a config."""
    extras = [
        {"volumes": [{"name": "state", "emptyDir": {}}]},
        c.HOST_PATH,
        {"hostNetwork": True},
        {"schedulerName": "other"},
    ]
    spec = {key: value for each in extras if rng.random() < 0.3 for key, value in each.items()}
    on = rng.choice(["a1", "a1 a2", "a1 a2 b1"])
    volumes = rng.choice(["zonal", "zonal", "local", None])
    stateful, strategy = rng.random() < 0.6, rng.choice([None, c.RECREATE])
    budget = rng.choice(
        [[], [], *(disruption_budget("db", max_unavailable=n, healthy=3) for n in (0, 1))]
    )

    def build(annotations):
        more = {"spec": spec, "annotations": annotations}
        if stateful:
            return group(on, volumes=volumes, **more), budget
        return c.web(on.split(), "db", strategy=strategy, **more), budget

    settings = [{}, {}, {"surge": False}, {"minReplicas": 2}, {"allow": {"localStorage": False}}]
    return build, rng.choice(settings)


def with_settings(settings, config):
    config, annotations = config | {"allow": dict(config.get("allow", {}))}, {}
    for setting in settings:
        if setting.endswith("left unset"):
            del config["allow"]["localStorage"]
            continue
        [(key, value)] = yaml.safe_load(setting.removesuffix(" on its pod template")).items()
        if "/" in key:
            annotations[key] = value
        elif "." in key:
            section, name = key.split(".")
            config[section] = config.get(section, {}) | {name: value}
        else:
            config[key] = value
    return config, annotations


@pytest.mark.parametrize("seed", range(4))
def test_each_setting_that_a_refusal_offers_frees_the_pod(seed):
    rng, offered = random.Random(seed), set()
    for _ in range(25):
        build, config = held_in_many_ways(rng)
        made = planned(NODES, build(None), config=config, max_moves=0)
        for held in made.refused:
            found = re.search(r"; ([^;]+) lets it move$", held.reason)
            for choice in found[1].split(" or ") if found else ():
                changed, annotations = with_settings(choice.split(" with "), config)
                after = planned(NODES, build(annotations), config=changed, max_moves=0)
                codes = [each.code for each in after.refused if each.pod == held.pod]
                assert set(codes) <= {"budget", "volume", "no-room"}, (held, choice, codes)
                offered.add(choice)
    assert len(offered) > 4


def test_a_refusal_names_all_that_holds_the_pod_and_offers_no_key_in_vain():
    db = group("a1 a2 b1", spec=c.HOST_PATH)
    leader, follower, _ = planned(NODES, db).refused
    for words in ("is a member of StatefulSet/db", "the hostPath", "it leads"):
        assert words in leader.reason
    assert "lets it move" not in leader.reason
    assert follower.reason.endswith(f'; {well_known.EVICT}: "true" lets it move')
