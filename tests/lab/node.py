"""One node: containerd, kube-proxy and a kubelet, in namespaces of their own."""

import asyncio
import json
import os
import resource
import sys

from rescheduler.errors import UserError
from rescheduler.sandbox.programs import locate
from tests.lab import boot, network
from tests.lab.images import IPERF

PLUGINS = "/usr/lib/cni"


class Node:
    def __init__(self, site, namespace, folder):
        self.site, self.namespace = site, namespace
        self.folder = folder / site.name

    async def start(self, kubelet_access, proxy_access):
        (self.folder / "cni").mkdir(parents=True)
        name = f"--hostname-override={self.site.name}"
        programs = {
            "containerd": ["containerd", f"--config={self.folder}/containerd.toml"],
            "kube-proxy": [
                str(await locate("kube-proxy")),
                name,
                f"--kubeconfig={proxy_access}",
                "--proxy-mode=iptables",
                f"--cluster-cidr={','.join(network.POD_RANGES)}",
                # Otherwise it resizes the table of the whole machine.
                "--conntrack-max-per-core=0",
                "--oom-score-adj=0",
            ],
            "kubelet": [
                str(await locate("kubelet")),
                name,
                f"--kubeconfig={kubelet_access}",
                f"--config={self.folder}/kubelet.json",
                f"--node-ip={','.join(self.site.addresses)}",
            ],
        }
        (self.folder / "programs.json").write_text(json.dumps(programs))
        (self.folder / "kubelet.json").write_text(json.dumps(_kubelet_config()))
        (self.folder / "cni" / "10-lab.conflist").write_text(json.dumps(_pod_network(self.site)))
        (self.folder / "containerd.toml").write_text(_containerd_config(self.folder))
        with (self.folder / "boot.log").open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(
                *("nsenter", f"--net={self.namespace.path}"),
                *(sys.executable, "-I", boot.__file__, self.folder),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                env={"PATH": os.environ["PATH"]},
                # Ctrl-C must not reach it before it has removed its cgroups.
                start_new_session=True,
            )

    async def load(self, archive):
        self._process.stdin.write(f"{archive}\n".encode())
        if await self._process.stdout.readline() != b"0\n":
            raise UserError(f"The node {self.site.name} did not load {archive}.\n{self.logs()}")

    async def stop(self):
        self._process.stdin.close()
        if await self._process.wait():
            raise UserError(f"The node {self.site.name} ended badly.\n{self.logs()}")

    def logs(self):
        return "\n".join(
            f"{self.site.name}/{log.name}: {line}"
            for log in sorted(self.folder.glob("*.log"))
            for line in log.read_text(errors="replace").splitlines()[-6:]
        )


def _pod_network(site):
    reachable = (*network.POD_RANGES, *network.SERVICE_RANGES, "10.77.0.0/24")
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": each}] for each in site.pod_ranges],
        "routes": [{"dst": each} for each in reachable],
    }
    bridge = {"type": "bridge", "isGateway": True, "hairpinMode": True, "ipam": addresses}
    return {"cniVersion": "1.0.0", "name": "lab", "plugins": [bridge]}


def _containerd_config(folder):
    unused = [f"io.containerd.snapshotter.v1.{x}" for x in ("aufs", "btrfs", "zfs", "devmapper")]
    return f"""
version = 2
disabled_plugins = {json.dumps(["io.containerd.internal.v1.opt", *unused])}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IPERF}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{bin_dir = "{PLUGINS}", conf_dir = "{folder}/cni"}}
"""


def _kubelet_config():
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "protectKernelDefaults": True,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volumeplugins",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
        # Open to all, which suits only a sealed network.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
    }
