"""The lab leaves the machine as it found it, however it ends."""

import asyncio
import socket
import sys
from pathlib import Path

from rescheduler.sandbox import until
from tests.lab import boot

SCRIPT = """
import asyncio, socket
from tests.lab.cluster import Lab

async def main():
    async with Lab(nodes=1) as lab:
        print(lab.folder, *(name for _, name in socket.if_nameindex()), flush=True)
        await asyncio.sleep(300)

asyncio.run(main())
"""
SYSCTLS = [*boot.KUBELET_WANTS, "net/ipv4/ip_forward", "net/netfilter/nf_conntrack_max"]


def settings():
    values = {key: Path("/proc/sys", key).read_text() for key in SYSCTLS}
    return values, socket.if_nameindex(), Path("/proc/self/mounts").read_text()


def processes_of(folder):
    found = []
    for each in Path("/proc").glob("[0-9]*"):
        try:
            if folder in (each / "cmdline").read_text(errors="replace"):
                found.append(each.name)
        except OSError:
            continue
    return found


async def test_a_killed_lab_leaves_nothing_behind():
    before = settings()
    lab = await asyncio.create_subprocess_exec(
        sys.executable, "-c", SCRIPT, stdout=asyncio.subprocess.PIPE, cwd=Path(__file__).parents[2]
    )
    try:
        folder, *links = (await lab.stdout.readline()).decode().split()
        assert sorted(links) == ["br0", "lo", "n1"]
        assert settings() == before
        groups = [
            group
            for parent in boot.hierarchies().values()
            for process in processes_of(folder)
            for group in parent.glob(f"rescheduler-lab-{process}")
        ]
        assert groups
    finally:
        lab.kill()
        await lab.wait()
    await until(lambda: not processes_of(folder), 60, "its processes to end")
    await until(lambda: not any(x.exists() for x in (Path(folder), *groups)), 60, "the clean-up")
    assert settings() == before
