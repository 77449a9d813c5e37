"""Images made from this machine's own files, since the lab can reach no registry."""

import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

import rescheduler

IPERF = "lab.invalid/iperf:1"
AGENT = "lab.invalid/agent:1"
_UNUSED = {"test", "site-packages", "dist-packages", "idlelib", "tkinter", "ensurepip", "lib2to3"}


def iperf(folder):
    """iperf3 and busybox. It waits for a signal, so it serves as the pause image too."""
    programs = {f"/bin/{name}": shutil.which(name) for name in ("iperf3", "busybox", "catatonit")}
    applets = ("sh", "sleep", "seq", "httpd", "wget", "head", "wc")
    links = {f"/bin/{name}": "busybox" for name in applets}
    files = programs | _libraries(programs.values())
    return _archive(folder, IPERF, files, links, ["/bin/catatonit", "-P"])


def agent(folder):
    """This checkout on this Python, with only the libraries that the agent may need."""
    python = os.path.realpath(sys.executable)
    files = {python: python}
    for root, folders, names in os.walk(sysconfig.get_path("stdlib")):
        folders[:] = [x for x in folders if x not in _UNUSED and not x.startswith("config-")]
        files |= {f"{root}/{x}": f"{root}/{x}" for x in names if ".opt-" not in x}
    source = Path(rescheduler.__file__).parent
    files |= {f"/app/{path.relative_to(source.parent)}": path for path in source.rglob("*.py")}
    for each in _needed(["aiohttp", "kubernetes-asyncio", "msgspec", "prometheus-client", "typer"]):
        files |= {f"/app/{x}": x.locate() for x in each.files if ".." not in x.parts}
    files = {inside: path for inside, path in files.items() if os.path.isfile(path)}
    files |= _libraries([python, *(path for path in files.values() if str(path).endswith(".so"))])
    return _archive(folder, AGENT, files, {}, [python, "-m", "rescheduler"])


def _needed(names):
    found = {}
    while names:
        each = metadata.distribution(names.pop())
        if each.name not in found:
            found[each.name] = each
            wanted = map(Requirement, each.requires or ())
            names += [x.name for x in wanted if not x.marker or x.marker.evaluate({"extra": ""})]
    return found.values()


def _libraries(programs):
    # It fails on a static program, and still lists the others'.
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {os.path.normpath(path): path for path in re.findall(r"(/\S+) \(0x", listed)}


def _archive(folder, name, files, links, entry_point):
    """A docker-archive with one layer."""
    path = folder / f"{re.sub(r'[^a-z]', '-', name)}.tar"
    layer = path.with_suffix(".layer")
    with tarfile.open(layer, "w", dereference=True) as tar:
        _add(tar, "tmp", type=tarfile.DIRTYPE, mode=0o1777)
        for inside, source in files.items():
            tar.add(source, inside.lstrip("/"))
        for inside, target in links.items():
            _add(tar, inside.lstrip("/"), type=tarfile.SYMTYPE, linkname=target)
    with layer.open("rb") as written:
        digest = hashlib.file_digest(written, "sha256").hexdigest()
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Entrypoint": entry_point, "Env": ["PATH=/bin", "PYTHONPATH=/app"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    with tarfile.open(path, "w") as tar:
        _add(tar, "manifest.json", json.dumps(manifest).encode())
        _add(tar, "config.json", json.dumps(config).encode())
        tar.add(layer, "layer.tar")
    layer.unlink()
    return path


def _add(tar, name, content=b"", **fields):
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    for key, value in fields.items():
        setattr(entry, key, value)
    tar.addfile(entry, io.BytesIO(content))
