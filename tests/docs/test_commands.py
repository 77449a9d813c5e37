"""The commands of the manual, run by a shell as they are written, on the demo's cluster.

No container runs on the sandbox, so the service is a process under the installed account.
"""

import asyncio
import contextlib
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from rescheduler.cluster import kinds
from rescheduler.kube.installed import REGISTRATION
from rescheduler.sandbox import Sandbox, objects
from rescheduler.sandbox.demo import shop
from rescheduler.sandbox.processes import run_to_end
from rescheduler.sandbox.service import Service
from tests.kit.manifests import (
    CHART,
    CRDS,
    RELEASE,
    assert_left,
    helm,
    run_hook,
    webhook_as_shipped,
)
from tests.kit.manual import blocks, commands, search_path
from tests.kit.phrases import manifest
from tests.kit.service import STILL, at_rest, eventually, nodes_of, quick, steering_works

ROOT = Path(__file__).parents[2]
DEPLOYMENT = kinds.DEPLOYMENT.path("kube-system", "rescheduler")
# Each needs a network or a kubelet. tests/lab/test_tutorial.py runs them.
NOT_RUN = re.compile(r"^(python3 -m venv|docker) | (logs|port-forward) ")
PROMETHEUS = "http://prometheus.monitoring:9090"


class Reader:
    """Follows pages in a folder of its own. A block of YAML that opens with a name is that file."""

    def __init__(self, box, folder, path):
        self.box, self._folder, self.service = box, folder, None
        self._env = os.environ | {"PATH": path, "KUBECONFIG": str(box.kubeconfig)}
        self._env["REGISTRY"] = "registry.example"
        self._template = None
        for name in "k8s", "config":
            shutil.copytree(ROOT / name, folder / name)
        # The chart's config has short waits, since all pods here are new.
        values = folder / "k8s/chart/values.yaml"
        values.write_text(yaml.safe_dump(yaml.safe_load(values.read_text()) | {"config": quick()}))

    async def follow(self, page):
        """Runs the commands of a page, and returns the outputs of each."""
        text = (ROOT / "docs" / page).read_text().replace(PROMETHEUS, self.box.prometheus.url)
        outputs = {}
        for block in blocks(text):
            if block.info == "yaml" and (named := re.match(r"# (\S+)\n", block.content)):
                (self._folder / named[1]).write_text(block.content)
            for line in commands(block):
                if line.endswith("--watch"):
                    await eventually(self.approved_moves_ended, "the approved Moves to end")
                elif not NOT_RUN.search(line):
                    outputs.setdefault(line, []).append(await self.run(line))
        assert outputs
        return outputs

    async def approved_moves_ended(self):
        return not any(move.open and move.spec.approved for move in await self.service.moves())

    async def run(self, line):
        script = f"set -o pipefail; cd '{self._folder}'; {line}"
        upgrade = line.startswith("helm upgrade")
        async with (
            webhook_as_shipped(self.box, self.service) if upgrade else contextlib.nullcontext()
        ):
            status, out, err = await run_to_end("bash", "-c", script, env=self._env)
        print(f"$ {line}\n{out[:1500]}{err}")
        assert status == 0, line
        await self.play_kubelet()
        return out

    async def play_kubelet(self):
        """Runs a replica for the Deployment as it now is."""
        found = await self.box.api.find(DEPLOYMENT)
        template = found and found["spec"]["template"]
        if template != self._template:
            await self.stop()
            self.service = template and await Service(self.box).__aenter__()
        self._template = template
        if self.service:
            await eventually(lambda: self.service.metric("cycles_total"), "the first cycle")

    async def stop(self):
        if self.service:
            await self.service.stop()
            assert "Traceback" not in self.service.log


@pytest.fixture
async def reader(tmp_path):
    path = await search_path(Path(sys.executable).parent)
    async with Sandbox(prometheus=True) as box, contextlib.AsyncExitStack() as stack:
        await box.add(each for each in shop.cluster() if each["kind"] != kinds.TENANT.name)
        await box.prometheus.load(shop.traffic())
        made = Reader(box, tmp_path, path)
        stack.push_async_callback(made.stop)
        yield made


async def test_the_tutorial_moves_no_pod_until_its_last_step_and_then_only_the_shops(reader):
    box = reader.box
    pinned = await nodes_of(box, "redis", "shop")
    said = await reader.follow("tutorial.md")
    assert "The installation is read-only" in said["rescheduler doctor"][0]
    assert "Proposed" in said["kubectl -n shop get moves"][0]
    moves = await at_rest(reader.service)
    # Here an upgrade takes the webhook away for a moment, which cancels a Move that is starting.
    made = {(move.namespace, move.phase) for move in moves if move.status.disrupted}
    assert made == {("shop", "Succeeded")}
    assert len(set(await nodes_of(box, "web", "shop"))) == 3
    assert await nodes_of(box, "redis", "shop") == pinned

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(run_hook(box, says=""))
        await reader.follow("tasks/stop.md")
    await assert_left(box, CRDS)


async def test_the_installation_by_kustomize_is_sound(reader):
    await reader.follow("tasks/install.md")
    assert not await reader.box.api.find(REGISTRATION)
    assert "ok      Planning" in await reader.run("rescheduler doctor")


async def test_every_command_of_the_tasks_succeeds(reader):
    box = reader.box
    policy = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/tasks/descheduler.md").read_text(), re.S)
    theirs = manifest(kinds.CONFIG_MAP, "descheduler", "kube-system", data={"policy": policy[1]})
    await box.add(theirs, objects.stateful_set("db", ["a1", "a1", "a1"], "shop"))
    values = {"config": quick(**STILL, allow={"statefulSets": True})}
    await helm("install", *RELEASE, CHART, on=box, values=values)
    await reader.play_kubelet()
    await steering_works(box)
    # A pin and a Tenant that asks for approval would hold up the drain.
    first = ["hot-nodes", "node-bill", "cross-zone-bill", "descheduler", "databases", "upgrades"]
    first += ["why", "tenants"]
    pages = {each.stem for each in (ROOT / "docs/tasks").iterdir()}
    assert pages == {*first, "install", "stop"}
    for page in (*(f"tasks/{each}.md" for each in first), "reference/commands.md"):
        await reader.follow(page)
