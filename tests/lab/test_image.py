"""What the image holds, and its kernels in a read-only pod, on this CPU and on emulated ones."""

import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rescheduler.cluster.kinds import POD
from rescheduler.sandbox import until
from rescheduler.sandbox.demo import shop
from tests.lab import dockerfile
from tests.lab.cluster import Lab
from tests.lab.namespaces import require

LOCK = Path(__file__).parents[2] / "requirements.lock"
EMULATOR = "qemu-x86_64-static"
ILLEGAL_INSTRUCTION = "uncaught target signal 4"
TRAFFIC = "source,destination,bytes_per_second\nshop/cart,shop/redis,6e7\n"
# The command itself, which then tells what it ran on and what it had to compile.
PLAN = """
import atexit, gc, os, sys
from rescheduler.cli import main

@atexit.register
def tell():
    import numba
    kernels = [x for x in gc.get_objects() if type(x) is numba.core.registry.CPUDispatcher]
    compiled = [x.__name__ for x in kernels if x.stats.cache_misses]
    print("user", os.getuid(), "target", numba.config.CPU_NAME, "compiled", compiled)

main()
"""


@pytest.fixture(scope="module")
def archive():
    return dockerfile.build()


@pytest.fixture(scope="module")
def installed(archive):
    """The paths in the image's site-packages."""
    with tarfile.open(archive) as image:
        [manifest] = json.load(image.extractfile("manifest.json"))
        with tarfile.open(fileobj=image.extractfile(manifest["Layers"][-1])) as layer:
            return {name.partition("/site-packages/")[2] for name in layer.getnames()}


@pytest.fixture(scope="module")
async def lab(archive):
    require(EMULATOR, "objdump")
    assert platform.machine() == "x86_64", "These tests emulate x86-64 CPUs."
    async with Lab(nodes=1) as running:
        await running.load_image(archive)
        # No controller has filled in the budgets, so they would allow nothing.
        items = [each for each in shop.cluster() if each["kind"] != "PodDisruptionBudget"]
        dump = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        inputs = {"dump.json": dump, "traffic.csv": TRAFFIC}
        await running.add(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "in"}, "data": inputs}
        )
        yield running


async def plan_on(lab, cpu=None, **environment):
    """The pod's log."""
    command = ["/emulator", "-cpu", cpu] if cpu else []
    command += ["/opt/rescheduler/bin/python", "-c", PLAN, "plan", "--until-stable", "-o", "json"]
    mounts = {"inputs": "/in", "emulator": "/emulator"}
    container = {
        "name": "plan",
        "image": dockerfile.IMAGE,
        "command": [*command, "--snapshot", "/in/dump.json", "--traffic", "/in/traffic.csv"],
        "env": [{"name": name, "value": value} for name, value in environment.items()],
        "securityContext": {"readOnlyRootFilesystem": True, "runAsNonRoot": True},
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in mounts.items()],
    }
    if environment:
        # The first process of a pod cannot die of a signal that it sends itself, as QEMU does.
        container["command"] = ["sh", "-c", '"$@"; exit', "sh", *container["command"]]
    volumes = [
        {"name": "inputs", "configMap": {"name": "in"}},
        {"name": "emulator", "hostPath": {"path": shutil.which(EMULATOR)}},
    ]
    return await log_of(lab, container, volumes)


async def log_of(lab, container, volumes=()):
    """Runs a pod to its end, and returns its log."""
    spec = {"containers": [container], "volumes": list(volumes), "restartPolicy": "Never"}
    pod = await lab.api.create(
        POD.path("default"), {"metadata": {"generateName": f"{container['name']}-"}, "spec": spec}
    )
    name = pod["metadata"]["name"]

    async def ended():
        status = (await lab.api.get(POD.path("default", name)))["status"]
        return status["phase"] in ("Succeeded", "Failed")

    await until(ended, 900, f"the pod {name} to end")
    return await lab.kubectl("logs", name)


def moves_in(log):
    plan, _ = json.JSONDecoder().raw_decode(log, re.search(r"^\{", log, re.M).start())
    return [(move["pod"], move["to"]) for move in plan["moves"]]


async def test_each_cpu_gets_its_kernels_and_compiles_none(lab):
    # Nehalem has no AVX, and Haswell is the first with AVX2.
    old = await plan_on(lab, "Nehalem")
    # Under QEMU 7.2, numpy's own AVX2 code sorts wrongly. Our kernels still use AVX2.
    new = await plan_on(lab, "Haswell", NPY_DISABLE_CPU_FEATURES="X86_V3")
    assert "user 65532 target generic compiled []" in old
    assert "user 65532 target x86-64-v3 compiled []" in new
    assert "compiled []" in (here := await plan_on(lab))
    assert moves_in(old) == moves_in(new) == moves_in(here) != []


async def test_the_emulator_would_show_an_illegal_instruction(lab):
    assert ILLEGAL_INSTRUCTION in await plan_on(lab, "Nehalem", NUMBA_CPU_NAME="x86-64-v3")


def test_it_holds_the_locked_versions_and_no_other_package(installed):
    found = filter(
        None, (re.fullmatch(r"([^/]+)-([^/]+)\.dist-info/METADATA", x) for x in installed)
    )
    versions = {canonicalize_name(each[1]): f"=={each[2]}" for each in found}
    del versions["kube-rescheduler"]
    locked = [Requirement(x) for x in LOCK.read_text().splitlines() if not x.startswith("#")]
    assert versions == {
        each.name: str(each.specifier)
        for each in locked
        if each.marker is None or each.marker.evaluate()
    }


def test_it_holds_neither_the_sandbox_nor_the_manifests(installed):
    ours = [name for name in installed if name.startswith("rescheduler/")]
    assert "rescheduler/cli/demo.py" in ours
    assert [x for x in ours if x.startswith("rescheduler/sandbox/") or x.endswith(".yaml")] == []


async def test_the_demo_says_that_it_is_not_in_the_image(lab):
    log = await log_of(lab, {"name": "demo", "image": dockerfile.IMAGE, "args": ["demo"]})
    assert log.startswith("error: The image has no demo") and "make demo" in log


def test_only_the_kernels_for_avx2_use_its_wide_arithmetic(archive, tmp_path):
    with tarfile.open(archive) as image:
        [manifest] = json.load(image.extractfile("manifest.json"))
        sizes = [image.getmember(name).size >> 20 for name in manifest["Layers"]]
        ours = io.BytesIO(image.extractfile(manifest["Layers"][-1]).read())
    print(f"\nLayers: {sizes} MiB")
    listings = {}
    with tarfile.open(fileobj=ours) as layer:
        for entry in layer:
            if found := re.search(r"kernels/([^/]+)/.*/sweep\.sweep-.*\.nbc$", entry.name):
                pickled = layer.extractfile(entry).read()
                (tmp_path / "code").write_bytes(pickled[pickled.index(b"\x7fELF") :])
                dump = "objdump", "--disassemble", tmp_path / "code"
                listings[found[1]] = subprocess.check_output(dump, text=True)
    assert re.search(r"\bv(mul|fmadd\d+)ps .*%ymm", listings["x86-64-v3"])
    assert "%zmm" not in listings["x86-64-v3"]
    assert re.search(r"\bmulps ", listings["generic"])
    assert "%ymm" not in listings["generic"]
