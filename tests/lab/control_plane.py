"""A stock control plane on the lab's switch, where nodes and pods can reach it."""

from rescheduler.sandbox.identities import Identities
from tests.lab.network import SERVICE_RANGES, SWITCH


class ControlPlane:
    def __init__(self, processes, node_names):
        self._processes = processes
        users = {f"system:node:{name}": "system:nodes" for name in node_names}
        users["system:kube-proxy"] = "system:authenticated"
        self.identities = Identities(processes.folder, f"https://{SWITCH[0]}:6443", users)

    async def start(self):
        await self._processes.start("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        await self._processes.start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={SWITCH[0]}",
            f"--bind-address={SWITCH[0]}",
            "--authorization-mode=Node,RBAC",
            *Identities.FLAGS,
            f"--service-cluster-ip-range={','.join(SERVICE_RANGES)}",
            "--kubelet-preferred-address-types=InternalIP",
            # The switch has no kube-proxy, so a webhook's Service is called at its pods.
            "--enable-aggregator-routing",
        )
        await self._processes.wait_for("kube-apiserver", self.identities.accepted)
        shared = f"--kubeconfig={self.identities.admin}", "--leader-elect=false"
        await self._processes.start("kube-scheduler", *shared, "--secure-port=0")
        await self._processes.start(
            "kube-controller-manager",
            *shared,
            "--secure-port=0",
            f"--root-ca-file={self.identities.authority}",
            "--flex-volume-plugin-dir=volume-plugins",
        )
