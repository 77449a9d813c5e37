"""The real Dockerfile, built by buildah on a base from debootstrap, since there is no registry."""

import hashlib
import os
import platform
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

from rescheduler import __version__
from rescheduler.errors import UserError
from rescheduler.sandbox.programs import cache_folder
from tests.lab.namespaces import require

IMAGE = f"lab.invalid/rescheduler:{__version__}"
# An archive from an earlier run, for work on the manifests or the tests.
READY_MADE = "RESCHEDULER_LAB_IMAGE"
_BASE = "lab.invalid/python:1"
_ROOT = Path(__file__).parents[2]
_CONTEXT = ("Dockerfile", ".dockerignore", "pyproject.toml", "requirements.lock", "rescheduler")
_UNUSED = ("usr/share/doc", "usr/share/locale", "usr/share/man", "var/cache", "var/lib/apt/lists")


def build():
    """An archive of `IMAGE`, which is kept until the source changes. It needs the network."""
    if ready_made := os.environ.get(READY_MADE):
        return Path(ready_made).absolute()
    require("buildah", "debootstrap")
    kept = cache_folder() / "lab"
    kept.mkdir(parents=True, exist_ok=True)
    base, image = kept / "base.tar", kept / f"image-{_digest()}.tar"
    if image.exists():
        return image
    with tempfile.TemporaryDirectory(dir=kept) as scratch:
        builder = _Buildah(Path(scratch))
        if base.exists():
            builder.run("pull", f"docker-archive:{base}")
        else:
            builder.make_base()
            builder.save(_BASE, base)
        builder.run("bud", "--pull-never", f"--build-arg=BASE={_BASE}", f"--tag={IMAGE}", _ROOT)
        for older in kept.glob("image-*.tar"):
            older.unlink()
        builder.save(IMAGE, image)
    return image


def _digest():
    digest = hashlib.sha256()
    for name in _CONTEXT:
        for path in [_ROOT / name, *sorted((_ROOT / name).rglob("*"))]:
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(bytes(path.relative_to(_ROOT)) + path.read_bytes())
    return digest.hexdigest()[:16]


class _Buildah:
    """With a store of its own, so that the machine's images stay as they are."""

    def __init__(self, folder):
        self._folder = folder

    def run(self, *arguments):
        store = f"--root={self._folder}/store", f"--runroot={self._folder}/run"
        return _run("buildah", *store, "--storage-driver=vfs", *arguments)

    def save(self, name, archive):
        unfinished = self._folder / archive.name
        self.run("push", name, f"docker-archive:{unfinished}:{name}")
        unfinished.rename(archive)

    def make_base(self):
        root, suite = self._folder / "base", platform.freedesktop_os_release()["VERSION_CODENAME"]
        _run("debootstrap", "--variant=minbase", "--include=python3-venv", suite, root)
        for each in _UNUSED:
            shutil.rmtree(root / each)
        # So that pip trusts what this machine trusts, such as a company's proxy.
        shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/pip.pem")
        (root / "etc/pip.conf").write_text("[global]\ncert = /etc/pip.pem\n")
        container = self.run("from", "scratch")
        self.run("add", container, root, "/")
        self.run("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", container)
        self.run("commit", "--rm", container, _BASE)


def _run(*command):
    # Their mounts end with them, however they end.
    private = ["unshare", "--mount", *map(str, command)]
    environment = os.environ | {"BUILDAH_ISOLATION": "chroot"}
    done = subprocess.run(private, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise UserError(f"`{' '.join(private)}` failed:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout.strip()
