"""etcd, the API server, the controller manager and the scheduler, on loopback."""

import base64

import aiohttp

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import SERVICE_ACCOUNT
from rescheduler.kube.client import connect
from rescheduler.sandbox import versions
from rescheduler.sandbox.identities import Identities
from rescheduler.sandbox.processes import START_TIMEOUT, Processes, free_port

# No kubelet sends heartbeats, so nothing may taint nodes for their absence. The other two would
# only add a write for every node and namespace.
_CONTROLLERS = "*,-nodelifecycle,-ttl,-root-ca-cert-publisher"


class ControlPlane:
    """The processes of a Kubernetes control plane, on free loopback ports."""

    def __init__(self, processes: Processes, stock_rates: bool = False) -> None:
        self._stock_rates = stock_rates
        self._processes = processes
        self._gates = versions.chosen().flags
        self.halted = False
        # Extra flags, which take effect when the API server next starts.
        self.api_server_flags: tuple[str, ...] = ()
        self.etcd = f"http://127.0.0.1:{free_port()}"
        self._port = free_port()
        self.identities = Identities(processes.folder, f"https://127.0.0.1:{self._port}")

    async def start(self) -> None:
        """Starts every component, and waits until the controllers are working."""
        peer = f"http://127.0.0.1:{free_port()}"
        await self._processes.start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={self.etcd}",
            f"--advertise-client-urls={self.etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--heartbeat-interval=20",
            "--election-timeout=100",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 << 30}",
        )
        await self._start_kubernetes()

    async def restart(self, forget_history: bool, timeout: float) -> None:
        """Restarts every component but etcd, which `forget_history` compacts."""
        # Left running, they would come back only after a backoff of up to a minute.
        self.stop_controllers()
        self._processes.stop("kube-apiserver")
        if forget_history:
            # A write that no watcher saw puts each of them behind the compaction.
            written = await self._ask_etcd("put", {"key": base64.b64encode(b"expired").decode()})
            await self._ask_etcd("compaction", {"revision": written["header"]["revision"]})
        await self._start_kubernetes(timeout)

    async def _start_kubernetes(self, timeout: float = START_TIMEOUT) -> None:
        await self._processes.start(
            "kube-apiserver",
            f"--etcd-servers={self.etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self._port}",
            "--authorization-mode=RBAC",
            *Identities.FLAGS,
            "--service-cluster-ip-range=172.20.0.0/16",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--allow-privileged",
            "--delete-collection-workers=8",
            "--profiling=false",
            *self._gates,
            *self.api_server_flags,
        )
        await self._processes.wait_for("kube-apiserver", self.identities.accepted, timeout)
        await self.start_controllers()

    def stop_controllers(self) -> None:
        """Kills the controller manager and the scheduler."""
        self._processes.stop("kube-scheduler", "kube-controller-manager")

    async def start_controllers(self) -> None:
        """Starts the controller manager and the scheduler, unless they are running or halted."""
        if self.halted or "kube-controller-manager" in self._processes:
            return
        shared = (
            f"--kubeconfig={self.identities.admin}",
            "--leader-elect=false",
            "--secure-port=0",
            *(() if self._stock_rates else ("--kube-api-qps=1000", "--kube-api-burst=2000")),
            *self._gates,
        )
        async with connect(self.identities.admin) as api:
            # The controller manager shows that it is at work by putting this back.
            sign = SERVICE_ACCOUNT.path("kube-public", "default")
            await api.delete(sign)
            await self._processes.start("kube-scheduler", *shared)
            await self._processes.start(
                "kube-controller-manager",
                *shared,
                f"--controllers={_CONTROLLERS}",
                "--flex-volume-plugin-dir=volume-plugins",
            )
            await self._processes.wait_for("kube-controller-manager", lambda: api.find(sign))

    async def _ask_etcd(self, action: str, body: Json) -> Json:
        url = f"{self.etcd}/v3/kv/{action}"
        async with aiohttp.request("POST", url, json=body, raise_for_status=True) as response:
            answer: Json = await response.json(content_type=None)
            return answer
