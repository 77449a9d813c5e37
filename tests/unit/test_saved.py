"""The file that `rescheduler snapshot` writes."""

import json
from functools import partial
from pathlib import Path

import pytest
from msgspec import inspect

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.records.network import TARGET_NODE_LABELS
from rescheduler.cluster.records.telemetry import Traffic
from rescheduler.cluster.store.snapshot import SOURCES
from rescheduler.files.snapshots.allow_list import ALLOWED
from rescheduler.sandbox.objects import flatten, node, rollout, service
from tests.kit import cases as c
from tests.kit import routing
from tests.kit.daily import at, profile, profiled
from tests.kit.files import NOTHING, opened, save
from tests.kit.planning import NOW, policy, snapshot, traffic
from tests.kit.random_clusters import random_case

# Written by the first release. It is never to be edited or made again.
VERSION_1 = Path(__file__).parents[1] / "data" / "snapshot-v1.json"
SECRET = "hunter2"


@pytest.fixture
def plan(cli):
    return partial(cli, "plan", "-o", "json", "--snapshot")


@pytest.mark.parametrize("seed", range(10))
def test_the_planner_gets_back_all_that_it_was_given(seed, tmp_path):
    case = random_case(seed)
    measured = {"traffic": traffic(*case.flows), "usage": case.usage}
    nodes = {
        table: {"a": profile(seed + n)} for n, table in enumerate(("system", "jobs", "stalls"))
    }
    measured["profiles"] = profiled((c.web(), at(seed % 8, high=900)), warnings=("two",), **nodes)
    measured["unreadable"] = frozenset({kinds.QUOTA} if seed % 2 else ())
    context = NOTHING._replace(policy=case.policy, warnings=["one"], **measured)
    back = opened(save(tmp_path / "saved", case.objects, context))
    assert back == (snapshot(case.objects, **measured), case.policy, ["one"], NOW)


def unlisted(wire, rule, path):
    """The fields that planning decodes and the rule drops."""
    if isinstance(wire, inspect.UnionType):
        return [found for each in wire.types for found in unlisted(each, rule, path)]
    if isinstance(wire, inspect.CollectionType):
        return unlisted(wire.item_type, rule, path)
    if not isinstance(wire, inspect.StructType) or not isinstance(rule, dict):
        return []
    missing = []
    for field in wire.fields:
        name, inner = field.encode_name, f"{path}.{field.encode_name}"
        missing += unlisted(field.type, rule[name], inner) if name in rule else [inner]
    return missing


def test_the_allow_list_has_every_field_that_planning_reads():
    found = (unlisted(inspect.type_info(s.wire), ALLOWED[s.kind], s.kind.name) for s in SOURCES)
    assert [field for fields in found for field in fields] == []


def test_secrets_stay_out_and_the_records_stay_the_same(tmp_path):
    container = {
        "name": "main",
        "image": f"user:{SECRET}@registry/app",
        "command": [SECRET],
        "args": [SECRET],
        "env": [{"name": "PASSWORD", "value": SECRET}],
        "envFrom": [{"secretRef": {"name": SECRET}}],
        "lifecycle": {"preStop": {"exec": {"command": [SECRET]}}},
        "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "Token", "value": SECRET}]}},
        "resources": {"requests": {"cpu": "1"}},
        "aFieldOfTheFuture": SECRET,
    }
    volumes = [
        {"name": "a", "secret": {"secretName": SECRET}},
        {"name": "b", "csi": {"driver": "vault", "volumeAttributes": {"token": SECRET}}},
        {"name": "c", "hostPath": {"path": f"/{SECRET}"}},
        {"name": "d", "persistentVolumeClaim": {"claimName": "data"}},
    ]
    spec = dict.fromkeys(("containers", "initContainers", "ephemeralContainers"), (container,))
    spec |= {"volumes": volumes, "imagePullSecrets": [{"name": SECRET}]}
    notes = {"kubectl.kubernetes.io/last-applied-configuration": SECRET, "vault/token": SECRET}
    web = c.web(spec=spec, annotations=notes | {"karpenter.sh/do-not-disrupt": "true"})
    status = {"message": SECRET, "conditions": [{"type": "Ready", "message": SECRET}]}
    objects = flatten(
        c.lopsided(),
        c.patched(web, "Pod", {"status": status}),
        c.claim("data", csi={"driver": "disk", "volumeAttributes": {"key": SECRET}}),
        c.claim("old", awsElasticBlockStore={"volumeID": SECRET}),
        service("web", clusterIP=SECRET, externalName=SECRET),
        service("headless", clusterIP="None"),
    )
    for each in objects:
        each["metadata"]["annotations"] = each["metadata"].get("annotations", {}) | notes
    access = {"url": f"https://me:{SECRET}@prometheus", "headers": {"Token": SECRET}}
    rules = policy(prometheus=access, traffic={"query": SECRET})
    path = save(tmp_path / "saved", objects, NOTHING._replace(policy=rules))
    assert SECRET not in path.read_text()
    assert opened(path).snapshot == snapshot(objects)


def test_people_are_left_out_of_bindings(tmp_path):
    people = [{"kind": "User", "name": "ann@example.com"}, {"kind": "Group", "name": "payroll"}]
    everyone = {"kind": "Group", "name": "system:authenticated"}
    objects = [c.lopsided(), c.powerful(*people, everyone, c.account("default"))]
    kept = opened(save(tmp_path / "saved", objects)).snapshot.cluster_role_bindings["reader"]
    assert kept.users + kept.groups == (
        "system:serviceaccount:default:default",
        "system:authenticated",
    )


def test_every_kind_of_config_value_survives(tmp_path):
    window = {"schedule": "0 22 * * 1-5", "duration": "1h30m"}
    rules = policy(
        interval="150ms",
        surge=False,
        weights={"rbac": 1e-7},
        scope={"namespaces": ["no"], "podSelector": {"matchLabels": {"tier": "010"}}},
        budgets={"perNode": "12.5%", "windows": [window], "backoff": {"longest": "30d"}},
        traffic={"worthAMove": "1.5GiB/s", "pricePerGB": 0.02},
    )
    path = save(tmp_path / "saved", c.lopsided(), NOTHING._replace(policy=rules))
    assert opened(path).policy == rules


def test_version_1_opens(plan):
    taken, rules, _, now = opened(VERSION_1)
    assert (len(taken.nodes), len(taken.pods), len(taken.moves)) == (2, 4, 1)
    assert (rules.min_pod_age, now, taken.unreadable) == (600, NOW, {kinds.LIMIT_RANGE})
    assert [tuple(use) for use in taken.usage.values()] == [(250, 2e8)]
    printed = json.loads(plan(VERSION_1).out)
    assert [(m["workload"], m["from"], m["to"]) for m in printed["moves"]] == [
        ("Deployment/web", "a", "b")
    ]
    assert printed["before"]["crossZoneBytes"] == 50e6
    assert any(well_known.EVICT in each["reason"] for each in printed["refused"])


def test_a_what_if_takes_another_config_other_traffic_or_more_objects(plan, tmp_path):
    (config := tmp_path / "config").write_text("movePrice: 1000000")
    assert json.loads(plan(VERSION_1, "--config", config).out)["moves"] == []
    (table := tmp_path / "traffic").write_text(
        "source,destination,bytes_per_second\ndefault/web,default/db,7\n"
    )
    assert json.loads(plan(VERSION_1, "--traffic", table).out)["before"]["bytes"] == 7
    (more := tmp_path / "node").write_text(json.dumps(node("c")))
    assert len(json.loads(plan(VERSION_1, more).out)["before"]["nodes"]) == 3
    assert "Give only one" in plan(VERSION_1, VERSION_1).err


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"version":1', '"version":2', "version 2, and this release reads version 1; upgrade"),
        ('"version":1', '"version":"one"', "malformed SnapshotVersion"),
        ("SnapshotVersion", "Other", "lost its first item"),
        ("SnapshotContext", "Other", "lost its last item"),
        ("50000000.0", "-1", "malformed SnapshotContext"),
        ("minPodAge", "minPodAg", "did you mean minPodAge"),
        ("\n]}", "", "cut short"),
    ],
)
def test_a_later_or_damaged_file_is_refused_in_one_message(plan, tmp_path, old, new, words):
    (path := tmp_path / "saved").write_text(VERSION_1.read_text().replace(old, new))
    result = plan(path)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert words in result.err
    assert str(path) in result.err


def test_owners_autoscalers_and_marks_survive(tmp_path):
    marks = {well_known.SAFE_VOLUMES: "data", well_known.DO_NOT_DISRUPT: "30m", "vpaUpdates": "cpu"}
    routed = {"canary": {"trafficRouting": {"istio": {"virtualService": {"name": SECRET}}}}}
    objects = [
        c.lopsided(),
        c.web(spec=c.HOST_PATH | {"workloadRef": {"name": SECRET}}, annotations=marks),
        c.web(name="safe", spec=c.HOST_PATH, annotations={well_known.SAFE_TO_EVICT: "true"}),
        rollout("argo", strategy=routed),
        [c.hpa(80, 1), c.vpa(1), c.ingress("web"), service("web", type="LoadBalancer")],
        c.controller(kinds.JOB, "job", {"app": "web"}, manualSelector=True),
    ]
    rules = policy(allow={"localStorage": False})
    path = save(tmp_path / "saved", objects, NOTHING._replace(policy=rules))
    assert SECRET not in path.read_text()
    assert opened(path)[:2] == (snapshot(objects), rules)


def test_a_snapshot_keeps_what_the_cautions_go_by(tmp_path):
    tainted = node("a", taints=[c.TAINT | {"timeAdded": "2026-01-01T00:00:00Z"}])
    tainted["status"]["nodeInfo"] = {"kubeletVersion": "v1.34.1", "machineID": SECRET}
    volumes = [
        {"name": "tmp", "emptyDir": {}},
        {"name": "api", "hostPath": {"path": "/opt/api", "type": "Socket"}},
    ]
    container = {"name": "main", "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]}
    front = service("web", type="LoadBalancer", externalTrafficPolicy="Local")
    front["metadata"]["annotations"] = {TARGET_NODE_LABELS: "edge=yes"}
    objects = [tainted, front, c.web(spec={"containers": [container], "volumes": volumes})]
    objects += [c.route(kinds.HTTP_ROUTE, "web"), c.target_group_binding("web")]
    path = save(tmp_path / "saved", objects)
    back = opened(path)[0]
    assert back == snapshot(objects, version=(1, 34)) and SECRET not in path.read_text()
    assert [mount.scratch for pod in back.pods.values() for mount in pod.spec.mounts] == [True] * 2


def test_a_snapshot_keeps_what_routing_goes_by(tmp_path):
    objects = [node("a"), routing.annotated(routing.AUTO), routing.endpoint_slice("zzu")]
    measured = Traffic("fresh", traffic(("web", "api", 1)).flows, cross_zone_share=0.25)
    context = NOTHING._replace(traffic=measured, version=(1, 33))
    back = opened(save(tmp_path / "saved", objects, context))
    assert back.snapshot == snapshot(objects, traffic=measured, version=(1, 33))
    assert back.warnings == []


def test_a_snapshot_of_the_first_release_warns_that_it_lacks_hints():
    assert any("no endpointslices" in each for each in opened(VERSION_1).warnings)
