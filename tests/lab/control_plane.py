"""A stock control plane on the lab's switch, where nodes and pods can reach it."""

import json
import secrets

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rescheduler.errors import UserError
from rescheduler.kube.client import connect
from tests.lab.network import SERVICE_RANGES, SWITCH


class ControlPlane:
    def __init__(self, processes, node_names):
        self._processes, self._folder = processes, processes.folder
        self._certificate = self._folder / "certs" / "apiserver.crt"
        users = {"admin": "system:masters", "system:kube-proxy": "system:authenticated"}
        users |= {f"system:node:{name}": "system:nodes" for name in node_names}
        tokens = {user: secrets.token_hex(16) for user in users}
        (self._folder / "tokens.csv").write_text(
            "".join(f"{tokens[user]},{user},{user},{group}\n" for user, group in users.items())
        )
        (self._folder / "accounts.key").write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        self.kubeconfigs = {user: self.write_kubeconfig(user, tokens[user]) for user in users}

    def write_kubeconfig(self, user, token):
        server = f"https://{SWITCH[0]}:6443"
        cluster = {"server": server, "certificate-authority": str(self._certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "user"}}],
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "user", "user": {"token": token}}],
        }
        path = self._folder / f"{user.replace(':', '-')}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    async def start(self):
        await self._processes.start("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        await self._processes.start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={SWITCH[0]}",
            f"--bind-address={SWITCH[0]}",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=Node,RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            f"--service-cluster-ip-range={','.join(SERVICE_RANGES)}",
            "--kubelet-preferred-address-types=InternalIP",
            # The switch has no kube-proxy, so a webhook's Service is called at its pods.
            "--enable-aggregator-routing",
        )
        await self._processes.wait_for("kube-apiserver", self._serving)
        shared = f"--kubeconfig={self.kubeconfigs['admin']}", "--leader-elect=false"
        await self._processes.start("kube-scheduler", *shared, "--secure-port=0")
        await self._processes.start(
            "kube-controller-manager",
            *shared,
            "--secure-port=0",
            f"--root-ca-file={self._certificate}",
            "--flex-volume-plugin-dir=volume-plugins",
        )

    async def _serving(self):
        try:
            async with connect(self.kubeconfigs["admin"]) as api:
                return await api.urgent(timeout=5).get_raw("/readyz") == b"ok"
        except UserError:
            return False
