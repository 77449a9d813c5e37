"""`plan` against a real API server and its kubectl dumps, and the demo."""

import asyncio
import json
import os
import re
import sys

from rescheduler.sandbox.objects import deployment, node
from tests.kit.cases import account, binding, role

KINDS = "nodes,namespaces,pods,deployments,replicasets,statefulsets,services,pdb,networkpolicies"


async def rescheduler(*arguments, **environment):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "rescheduler", *map(str, arguments)),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | environment,
    )
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()


async def reader(box, *resources):
    groups = ["", "apps", "policy", "networking.k8s.io"]
    rule = {"apiGroups": groups, "resources": list(resources), "verbs": ["list"]}
    granted = role("reader", rule)
    subject = {"apiVersion": "v1", "kind": "ServiceAccount"}
    subject["metadata"] = {"name": "reader", "namespace": "default"}
    await box.add(subject, granted, binding(granted, account("default", "reader")))
    return await box.kubeconfig_for("default", "reader")


async def test_a_reader_with_nothing_installed_sees_what_a_dump_shows(box, tmp_path):
    await box.add(node("a"), node("b"), [deployment(f"app{i}", "a", cpu="500m") for i in range(6)])
    (config := tmp_path / "config.yaml").write_text("minPodAge: 0s")
    kubeconfig = await reader(box, *KINDS.replace("pdb", "poddisruptionbudgets").split(","))
    sources = [("--kubeconfig", kubeconfig)]
    for form in ("json", "yaml"):
        (tmp_path / form).write_text(await box.kubectl("get", KINDS, "-A", "-o", form))
        sources.append(("--snapshot", tmp_path / form))
    before, plans = await box.pods(), []
    for source in sources:
        status, out, err = await rescheduler(
            "plan", *source, "--config", config, "--until-stable", "-o", "json"
        )
        assert status == 0, err
        assert ("the rbac criterion drops out" in err) == (source is sources[0])
        plans.append([(move["pod"], move["to"]) for move in json.loads(out)["moves"]])
    assert len(plans[0]) == 3
    assert plans[0] == plans[1] == plans[2]
    assert await box.pods() == before


async def test_a_plan_is_not_made_without_the_budgets(box):
    kubeconfig = await reader(box, *KINDS.split(","))
    status, out, err = await rescheduler("plan", "--kubeconfig", kubeconfig)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "`list` on `poddisruptionbudgets`" in err


async def test_the_demo_mends_its_shop_and_leaves_the_users_kubeconfig_alone(tmp_path):
    (kubeconfig := tmp_path / "kubeconfig").write_text("not even YAML: [")
    status, out, err = await rescheduler("demo", KUBECONFIG=str(kubeconfig), TMPDIR=str(tmp_path))
    assert status == 0, err
    before, after, unit = re.search(r"across zones +([\d.]+) MB/s +([\d.]+) (\w?)B/s", out).groups()
    assert float(after) * {"M": 1, "k": 1e-3, "": 1e-6}[unit] < float(before) / 10
    assert re.search(r"serving at any moment: (\d) of \1", out)
    assert kubeconfig.read_text() == "not even YAML: ["
    assert not list(tmp_path.glob("rescheduler-sandbox-*"))
