"""The chart and the kustomizations make the same objects, and the chart's values work."""

import json
import re
import subprocess

import pytest
import yaml

from rescheduler import __version__
from rescheduler.config.parse import policy_from_data
from rescheduler.config.policy import Policy
from rescheduler.errors import UserError
from tests.kit.manifests import CHART, K8S, charted, helm, kustomized

VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
MONITORED = {"serviceMonitor": True, "rules": True, "dashboard": True}


def comparable(objects):
    """Without the files' comments and spacing."""
    for each in objects.values():
        if each["kind"] == "ConfigMap" and "data" in each:
            each["data"] = {key: yaml.safe_load(text) for key, text in each["data"].items()}
    return objects


def pod_of(workload):
    spec = workload["spec"]["template"]["spec"]
    return spec | spec["containers"][0]


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_charts_files_are_what_make_generates_from_k8s(tmp_path):
    subprocess.run(["make", "chart", f"CHART_FILES={tmp_path}/files"], cwd=K8S.parent, check=True)
    generated = files_in(tmp_path / "files")
    copies = {name: text for name, text in generated.items() if name.stem != "kustomization"}
    assert copies and copies == {name: (K8S / name).read_bytes() for name in copies}
    assert files_in(CHART / "files") == generated, "Edit the file in k8s/, and run: make chart"


@pytest.mark.parametrize(
    ("folders", "values"),
    [
        (["."], {}),
        (["read-only"], {"readOnly": True, "config": {"mode": "observe"}}),
        ([".", "agent", "monitoring"], {"agent": {"enabled": True}, "monitoring": MONITORED}),
    ],
)
async def test_the_chart_makes_what_the_kustomizations_make(folders, values):
    chart = await charted("--no-hooks", **values)
    for each in chart.values():
        if each["kind"] == "CustomResourceDefinition":
            assert each["metadata"].pop("annotations") == {"helm.sh/resource-policy": "keep"}
    assert comparable(chart) == comparable(await kustomized(*folders))


async def test_the_chart_passes_lint_and_has_the_packages_version():
    await helm("lint", "--strict", CHART)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


async def test_the_shipped_config_is_the_default_one():
    assert policy_from_data((await charted())["ConfigMap/rescheduler"]["data"], "") == Policy()


async def test_one_label_selects_all_but_the_crds():
    for each in (await kustomized(".")).values():
        label = each["metadata"].get("labels", {}).get("app.kubernetes.io/name")
        assert (label == "rescheduler") != (each["kind"] == "CustomResourceDefinition"), each


async def test_values_reach_their_pods():
    shared = {
        "imagePullSecrets": [{"name": "login"}],
        "priorityClassName": "high",
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "env": [{"name": "NO_PROXY", "value": "10.0.0.0/8"}],
    }
    volume, mount = (
        {"name": "ca", "secret": {"secretName": "ca"}},
        {"name": "ca", "mountPath": "/c"},
    )
    digest = f"sha256:{'0' * 64}"
    made = await charted(
        **shared,
        image={"repository": "mine", "digest": digest, "pullPolicy": "Always"},
        replicas=3,
        resources={"limits": {"memory": "3Gi"}},
        affinity={"nodeAffinity": {}},
        podLabels={"team": "platform"},
        podAnnotations={"note": "kept"},
        volumes=[volume],
        volumeMounts=[mount],
        config={"mode": "observe", "budgets": {"perHour": 5_000_000}},
        agent={"enabled": True, "args": ["--max-series=9"], "priorityClassName": "low"},
        monitoring=MONITORED | {"annotations": False, "labels": {"release": "stack"}},
        crds={"install": False},
    )
    deployment = made["Deployment/rescheduler"]
    service, agent = pod_of(deployment), pod_of(made["DaemonSet/rescheduler-agent"])
    hook = pod_of(made["Job/rescheduler-uninstall"])
    for pod in service, agent, hook:
        assert (pod["image"], pod["imagePullPolicy"]) == (f"mine@{digest}", "Always")
        assert pod["imagePullSecrets"] == shared["imagePullSecrets"]
    assert shared.items() <= service.items() and shared.items() <= hook.items()
    assert (service["volumes"][1:], service["volumeMounts"][1:]) == ([volume], [mount])
    assert (service["resources"]["limits"], deployment["spec"]["replicas"]) == (
        {"memory": "3Gi"},
        3,
    )
    assert service["affinity"] == {"nodeAffinity": {}}
    assert deployment["spec"]["template"]["metadata"] == {
        "labels": {"app.kubernetes.io/name": "rescheduler", "team": "platform"},
        "annotations": {"note": "kept"},
    }
    assert (agent["args"][-1], agent["priorityClassName"]) == ("--max-series=9", "low")
    policy = policy_from_data(made["ConfigMap/rescheduler"]["data"], "")
    assert (policy.mode, policy.budgets.per_hour) == ("observe", 5_000_000)
    labelled = [x["kind"] for x in made.values() if "release" in x["metadata"]["labels"]]
    assert sorted(labelled) == ["ConfigMap", "PodMonitor", "PrometheusRule", "ServiceMonitor"]
    assert not any(name.startswith("CustomResourceDefinition") for name in made)


async def test_only_the_value_chooses_the_namespace():
    values = {"agent": {"enabled": True}, "monitoring": MONITORED}
    usual = await charted(**values)
    assert await charted("--namespace=elsewhere", **values) == usual
    # As after `--reuse-values` on a release from before these values.
    older = dict.fromkeys(("namespace", "hostNetwork", "webhookPort", "metricsPort"))
    assert await charted(**values, **older) == usual
    # A name that YAML would read as a number.
    moved = await charted(namespace="007", **values)
    assert moved.keys() - usual.keys() == {"ResourceQuota/rescheduler"}
    assert {each["metadata"].get("namespace") for each in moved.values()} == {"007", None}
    text = json.dumps(moved).replace("['kube-system', '007']", "").replace("in kube-system or", "")
    assert not re.findall(r".{30}kube-system.{30}", text)


async def test_the_host_network_and_the_ports():
    made = await charted(hostNetwork=True, webhookPort=9443, metricsPort=9080)
    deployment = made["Deployment/rescheduler"]
    pod, annotations = pod_of(deployment), deployment["spec"]["template"]["metadata"]["annotations"]
    assert (pod["hostNetwork"], pod["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")
    assert pod["args"] == ["run", "--listen=:9080", "--webhook-listen=:9443"]
    ports = {port["name"]: port["containerPort"] for port in pod["ports"]}
    assert (ports, annotations["prometheus.io/port"]) == (
        {"metrics": 9080, "webhook": 9443},
        "9080",
    )
    assert deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 1
    with pytest.raises(UserError, match="metricsPort and webhookPort are both 8080"):
        await charted(webhookPort=8080)


async def test_on_openshift_the_platform_chooses_the_user():
    made = await charted("--api-versions=security.openshift.io/v1")
    for name in "Deployment/rescheduler", "Job/rescheduler-uninstall":
        context = made[name]["spec"]["template"]["spec"]["securityContext"]
        assert context.keys() == {"runAsNonRoot", "seccompProfile"}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"namespace": "default"}, "namespace"),
        ({"namespace": "a'b"}, "namespace"),
        ({"webhookPort": 443}, "webhookPort"),
        ({"agent": {"enabled": "yes"}}, "enabled"),
        ({"config": {"mode": "automatic"}}, "mode"),
        ({"config": {"intervall": "5s"}}, "intervall"),
        ({"config": {"scope": {"namespace": ["shop"]}}}, "namespace"),
        ({"podLabels": {"app.kubernetes.io/name": "other"}}, "podLabels"),
    ],
)
async def test_the_schema_refuses_a_wrong_value(values, named):
    with pytest.raises(UserError, match=f"(?s)schema.*{named}"):
        await charted(**values)


def test_the_schema_and_the_manual_name_every_value():
    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]
    assert schema.keys() - {"global"} == VALUES.keys()
    manual = (K8S.parent / "docs/tasks/install.md").read_text()
    table = manual.partition("| Value |")[2].partition("\n\n")[0]
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", table, re.M))
    assert set(re.findall(r"`(\w+)`", first_cells)) == VALUES.keys()


def test_the_schema_knows_every_key_of_the_config():
    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]["config"]
    keys = yaml.safe_load((K8S.parent / "config" / "default.yaml").read_text())
    assert set(schema["propertyNames"]["enum"]) == keys.keys(), "Edit k8s/chart/values.schema.json"
    assert set(schema["properties"]["scope"]["propertyNames"]["enum"]) == keys["scope"].keys()


async def test_the_monitors_select_our_pods_and_their_ports():
    made = await kustomized(".", "agent", "monitoring")
    service, agent = made["Service/rescheduler"], made["DaemonSet/rescheduler-agent"]
    for monitor, key, target, ports in (
        ("ServiceMonitor/rescheduler", "endpoints", service, service["spec"]["ports"]),
        (
            "PodMonitor/rescheduler-agent",
            "podMetricsEndpoints",
            agent["spec"]["template"],
            pod_of(agent)["ports"],
        ),
    ):
        spec = made[monitor]["spec"]
        assert spec["selector"]["matchLabels"] == target["metadata"]["labels"]
        assert spec[key][0]["port"] in {port["name"] for port in ports}
    for workload in agent, made["Deployment/rescheduler"]:
        port = workload["spec"]["template"]["metadata"]["annotations"]["prometheus.io/port"]
        assert {"name": "metrics", "containerPort": int(port)} in pod_of(workload)["ports"]
