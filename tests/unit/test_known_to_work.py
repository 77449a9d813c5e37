"""A pod goes only where its workload is known to work, and wherever admission lets it."""

import pytest

from rescheduler.cluster import kinds
from rescheduler.cluster.records.network import TARGET_NODE_LABELS
from rescheduler.cluster.well_known import ZONE
from rescheduler.sandbox.objects import node, pod, service
from tests.kit import cases as c
from tests.kit import storage
from tests.kit.phrases import manifest, on_nodes, prefers, where
from tests.kit.planning import planned, refusal, routes
from tests.kit.verdicts import crowded, drained, moves, stays, targets

OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"
AMD, ARM = {ARCH: "amd64"}, {ARCH: "arm64"}
EXCLUDED = {"node.kubernetes.io/exclude-from-external-load-balancers": ""}
GPU = "nvidia.com/gpu"


@pytest.mark.parametrize("other", [ARM, AMD | {OS: "windows"}])
def test_a_workload_keeps_to_the_platform_on_which_it_serves(other):
    nodes = [node("a", labels=AMD), node("b", labels=other)]
    assert targets(nodes, crowded()) == set()
    assert targets(nodes, crowded("aaab")) == {"b"}
    assert targets(node("a", labels=AMD), node("b", labels=AMD), crowded()) == {"b"}


@pytest.mark.parametrize(
    ("spec", "wanted"),
    [
        ({"affinity": on_nodes({"matchExpressions": [where(ARCH, "In", "amd64", "arm64")]})}, "b"),
        ({"affinity": prefers(where(ARCH, "In", "arm64"))}, "b"),
        ({"tolerations": [{"key": ARCH, "value": "arm64"}]}, "b"),
        ({"nodeSelector": {"pool": "new"}}, "b"),
        ({"nodeSelector": {OS: "linux"}}, ""),
        ({"affinity": on_nodes({"matchExpressions": [where(ARCH, "NotIn", "s390x")]})}, ""),
    ],
)
def test_a_pod_that_names_another_platform_may_go_there(spec, wanted):
    nodes = [node("a", labels=AMD), node("b", labels=ARM | {"pool": "new"})]
    assert targets(nodes, crowded(spec=spec)) == set(wanted)


def test_a_replica_that_fails_on_a_platform_does_not_vouch_for_it():
    nodes = [node("a", labels=AMD), node("b", labels=ARM), node("c", labels=ARM)]
    assert drained("a", nodes, c.crashing(c.web("ab"), "b")) == []
    assert drained("a", nodes, c.web("ab")) == [("web", "a", "c")]


@pytest.mark.parametrize(
    ("policy", "labels", "selected", "wanted"),
    [
        ("Local", EXCLUDED, "", ""),
        ("Cluster", EXCLUDED, "", "b"),
        ("Local", {}, "", "b"),
        ("Local", {"edge": "no"}, "edge=yes", ""),
        ("Local", {}, "edge", ""),
        ("Local", {"edge": "yes"}, "edge=yes", "b"),
    ],
)
def test_a_pod_stays_behind_its_load_balancer(policy, labels, selected, wanted):
    front = service("web", type="LoadBalancer", externalTrafficPolicy=policy)
    front["metadata"]["annotations"] = {TARGET_NODE_LABELS: selected}
    nodes = [node("a", labels={"edge": "yes"}), node("b", labels=labels)]
    assert targets(nodes, crowded(), front) == set(wanted)


def listening(port, **spec):
    container = c.sized({"cpu": "500m"})["containers"][0] | {"ports": [port]}
    return c.web(spec={"containers": [container], **spec})


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (listening({"containerPort": 80, "hostPort": 80}), "its host port 80"),
        (listening({"containerPort": 443}, hostNetwork=True), "its host port 443"),
        (c.web(spec={"hostNetwork": True}), "the host's network"),
        ([*c.web(), service("web", type="NodePort", externalTrafficPolicy="Local")], "Service web"),
    ],
)
def test_a_pod_that_is_reached_by_its_nodes_address_stays_until_that_node_goes(subject, words):
    refused = stays(subject)
    assert (refused.code, words in refused.reason) == ("node-address", True)
    assert moves(c.patched(subject, "Deployment", {"metadata": {"annotations": c.OPT_IN}}))
    assert drained("a", c.lopsided(), subject) == [("web", "a", "b")]


def test_a_pod_that_is_reached_through_a_service_moves():
    assert moves(listening({"containerPort": 80}), service("web", type="NodePort"))


@pytest.mark.parametrize(
    ("condition", "status", "wanted"),
    [
        ("ReadonlyFilesystem", "True", ""),
        ("KernelDeadlock", "True", ""),
        ("FrequentContainerdRestart", "True", ""),
        ("ContainerRuntimeUnhealthy", "True", ""),
        ("FilesystemCorruptionProblem", "True", ""),
        ("VMEventScheduled", "True", ""),
        ("NetworkingReady", "False", ""),
        ("NetworkingReady", "True", "b"),
        ("KernelDeadlock", "False", "b"),
        ("EtcdIsVoter", "True", "b"),
        ("SysctlChanged", "True", "b"),
    ],
)
def test_a_node_that_reports_a_problem_is_no_target(condition, status, wanted):
    target = node("b")
    target["status"]["conditions"].append({"type": condition, "status": status})
    assert targets(node("a"), target, crowded()) == set(wanted)
    assert bool(drained("a", node("a"), target, c.web())) == bool(wanted)


@pytest.mark.parametrize("namespace", ["kube-system", "monitoring"])
def test_a_node_whose_daemon_is_not_ready_is_no_target(namespace):
    nodes, daemons = [node("a"), node("b")], c.daemons("ab", namespace)
    plan = planned(nodes, crowded(), c.unready(daemons, only=1))
    assert plan.moves == []
    assert any(f"node b: its pod of {namespace}/DaemonSet/agent" in w for w in plan.warnings)
    assert targets(nodes, crowded(), daemons) == {"b"}
    # One that is broken everywhere says nothing about a node.
    assert targets(nodes, crowded(), c.unready(daemons)) == {"b"}


def test_a_tenants_daemon_closes_a_node_only_to_that_tenant():
    objects = [node("a"), node("b"), c.tenant("shop"), c.unready(c.daemons("ab", "shop"), only=1)]
    assert targets(objects, crowded()) == {"b"}
    assert targets(objects, crowded(namespace="shop")) == set()


def test_a_pod_that_needs_no_gpu_leaves_a_free_one_its_cpu():
    nodes = [node("a"), node("b", allocatable={GPU: 1})]
    plan = planned(nodes, crowded())
    assert (plan.moves, refusal(plan, "web").code) == ([], "whole-node")
    assert targets(node("a"), node("b"), crowded()) == {"b"}
    assert targets(nodes, crowded(), pod("user", "b", spec=c.sized({GPU: 1}))) == {"b"}
    assert targets(node("a", allocatable={GPU: 1}), nodes[1], crowded()) == {"b"}
    assert drained("a", nodes, c.web()) == [("web", "a", "b")]
    assert drained("a", nodes, node("c"), c.ballast("c"), c.web()) == [("web", "a", "c")]


def with_kubelet(name, version):
    return c.patched(node(name), "Node", {"status": {"nodeInfo": {"kubeletVersion": version}}})


@pytest.mark.parametrize("older", ["v1.33.5", "v1.34.2-eks-1", "v1.9.11"])
def test_in_mid_upgrade_a_node_with_an_older_kubelet_is_a_target_only_for_a_drain(older):
    nodes = [with_kubelet("a", "v1.34.10"), with_kubelet("b", older)]
    plan = planned(nodes, crowded())
    assert (plan.moves, refusal(plan, "web").code) == ([], "maintenance")
    assert targets(with_kubelet("a", older), with_kubelet("b", "v1.34.10"), crowded()) == {"b"}
    assert drained("a", nodes, c.web()) == [("web", "a", "b")]


def admitted(subject, toleration):
    return c.patched(subject, "Pod", {"spec": {"tolerations": [toleration]}})


@pytest.mark.parametrize(("key", "count"), [(GPU, 2), ("dedicated", 0)])
def test_the_toleration_of_an_extended_resource_comes_back(key, count):
    taint = {"key": key, "value": "yes", "effect": "NoSchedule"}
    nodes = [node(name, taints=[taint], allocatable={GPU: 8}) for name in "ab"]
    other = pod("other", "b", spec=c.sized({GPU: 1}))
    subject = c.web("aaaa", spec=c.sized({GPU: 2, "cpu": "900m"}))
    toleration = {"key": key, "operator": "Exists", "effect": "NoSchedule"}
    assert (
        routes(planned(nodes, other, admitted(subject, toleration))) == [("web", "a", "b")] * count
    )


@pytest.mark.parametrize(("given", "wanted"), [([c.TAINT], "b"), ([], "")])
def test_the_toleration_of_a_runtime_class_comes_back(given, wanted):
    runtime = manifest(kinds.RUNTIME_CLASS, "boxed", scheduling={"tolerations": given})
    nodes = [node(name, taints=[c.TAINT]) for name in "ab"]
    subject = admitted(crowded(spec={"runtimeClassName": "boxed"}), c.TAINT)
    assert targets(nodes, runtime, subject) == set(wanted)


def with_ephemeral_volumes(driver_on="ab", reach=None, **storage_class):
    subject = crowded(spec={"volumes": [{"name": "tmp", "ephemeral": {}}]})
    objects = [subject, node("a", zone="a"), node("b", zone="b")]
    for name in (f"{each['metadata']['name']}-tmp" for each in c.pods_of(subject)):
        claim = storage.claim(name)
        claim["spec"]["storageClassName"] = "disk"
        affinity = storage.reachable_from(reach or ZONE, ["a"])
        objects += [claim, storage.volume(name, nodeAffinity=affinity)]
    objects += [storage.csi_node(n, {storage.BLOCK: 25} if n in driver_on else {}) for n in "ab"]
    fields = {"volumeBindingMode": "WaitForFirstConsumer"} | storage_class
    return [*objects, manifest(kinds.STORAGE_CLASS, "disk", **fields)]


def test_a_pod_with_an_ephemeral_volume_goes_where_a_new_one_can_be_made():
    plan = planned(with_ephemeral_volumes())
    assert [(move.target, move.method) for move in plan.moves] == [("b", "surge")] * 2
    zone_a = [{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}]
    assert targets(with_ephemeral_volumes(driver_on="a")) == set()
    assert targets(with_ephemeral_volumes(allowedTopologies=zone_a)) == set()
    for unknown in (
        with_ephemeral_volumes(volumeBindingMode="Immediate"),
        with_ephemeral_volumes(reach="topology.topolvm.io/node"),
        with_ephemeral_volumes()[:-1],
    ):
        assert refusal(planned(unknown), "web").code == "unmodelled"


def test_a_pod_whose_devices_come_from_dynamic_allocation_stays():
    nodes = [node("a"), node("b", allocatable={GPU: 4})]
    subject = c.web("aaaa", spec=c.sized({"cpu": "900m", GPU: 1}))
    claimed = {"status": {"extendedResourceClaimStatus": {"resourceClaimName": "gpu"}}}
    by_class = c.sized({"cpu": "900m"}, {"deviceclass.resource.kubernetes.io/gpu": 1})
    for each in (c.patched(subject, "Pod", claimed), c.web("aaaa", spec=by_class)):
        refused = refusal(planned(nodes, each), "web")
        assert (refused.code, "dynamic resource" in refused.reason) == ("unmodelled", True)
    user = pod("user", "b", spec=c.sized({GPU: 1}))
    assert targets(node("a", allocatable={GPU: 4}), nodes[1], user, subject) == {"b"}


@pytest.mark.parametrize("mode", ["Auto", "Off"])
@pytest.mark.parametrize(
    ("boost", "wanted"),
    [
        ({"type": "Factor", "factor": 2}, "b"),
        ({"type": "Factor", "factor": 5}, ""),
        ({"type": "Quantity", "quantity": "1"}, "b"),
        ({"type": "Quantity", "quantity": "3500m"}, ""),
    ],
)
def test_a_replacement_must_fit_with_its_startup_boost(mode, boost, wanted):
    nodes = [node("a"), node("b"), c.ballast("a", cpu=3)]
    subject = c.patched(c.web(cpu=1), "Pod", {"metadata": {"annotations": {"vpaUpdates": "x"}}})
    for_all = c.vpa("1", mode)
    for_all["spec"]["startupBoost"] = {"cpu": boost}
    assert targets(nodes, subject, for_all) == set(wanted)
    assert targets(nodes, subject, c.vpa("1", mode, startupBoost={"cpu": boost})) == set(wanted)
    for_all["spec"]["resourcePolicy"]["containerPolicies"][0]["mode"] = "Off"
    assert targets(nodes, subject, for_all) == {"b"}
