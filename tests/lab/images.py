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
DATABASES = "lab.invalid/databases:1"
POSTGRES_USER = 999
_PYTHON = os.path.realpath(sys.executable)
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
    files = _python(["aiohttp", "kubernetes-asyncio", "msgspec", "prometheus-client", "typer"])
    source = Path(rescheduler.__file__).parent
    files |= {f"/app/{path.relative_to(source.parent)}": path for path in source.rglob("*.py")}
    return _archive(folder, AGENT, files, {}, [_PYTHON, "-m", "rescheduler"])


def databases(folder, etcd):
    """etcd, Patroni with this machine's PostgreSQL, and the scripts of `inside/`."""
    postgres = max(Path("/usr/lib/postgresql").iterdir(), key=lambda each: float(each.name))
    programs = [*(postgres / "bin").iterdir(), *(postgres / "lib").glob("*.so")]
    programs = [each for each in programs if "llvm" not in each.name]
    shared = Path("/usr/share/postgresql", postgres.name).rglob("*")
    files = {str(each): each for each in (*programs, *shared) if each.is_file()}
    files |= _python(["patroni", "psycopg", "psycopg-binary"]) | _libraries([etcd, *programs])
    files |= {f"/app/{each.name}": each for each in Path(__file__).with_name("inside").glob("*.py")}
    users = folder / "passwd"
    users.write_text(f"postgres:x:{POSTGRES_USER}:{POSTGRES_USER}::/tmp:/bin/sh\n")
    files |= {"/bin/etcd": etcd, "/bin/busybox": shutil.which("busybox"), "/etc/passwd": users}
    links = {"/bin/sh": "busybox", "/bin/python": _PYTHON, "/postgres": str(postgres / "bin")}
    return _archive(folder, DATABASES, files, links, ["/bin/python"])


def _python(packages):
    """The files of this Python, with these packages in /app."""
    files = {_PYTHON: _PYTHON}
    for root, folders, names in os.walk(sysconfig.get_path("stdlib")):
        folders[:] = [x for x in folders if x not in _UNUSED and not x.startswith("config-")]
        files |= {f"{root}/{x}": f"{root}/{x}" for x in names if ".opt-" not in x}
    for each in _needed(packages):
        files |= {f"/app/{x}": x.locate() for x in each.files if ".." not in x.parts}
    files = {inside: path for inside, path in files.items() if os.path.isfile(path)}
    modules = (path for path in files.values() if str(path).endswith(".so"))
    return files | _libraries([_PYTHON, *modules])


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
