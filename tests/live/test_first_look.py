"""`plan`, `explain` and `snapshot` on a real API server, under a read-only account."""

import asyncio
import json
import os
import re
import shlex
from functools import partial

import pytest

from rescheduler.cluster import kinds
from rescheduler.kube.client import connect
from rescheduler.kube.failures import ApiError
from rescheduler.kube.permissions import own_user
from rescheduler.sandbox import Series
from rescheduler.sandbox.objects import deployment, node, service
from tests.kit import cases as c
from tests.kit.checker import key
from tests.kit.command import on_a_terminal
from tests.kit.phrases import manifest
from tests.kit.service import eventually, flow

SECRET = "hunter2"
KINDS = "nodes,namespaces,pods,deployments,replicasets,statefulsets,services,pdb,networkpolicies"


@pytest.fixture
def run(cli):
    return partial(asyncio.to_thread, cli)


async def viewer(box):
    account = manifest(kinds.SERVICE_ACCOUNT, "viewer", "default")
    granted = c.binding(c.role("view"), c.account("default", "viewer"))
    await box.add(account, granted)
    return await box.kubeconfig_for("default", "viewer")


async def reader(box, *resources):
    groups = ["", "apps", "policy", "networking.k8s.io"]
    rule = {"apiGroups": groups, "resources": list(resources), "verbs": ["list"]}
    granted = c.role("reader", rule)
    subject = manifest(kinds.SERVICE_ACCOUNT, "reader", "default")
    await box.add(subject, granted, c.binding(granted, c.account("default", "reader")))
    return await box.kubeconfig_for("default", "reader")


def behind_a_plugin(kubeconfig, folder):
    """A $KUBECONFIG whose current context is of no use, and whose second file has a plugin."""
    config = json.loads(kubeconfig.read_text())
    version = "client.authentication.k8s.io/v1"
    status = {"token": config["users"][0]["user"]["token"]}
    issued = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    (program := folder / "login").write_text(f"#!/bin/sh\necho '{issued}'\n")
    program.chmod(0o755)
    config["users"][0]["user"] = {"exec": {"apiVersion": version, "command": "./login"}}
    (folder / "first").write_text("current-context: elsewhere")
    (folder / "second").write_text(json.dumps(config))
    return f"{folder / 'first'}{os.pathsep}{folder / 'second'}"


async def test_a_reader_with_nothing_installed_sees_what_a_dump_shows(box, run, tmp_path):
    await box.add(node("a"), node("b"), [deployment(f"app{i}", "a", cpu="500m") for i in range(6)])
    (config := tmp_path / "config.yaml").write_text("minPodAge: 0s")
    kubeconfig = await reader(box, *KINDS.replace("pdb", "poddisruptionbudgets").split(","))
    sources = [("--kubeconfig", kubeconfig)]
    for form in ("json", "yaml"):
        (tmp_path / form).write_text(await box.kubectl("get", KINDS, "-A", "-o", form))
        sources.append(("--snapshot", tmp_path / form))
    before, plans = await box.pods(), []
    for source in sources:
        status, out, err = await run(
            "plan", *source, "--config", config, "--until-stable", "-o", "json"
        )
        assert status == 0, err
        assert ("the rbac criterion drops out" in err) == (source is sources[0])
        plans.append([(move["pod"], move["to"]) for move in json.loads(out)["moves"]])
    assert len(plans[0]) == 3
    assert plans[0] == plans[1] == plans[2]
    assert await box.pods() == before


async def test_a_plan_is_not_made_without_the_budgets(box, run):
    kubeconfig = await reader(box, *KINDS.split(","))
    status, out, err = await run("plan", "--kubeconfig", kubeconfig)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "`list` on `poddisruptionbudgets`" in err


async def test_the_view_role_is_told_what_it_lacks_and_the_remedy_works(
    box, run, tmp_path, monkeypatch
):
    await box.add(node("a"), node("b"))
    monkeypatch.setenv("KUBECONFIG", behind_a_plugin(await viewer(box), tmp_path))
    assert "give --context one of sandbox" in (await run("plan")).err

    async def refusal():
        result = await run("plan", "--context", "sandbox")
        return result if "`pods`" not in result.err else None

    refused = await eventually(refusal, "the binding to take effect")
    assert (refused.status, refused.out, refused.err.count("\n")) == (1, "", 1)
    assert "lacks `list` on `nodes` in" in refused.err
    assert "clusterroles.rbac.authorization.k8s.io" in refused.err
    (saved := tmp_path / "saved.json").write_text("earlier")
    assert (await run("snapshot", saved, "--context", "sandbox")).err == refused.err
    assert [path.read_text() for path in tmp_path.glob("*saved*")] == ["earlier"]

    for remedy in refused.err.partition("can run: ")[2].split(" && "):
        await box.kubectl(*shlex.split(remedy)[1:])

    async def content():
        return (await run("plan", "--context", "sandbox"))[::2] == (0, "")

    await eventually(content, "a plan with no warning")


async def test_a_snapshot_plans_as_the_cluster_does_and_holds_no_secret(box, run, tmp_path):
    container = {"name": "main", "image": "app", "args": [SECRET]}
    container["env"] = [{"name": "PASSWORD", "value": SECRET}]
    more = {"spec": {"containers": [container]}, "annotations": {"token": SECRET}}
    web, db = deployment("web", "a", **more), deployment("db", "b", annotations=c.PIN)
    kubeconfig = await viewer(box)
    nodes = c.role("nodes", {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]})
    settings = {"minPodAge": "0s", "prometheus": {"url": box.prometheus.url}}
    settings["prometheus"]["headers"] = {"X-Token": SECRET}
    await box.add(
        [nodes, c.binding(nodes, c.account("default", "viewer"))],
        [node("a", zone="z1"), node("b", zone="z2"), web, db, service("db")],
        [deployment(f"app{i}", "a", cpu="500m") for i in range(3)],
        manifest(kinds.CONFIG_MAP, "rescheduler", "kube-system")
        | {"data": {"config.yaml": json.dumps(settings)}},
    )
    labels = {"namespace": "default", "pod": c.pods_of(db)[0]["metadata"]["name"], "container": "c"}
    await box.prometheus.load(
        [
            flow("web", "db", 50e6),
            Series("container_cpu_usage_seconds_total", labels, rate=0.5),
            Series("container_memory_working_set_bytes", labels, value=2**30),
        ]
    )
    live, saved = ("--kubeconfig", kubeconfig), tmp_path / "saved.json"
    result = await run("snapshot", saved, *live)
    assert "nodes: 2, pods: 5, flows: 1, pods with measured use: 1" in result.err
    assert SECRET not in saved.read_text()

    def parsed(text):
        # A rate is read anew each time, and differs in its last digits.
        return json.loads(text, parse_float=lambda number: pytest.approx(float(number), rel=1e-2))

    for asked in (["plan"], ["plan", "--until-stable"], ["explain", key(c.pods_of(web)[0])]):
        there = await run(*asked, *live, "-o", "json")
        here = await run(*asked, "--snapshot", saved, "-o", "json")
        assert (here.status, here.err) == (0, there.err)
        assert "the rbac criterion drops out" in here.err
        assert json.loads(here.out) == parsed(there.out)
    assert json.loads(here.out)["planned"]["to"] == "b"

    piped = await run("snapshot", *live)
    assert len(json.loads(piped.out)["items"]) == len(json.loads(saved.read_text())["items"])
    unwritable = await run("snapshot", tmp_path / "absent" / "saved.json", *live)
    assert (unwritable.status, "Cannot write the snapshot" in unwritable.err) == (1, True)


async def test_a_kubeconfig_that_acts_as_someone_else_has_only_their_rights(sandbox, tmp_path):
    config = json.loads(sandbox.kubeconfig.read_text())
    config["users"][0]["user"] |= {"as": "ann", "as-groups": ["audit", "ops"]}
    (path := tmp_path / "config").write_text(json.dumps(config))
    async with connect(path) as api:
        assert await own_user(api) == "ann"
        review = await api.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        assert review["status"]["userInfo"]["groups"][:2] == ["audit", "ops"]
        with pytest.raises(ApiError, match='User "ann" cannot list'):
            await api.get(kinds.NODE.path())


async def test_progress_shows_on_a_terminal_and_stays_out_of_the_output(sandbox):
    shown, out = await on_a_terminal("snapshot", "--kubeconfig", sandbox.kubeconfig)
    assert re.search(r"Saving \w+: \d", shown)
    assert json.loads(out)["kind"] == "List"
