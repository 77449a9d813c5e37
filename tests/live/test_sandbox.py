import asyncio
import json
import os
import signal
import subprocess
import sys

import aiohttp
import pytest

from rescheduler.cluster.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    NAMESPACE,
    NODE,
    POD,
    STATEFUL_SET,
    Kind,
)
from rescheduler.errors import UserError
from rescheduler.kube.evictions import evict
from rescheduler.sandbox import Prometheus, Sandbox, Series, until
from rescheduler.sandbox.cleanup import Cleanup
from rescheduler.sandbox.discovery import CRD, Discovery
from rescheduler.sandbox.objects import (
    deployment,
    disruption_budget,
    flatten,
    has_condition,
    namespace,
    node,
    pod,
    service,
    stateful_set,
)
from tests.kit.phrases import definition, manifest
from tests.kit.service import same

pytestmark = pytest.mark.slow

# bcrypt of "sandbox".
PASSWORD_HASH = "$2b$04$B0QfyXMEOxKtfR.F/cNXpe5VXeXVMGIdWLEd2JRl8TIjeuPjVKQfu"


def places(objects):
    pods = [each for each in objects if each.get("kind", "Pod") == "Pod"]
    return {each["metadata"]["name"]: each["spec"].get("nodeName") for each in pods}


async def test_real_controllers_own_the_pods_as_they_were_built(box):
    built = flatten(
        deployment("web", on=["a", "a", "b"], namespace="shop"),
        stateful_set("db", on=["b", "a"], namespace="shop"),
    )
    budget = disruption_budget("web", "shop", min_available="50%", healthy=3)
    await box.add(node("a"), node("b"), built, budget)

    pods = await box.pods("shop")
    assert places(pods) == places(built)
    assert all(each["metadata"]["ownerReferences"][0]["controller"] for each in pods)
    assert len({each["status"]["podIP"] for each in pods}) == 5
    assert (await box.api.get(DEPLOYMENT.path("shop", "web")))["status"]["readyReplicas"] == 3
    db = await box.api.get(STATEFUL_SET.path("shop", "db"))
    assert (db["spec"]["updateStrategy"]["type"], db["status"]["updatedReplicas"]) == (
        "RollingUpdate",
        2,
    )
    real = await box.api.get(DISRUPTION_BUDGET.path("shop", "web"))
    assert budget["status"].items() <= real["status"].items()


async def test_a_replacement_is_scheduled_and_can_be_held_unready(box):
    await box.add(node("a"), node("b"), deployment("web", on=["a"]))
    await box.api.patch(NODE.path(name="a"), {"spec": {"unschedulable": True}})
    box.kubelet.holds = lambda pod: pod["metadata"]["labels"]["app"] == "web"
    [old] = places(await box.pods())
    await box.api.delete(POD.path("default", old))

    async def running():
        return [each for each in await box.pods() if each["status"]["phase"] == "Running"]

    [new] = await until(running)
    assert new["spec"]["nodeName"] == "b"
    assert not has_condition(new["status"], "Ready")

    async def only_the_replacement_and_ready():
        pods = (await box.api.get(POD.path()))["items"]
        return [has_condition(each["status"], "Ready") for each in pods] == [True]

    box.kubelet.holds = lambda pod: False
    await until(only_the_replacement_and_ready)


async def test_reset_leaves_only_what_was_installed(box, tmp_path, monkeypatch):
    # The sandbox is shared, and later tests must not inherit this installation.
    monkeypatch.setattr(box, "_installed", {})
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
    manifests = [settings | {"data": {"a": "1"}}, service("ours"), deployment("ours")[0]]
    for each in manifests:
        each["metadata"] = {"name": each["metadata"]["name"], "namespace": "kube-system"}
    (tmp_path / "all.yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
    (tmp_path / "kustomization.yaml").write_text("resources: [all.yaml]")
    await box.install(tmp_path)

    stuck = pod("stuck", on="a", namespace="kube-system")
    stuck["metadata"]["finalizers"] = ["example.com/never"]
    await box.add(node("a"), deployment("web", namespace="shop"), service("web"), stuck)
    await box.add(namespace("default", labels={"team": "x"}))
    await box.add(disruption_budget("web", "shop", min_available=1))
    evicted = (await box.pods("shop"))[0]["metadata"]
    await evict(box.api, "shop", evicted["name"], evicted["uid"])
    await box.api.patch(CONFIG_MAP.path("kube-system", "settings"), {"data": {"b": "2"}})
    await box.reset()

    left = await box.kubectl("get", "nodes,pods,pdb,deployments,services", "-A", "-o", "name")
    assert left.split() == ["deployment.apps/ours", "service/kubernetes", "service/ours"]
    assert await box.api.find(NAMESPACE.path(name="shop")) is None
    assert "team" not in (await box.api.get(NAMESPACE.path(name="default")))["metadata"]["labels"]
    assert (await box.api.get(CONFIG_MAP.path("kube-system", "settings")))["data"] == {"a": "1"}


async def test_a_crd_can_be_used_at_once_and_may_go_during_a_reset(box):
    kind = Kind("Gadget", "example.com/v1", "gadgets")
    for _ in range(5):
        await box.add(crd := definition(kind), manifest(kind, "one", "default"))
        listed = await Discovery(box.api).stored_kinds()
        assert kind in listed
        path = CRD.path(name=crd["metadata"]["name"])
        await box.api.delete(path)
        await until(same(lambda path=path: box.api.find(path), None))
        await box.add(node("a"))
        await Cleanup(box.api, listed, []).run()
        assert await box.api.find(NODE.path(name="a")) is None


async def test_the_controllers_work_again_after_a_large_reset(box, monkeypatch):
    monkeypatch.setattr("rescheduler.sandbox.box.MANY_PODS", 1)
    await box.add(node("a"), deployment("old", on=["a", "a"]))
    await box.reset()
    await box.add(node("b"), deployment("new", on=[None]))

    async def scheduled():
        return list(places(await box.pods()).values()) == ["b"]

    await until(scheduled)


async def test_the_api_server_takes_more_flags_for_a_while(box):
    async def pull_policy():
        admitted = await box.api.create(POD.path("default"), built, dry_run=True)
        return admitted["spec"]["containers"][0]["imagePullPolicy"]

    built = pod("any")
    built["spec"]["containers"][0]["imagePullPolicy"] = "Never"
    async with box.api_server_flags("--enable-admission-plugins=AlwaysPullImages"):
        assert await pull_policy() == "Always"
    assert await pull_policy() == "Never"


async def test_a_flag_that_the_api_server_refuses_is_quoted():
    with pytest.raises(UserError, match=r"(?s)kube-apiserver exited.*--no-such-flag"):
        async with Sandbox(api_server_flags=["--no-such-flag"]):
            pass


async def test_an_unknown_version_is_refused_with_the_choices(monkeypatch):
    monkeypatch.setenv("RESCHEDULER_SANDBOX_KUBERNETES", "1.35")
    with pytest.raises(UserError, match=r"cannot run Kubernetes 1\.35\. .* 1\.35-stand-in"):
        async with Sandbox():
            pass


async def value(prometheus, query):
    return [float(each["value"][1]) for each in await prometheus.query(query)]


async def test_prometheus_has_a_past_that_goes_on_and_survives_a_stop(box):
    prometheus = box.prometheus
    await prometheus.load([Series("replaced", value=1), Series("sent", {"to": "db"}, rate=1)])
    await prometheus.load(
        [
            Series("sent", {"to": "db"}, rate=5e6),
            Series("stale", values=lambda t: -t, start=-86400, end=-600),
        ]
    )
    assert await value(prometheus, 'rate(sent{to="db"}[30m])') == [pytest.approx(5e6, rel=1e-3)]
    assert await value(prometheus, "replaced or stale") == []

    await prometheus.stop()
    with pytest.raises(UserError, match="is down"):
        await prometheus.query("sent")
    await prometheus.start()
    assert await value(prometheus, "max_over_time(stale[2d])") == [86400]
    [before] = await value(prometheus, "sent")
    await until(lambda: prometheus.query(f"sent > {before}"))


async def test_prometheus_alone_behind_tls_a_password_and_a_prefix(box):
    certs = box.kubeconfig.parent / "certs"
    web_config = {
        "tls_server_config": {
            "cert_file": str(certs / "apiserver.crt"),
            "key_file": str(certs / "apiserver.key"),
        },
        "basic_auth_users": {"reader": PASSWORD_HASH},
    }
    guarded = Prometheus(prefix="/prom", web_config=web_config, auth=("reader", "sandbox"))
    async with guarded, aiohttp.ClientSession() as anonymous:
        assert guarded.url.startswith("https://") and guarded.url.endswith("/prom")
        assert (await anonymous.get(f"{guarded.url}/-/ready", ssl=False)).status == 401
        await guarded.load([Series("load", value=3)])
        assert await value(guarded, "load") == [3]
        await guarded.scrape(box.prometheus.url.removeprefix("http://"))
        await until(lambda: guarded.query("up == 1"))


async def test_a_folder_that_lacks_a_program_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("RESCHEDULER_SANDBOX_BIN", str(tmp_path))
    with pytest.raises(UserError, match=f"needs the program {tmp_path}/etcd"):
        async with Sandbox():
            pass


async def test_a_program_that_dies_is_quoted():
    with pytest.raises(UserError, match=r"(?s)prometheus exited.*--no-such-flag"):
        async with Prometheus("--no-such-flag"):
            pass


async def test_without_the_demo_extra_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.delenv("RESCHEDULER_SANDBOX_BIN", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(UserError, match=r"kube-rescheduler\[demo\]"):
        async with Sandbox():
            pass


OWNER = """
import asyncio, signal, sys
from rescheduler import sandbox

async def main():
    async with getattr(sandbox, sys.argv[1])():
        print("up", flush=True)
        await asyncio.Event().wait()

signal.signal(signal.SIGINT, signal.default_int_handler)
asyncio.run(main())
"""


def living():
    """Each process and its parent, leaving out the dead that nobody has collected yet."""
    rows = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True)
    table = (row.split() for row in rows.stdout.splitlines())
    return {int(pid): int(parent) for pid, parent, state in table if not state.startswith("Z")}


@pytest.mark.parametrize(
    ("what", "ending"),
    [("Sandbox", signal.SIGINT), ("Prometheus", signal.SIGTERM), ("Prometheus", signal.SIGKILL)],
)
async def test_nothing_outlives_its_owner(tmp_path, what, ending):
    owner = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", OWNER, what),
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
    )
    try:
        assert await owner.stdout.readline() == b"up\n"
        children = {pid for pid, parent in living().items() if parent == owner.pid}
        assert len(children) > 1 and any(tmp_path.iterdir())
    finally:
        owner.send_signal(ending)
        await owner.wait()
    await until(lambda: not children & living().keys(), what="its programs to end")
    await until(lambda: not any(tmp_path.iterdir()), what="its folder to go")
