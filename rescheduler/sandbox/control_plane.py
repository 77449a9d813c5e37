"""etcd, the API server, the controller manager and the scheduler, on loopback."""

import base64
import json
import secrets
from pathlib import Path

import aiohttp
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rescheduler.cluster.kinds import SERVICE_ACCOUNT
from rescheduler.cluster.wire import Json
from rescheduler.errors import UserError
from rescheduler.kube.client import connect
from rescheduler.sandbox.processes import Processes, free_port

# No kubelet sends heartbeats, so nothing may taint nodes for their absence. The other two would
# only add a write for every node and namespace.
_CONTROLLERS = "*,-nodelifecycle,-ttl,-root-ca-cert-publisher"


class ControlPlane:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._folder = processes.folder
        self.halted = False
        self.etcd = f"http://127.0.0.1:{free_port()}"
        self._port = free_port()
        token = secrets.token_hex(16)
        (self._folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        (self._folder / "accounts.key").write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        self.kubeconfig = self.write_kubeconfig("admin", token)

    def write_kubeconfig(self, user: str, token: str) -> Path:
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": str(self._folder / "certs" / "apiserver.crt"),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
        }
        path = self._folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    async def start(self) -> None:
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

    async def restart(self, forget_history: bool = False) -> None:
        # Left running, they would come back only after a backoff of up to a minute.
        self.stop_controllers()
        self._processes.stop("kube-apiserver")
        if forget_history:
            # A write that no watcher saw puts each of them behind the compaction.
            written = await self._ask_etcd("put", {"key": base64.b64encode(b"expired").decode()})
            await self._ask_etcd("compaction", {"revision": written["header"]["revision"]})
        await self._start_kubernetes()

    async def _start_kubernetes(self) -> None:
        await self._processes.start(
            "kube-apiserver",
            f"--etcd-servers={self.etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self._port}",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=172.20.0.0/16",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--allow-privileged",
            "--delete-collection-workers=8",
            "--profiling=false",
        )
        await self._processes.wait_for("kube-apiserver", self._serving)
        await self.start_controllers()

    def stop_controllers(self) -> None:
        self._processes.stop("kube-scheduler", "kube-controller-manager")

    async def start_controllers(self) -> None:
        """Starts the controller manager and the scheduler, unless they are running or halted."""
        if self.halted or "kube-controller-manager" in self._processes:
            return
        shared = (
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
        )
        async with connect(self.kubeconfig) as api:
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

    async def _serving(self) -> bool:
        try:
            # Each time anew, since the server writes the certificate as it starts.
            async with connect(self.kubeconfig) as api:
                return await api.urgent(timeout=5).get_raw("/readyz") == b"ok"
        except UserError:
            return False

    async def _ask_etcd(self, action: str, body: Json) -> Json:
        url = f"{self.etcd}/v3/kv/{action}"
        async with aiohttp.request("POST", url, json=body, raise_for_status=True) as response:
            answer: Json = await response.json(content_type=None)
            return answer
