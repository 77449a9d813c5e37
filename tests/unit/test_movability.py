"""The share of the pods that may move, and what would free more."""

import json

from rescheduler.planner import movability
from tests.kit import cases as c
from tests.kit import reports
from tests.kit.cases import web
from tests.kit.groups import pair
from tests.kit.planning import NOW, planned, policy, snapshot

SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
CLUSTER = [
    c.lopsided(),
    web("ab", "plain", "10m"),
    web("a", "cache", "10m", spec=SCRATCH),
    web("ab", "logs", "10m", spec=c.HOST_PATH),
    web("ab", "batch", "10m", spec={"schedulerName": "packer"}),
    web("a", "pinned", "10m", spec=SCRATCH, annotations=c.PIN),
    pair("db", "ab"),
    pair("queue", "ab", spec=SCRATCH),
]


def freed(**config):
    found = movability(snapshot(CLUSTER), policy(**config), NOW)
    assert found == planned(CLUSTER, config=config, max_moves=0).movability
    return found.movable, {each.setting: each.pods for each in found.freed_by}


def test_each_setting_is_credited_with_the_pods_that_it_alone_frees():
    assert freed() == (
        2,
        {
            'rescheduler.io/evict: "true"': 7,
            "allow.localStorage: true": 3,
            "allow.statefulSets: true": 2,
            "scope.schedulerNames: [packer]": 2,
            "allow.emptyDir: always": 1,
        },
    )
    assert freed(allow={"localStorage": True})[0] == 2 + 3


def test_what_the_config_itself_holds_back_is_named():
    assert freed(minReplicas=3)[1]["minReplicas: 1"] == 2
    assert freed(scope={"namespaces": ["shop"]}) == (0, {"a wider scope": 2})


def test_plan_prints_it(cli, tmp_path):
    arguments = reports.arguments(tmp_path, reports.Case(CLUSTER))
    text = " ".join(cli("plan", *arguments).out.split())
    assert "2 of 12 application pods may move (17%). 7 more with rescheduler.io/evict" in text
    printed = json.loads(cli("plan", *arguments, "-o", "json").out)["movability"]
    assert (printed["pods"], printed["movable"], printed["share"]) == (12, 2, 0.1667)
    assert printed["freedBy"][-1] == {"setting": "allow.emptyDir: always", "pods": 1}
