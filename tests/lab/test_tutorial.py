"""The tutorial word for word, from a fresh clone, with the real image and the default config.

The lab has no Docker and no registry, so buildah builds the image and it is put on the nodes.
"""

import asyncio
import contextlib
import os
import shlex
import subprocess

import aiohttp

from rescheduler.cluster import kinds
from rescheduler.config.policy import Policy
from rescheduler.sandbox import until
from rescheduler.sandbox.processes import run_to_end
from tests.kit.manual import DOCS, blocks, commands, search_path
from tests.kit.service import nodes_of
from tests.lab import dockerfile
from tests.lab.cluster import Lab
from tests.lab.workloads import deployment

REGISTRY, _, NAME = dockerfile.IMAGE.partition("/")
APPS = ("shop", "web"), ("shop", "redis"), ("bank", "api")


async def stack_on_one_node(lab):
    await lab.kubectl("cordon", "n2")
    for namespace in dict(APPS):
        await lab.kubectl("create", "namespace", namespace)
    for namespace, app in APPS:
        made = deployment(namespace, app, "httpd -f")
        made["spec"]["replicas"] = 2
        # More in all than our own new pod asks for, or its node would be no target for a while.
        [container] = made["spec"]["template"]["spec"]["containers"]
        container["resources"]["requests"] = {"cpu": "50m", "memory": "256Mi"}
        await lab.add(made)
    await lab.ready("shop", 4)
    await lab.ready("bank", 2)
    await lab.kubectl("uncordon", "n2")


@contextlib.asynccontextmanager
async def left_running(line, env):
    """Runs a command that only a person ends, and gives its output."""
    process = await asyncio.create_subprocess_exec(
        *shlex.split(line), env=env, stdout=subprocess.PIPE
    )
    try:
        async with asyncio.timeout(180):
            yield process.stdout
    finally:
        process.terminate()
        await process.wait()


async def follow(lab, line, clone, env):
    """Runs a line, waits where the tutorial does, and returns what the reader sees."""
    if line.startswith("docker build"):
        assert line.count(f"$REGISTRY/{NAME}") == 2
        await lab.load_image(dockerfile.build())
        return ""
    if "port-forward" in line:
        async with left_running(line, env) as output, aiohttp.ClientSession() as browser:
            await output.readline()
            return await (await browser.get("http://localhost:8080/report")).text()
    if line.endswith("--watch"):
        async with left_running(line, env) as output:
            return (await output.readuntil(b"Succeeded")).decode()
    if line.endswith("get moves"):
        await until(lambda: proposals(lab), 70, "the first proposals")
    status, out, err = await run_to_end("bash", "-c", f"cd '{clone}'; {line}", env=env)
    print(f"$ {line}\n{out}{err}")
    assert status == 0, line
    return out


async def proposals(lab):
    return (await lab.api.get(kinds.MOVE.path()))["items"]


async def test_only_the_last_step_moves_a_pod_and_only_the_shops(tmp_path):
    install, *lines = (x for b in blocks((DOCS / "tutorial.md").read_text()) for x in commands(b))
    # These need the network, which the lab has not.
    dockerfile.build()
    subprocess.run(["git", "clone", "--quiet", DOCS.parent, tmp_path], check=True)
    subprocess.run(["bash", "-c", install], cwd=tmp_path, check=True)
    path = await search_path(tmp_path / ".venv/bin")

    async with Lab(nodes=2) as lab:
        env = os.environ | {"PATH": path, "KUBECONFIG": str(lab.kubeconfig), "REGISTRY": REGISTRY}
        await stack_on_one_node(lab)
        await asyncio.sleep(Policy().min_pod_age)
        seen = {}
        for line in lines:
            if line == "rescheduler approve --all":
                assert await nodes_of(lab, "web", "shop") == ["n1", "n1"]
            seen[line] = await follow(lab, line, tmp_path, env)
        homes = [sorted(await nodes_of(lab, app, namespace)) for namespace, app in APPS]

    def said(words):
        return next(output for line, output in seen.items() if words in line)

    assert homes == [["n1", "n2"], ["n1", "n1"], ["n1", "n1"]]
    assert "Would move" in said(" logs ")
    assert "shop/web-" in said("port-forward") and (tmp_path / "plan.html").exists()
    assert "Proposed" in said("get moves")
    assert "Succeeded" in said("history")
