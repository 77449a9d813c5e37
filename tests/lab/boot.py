"""A node's first processes: `boot.py FOLDER`, started in the node's network namespace.

The node lives until standard input closes, as it does when the lab ends or is killed. Then its
PID namespace takes its pods with it, and its mount namespace their mounts.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
CONTROLLERS = ("cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids")
# The kubelet sets these for the whole machine unless it finds them so. It reads private copies.
KUBELET_WANTS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def hierarchies():
    """Our own cgroup in each v1 hierarchy that a kubelet uses, by its mount options."""
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        if names == "name=systemd" or set(names.split(",")) & set(CONTROLLERS):
            found[names] = CGROUPS / names.removeprefix("name=") / path.lstrip("/")
    return found


def outside(folder):
    """A kubelet removes cgroups that it does not know, so it may see none but its own."""
    # Under the caller's, whose limits then still apply.
    groups = [parent / f"rescheduler-lab-{os.getpid()}" for parent in hierarchies().values()]

    def join():
        for group in groups:
            (group / "cgroup.procs").write_text("0")

    try:
        for group in groups:
            group.mkdir()
            for name in ("cpuset.cpus", "cpuset.mems"):
                if (group / name).exists():
                    (group / name).write_text((group.parent / name).read_text())
        unshare = "unshare --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc"
        init = ["catatonit", "--", sys.executable, "-I", __file__, folder, "inside"]
        return subprocess.run([*unshare.split(), *init], preexec_fn=join).returncode
    finally:
        _remove(groups)


def _remove(groups):
    for _ in range(150):
        for group in groups:
            for path, _, _ in os.walk(group, topdown=False):
                # Busy until its last process has been reaped.
                with contextlib.suppress(OSError):
                    os.rmdir(path)
        if not (groups := [group for group in groups if group.exists()]):
            return
        time.sleep(0.2)
    sys.exit(f"Cannot remove the cgroups {groups}: they are still busy. Remove them with rmdir.")


def inside(folder):
    if os.getppid() != 1:
        sys.exit("This step changes mounts, and must run in a node's own namespaces.")
    socket.sethostname(folder.name)
    _mount("-t tmpfs tmpfs /run")
    for name in ("lib", "log"):
        (folder / name).mkdir()
        _mount("--bind", folder / name, f"/var/{name}")
    _confine_sys()
    _confine_sysctls(folder)
    _mount("--make-rshared /")
    for name, command in json.loads((folder / "programs.json").read_text()).items():
        with (folder / f"{name}.log").open("ab") as log:
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        # The kubelet gives up if it finds no runtime.
        for _ in range(300):
            if os.path.exists("/run/containerd/containerd.sock"):
                break
            time.sleep(0.1)
    # Each line names an image archive to load.
    for line in sys.stdin:
        load = ["ctr", "--namespace=k8s.io", "images", "import", line.strip()]
        done = subprocess.run(load, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        print(done.returncode, flush=True)


def _confine_sys():
    subprocess.run(["umount", "-R", "/sys"], check=True)
    _mount("-t sysfs sysfs /sys")
    _mount("-o remount,bind,ro /sys")
    _mount("-t tmpfs tmpfs", CGROUPS)
    for names in hierarchies():
        place = CGROUPS / names.removeprefix("name=")
        place.mkdir()
        _mount(f"-t cgroup -o {names.replace('name=', 'none,name=')} cgroup", place)
        for name in names.split(",") if "," in names else ():
            (CGROUPS / name).symlink_to(place)


def _confine_sysctls(folder):
    """Read-only, but for `net`, which belongs to the node's own namespace."""
    _mount("--bind /proc/sys /proc/sys")
    _mount("--bind /proc/sys/net /proc/sys/net")
    _mount("-o remount,bind,ro /proc/sys")
    for key, value in KUBELET_WANTS.items():
        copy = folder / Path(key).name
        copy.write_text(f"{value}\n")
        _mount("--bind", copy, f"/proc/sys/{key}")


def _mount(words, *paths):
    subprocess.run(["mount", *words.split(), *paths], check=True)


if __name__ == "__main__":
    sys.exit((inside if sys.argv[2:] == ["inside"] else outside)(Path(sys.argv[1])))
